//! The standalone host: it owns both ports, and decides what reaches the tab.

mod api;
mod commands;
mod review;
mod socket;
mod tab;

use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use servicenow::digest::Digest;
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(super) use self::review::origin;
use self::tab::{Session, Tab};
use super::order::{BridgeError, Order};
use super::port_file::{self, PortFile};
use super::{Options, TabGate, effect};
use crate::gates::Gate;
use crate::seal::random_text;

const API_VERSION: u32 = 9;

pub struct Host {
    pub api_port: u16,
    pub tab_port: u16,
    options: Options,
    token: String,
    bridge_id: String,
    tab: Mutex<Option<Arc<Tab>>>,
    stopping: CancellationToken,
    stopped_at: OnceLock<Instant>,
}

/// A command for the tab that has passed the gates.
struct Job {
    order: Order,
    tab: Arc<Tab>,
    session: Session,
    /// The id of the review that it needs.
    review: Option<String>,
}

fn random_hex(bytes: usize) -> String {
    Digest::of([random_text()]).hex(bytes)
}

impl Host {
    pub(super) async fn start(options: Options) -> Result<Arc<Self>, BridgeError> {
        let bind = async |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let failed =
            |error: std::io::Error| BridgeError::new("E_INTERNAL", format!("Cannot start the bridge: {error}"));
        let tabs = bind(options.tab_port).await.map_err(|_| {
            let message = format!(
                "Port {} is taken, and no port file names its owner. If that is VS Code, start Snowgate inside the \
                 ScriptSync workspace or set SNOWGATE_BRIDGE_PORT_FILE",
                options.tab_port
            );
            BridgeError::new("E_DISABLED", message)
        })?;
        let agents = match bind(options.api_port).await {
            Err(_) => bind(0).await.map_err(failed)?,
            Ok(listener) => listener,
        };
        let kept = options
            .places
            .as_ref()
            .and_then(|places| std::fs::read_to_string(&places.bridge_id).ok())
            .filter(|id| id.len() == 64);
        let host = Arc::new(Self {
            api_port: agents.local_addr().map_err(failed)?.port(),
            tab_port: tabs.local_addr().map_err(failed)?.port(),
            token: random_hex(24),
            bridge_id: kept.unwrap_or_else(|| random_hex(32)),
            options,
            tab: Mutex::default(),
            stopping: CancellationToken::new(),
            stopped_at: OnceLock::new(),
        });
        let more = json!({
            "apiVersion": API_VERSION,
            "startedAt": jiff::Timestamp::now().as_millisecond(),
            "hostKind": "standalone",
        });
        let more = more.as_object().cloned().unwrap_or_default();
        let file = PortFile { port: host.api_port, token: host.token.clone(), pid: std::process::id(), more };
        host.options.places.iter().try_for_each(|places| places.publish(&file)).map_err(failed)?;
        host.listen(tabs, socket::routes().with_state(host.clone()));
        host.listen(agents, api::routes(host.clone()));
        Ok(host)
    }

    fn listen(&self, listener: TcpListener, router: Router) {
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        tokio::spawn(
            axum::serve(listener, router).with_graceful_shutdown(self.stopping.clone().cancelled_owned()).into_future(),
        );
    }

    /// Frees both ports, and fails whatever is waiting for the tab.
    pub fn stop(&self) {
        self.stopped_at.get_or_init(Instant::now);
        self.options.places.iter().for_each(|places| places.withdraw(&self.token));
        self.stopping.cancel();
    }

    pub async fn stopped(&self) {
        self.stopping.cancelled().await;
    }

    pub(super) fn stopped_at(&self) -> Option<Instant> {
        self.stopped_at.get().copied()
    }

    /// Keeps our id once a tab has shared a session with it, so that the tab will do so unasked next time.
    fn remember_pairing(&self) {
        if let Some(path) = self.options.places.as_ref().map(|places| &places.bridge_id).filter(|path| !path.exists())
            && let Err(error) = port_file::write_private(path, self.bridge_id.as_bytes())
        {
            tracing::warn!(%error, "cannot keep the bridge's id, so every start will need /token");
        }
    }

    fn live_tab(&self) -> Option<Arc<Tab>> {
        self.tab.lock().clone().filter(|tab| tab.is_open())
    }

    /// For this process's own calls, which dispatch has gated.
    pub(super) async fn execute(&self, order: Order) -> Result<Value, BridgeError> {
        match self.status(&order.command) {
            Some(result) => Ok(result),
            None => self.run(self.admit(order, |_| Gate::Auto).await?).await,
        }
    }

