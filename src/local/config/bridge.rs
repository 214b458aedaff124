//! The settings of the browser bridge, ours over SN Utils' own.

use std::path::{Path, PathBuf};

use servicenow::upstream::Transport;

use crate::config::Reader;
use crate::gates::Gates;
use crate::local::bridge::{Options, Permissions, Places};
use crate::local::instances::DEFAULT_SOURCE;

impl Reader<'_> {
    /// `None` where the bridge is off. `home` is our own folder.
    pub(super) fn bridge(&mut self, gates: &Gates, home: &Path, transport: &Transport) -> Option<Options> {
        let ports = ["SNOWGATE_BRIDGE_PORT", "SNOWGATE_BRIDGE_WS"].map(|name| self.number(name, 0..=u16::MAX));
        self.choice("SNOWGATE_BRIDGE", &[("auto", Some(())), ("off", None)])??;
        let shared = std::env::home_dir().unwrap_or(home.into()).join(".sn-scriptsync");
        let is_default = |class| gates.get(class).source == DEFAULT_SOURCE;
        let permissions =
            Permissions::read(gates.clone(), is_default, |name| self.text(name), &shared.join("settings.json"));
        let permissions =
            permissions.map_err(|why| self.fault("SNOWGATE_BRIDGE", format!("{why}. Mend it, or set this to off")));
        let places = Places {
            shared,
            workspace: std::env::current_dir().unwrap_or_default(),
            explicit: self.text("SNOWGATE_BRIDGE_PORT_FILE").map(PathBuf::from),
            bridge_id: home.join("bridge-id"),
        };
        Some(Options {
            places: Some(places),
            api_port: ports[0]?,
            tab_port: ports[1]?,
            permissions: permissions.ok()?,
            transport: transport.clone(),
        })
    }
}
