//! One connection from the helper tab. Its sessions, gates and open requests all end with it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::extract::ws::Message;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use servicenow::text::{quoted, same};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Host, origin};
use crate::gates::Gate;
use crate::local::bridge::{BridgeError, TabGate};

/// A tab's greetings come in no fixed order, so its gates may follow its token.
const GREETING_TIME: Duration = Duration::from_secs(1);
const MAX_INSTANCES: usize = 100;
/// An older tab's reply to a script has no id, and is filed under this one.
const LEGACY_SCRIPT: &str = "responseFromBackgroundScript";

/// What `/token` shares. The tab wants it back exactly as it was sent.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    pub name: String,
    pub url: String,
    g_ck: String,
    #[serde(skip, default = "Instant::now")]
    shared: Instant,
}

#[derive(Default)]
struct Known {
    sessions: IndexMap<String, Session>,
    /// Empty for an older tab, which never introduces itself.
    about: crate::Object,
    /// `{revision, gates}` by origin.
    gates: crate::Object,
}

pub(super) struct Tab {
    outgoing: mpsc::UnboundedSender<Message>,
    pub closed: CancellationToken,
    waiting: Mutex<HashMap<String, oneshot::Sender<Value>>>,
    known: watch::Sender<Known>,
    last_id: AtomicU64,
    one_script: tokio::sync::Mutex<()>,
}

/// A reply that is due. It is given up when dropped.
pub(super) struct Expected<'a> {
    tab: &'a Tab,
    key: String,
    reply: oneshot::Receiver<Value>,
}

impl Expected<'_> {
    pub async fn within(&mut self, timeout: Duration) -> Result<Value, BridgeError> {
        let reply = tokio::select! {
            biased;
            Ok(reply) = &mut self.reply => reply,
            () = self.tab.closed.cancelled() => return Err(BridgeError::new("E_BROWSER_DISCONNECTED", "The helper tab was disconnected")),
            () = tokio::time::sleep(timeout) => {
                let message = "The helper tab did not answer in time. See whether it is asking the user to allow this \
                    instance";
                return Err(BridgeError::new("E_TIMEOUT", message));
            }
        };
        if reply["success"] == false || !reply["error"].is_null() {
            Err(BridgeError::of(&reply, "E_COMMAND_FAILED"))
        } else {
            Ok(reply)
        }
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        // A late reply without an id would be taken for the next script's, so its place stays taken until it comes.
        if self.key != LEGACY_SCRIPT {
            self.tab.waiting.lock().remove(&self.key);
        }
    }
}

impl Tab {
    /// Also gives the frames to send to it.
    pub fn new(closed: CancellationToken) -> (Arc<Self>, mpsc::UnboundedReceiver<Message>) {
        let (outgoing, queue) = mpsc::unbounded_channel();
        let (waiting, known, last_id, one_script) = Default::default();
        (Arc::new(Self { outgoing, closed, waiting, known, last_id, one_script }), queue)
    }

    pub fn close(&self) {
        self.closed.cancel();
        self.known.send_replace(Known::default());
    }

    pub fn ping(&self) {
        self.outgoing.send(Message::Ping(bytes::Bytes::new())).ok();
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled()
    }

    pub fn tell(&self, frame: &Value) {
        self.outgoing.send(Message::Text(frame.to_string().into())).ok();
    }

    pub fn next_id(&self) -> String {
        format!("r{}", self.last_id.fetch_add(1, Ordering::Relaxed))
    }