    /// The answer to a command that asks only about the bridge.
    fn status(&self, command: &str) -> Option<Value> {
        let tab = self.live_tab();
        let about = || tab.as_ref().map(|tab| tab.about());
        Some(match command {
            "check_connection" => json!({"serverRunning": true, "browserConnected": tab.is_some(), "helper": about()}),
            "list_instances" => {
                let sessions = tab.as_ref().map(|tab| tab.sessions()).unwrap_or_default();
                let row = |session: &Session| json!({"name": session.name, "url": session.url, "hasSettings": true});
                let only = sessions.first().filter(|_| sessions.len() == 1).map(|session| &session.name);
                let instances: Vec<_> = sessions.iter().map(row).collect();
                json!({
                    "instances": instances,
                    "count": sessions.len(),
                    "connected": tab.is_some(),
                    "defaultInstance": only,
                    "needsConfirmation": sessions.len() > 1,
                })
            }
            "get_capabilities" => {
                let mut about =
                    about().unwrap_or_else(|| json!({"tier": "free", "capabilities": {}, "instanceGates": {}}));
                let open = |gate: TabGate| (gate.name(), self.options.permissions.modes(gate).1 != Gate::Off);
                (about["apiVersion"], about["gates"]) =
                    (API_VERSION.into(), TabGate::ALL.map(open).into_iter().collect());
                about
            }
            _ => return None,
        })
    }

    /// Applies the host's gate and the tab's. The stricter wins, and a review that cannot be held is a refusal.
    async fn admit(&self, order: Order, host_mode: impl Fn(TabGate) -> Gate) -> Result<Job, BridgeError> {
        let absent = || BridgeError::new("E_BROWSER_DISCONNECTED", "No helper tab is connected").not_started();
        let tab = self.live_tab().ok_or_else(absent)?;
        let session = tab.session(order.instance.as_deref())?;
        let mut mode = if order.own.is_some_and(|own| own.review) { Gate::Approve } else { Gate::Auto };
        if let Some(gate) = effect::gate(&order) {
            if host_mode(gate) == Gate::Off {
                let message = format!("{} is off in the settings of the process that hosts the bridge", gate.name());
                return Err(BridgeError::new("E_DISABLED", message));
            }
            tab.settle(&session).await;
            mode = mode.min(host_mode(gate)).min(tab.mode(&session, gate)?);
        }
        if mode == Gate::Approve && !tab.can("commandReview") {
            let message = "This needs a review, which this version of the helper tab cannot show. Update SN Utils";
            return Err(BridgeError::new("E_REVIEW_UNAVAILABLE", message));
        }
        let review = (mode == Gate::Approve)
            .then(|| format!("rev_{}_{}", jiff::Timestamp::now().as_millisecond(), random_hex(3)));
        Ok(Job { order, tab, session, review })
    }

    async fn run(&self, job: Job) -> Result<Value, BridgeError> {
        let debugger = self.options.permissions.closed_by(TabGate::Debugger).is_none()
            && job.tab.mode(&job.session, TabGate::Debugger).is_ok_and(|mode| mode == Gate::Auto);
        let action = commands::action(&job, debugger).await?;
        let Some(id) = &job.review else { return commands::result(&job.order, job.send(action).await?) };
        let outcome = match review::hold(&job, id).await? {
            review::Approved::Ran(outcome) => outcome.map(commands::bare),
            review::Approved::NotRun => job.send(action).await.and_then(|reply| commands::result(&job.order, reply)),
        };
        outcome.map_err(|mut fault| {
            if fault.code == "E_USER_REJECTED" || fault.status().is_some() {
                fault.code = "E_COMMAND_FAILED".into();
            }
            fault.with("reviewed", true)
        })
    }
}

impl Job {
    async fn send(&self, action: Value) -> Result<Value, BridgeError> {
        match self.order.params["script"].as_str().filter(|_| self.order.command == "run_background_script") {
            Some(script) => self.script(script).await,
            None => self.tab.request(action, self.order.timeout()).await,
        }
    }

    /// A script that the instance turned away for a stale token has not run, so it gets one more try with a new one.
    async fn script(&self, script: &str) -> Result<Value, BridgeError> {
        let stale = || BridgeError::new("E_UNAUTHORIZED", "The instance no longer accepts the browser's session");
        let attempt = async |session: &Session| match self.tab.script(session, script, self.order.timeout()).await? {
            reply
                if reply["output"].as_str().is_some_and(|page| page.trim().eq_ignore_ascii_case("not authorized")) =>
            {
                Err(stale())
            }
            reply => Ok(reply),
        };
        match attempt(&self.session).await {
            Err(fault) if fault.code == "E_UNAUTHORIZED" && !fault.may_have_run() => {
                attempt(&self.tab.renew(&self.session, Duration::from_secs(8)).await.ok_or(fault)?).await
            }
            outcome => outcome,
        }
    }
}
