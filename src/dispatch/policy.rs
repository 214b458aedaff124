//! What the operator allows, and how a request narrows it.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use servicenow::error::{Code, Error};
use servicenow::schema::Site;
use servicenow::text::{quoted, same};
use servicenow::upstream::Clearance;

use crate::tools::{Audience, Class, Effect, Tool, Toolset};

/// Ordered from the strictest, so the stricter of two is their minimum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Off,
    /// A person must also say yes.
    Approve,
    /// `confirm` is enough.
    Auto,
}

impl Gate {
    /// What an upstream is told of a plan in these classes that has met this gate.
    pub fn clearance(self, classes: &[Class]) -> Clearance {
        Clearance {
            // The helper tab shows one request at a time, which says too little about a deployment.
            needs_review: self == Self::Approve && !classes.contains(&Class::Deploy),
            writes_code: classes.contains(&Class::Code),
            runs_script: classes.contains(&Class::Script),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Approve => "approve",
            Self::Auto => "auto",
        }
    }
}

impl FromStr for Gate {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let found = [Self::Off, Self::Approve, Self::Auto].into_iter().find(|gate| same(gate.name(), typed));
        found.ok_or_else(|| format!("{} is not off, approve or auto", quoted(typed)))
    }
}

#[derive(Debug, Clone)]
pub struct Setting {
    pub gate: Gate,
    /// What a user must change to get another value, such as `SNOWGATE_GATE_DELETE`.
    pub source: String,
}

/// One gate for each class of write.
#[derive(Debug, Clone)]
pub struct Gates([Setting; 6]);

impl Gates {
    /// Each class as `gate` says, under the name of its variable.
    pub fn from_fn(gate: impl Fn(Class) -> Gate) -> Self {
        Self(Class::ALL.map(|class| Setting { gate: gate(class), source: Self::variable(class) }))
    }

    /// The defaults of a gateway that many people share.
    pub fn shared() -> Self {
        Self::from_fn(|class| if class == Class::Write { Gate::Auto } else { Gate::Off })
    }

    /// The defaults on a user's own machine.
    pub fn local() -> Self {
        Self::from_fn(|class| if matches!(class, Class::Write | Class::Code) { Gate::Auto } else { Gate::Approve })
    }

    pub fn variable(class: Class) -> String {
        format!("SNOWGATE_GATE_{}", class.name().to_uppercase())
    }

    pub fn get(&self, class: Class) -> &Setting {
        &self.0[class as usize]
    }

    pub fn set(&mut self, class: Class, gate: Gate, source: impl Into<String>) {
        self.0[class as usize] = Setting { gate, source: source.into() };
    }

    /// Turns every gate off.
    pub fn close(&mut self, source: &str) {
        Class::ALL.into_iter().for_each(|class| self.set(class, Gate::Off, source));
    }
}

/// The widest that any request may be.
#[derive(Debug, Clone)]
pub struct Policy {
    pub toolsets: BTreeSet<Toolset>,
    pub disabled_tools: BTreeSet<String>,
    pub gates: Gates,
    pub site: Arc<Site>,
    /// A gateway serves one instance.
    pub is_gateway: bool,
    /// For reading and planning. A write gets as long again, and a wait for a person does not count.
    pub call_timeout: Duration,
}

/// How a URL path or a token's scope narrows the policy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct View {
    pub toolset: Option<Toolset>,
    pub audience: Option<Audience>,
    pub read_only: bool,
}

impl View {
    /// Reads `/mcp`, `/mcp/<toolset>`, `/mcp/readonly` or `/mcp/<toolset>/readonly`. An audience may stand for the toolset.
    pub fn of_path(path: &str) -> Result<Self, String> {
        let (toolset, read_only) = match path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>()[..] {
            ["mcp"] => (None, false),
            ["mcp", "readonly"] => (None, true),
            ["mcp", toolset] => (Some(toolset), false),
            ["mcp", toolset, "readonly"] => (Some(toolset), true),
            _ => return Err("use /mcp, /mcp/<toolset>, /mcp/readonly or /mcp/<toolset>/readonly".into()),
        };
        let audience = toolset.and_then(Audience::named);
        Ok(Self { toolset: toolset.filter(|_| audience.is_none()).map(str::parse).transpose()?, audience, read_only })
    }
}

impl Policy {
    /// The one rule for both listing and calling.
    pub(super) fn offers(&self, tool: &Tool, view: View) -> Result<(), Error> {
        let (name, toolset) = (tool.name, tool.toolset.name());
        let unknown = |why: String| Err(Code::UnknownTool.error(format!("{name} is not offered here: {why}.")));
        if !self.toolsets.contains(&tool.toolset) {
            return unknown(format!("SNOWGATE_TOOLSETS does not include {toolset}"));
        }
        if self.disabled_tools.contains(name) {
            return unknown("SNOWGATE_DISABLED_TOOLS names it".into());
        }
        if self.is_gateway && tool.needs_two {
            return unknown(
                "it needs two instances, so it works only over `snowgate stdio` or the command line".into(),
            );
        }
        if view.toolset.is_some_and(|only| only != tool.toolset) {
            return unknown(format!("it is in the toolset {toolset}, and this address serves another"));
        }
        if view.audience.is_some_and(|audience| !audience.includes(name)) {
            return unknown("this address serves a shorter list".into());
        }
        match tool.effect {
            Effect::Read | Effect::ReadOrChange(_) => Ok(()),
            Effect::Add(classes) | Effect::Change(classes) => {
                let mut uses = classes.iter().map(|class| self.gate(&[*class], view).map(drop));
                let first = uses.next().unwrap_or(Ok(()));
                if uses.any(|gate| gate.is_ok()) { Ok(()) } else { first }
            }
        }
    }

    /// The strictest gate of these classes, or the refusal if that is `off`.
    pub fn gate(&self, classes: &[Class], view: View) -> Result<Gate, Error> {
        if view.read_only {
            return Err(Code::Disabled.error("This address or sign-in is read-only. Nothing was written."));
        }
        match classes.iter().map(|class| (class, self.gates.get(*class))).min_by_key(|(_, setting)| setting.gate) {
            Some((class, Setting { gate: Gate::Off, source })) => Err(Code::Disabled.error(format!(
                "The {} gate is off, so nothing was written. Whoever runs Snowgate can change that with {source}.",
                class.name()
            ))),
            strictest => Ok(strictest.map_or(Gate::Auto, |(_, setting)| setting.gate)),
        }
    }
}