    /// `key` is a request's id or a review's.
    pub fn expect(&self, key: &str) -> Expected<'_> {
        let (sender, reply) = oneshot::channel();
        self.waiting.lock().insert(key.into(), sender);
        Expected { tab: self, key: key.into(), reply }
    }

    pub async fn request(&self, mut action: Value, timeout: Duration) -> Result<Value, BridgeError> {
        if !self.is_open() {
            return Err(BridgeError::new("E_BROWSER_DISCONNECTED", "The helper tab was disconnected").not_started());
        }
        let id = self.next_id();
        let mut reply = self.expect(&id);
        (action["agentRequestId"], action["appName"]) = (id.into(), "Snowgate".into());
        self.tell(&action);
        reply.within(timeout).await
    }

    /// An older tab would take the newer action for a save from an editor.
    pub async fn script(&self, session: &Session, script: &str, timeout: Duration) -> Result<Value, BridgeError> {
        if !self.is_legacy() {
            return self
                .request(json!({"action": "agentRunBackgroundScript", "script": script, "instance": session}), timeout)
                .await;
        }
        let _turn = self.one_script.lock().await;
        if self.waiting.lock().contains_key(LEGACY_SCRIPT) {
            let message = "An earlier script has not answered. Wait for it, or reload the helper tab";
            return Err(BridgeError::new("E_COMMAND_FAILED", message).not_started());
        }
        let mut reply = self.expect(LEGACY_SCRIPT);
        self.tell(&json!({"action": "executeBackgroundScript", "content": script, "instance": session}));
        Ok(json!({"output": reply.within(timeout).await?["data"].take()}))
    }

    /// Has the browser run `/token`, and gives the session if a new one comes.
    pub async fn renew(&self, old: &Session, patience: Duration) -> Option<Session> {
        let url = format!("{}/*", old.url);
        self.tell(&json!({
            "action": "runSlashCommand",
            "agentRequestId": self.next_id(),
            "command": "/token",
            "url": url,
            "autoRun": true,
        }));
        let newer = |known: &Known| known.sessions.get(&origin(&old.url)).filter(|new| new.g_ck != old.g_ck).cloned();
        let mut changes = self.known.subscribe();
        newer(&*tokio::time::timeout(patience, changes.wait_for(|known| newer(known).is_some())).await.ok()?.ok()?)
    }

    pub fn hear(&self, host: &Host, mut frame: Value) {
        let Some(fields) = frame.as_object_mut() else { return };
        // Replies echo what they were sent, session token included.
        let instance = fields.shift_remove("instance");
        fields.shift_remove("originalRequest");
        let key = match frame["action"].as_str().unwrap_or_default() {
            "helperBuildInfo" | "helperLicenseInfo" | "helperHello" => return self.learn_about(&frame),
            "helperGatesUpdated" => return self.learn_gates(&frame),
            "reviewResponse" => frame["reviewId"].as_str().filter(|id| id.starts_with("rev_")),
            LEGACY_SCRIPT => Some(LEGACY_SCRIPT),
            _ => frame["agentRequestId"].as_str().filter(|id| !id.starts_with("rev_")),
        };
        if let Some(key) = key {
            let waiting = self.waiting.lock().remove(key);
            waiting.map(|sender| sender.send(frame));
        } else if let Some(Ok(session)) = instance.map(Session::deserialize) {
            host.remember_pairing();
            self.tell(&json!({
                "refreshedtoken": true,
                "appName": "Snowgate",
                "response": "Snowgate can now use this session",
            }));
            self.known.send_modify(|known| {
                if known.sessions.len() < MAX_INSTANCES || known.sessions.contains_key(&origin(&session.url)) {
                    known.sessions.insert(origin(&session.url), session);
                }
            });
        }
    }

    fn learn_about(&self, frame: &Value) {
        self.known.send_modify(|known| {
            for key in ["tier", "proFeatures", "cdp", "extensionVersion", "debuggerAvailable"] {
                known.about.extend(frame.get(key).map(|value| (key.into(), value.clone())));
            }
            let capabilities = known.about.entry("capabilities").or_insert(json!({}));
            frame["capabilities"]
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(name, value)| capabilities[name] = value.clone());
        });
    }

    fn learn_gates(&self, frame: &Value) {
        let Some(site) = frame["instanceOrigin"].as_str().filter(|url| url::Url::parse(url).is_ok()).map(origin) else {
            return;
        };
        self.known.send_if_modified(|known| {
            let stored = known.gates.get(&site).and_then(|stored| stored["revision"].as_u64());
            let newer = frame["revision"].as_u64() > Some(stored.unwrap_or(0));
            let room = stored.is_some() || known.gates.len() < MAX_INSTANCES;
            let accepted = newer && room && TabGate::ALL.iter().all(|gate| gate.mode_in(&frame["gates"]).is_some());
            if accepted {
                known.gates.insert(site, json!({"revision": frame["revision"], "gates": frame["gates"]}));
            }
            accepted
        });
    }

    /// Waits for the gates of a session that has only just been shared.
    pub async fn settle(&self, session: &Session) {
        let greeted = |known: &Known| known.gates.contains_key(&origin(&session.url)) && can(known, "commandReview");
        tokio::time::timeout_at(session.shared + GREETING_TIME, self.known.subscribe().wait_for(greeted)).await.ok();
    }

    /// The tab's own mode for a gate, or the refusal if that is off.
    pub fn mode(&self, session: &Session, gate: TabGate) -> Result<Gate, BridgeError> {
        if !self.is_open() {
            return Err(BridgeError::new("E_BROWSER_DISCONNECTED", "The helper tab was disconnected").not_started());
        }
        let known = self.known.borrow();
        let publishes = can(&known, "instanceSecurityGates") || !known.gates.is_empty();
        match known.gates.get(&origin(&session.url)).and_then(|snapshot| gate.mode_in(&snapshot["gates"])) {
            None if !publishes => Ok(Gate::Auto),
            None | Some(Gate::Off) => {
                let message = format!(
                    "{} is off for {} in the helper tab. Only the user can change that, there",
                    gate.name(),
                    session.name
                );
                Err(BridgeError::new("E_DISABLED", message))
            }
            Some(mode) => Ok(mode),
        }
    }

    pub fn can(&self, capability: &str) -> bool {
        can(&self.known.borrow(), capability)
    }

    pub fn is_legacy(&self) -> bool {
        self.known.borrow().about.is_empty()
    }

    pub fn about(&self) -> Value {
        let known = self.known.borrow();
        let mut about = json!({"tier": "free", "proFeatures": false, "capabilities": {}, "instanceGates": known.gates});
        known.about.iter().for_each(|(key, value)| about[key] = value.clone());
        about
    }

    pub fn sessions(&self) -> Vec<Session> {
        self.known.borrow().sessions.values().cloned().collect()
    }

    /// By name, host or origin. With none given, there must be only one.
    pub fn session(&self, named: Option<&str>) -> Result<Session, BridgeError> {
        let fits = |session: &Session, name: &str| {
            same(name, &session.name)
                || origin(name) == origin(&session.url)
                || session.url.split("://").any(|host| same(host, name))
        };
        let mut sessions = self.sessions();
        sessions.retain(|session| named.is_none_or(|name| fits(session, name)));
        match (sessions.pop(), sessions.is_empty(), named) {
            (Some(session), true, _) => Ok(session),
            (Some(_), false, _) => {
                Err(BridgeError::new("E_INSTANCE_REQUIRED", "Several instances are connected, so name one"))
            }
            (None, _, name) => {
                let message =
                    format!("The browser has shared no session for {}", name.map_or("any instance".into(), quoted));
                Err(BridgeError::new("E_INSTANCE_NOT_FOUND", message))
            }
        }
    }
}

fn can(known: &Known, capability: &str) -> bool {
    known.about.get("capabilities").is_some_and(|all| all[capability] == 1 || all[capability] == true)
}
