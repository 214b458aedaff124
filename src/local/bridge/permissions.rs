//! SN Utils' own permissions, and how they combine with our gates.

use std::path::Path;

use serde_json::Value;

use crate::config::decode_text;
use crate::gates::{Class, Gate, Gates};
use crate::local::files;

/// A gate of the helper tab.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TabGate {
    Scripts,
    Delete,
    Create,
    Update,
    Rest,
    Debugger,
}

impl TabGate {
    pub const ALL: [Self; 6] = [Self::Scripts, Self::Delete, Self::Create, Self::Update, Self::Rest, Self::Debugger];

    pub fn name(self) -> &'static str {
        ["backgroundScripts", "deleteRecords", "createArtifacts", "updateRecords", "restRequest", "browserDebugger"]
            [self as usize]
    }

    fn variable(self) -> String {
        let words =
            self.name().chars().map(|c| if c.is_uppercase() { format!("_{c}") } else { c.to_uppercase().to_string() });
        format!("SNU_ALLOW_{}", words.collect::<String>())
    }

    /// The classes of ours that a command under this gate can fall in.
    fn classes(self) -> &'static [Class] {
        match self {
            Self::Scripts => &[Class::Script],
            Self::Delete => &[Class::Delete],
            Self::Create | Self::Update => &[Class::Write, Class::Code],
            Self::Rest => &[Class::Raw],
            Self::Debugger => &[],
        }
    }

    /// This gate's mode for an instance, by a host's account of its tab. `None` where the tab has no gates.
    pub(super) fn mode_at(self, tab: &Value, address: &str) -> Option<Gate> {
        let publishes = tab["capabilities"]["instanceSecurityGates"] == 1;
        self.mode_in(&tab["instanceGates"][super::host::origin(address)]["gates"]).or(publishes.then_some(Gate::Off))
    }

    /// This gate's mode in one of the tab's snapshots. A plain `true` leaves the review of risky commands on.
    pub fn mode_in(self, snapshot: &Value) -> Option<Gate> {
        match &snapshot[self.name()] {
            Value::Null if self == Self::Update => Self::Create.mode_in(snapshot),
            Value::Bool(false) => Some(Gate::Off),
            Value::Bool(true) if matches!(self, Self::Scripts | Self::Delete) => Some(Gate::Approve),
            Value::Bool(true) => Some(Gate::Auto),
            mode => mode.as_str()?.parse().ok(),
        }
    }
}

/// What this machine allows over the bridge.
#[derive(Debug, Clone)]
pub struct Permissions {
    /// Our gates, with SN Utils' settings in place of those that were left at their default.
    pub gates: Gates,
    /// For each of the tab's gates, the SN Utils setting that closes it.
    closed_by: [Option<String>; 6],
}

impl Permissions {
    /// Leaves every decision to the tab.
    pub fn open() -> Self {
        Self { gates: Gates::from_fn(|_| Gate::Auto), closed_by: Default::default() }
    }

    /// `is_default` says whether no setting of ours names a class, and `variable` reads the environment.
    pub fn read<'a>(
        mut gates: Gates,
        is_default: impl Fn(Class) -> bool,
        variable: impl Fn(&str) -> Option<&'a str>,
        file: &Path,
    ) -> Result<Self, String> {
        let unreadable = |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", file.display());
        let text = files::read(file)
            .and_then(|bytes| decode_text(&bytes.unwrap_or_default()))
            .map_err(|it| unreadable(&it))?;
        let saved: Value = if text.trim().is_empty() {
            Value::Null
        } else {
            serde_json::from_str(&text).map_err(|it| unreadable(&it))?
        };
        let setting = |name: &str, key: &str| {
            let set = variable(name).and_then(|text| match text.to_ascii_lowercase().as_str() {
                "on" => Some(true),
                "off" => Some(false),
                other => servicenow::text::boolean(other),
            });
            let in_file = saved[key].as_bool().or_else(|| servicenow::text::boolean(saved[key].as_str()?));
            set.map(|on| (on, name.to_owned())).or(in_file.map(|on| (on, format!("{key} in {}", file.display()))))
        };
        let reviews = setting("SNU_REVIEW_HIGH_RISK", "reviewHighRisk").is_none_or(|(on, _)| on);
        let of = |gate: TabGate| setting(&gate.variable(), gate.name());
        let mut closed_by = <[Option<String>; 6]>::default();
        for gate in TabGate::ALL.into_iter().filter(|gate| gate.classes().iter().all(|class| is_default(*class))) {
            match (of(gate).or_else(|| of(TabGate::Create).filter(|_| gate == TabGate::Update)), gate.classes()) {
                (None, []) => closed_by[gate as usize] = Some(gate.variable()),
                (Some((false, source)), classes) => {
                    if let [class] = classes {
                        gates.set(*class, Gate::Off, &source);
                    }
                    closed_by[gate as usize] = Some(source);
                }
                (Some((true, source)), [class]) if !reviews => gates.set(*class, Gate::Auto, source),
                _ => {}
            }
        }
        Ok(Self { gates, closed_by })
    }

    pub fn closed_by(&self, gate: TabGate) -> Option<&str> {
        self.closed_by[gate as usize].as_deref()
    }

    /// The strictest and the loosest that a command under this gate can meet here.
    pub fn modes(&self, gate: TabGate) -> (Gate, Gate) {
        let modes = || gate.classes().iter().map(|class| self.gates.get(*class).gate);
        match self.closed_by(gate) {
            Some(_) => (Gate::Off, Gate::Off),
            None => (modes().min().unwrap_or(Gate::Auto), modes().max().unwrap_or(Gate::Auto)),
        }
    }
}
