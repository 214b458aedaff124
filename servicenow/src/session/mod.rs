//! One call's reading access to an instance: its deadline, its share of requests, retries, and dead tokens.

mod caches;
mod flights;
mod identity;
pub mod reply;
mod scout;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::Instant;

use self::caches::Caches;
use self::identity::CURRENT_USER;
pub use self::identity::{Identity, User};
pub use self::scout::with_scouts;
use self::scout::{ScoutUpstream, Scouting};
use crate::digest::Digest;
use crate::error::{Code, Error, Result};
use crate::mask;
use crate::schema::{self, Site};
use crate::upstream::Route;
use crate::upstream::{Failure, InstanceUrl, Reply, Request, Upstream};
use crate::write::Writer;

/// An instance has few threads for all its integrations.
const REQUESTS_AT_ONCE: usize = 8;
/// A longer `Retry-After` is reported instead of waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const LAST_READ: Duration = Duration::from_secs(4);
/// Work on this much text takes long enough to hold up other calls.
const HEAVY_BYTES: usize = 128 << 10;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// Instances answer 414 a little above this.
pub(crate) const LONGEST_TARGET: usize = 8_000;

/// What outlives a call: identities and schemas. Records are never kept.
#[derive(Clone, Default)]
pub struct Client {
    caches: Arc<Caches>,
    site: Arc<Site>,
}

impl Client {
    pub fn for_site(site: Arc<Site>) -> Self {
        Self { caches: Arc::default(), site }
    }

    pub fn known_identity(&self, credential: Digest) -> Option<Arc<Identity>> {
        self.caches.identities.get(&credential)
    }

    /// Only this hands out a [`Writer`], so code that is given just the session cannot write.
    pub fn open(&self, upstream: Arc<dyn Upstream>, timeout: Duration) -> (Session, Writer) {
        self.open_at(upstream, timeout, Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default())
    }

    /// Like [`Self::open`] for a call whose relative times count from `now`, such as a later page of a listing.
    pub fn open_at(&self, upstream: Arc<dyn Upstream>, timeout: Duration, now: Timestamp) -> (Session, Writer) {
        let state = State::new(self.clone(), upstream, timeout, now);
        let session = Session(Arc::new(state), ReadFor::Caller);
        (session.clone(), Writer::new(session))
    }
}

#[derive(Clone)]
pub struct Session(pub(crate) Arc<State>, ReadFor);

#[derive(Clone, Copy, PartialEq, Eq)]
enum ReadFor {
    Caller,
    Ourselves,
}

pub(crate) struct State {
    client: Client,
    pub upstream: Arc<dyn Upstream>,
    timeout: Duration,
    deadline: Mutex<Instant>,
    now: Timestamp,
    slots: Semaphore,
    pub identity: OnceCell<Arc<Identity>>,
    token_lives: OnceCell<bool>,
    pub schemas: schema::Memo,
    notes: Mutex<Vec<String>>,
    /// `None` until a request has been sent.
    tables: Mutex<Option<Vec<String>>>,
    /// Of the arguments, and of the replies so far.
    input_bytes: AtomicUsize,
    pub own: Mutex<mask::Own>,
    allowed_tables: OnceLock<Vec<String>>,
    scouting: Scouting,
    /// For a scout, the call that it goes ahead of.
    pub call: Option<Session>,
}

impl State {
    fn new(client: Client, upstream: Arc<dyn Upstream>, timeout: Duration, now: Timestamp) -> Self {
        Self {
            client,
            upstream,
            timeout,
            deadline: Mutex::new(Instant::now() + timeout),
            now,
            slots: Semaphore::new(REQUESTS_AT_ONCE),
            identity: OnceCell::new(),
            token_lives: OnceCell::new(),
            schemas: schema::Memo::default(),
            notes: Mutex::default(),
            tables: Mutex::default(),
            input_bytes: AtomicUsize::new(0),
            own: Mutex::default(),
            allowed_tables: OnceLock::new(),
            scouting: Scouting::default(),
            call: None,
        }
    }
}

impl Session {
    pub fn instance(&self) -> &InstanceUrl {
        self.0.upstream.instance()
    }

    /// Whether work runs in the user's own browser session.
    pub fn is_browser(&self) -> bool {
        self.0.upstream.is_browser()
    }

