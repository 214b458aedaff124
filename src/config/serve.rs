//! The gateway's settings, typed.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroU32;
use std::time::Duration;

use servicenow::upstream::{InstanceUrl, Network};
use tracing::Level;

use super::{AuthConfig, Origins, PublicUrl, Reader, Scope, Settings, SettingsError};
use crate::dispatch::Policy;
use crate::gates::{Class, Gate, Gates};
use crate::seal::KeyRing;
use crate::sharing::Limits;
use crate::telemetry::{Exports, Logs};
use crate::tools::Toolset;

#[derive(Clone, Copy, Debug)]
pub struct Listen {
    pub address: SocketAddr,
    pub metrics_port: Option<u16>,
}

pub struct ServeConfig {
    pub instance: InstanceUrl,
    pub listen: Listen,
    pub public_url: Option<PublicUrl>,
    pub origins: Origins,
    pub auth: AuthConfig,
    pub policy: Policy,
    pub keys: Option<KeyRing>,
    /// With the keys that seal what goes there.
    pub valkey: Option<(redis::Client, KeyRing)>,
    pub limits: Limits,
    pub network: Network,
    pub drain_delay: Duration,
    pub logs: Logs,
    pub exports: Exports,
}

impl ServeConfig {
    pub fn read(settings: &Settings) -> Result<Self, SettingsError> {
        settings.read(|reader| {
            reader.require("SERVICENOW_INSTANCE_URL", "the gateway");
            let instance = reader.instance();
            let listen = reader.listen();
            let public_url = reader.parse("SNOWGATE_PUBLIC_URL", str::parse);
            let origins = Origins(reader.list("SNOWGATE_ALLOWED_ORIGINS", Origins::entry));
            let auth = reader.auth();
            let policy = reader.shared_policy();
            let keys = reader.parse("SNOWGATE_KEYS", KeyRing::parse);
            let valkey = reader.valkey(keys.as_ref());
            let concurrency = reader.concurrency(32);
            let calls_a_minute = reader.number("SNOWGATE_RATE_LIMIT", 0..=1_000_000_000).and_then(NonZeroU32::new);
            let network = reader.network();
            let drain_delay = reader.number("SNOWGATE_DRAIN_DELAY", 0..=600).map(Duration::from_secs);
            let logs = Logs { always_audit: true, ..reader.logs(Level::INFO) };
            let (otlp_traces, otlp_metrics) = (reader.otlp("TRACES"), reader.otlp("METRICS"));
            reader.refuse_unused(Scope::Serve, &format!("has no effect with {}", auth.as_ref()?.choice()));
            let call_timeout = policy.as_ref()?.call_timeout;
            Some(Self {
                instance: instance?,
                listen: listen?,
                public_url,
                origins,
                auth: auth?,
                policy: policy?,
                keys,
                valkey,
                limits: Limits { concurrency, calls_a_minute, call_timeout, is_personal: false },
                network,
                drain_delay: drain_delay?,
                logs,
                exports: Exports { otlp_traces, otlp_metrics, prometheus: listen?.metrics_port.is_some() },
            })
        })
    }
}

impl Reader<'_> {
    pub fn listen(&mut self) -> Option<Listen> {
        let ip = self.parse("HOST", |host| {
            let found = (host.trim_matches(['[', ']']), 0).to_socket_addrs().ok();
            let found = found.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
            found.map(|address| address.ip()).ok_or(format!("'{host}' is not an address such as 127.0.0.1 or 0.0.0.0"))
        });
        let port = self.number("PORT", 0..=u16::MAX);
        let metrics_port = self.number("SNOWGATE_METRICS_PORT", 1..=u16::MAX);
        if metrics_port.is_some() && metrics_port == port {
            self.fault("SNOWGATE_METRICS_PORT", "must differ from PORT, since metrics need no sign-in");
        }
        Some(Listen { address: SocketAddr::new(ip?, port?), metrics_port })
    }

    fn shared_policy(&mut self) -> Option<Policy> {
        let mut policy = self.policy(&[Toolset::Itsm], Gates::shared())?;
        if self.words("SNOWGATE_TOOLSETS").iter().any(|name| name.parse() == Ok(Toolset::Instances)) {
            self.fault("SNOWGATE_TOOLSETS", "instances works only on a user's own machine");
        }
        policy.toolsets.remove(&Toolset::Instances);
        policy.is_gateway = true;
        if Class::ALL.iter().any(|class| policy.gates.get(*class).gate == Gate::Approve) {
            self.require("SNOWGATE_KEYS", "a gate set to approve");
        }
        Some(policy)
    }

    /// Without `keys`, the password in the address stands in, as a secret that every replica has.
    fn valkey(&mut self, keys: Option<&KeyRing>) -> Option<(redis::Client, KeyRing)> {
        let url = url::Url::parse(self.text("SNOWGATE_VALKEY_URL")?).ok();
        let keys = keys.cloned().or_else(|| Some(KeyRing::of_password(url?.password()?)));
        if keys.is_none() {
            self.require("SNOWGATE_KEYS", "a SNOWGATE_VALKEY_URL without a password");
        }
        let client = self.parse("SNOWGATE_VALKEY_URL", |url| {
            redis::Client::open(url).map_err(|_| "not an address such as redis://valkey:6379")
        });
        client.zip(keys)
    }

    /// Whether the standard variables ask for this signal to be exported.
    fn otlp(&mut self, signal: &str) -> bool {
        let either = |key: &str| [format!("OTEL_EXPORTER_OTLP_{signal}_{key}"), format!("OTEL_EXPORTER_OTLP_{key}")];
        let is = |name: &str, value: &str| self.text(name).is_some_and(|text| text.eq_ignore_ascii_case(value));
        let exporter = format!("OTEL_{signal}_EXPORTER");
        let wanted = is(&exporter, "otlp") || either("ENDPOINT").iter().any(|name| self.text(name).is_some());
        if !wanted || is(&exporter, "none") || is("OTEL_SDK_DISABLED", "true") {
            return false;
        }
        let protocol = either("PROTOCOL").into_iter().find(|name| self.text(name).is_some());
        if let Some(name) = protocol.filter(|name| !is(name, "http/protobuf")) {
            self.fault(&name, "only http/protobuf is supported; collectors take it on port 4318");
        }
        true
    }
}
