//! The classes of write, and the gate that each must pass. Every module may import this one.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use servicenow::text::{quoted, same};
use servicenow::upstream::Clearance;

/// What a write does, which decides the gate that it must pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Write,
    Code,
    Delete,
    Script,
    Raw,
    Deploy,
}

impl Class {
    pub const ALL: [Self; 6] = [Self::Write, Self::Code, Self::Delete, Self::Script, Self::Raw, Self::Deploy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Code => "code",
            Self::Delete => "delete",
            Self::Script => "script",
            Self::Raw => "raw",
            Self::Deploy => "deploy",
        }
    }
}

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
pub struct GateSetting {
    pub gate: Gate,
    /// What a user must change to get another value, such as `SNOWGATE_GATE_DELETE`.
    pub source: String,
}

/// One gate for each class of write.
#[derive(Debug, Clone)]
pub struct Gates([GateSetting; 6]);

impl Gates {
    /// Each class as `gate` says, under the name of its variable.
    pub fn from_fn(gate: impl Fn(Class) -> Gate) -> Self {
        Self(Class::ALL.map(|class| GateSetting { gate: gate(class), source: Self::variable(class) }))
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

    pub fn get(&self, class: Class) -> &GateSetting {
        &self.0[class as usize]
    }

    pub fn set(&mut self, class: Class, gate: Gate, source: impl Into<String>) {
        self.0[class as usize] = GateSetting { gate, source: source.into() };
    }

    /// Turns every gate off.
    pub fn close(&mut self, source: &str) {
        Class::ALL.into_iter().for_each(|class| self.set(class, Gate::Off, source));
    }
}