    /// For work that is no API request, such as acting on a page.
    pub fn upstream(&self) -> &dyn Upstream {
        &*self.0.upstream
    }

    /// A session on another instance, for the same call.
    pub fn on_instance(&self, upstream: Arc<dyn Upstream>) -> Self {
        self.0.client.open_at(upstream, self.0.timeout, self.0.now).0
    }

    fn scout(&self) -> Self {
        let upstream = Arc::new(ScoutUpstream { call: self.clone(), used: Mutex::default() });
        let state = State::new(self.0.client.clone(), upstream, self.time_left(), self.0.now);
        let state = State { allowed_tables: self.0.allowed_tables.clone(), call: Some(self.clone()), ..state };
        Self(Arc::new(state), self.1)
    }

    /// When the call, or the listing that it continues, began. All its relative times count from here.
    pub fn now(&self) -> Timestamp {
        self.0.now
    }

    pub fn time_left(&self) -> Duration {
        self.0.deadline.lock().saturating_duration_since(Instant::now())
    }

    pub fn restart_deadline(&self) {
        *self.0.deadline.lock() = Instant::now() + self.0.timeout;
    }

    /// Leaves time for the one read that learns what became of a write.
    pub(crate) fn allow_one_more_read(&self) {
        let mut deadline = self.0.deadline.lock();
        *deadline = (*deadline).max(Instant::now() + self.0.timeout.min(LAST_READ));
    }

