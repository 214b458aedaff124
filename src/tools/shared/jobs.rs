//! Work that the instance does in the background. Its progress id is all that is needed to go on, on any replica.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::names::is_sys_id;
use servicenow::query::{Query, Term};
use servicenow::read::{self, Select};
use servicenow::session::Session;
use servicenow::upstream::Request;
use servicenow::write::{Writer, outcome_unknown};

const TRACKERS: &str = "sys_execution_tracker";
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Hears a percentage and a few words.
pub type Report<'a> = &'a (dyn Fn(f64, &str) + Send + Sync);

#[derive(Debug, Clone)]
pub struct Job {
    pub id: String,
    progress: Value,
}

impl Job {
    fn text(&self, pointer: &str) -> &str {
        self.progress.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn is_running(&self) -> bool {
        !matches!(self.text("/status"), "2" | "3" | "4")
    }

    pub fn succeeded(&self) -> bool {
        self.text("/status") == "2"
    }

    pub fn results_id(&self) -> &str {
        self.text("/links/results/id")
    }

    fn percent(&self) -> f64 {
        self.progress["percent_complete"].as_f64().unwrap_or_default()
    }

    fn message(&self) -> &str {
        let texts = ["/error", "/status_message", "/status_label"].map(|pointer| self.text(pointer));
        texts.into_iter().find(|text| !text.is_empty()).unwrap_or("Running")
    }

    /// The result of a call that ends before the job does.
    pub fn pending(&self) -> Value {
        json!({
            "status": "pending",
            "progress_id": self.id,
            "percent_complete": self.percent(),
            "next": "It is still running. Do not start it again: repeat this call with progress_id to wait for it.",
        })
    }

    pub fn failure(&self) -> Error {
        Code::CommandFailed
            .error(format!("The instance reports: {}", self.message()))
            .with("progress_id", self.id.as_str())
    }
}

/// Waits for a job to end, for as long as the call has time to report on it afterwards.
pub async fn follow(session: &Session, id: &str, report: Report<'_>) -> Result<Job> {
    let id = id.trim();
    if !is_sys_id(id) {
        return Err(Error::invalid("progress_id must be the one that an earlier call returned."));
    }
    let (reserve, mut pause) = (session.time_left() / 4, FIRST_PAUSE);
    loop {
        let progress = session.get(format!("/api/sn_cicd/progress/{id}")).await;
        let job = Job { id: id.into(), progress: progress.map_err(|error| error.about("progress_id"))? };
        if !job.is_running() || session.time_left() < reserve + pause {
            session.restart_deadline();
            return Ok(job);
        }
        report(job.percent(), job.message());
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// The id of a job that is working on this record. Where trackers cannot be read, none is known.
pub async fn running_job(session: &Session, record: &str) -> Result<Option<String>> {
    let running = Query::from(Term::eq("source", record)).and(Term::one_of("state", ["0", "1"]));
    match read::rows(session, Select::new(TRACKERS, running, ["state"]), 1).await {
        Err(error) if error.is_denial() || error.code == Code::QueryIgnored => Ok(None),
        found => Ok(found?.rows.first().map(|row| row.sys_id().into())),
    }
}

/// The sys_id of the record that a job works on.
pub async fn subject_of(session: &Session, job: &Job) -> Result<String> {
    Ok(read::find(session, TRACKERS, &job.id, &["source".into()]).await?.value("source").into())
}

/// Starts a job on `record` through the CI/CD API, unless one is running, and gives its id.
pub async fn start_job(writer: &Writer, path: &str, record: &str) -> Result<String> {
    if let Some(id) = running_job(writer, record).await? {
        return Ok(id);
    }
    let request = Request::new(Method::POST, format!("/api/sn_cicd/{path}")).json(&json!({}));
    match writer.submit::<Value>(request).await {
        Ok(progress) => {
            let started = Job { id: String::new(), progress };
            Some(started.text("/links/progress/id"))
                .filter(|id| !id.is_empty())
                .map(String::from)
                .ok_or_else(|| started.failure())
        }
        Err(failure) if failure.may_have_run => {
            running_job(writer, record).await.ok().flatten().ok_or_else(|| outcome_unknown(&failure.error))
        }
        Err(failure) => Err(failure.error),
    }
}

/// Follows a job that this call has started. If its progress cannot be read, it is still running as far as we know.
pub async fn finish_job(writer: &Writer, id: String, report: Report<'_>) -> Job {
    follow(writer, &id, report).await.unwrap_or(Job { id, progress: Value::Null })
}
