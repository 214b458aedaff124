//! A stand-in for the helper tab of the SN Utils extension, and for the browser around it.
//!
//! It dials a host's WebSocket, and relays to simulators with a cookie that the host never sees. Like the real one it
//! runs what it is sent, so it is the host that must hold back what needs a review.

mod actions;
mod pages;
mod review;
mod socket;

use std::{collections::HashMap, io, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use self::pages::Page;
pub use self::review::Verdict;
use crate::{Sim, auth::UiSession, user::User};

const GATES: [&str; 6] =
    ["backgroundScripts", "deleteRecords", "createArtifacts", "updateRecords", "restRequest", "browserDebugger"];

/// How the tab behaves. The default is a current tab with a Pro licence, whose user approves everything.
#[derive(Debug, Clone, Default)]
pub struct TabSwitches {
    /// An older tab: no greeting, gates, review, forms or statuses, and no id on a script's reply.
    pub legacy: bool,
    pub free_tier: bool,
    pub paused: bool,
    pub verdict: Verdict,
    /// The user has not clicked the extension's icon on the page.
    pub screenshots_forbidden: bool,
    /// Pads a screenshot to this size.
    pub screenshot_bytes: usize,
    /// Every request lands on the sign-in page, with the status 200.
    pub signed_out: bool,
    /// The next frame that holds this text is acted on, and the connection drops before the reply.
    pub drop_after: Option<String>,
}

/// An instance that the browser is signed in to.
struct Site {
    name: String,
    sim: Sim,
    /// The session's cookie.
    session: String,
    revision: u64,
    gates: Value,
}

#[derive(Default)]
struct Browser {
    switches: TabSwitches,
    sites: Vec<Site>,
    pages: Vec<Page>,
    /// Cards by review id, and whether each was approved.
    reviews: HashMap<String, (Value, bool)>,
    heard: Vec<Value>,
    /// Unknown actions that came with an instance, which the real tab would have saved as a record.
    misread: Vec<String>,
    close_codes: Vec<u16>,
    /// `None` in the queue cuts the connection.
    socket: Option<mpsc::UnboundedSender<Option<String>>>,
}

type Shared = Arc<Mutex<Browser>>;

/// A running tab. It closes when dropped, and then panics if a host sent it something harmful.
pub struct Tab {
    browser: Shared,
    _running: oneshot::Sender<()>,
}

impl Tab {
    /// Keeps trying to reach a host on this loopback port.
    pub fn connect(port: u16, switches: TabSwitches) -> io::Result<Self> {
        let browser = Arc::new(Mutex::new(Browser { switches, ..Browser::default() }));
        Ok(Self { _running: socket::spawn(port, browser.clone())?, browser })
    }

    /// Signs in, or changes user, and runs `/token`. Every gate but the debugger's starts on `auto`.
    pub fn sign_in(&self, name: &str, sim: &Sim, user: &str) {
        let id = sim.id("sys_user", user);
        let session = format!("{:016X}.{id}", fastrand::u64(..));
        if let Some(user) = User::signed_in(&sim.instance.db.read(), &id) {
            sim.instance
                .sessions
                .lock()
                .insert(session.clone(), UiSession { in_browser: true, ..UiSession::new(&user) });
        }
        let mut browser = self.browser.lock();
        let gates =
            GATES.map(|gate| (gate, if gate == "browserDebugger" { "off" } else { "auto" })).into_iter().collect();
        match browser.sites.iter_mut().find(|site| site.name == name) {
            Some(site) => site.session = session,
            None => browser.sites.push(Site { name: name.into(), sim: sim.clone(), session, revision: 1, gates }),
        }
        browser
            .sites
            .iter()
            .filter(|site| site.name == name)
            .flat_map(|site| browser.news(site))
            .for_each(|frame| browser.say(&frame));
    }

    /// Gives each session a new token without telling the host.
    pub fn expire_tokens(&self) {
        for site in &self.browser.lock().sites {
            site.sim
                .instance
                .sessions
                .lock()
                .entry(site.session.clone())
                .and_modify(|session| session.token = UiSession::new(&session.owner).token);
        }
    }

    /// Sets a gate for every instance to `off`, `approve` or `auto`.
    pub fn set_gate(&self, gate: &str, mode: &str) {
        let mut browser = self.browser.lock();
        for site in &mut browser.sites {
            (site.gates[gate], site.revision) = (mode.into(), site.revision + 1);
        }
        browser.sites.iter().for_each(|site| browser.say(&site.snapshot()));
    }

    pub fn switch(&self, change: impl FnOnce(&mut TabSwitches)) {
        change(&mut self.browser.lock().switches);
    }

    /// Opens a page, such as `https://…/incident.do?sys_id=…`.
    pub fn open(&self, url: &str) {
        self.browser.lock().pages.push(Page::at(url));
    }

    /// The address of each open page.
    pub fn pages(&self) -> Vec<String> {
        self.browser.lock().pages.iter().map(|page| page.url.clone()).collect()
    }

    /// How many fields of the open pages hold edits that are not saved.
    pub fn unsaved_edits(&self) -> usize {
        self.browser.lock().pages.iter().map(|page| page.edits.len()).sum()
    }

    /// Sends any text as a frame.
    pub fn say(&self, text: &str) {
        self.browser.lock().socket.iter().for_each(|socket| drop(socket.send(Some(text.into()))));
    }

    /// The frames with this action that hosts have sent.
    pub fn heard(&self, action: &str) -> Vec<Value> {
        self.browser.lock().heard.iter().filter(|frame| frame["action"] == action).cloned().collect()
    }

    pub fn close_codes(&self) -> Vec<u16> {
        self.browser.lock().close_codes.clone()
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        let misread = &self.browser.lock().misread;
        assert!(misread.is_empty() || std::thread::panicking(), "the tab would have saved a record for {misread:?}");
    }
}

impl Browser {
    fn say(&self, frame: &Value) {
        self.socket.iter().for_each(|socket| drop(socket.send(Some(frame.to_string()))));
    }

    /// What `/token` sends.
    fn news(&self, site: &Site) -> Vec<Value> {
        let token = site.sim.instance.sessions.lock().get(&site.session).map(|session| session.token.clone());
        let shared = json!({"instance": {"name": site.name, "url": site.sim.url(), "g_ck": token}});
        if self.switches.legacy { vec![shared] } else { vec![shared, site.snapshot()] }
    }

    /// In no fixed order.
    fn greetings(&self) -> Vec<Value> {
        let mut frames: Vec<_> = self.sites.iter().flat_map(|site| self.news(site)).collect();
        if !self.switches.legacy {
            let can = json!({"protocolVersion": 1, "commandReview": 1, "rejectionFeedback": 1, "instanceSecurityGates": 1, "attachmentDownload": 1});
            let pro = !self.switches.free_tier;
            frames.push(json!({"action": "helperBuildInfo", "extensionVersion": "10.2.8.0", "debuggerAvailable": false, "capabilities": can}));
            frames.push(
                json!({"action": "helperLicenseInfo", "tier": if pro { "pro" } else { "free" }, "proFeatures": pro}),
            );
        }
        fastrand::shuffle(&mut frames);
        frames
    }
}

impl Site {
    fn snapshot(&self) -> Value {
        json!({"action": "helperGatesUpdated", "instanceOrigin": self.sim.url(), "revision": self.revision, "gates": self.gates})
    }
}