    /// Tells the caller how something was understood. Dispatch adds it to the result.
    pub fn note(&self, note: String) {
        let mut notes = self.0.notes.lock();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.notes.lock())
    }

    /// Runs a call's work. Once it has met much input, the runtime's other tasks move to another thread while it runs.
    pub async fn run<T>(&self, input_bytes: usize, work: impl Future<Output = T>) -> T {
        self.0.input_bytes.fetch_add(input_bytes, Ordering::Relaxed);
        let mut work = std::pin::pin!(work);
        let has_threads = || Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
        std::future::poll_fn(|context| match self.is_heavy() && has_threads() {
            true => tokio::task::block_in_place(|| work.as_mut().poll(context)),
            false => work.as_mut().poll(context),
        })
        .await
    }

    fn is_heavy(&self) -> bool {
        self.0.input_bytes.load(Ordering::Relaxed) >= HEAVY_BYTES
    }

    pub fn has_sent(&self) -> bool {
        self.0.tables.lock().is_some()
    }

    /// The tables whose records this call has asked for, in the order of their first request.
    pub fn tables(&self) -> Vec<String> {
        self.0.tables.lock().clone().unwrap_or_default()
    }

    fn note_table(&self, request: &Request) {
        let mut tables = self.0.tables.lock();
        let tables = tables.get_or_insert_default();
        let rest = ["/api/now/table/", "/api/now/stats/"].iter().find_map(|api| request.path().strip_prefix(api));
        if let Some(table) = rest.and_then(|rest| rest.split('/').next())
            && self.1 == ReadFor::Caller
            && tables.iter().all(|known| known != table)
        {
            tables.push(table.into());
        }
    }

    pub(crate) fn caches(&self) -> &Caches {
        &self.0.client.caches
    }

    pub fn site(&self) -> &Site {
        &self.0.client.site
    }

    /// For what the client needs for itself and shows to nobody, such as a schema or the user's roles.
    pub(crate) fn unmasked(&self) -> Self {
        Self(self.0.clone(), ReadFor::Ourselves)
    }

    /// From now on a caller may name only these tables and their children.
    pub fn allow_only(&self, tables: Vec<String>) {
        self.0.allowed_tables.set(tables).ok();
    }

    pub fn allowed_tables(&self) -> Option<&[String]> {
        self.0.allowed_tables.get().map(Vec::as_slice)
    }

    /// GETs `target` and parses its `result`.
    pub async fn get<T: DeserializeOwned>(&self, target: impl Into<Route>) -> Result<T> {
        reply::result(&self.read(target).await?)
    }

    /// GETs `target`. The reply is a success, and no web page.
    pub async fn read(&self, target: impl Into<Route>) -> Result<Reply> {
        match self.read_unsure(target.into()).await {
            Err(error) => Err(Box::pin(self.explain(error)).await),
            reply => reply,
        }
    }

    /// GETs a file, whose reply may have any type and so is not judged.
    pub async fn fetch_file(&self, request: Request) -> Result<Reply> {
        self.send(Request { method: http::Method::GET, ..request }).await.map_err(|failure| failure.error)
    }

    /// Like [`Self::read`], but leaves open whether a 401 is about the token or about this one API.
    pub(crate) async fn read_unsure(&self, target: Route) -> Result<Reply> {
        let (wait, mut outcome, passing) = match self.send(Request::get(target.clone())).await {
            Ok(reply) if reply.status == 429 => (reply.retry_after.map(Duration::from_secs), reply::judge(reply), true),
            Ok(reply) if matches!(reply.status.as_u16(), 202 | 502 | 503) => {
                let outcome = reply::judge(reply);
                let has_failed = outcome.is_err();
                (None, outcome, has_failed)
            }
            Ok(reply) => (None, reply::judge(reply), false),
            Err(failure) => {
                let broken = failure.may_have_run && failure.error.code == Code::Unavailable;
                (None, Err(failure), broken)
            }
        };
        let wait = wait.unwrap_or(RETRY_PAUSE);
        if passing && wait <= LONGEST_WAIT && wait < self.time_left() {
            Box::pin(tokio::time::sleep(wait)).await;
            outcome = Box::pin(self.send(Request::get(target))).await.and_then(reply::judge);
        }
        outcome.map_err(|failure| failure.error)
    }

    /// Every request passes here, and so this is where a site's masks apply.
    pub(crate) async fn send(&self, request: Request) -> Result<Reply, Failure> {
        let is_masked = self.1 == ReadFor::Caller && !self.site().masks.is_empty();
        let path = is_masked.then(|| request.path().to_owned());
        if is_masked {
            mask::before_sending(self, &request).map_err(Failure::not_run)?;
        }
        let mut reply = self.send_as_is(request).await?;
        if let Some(path) = &path {
            mask::mask_reply(self, path, &mut reply).await.map_err(Failure::lost)?;
        }
        Ok(reply)
    }

    async fn send_as_is(&self, mut request: Request) -> Result<Reply, Failure> {
        self.note_table(&request);
        if request.target.len() > LONGEST_TARGET {
            let why = "The query and fields are too long for the instance. Use fewer or shorter values.";
            return Err(Failure::not_run(Code::TooLarge.error(why)));
        }
        let _slot = self.0.slots.acquire().await;
        request.timeout = self.time_left();
        if request.timeout.is_zero() {
            let seconds = self.0.timeout.as_secs();
            return Err(Failure::not_run(
                Code::Timeout.error(format!("The call took over {seconds} s. Ask for less.")),
            ));
        }
        // In the browser a write may wait for a review, which does not count against the call.
        let may_wait = request.method != http::Method::GET && self.0.upstream.is_browser();
        let outcome = self.send_or_take(request).await;
        if may_wait {
            self.restart_deadline();
        }
        self.0.input_bytes.fetch_add(outcome.as_ref().map_or(0, |reply| reply.body.len()), Ordering::Relaxed);
        if self.is_heavy() {
            // The work on the reply then begins in a poll that knows.
            tokio::task::yield_now().await;
        }
        outcome
    }

    /// An access policy can answer 401 for one API, and signing in again would not help with that.
    pub async fn explain(&self, error: Error) -> Error {
        if error.code != Code::Unauthorized {
            return error;
        }
        // A throttled, cancelled or failed probe, or a maintenance page, says nothing about the token.
        let takes_token =
            async |target: &'static str| match self.send(Request::get(target)).await.and_then(reply::judge) {
                Ok(reply) => reply::result::<IgnoredAny>(&reply).is_ok(),
                Err(failure) => failure.error.code == Code::Acl,
            };
        let probe = async || {
            let one_user = "/api/now/table/sys_user?sysparm_fields=sys_id&sysparm_limit=1&sysparm_no_count=true";
            let (ui, table) = tokio::join!(takes_token(CURRENT_USER), takes_token(one_user));
            ui || table
        };
        if *self.0.token_lives.get_or_init(probe).await {
            return Code::Acl.error(
                "The instance accepts this sign-in, but not for this API. Ask its administrator to check the API \
                 access policies and the OAuth application's scopes.",
            );
        }
        self.caches().identities.invalidate(&self.0.upstream.credential());
        error
    }
}
