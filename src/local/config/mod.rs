//! The settings of `stdio` and the command line.

mod bridge;

use std::path::PathBuf;

use etcetera::BaseStrategy;
use servicenow::upstream::Transport;
use tracing::Level;

use crate::config::{Settings, SettingsError};
use crate::dispatch::Policy;
use crate::gates::{Class, Gates};
use crate::local::instances::{DEFAULT_SOURCE, Home, Options};
use crate::telemetry::Logs;
use crate::tools::Toolset;

pub struct LocalConfig {
    pub policy: Policy,
    pub instances: Options,
    pub logs: Logs,
    pub update_check: bool,
}

impl LocalConfig {
    /// `toolsets` applies where none is set.
    pub fn read(settings: &Settings, toolsets: &[Toolset]) -> Result<Self, SettingsError> {
        settings.read(|reader| {
            let mut gates = Gates::local();
            for class in Class::ALL {
                gates.set(class, gates.get(class).gate, DEFAULT_SOURCE);
            }
            let policy = reader.policy(toolsets, gates);
            let url = reader.instance();
            let token = reader.token(url.as_ref());
            let usual = || Some(etcetera::choose_base_strategy().ok()?.config_dir().join("snowgate"));
            let home = reader.text("SNOWGATE_HOME").map(PathBuf::from).or_else(usual);
            if home.is_none() {
                reader.require("SNOWGATE_HOME", "a user without a home folder");
            }
            let (transport, logs) = (Transport::new(reader.network()), reader.logs(Level::WARN));
            let callback_port = reader.number("SNOWGATE_CALLBACK_PORT", 1..=u16::MAX);
            let update_check = reader.switch("SNOWGATE_UPDATE_CHECK")?;
            let policy = policy?;
            let instances = Options {
                bridge: reader.bridge(&policy.gates, home.as_ref()?, &transport),
                home: Home(home?),
                transport,
                chosen: reader.text("SNOWGATE_INSTANCE").map(String::from),
                url,
                token,
                gates: policy.gates.clone(),
                timeout: policy.call_timeout,
                concurrency: reader.concurrency(8),
                callback_port: callback_port?,
            };
            Some(Self { policy, instances, logs, update_check })
        })
    }
}
