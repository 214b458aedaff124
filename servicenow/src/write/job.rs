//! Work that the instance does in the background, started through the CI/CD API. Its progress id is all that is needed
//! to go on, on any replica.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde_json::Value;

use super::driver::conclude;
use super::{Claim, Earlier, Outcome, Sender, Verdict, Write};
use crate::Object;
use crate::digest::Digest;
use crate::error::{Code, Error, Result};
use crate::names::SysId;
use crate::names::is_sys_id;
use crate::query::{Query, Term};
use crate::read::{self, Row, Select};
use crate::script::{self, Fixed};
use crate::session::Session;
use crate::upstream::Route;
use crate::upstream::{Failure, Request};

const TRACKERS: &str = "sys_execution_tracker";
const MOST_TRACKERS: usize = 50;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Hears how far long work has come: a percentage and a few words.
pub type Progress = Arc<dyn Fn(f64, &str) + Send + Sync>;

/// A job as the instance last reported it.
#[derive(Debug, Clone)]
pub struct Job {
    pub id: String,
    report: Value,
}

impl Job {
    fn text(&self, pointer: &str) -> &str {
        self.report.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn is_running(&self) -> bool {
        !matches!(self.text("/status"), "2" | "3" | "4")
    }

    pub fn succeeded(&self) -> bool {
        self.text("/status") == "2"
    }

    pub fn results_id(&self) -> &str {
        self.text("/links/results/id")
    }

    pub fn percent(&self) -> f64 {
        self.report["percent_complete"].as_f64().unwrap_or_default()
    }

    fn message(&self) -> &str {
        let texts = ["/error", "/status_message", "/status_label"].map(|pointer| self.text(pointer));
        texts.into_iter().find(|text| !text.is_empty()).unwrap_or("Running")
    }

    pub fn failure(&self) -> Error {
        let error = Code::CommandFailed.error(format!("The instance reports: {}", self.message()));
        if self.id.is_empty() { error } else { error.with("progress_id", self.id.as_str()) }
    }

    /// The sys_id of the record that the job works on.
    pub async fn subject(&self, session: &Session) -> Result<String> {
        Ok(read::find(session, TRACKERS, &self.id, &["source".into()]).await?.value("source").into())
    }
}

/// What one kind of job leaves behind, and how to judge that.
pub trait Work: Send + Sync {
    type Result: Send;

    fn result(&self, session: &Session, job: &Job) -> impl Future<Output = Result<Self::Result>> + Send;

    fn compare(&self, job: &Job, result: &Self::Result) -> Verdict;
}

pub enum State<R> {
    Running(Job),
    /// It has ended, but its result could not be read.
    Unread(Job, Error),
    Ended(Job, R),
}

/// Starting a job on one record.
pub struct Start<W> {
    work: W,
    target: Route,
    record: String,
    /// Starts the job on a release that lacks the route, and gives its id.
    fallback: Option<(Fixed, Value)>,
    /// The record's jobs before this one. Absent where they cannot be read.
    known: Option<Vec<Row>>,
    progress: Progress,
}

impl<W: Work> Start<W> {
    pub async fn prepare(session: &Session, work: W, target: Route, record: &str, progress: Progress) -> Result<Self> {
        let known = trackers(session, record).await?;
        Ok(Self { work, target, record: record.into(), fallback: None, known, progress })
    }

    pub fn or_by_script(self, script: Fixed, arguments: Value) -> Self {
        Self { fallback: Some((script, arguments)), ..self }
    }

    /// The id of the job that this call started, where its reply was lost.
    async fn find_own(&self, session: &Session) -> Result<Option<String>> {
        let Some(known) = &self.known else { return Ok(None) };
        let now = trackers(session, &self.record).await?.unwrap_or_default();
        let is_new = |job: &&Row| known.iter().all(|old| old.sys_id() != job.sys_id());
        Ok(now.iter().find(is_new).map(|job| job.sys_id().into()))
    }
}

impl<W: Work> Write for Start<W> {
    type Answer = Job;
    type Stored = State<W::Result>;

    const IF_UNKNOWN: &'static str = "Look at the record, and its jobs in sys_execution_tracker, before trying again.";

    fn claim(&self) -> Claim {
        Claim { content: Some(Digest::of([self.target.as_str()])), record: Some(self.record.clone()) }
    }

