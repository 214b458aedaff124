//! The instance that `doctor` examines, and the way to it.

use servicenow::error::Result;
use servicenow::upstream::{InstanceUrl, Transport};

use crate::config::{Settings, SettingsError};
use crate::dispatch::{Connection, Policy};
use crate::tools::Toolset;

pub struct Target {
    /// `SERVICENOW_INSTANCE_URL`, which can be examined even where there is no sign-in.
    pub url: Option<InstanceUrl>,
    pub connection: Result<Connection>,
    pub transport: Transport,
    pub policy: Policy,
}

impl Target {
    /// The current instance of this machine. `toolsets` applies where none is set.
    #[cfg(feature = "local")]
    pub async fn find(settings: &Settings, toolsets: &[Toolset]) -> Result<Self, SettingsError> {
        use crate::dispatch::Connector;

        let config = crate::local::config::LocalConfig::read(settings, toolsets)?;
        let connection = super::Workstation::new(&config, false).directory.connect(None).await;
        Ok(Self { url: config.instances.url, connection, transport: config.instances.transport, policy: config.policy })
    }

    /// The gateway's image stores no logins, so the instance and the token come from the settings.
    #[cfg(not(feature = "local"))]
    pub async fn find(settings: &Settings, toolsets: &[Toolset]) -> Result<Self, SettingsError> {
        settings.read(|reader| {
            reader.logs(tracing::Level::WARN).install();
            reader.require("SERVICENOW_INSTANCE_URL", "doctor");
            let url = reader.instance();
            let token = reader.token(url.as_ref());
            let transport = Transport::new(reader.network());
            let policy = reader.policy(toolsets, crate::gates::Gates::shared())?;
            let connection = match token {
                Some(token) => Ok(Connection {
                    name: String::new(),
                    upstream: std::sync::Arc::new(crate::bearer::Bearer::new(transport.clone(), url.clone()?, token)),
                    gates: policy.gates.clone(),
                }),
                None => Err(servicenow::error::Error::invalid("SERVICENOW_TOKEN is not set.")),
            };
            Some(Self { url, connection, transport, policy })
        })
    }
}