    /// A job that is still running is followed in place of a new one, so it is no repeat.
    fn earlier(&self) -> Earlier<Self::Stored> {
        if self.known.is_some() { Earlier::None } else { Earlier::Unknown }
    }

    async fn send(&self, sender: &Sender) -> Result<Job, Failure> {
        let with_id = |id: &str| Job { id: id.into(), report: Value::Null };
        if let Some(running) = self.known.iter().flatten().find(|job| matches!(job.value("state"), "0" | "1")) {
            return Ok(with_id(running.sys_id()));
        }
        let request = Request::new(Method::POST, self.target.clone()).json(&Object::new().into());
        let report = match (sender.submit::<Value>(request).await, &self.fallback) {
            (Err(failure), Some((script, arguments))) if failure.error.code == Code::NotFound => {
                return script::write_by_script::<String>(sender, *script, arguments).await.map(|id| with_id(&id));
            }
            (report, _) => report?,
        };
        let id = report.pointer("/links/progress/id").and_then(Value::as_str).unwrap_or_default();
        Ok(Job { id: id.into(), report })
    }

    async fn read_back(&self, session: &Session, started: Option<Job>) -> Result<Option<Self::Stored>> {
        let id = match started {
            Some(refused) if refused.id.is_empty() && !refused.is_running() && !refused.succeeded() => {
                return Ok(Some(State::Unread(refused.clone(), refused.failure())));
            }
            Some(job) if !job.id.is_empty() => Some(job.id),
            _ => self.find_own(session).await?,
        };
        let Some(id) = id else { return Ok(None) };
        // If its progress cannot be read, it is still running as far as we know.
        let job = follow(session, &id, &self.progress).await.unwrap_or(Job { id, report: Value::Null });
        if job.is_running() {
            return Ok(Some(State::Running(job)));
        }
        Ok(Some(match self.work.result(session, &job).await {
            Ok(result) => State::Ended(job, result),
            Err(error) => State::Unread(job, error),
        }))
    }

    fn compare(&self, state: &Self::Stored) -> Verdict {
        judge(&self.work, state)
    }
}

fn judge<W: Work>(work: &W, state: &State<W::Result>) -> Verdict {
    const AGAIN: &str = "Do not start it again: repeat this call with progress_id";
    match state {
        State::Running(_) => Verdict::Pending(format!("It is still running. {AGAIN} to wait for it.")),
        State::Unread(job, error) if job.id.is_empty() => Verdict::Failed(error.clone()),
        State::Unread(_, error) => Verdict::Pending(format!(
            "It has ended, but its result could not be read. {AGAIN}. Cause: {}",
            error.message
        )),
        State::Ended(job, result) => work.compare(job, result),
    }
}

/// The outcome of a job that an earlier call left running.
pub async fn resume<W: Work>(
    session: &Session,
    work: W,
    id: &str,
    progress: &Progress,
) -> Result<Outcome<State<W::Result>>> {
    let job = follow(session, id, progress).await?;
    let state = if job.is_running() {
        State::Running(job)
    } else {
        let result = work.result(session, &job).await?;
        State::Ended(job, result)
    };
    conclude(judge(&work, &state), state)
}

/// Waits for a job to end, for as long as the call has time to report on it afterwards.
async fn follow(session: &Session, id: &str, progress: &Progress) -> Result<Job> {
    let id = id.trim();
    if !is_sys_id(id) {
        return Err(Error::invalid("progress_id must be the one that an earlier call returned."));
    }
    let reserve = session.time_left() / 4;
    let mut pause = FIRST_PAUSE;
    loop {
        let report = session.get(Route::from("/api/sn_cicd/progress").join(SysId::new(id)?)).await;
        let job = Job { id: id.into(), report: report.map_err(|error| error.about("progress_id"))? };
        if !job.is_running() || session.time_left() < reserve + pause {
            session.restart_deadline();
            return Ok(job);
        }
        progress(job.percent(), job.message());
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// A record's latest jobs, or `None` where they are closed to this user.
async fn trackers(session: &Session, record: &str) -> Result<Option<Vec<Row>>> {
    let latest = Query::from(Term::eq("source", record)).newest_first("sys_created_on");
    match read::rows(session, Select::new(TRACKERS, latest, ["state"]), MOST_TRACKERS).await {
        Err(error) if error.is_denial() || error.code == Code::QueryIgnored => Ok(None),
        found => Ok(Some(found?.rows)),
    }
}
