//! A retrieved update set on its way through preview, problems and commit.

use std::collections::HashSet;

use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::query::{Op, Query, Term};
use servicenow::read::{self, Locator, Row, Rows, Select};
use servicenow::script::{self, Fixed};
use servicenow::session::Session;
use servicenow::text::{brief, quoted};
use servicenow::write::Writer;

use super::local::{CHANGES, LOCAL, MOST_CHANGES, RETRIEVED, all_changes, require_base};
use crate::Object;
use crate::present::{Gaps, lean};
use crate::tools::shared::jobs::{Job, Report, finish_job, start_job};
use crate::tools::shared::subject::{distinct, first_of};

const SETTLE: Fixed = Fixed(include_str!("scripts/settle_problems.js"));
const PROBLEMS: &str = "sys_update_preview_problem";
const FIELDS: [&str; 6] = ["name", "state", "parent", "application", "update_set", "sys_updated_on"];
const MOST_PROBLEMS_SHOWN: usize = 60;

/// A set with the rest of its batch, as it was when it was read.
pub struct Retrieved {
    /// The one that was asked for comes first.
    pub sets: Vec<Row>,
    pub changes: Vec<Row>,
    problems: Vec<Row>,
    /// Since the preview, a record that the set changes was changed here. A commit would overwrite that unseen.
    outdated: bool,
}

impl Retrieved {
    /// A set that was moved before has namesakes. Among those, a name means the only one that is not committed.
    pub async fn find(session: &Session, typed: &str) -> Result<Self> {
        let fields = FIELDS.map(String::from);
        let base = match (read::find(session, RETRIEVED, typed, &fields).await, read::locator(session, typed)?) {
            (Err(error), Locator::Name(name)) if error.code == Code::MultipleMatches => {
                let mut open =
                    read::rows(session, Select::new(RETRIEVED, Term::eq("name", name), FIELDS), 100).await?.rows;
                open.retain(|set| set.value("state") != "committed");
                <[Row; 1]>::try_from(open).map(|[set]| set).map_err(|_| error)?
            }
            (found, _) => found?,
        };
        let mut sets = read::rows(
            session,
            Select::new(RETRIEVED, Term::eq("remote_base_update_set", base.sys_id()), FIELDS),
            1_000,
        )
        .await?
        .rows;
        sets.retain(|set| set.sys_id() != base.sys_id());
        sets.insert(0, base);
        let (ids, problems) = (
            distinct(&sets, "sys_id"),
            Select::new(PROBLEMS, Query::default(), ["type", "description", "status", "remote_update"]),
        );
        let since_preview = async {
            let previewed = sets[0].time("sys_updated_on").filter(|_| sets[0].value("state") == "previewed");
            let Some(at) = previewed else { return Ok(Rows::default()) };
            let local = Query::from(Term::time("sys_updated_on", Op::Gt, at)).and(Term::not_empty("update_set"));
            read::rows(session, Select::new(CHANGES, local, ["name"]), MOST_CHANGES).await
        };
        let (changes, problems, later) = futures::try_join!(
            all_changes(session, "remote_update_set", &sets),
            read::rows_for(session, problems, "remote_update_set", &ids, MOST_CHANGES),
            since_preview
        )?;
        let touched: HashSet<_> = later.rows.iter().map(|change| change.value("name")).collect();
        let outdated = later.capped || changes.iter().any(|change| touched.contains(change.value("name")));
        if problems.hidden || problems.capped {
            return Err(Code::Acl.error("Not all of the set's preview problems could be read."));
        }
        Ok(Self { sets, changes, problems: problems.rows, outdated })
    }

    pub fn base(&self) -> &Row {
        &self.sets[0]
    }

    pub fn is_committed(&self) -> bool {
        matches!(self.base().value("state"), "committed" | "partial")
    }

    pub fn needs_preview(&self) -> bool {
        self.outdated || matches!(self.base().value("state"), "loaded" | "previewing")
    }

    fn with_status(&self, status: &str) -> Vec<&Row> {
        self.problems.iter().filter(|problem| problem.value("status") == status).collect()
    }

    fn change_of(&self, problem: &Row) -> String {
        let change = self.changes.iter().find(|change| change.sys_id() == problem.value("remote_update"));
        change.map(|change| format!("{} {}", change.value("type"), change.value("target_name"))).unwrap_or_default()
    }

    fn describe(&self, problems: &[&Row]) -> Vec<Value> {
        let describe = |problem: &&Row| json!({"id": problem.sys_id(), "type": problem.value("type"), "change": self.change_of(problem), "description": brief(problem.value("description"), 300)});
        problems.iter().take(MOST_PROBLEMS_SHOWN).map(describe).collect()
    }

    /// The open problems, and what was decided about the others.
    pub fn problem_report(&self) -> Object {
        let open = self.with_status("");
        let changes =
            |status| self.with_status(status).into_iter().map(|problem| self.change_of(problem)).collect::<Vec<_>>();
        lean(json!({
            "open_problems": self.describe(&open),
            "more_open_problems": open.len().checked_sub(MOST_PROBLEMS_SHOWN).filter(|more| *more > 0),
            "accepted": changes("ignored"),
            "skipped": changes("skipped"),
        }))
    }

    /// The platform would commit past open problems if it were forced to. We never ask it to.
    pub fn require_committable(&self) -> Result<()> {
        require_base(self.base())?;
        let open = self.with_status("");
        if open.is_empty() {
            return Ok(());
        }
        let why = format!(
            "The preview has {} open problems, so nothing was committed. Decide each with resolve_preview_problems.",
            open.len()
        );
        Err(Code::Conflict.error(why).with("open_problems", self.describe(&open)))
    }

    /// These problems, for a preview. Each must be one of this set's.
    pub fn chosen(&self, ids: &[String]) -> Result<Vec<Value>> {
        let problem = |id: &String| {
            let unknown = || {
                Error::invalid(format!(
                    "{} is not a problem of this update set. get_update_set_changes lists them.",
                    quoted(id)
                ))
            };
            self.problems.iter().find(|problem| problem.sys_id() == id).ok_or_else(unknown)
        };
        let problems = ids.iter().map(problem).collect::<Result<Vec<_>>>()?;
        Ok(problems.chunks(MOST_PROBLEMS_SHOWN).flat_map(|some| self.describe(some)).collect())
    }

    pub async fn settle(self, writer: &Writer, accept: &[String], skip: &[String]) -> Result<Value> {
        let sent = script::write_by_script::<bool>(writer, SETTLE, &json!({"accept": accept, "skip": skip})).await;
        let now = Self::find(writer, self.base().sys_id()).await?;
        let missed = |ids: &[String], status| {
            ids.iter()
                .filter(|id| now.with_status(status).iter().all(|problem| problem.sys_id() != *id))
                .cloned()
                .collect::<Vec<_>>()
        };
        let missed = [missed(accept, "ignored"), missed(skip, "skipped")].concat();
        if missed.len() == accept.len() + skip.len() {
            sent?;
        }
        let mut result = now.heading(writer, if missed.is_empty() { "done" } else { "partial" });
        result.extend(lean(json!({"not_applied": missed})).into_iter().chain(now.problem_report()));
        Ok(result.into())
    }

    /// Previews the set unless its preview still holds, since a second preview would discard its resolutions. Then, if asked to
    /// and nothing is open, commits it.
    pub async fn advance(mut self, writer: &Writer, commit: bool, report: Report<'_>) -> Result<Value> {
        let (id, mut last) = (self.base().sys_id().to_owned(), None);
        for step in ["preview", "commit"] {
            let committable =
                commit && !self.needs_preview() && !self.is_committed() && self.with_status("").is_empty();
            if if step == "preview" { self.needs_preview() } else { committable } {
                let job =
                    finish_job(writer, start_job(writer, &format!("update_set/{step}/{id}"), &id).await?, report).await;
                if job.is_running() {
                    return Ok(job.pending());
                }
                (self, last) = (Self::find(writer, &id).await?, Some(job));
            }
        }
        let mut result = self.outcome(writer, last.as_ref()).await?;
        if commit && !self.is_committed() {
            result["status"] = "partial".into();
            result["not_applied"] = "the commit, because of the open problems".into();
        }
        Ok(result)
    }

    /// Where the set stands after `job`.
    pub async fn outcome(&self, session: &Session, job: Option<&Job>) -> Result<Value> {
        let has_open = !self.with_status("").is_empty();
        // A preview that finds problems ends as failed.
        if let Some(job) =
            job.filter(|job| !self.is_committed() && !has_open && (!job.succeeded() || self.needs_preview()))
        {
            return Err(job.failure());
        }
        let (mut result, mut gaps) = (self.heading(session, "done"), Gaps::default());
        result.extend(self.problem_report());
        if !self.is_committed() {
            let next = if has_open {
                "Not committed. Decide each problem with resolve_preview_problems."
            } else {
                "Not committed. commit_update_set does that."
            };
            result.insert("next".into(), next.into());
            return Ok(result.into());
        }
        // A commit succeeds even where it skips records, and only the log of the local set that it made says so.
        let of_batch = Term::one_of("update_set.remote_sys_id", self.sets.iter().map(Row::sys_id));
        let log =
            read::rows(session, Select::new("sys_update_set_log", of_batch, ["status", "log"]), MOST_CHANGES).await;
        let log = gaps.rows("commit log", log, "open the local update set for the rest")?;
        let is_trouble = |line: &&Row| {
            let said = [line.label("status"), line.value("log").split_whitespace().next().unwrap_or_default()]
                .join(" ")
                .to_lowercase();
            ["warn", "error", "skip", "fail", "unsafe"].iter().any(|word| said.contains(word))
        };
        let trouble: Vec<_> = log.iter().filter(is_trouble).map(|line| brief(line.value("log"), 300)).collect();
        if log.is_empty() && self.with_status("skipped").is_empty() {
            gaps.add("commit log", "not found, so records may have been skipped unnoticed");
        }
        if !trouble.is_empty() || self.base().value("state") == "partial" || job.is_some_and(|job| !job.succeeded()) {
            result["status"] = "partial".into();
        }
        let local = first_of(self.base(), &["update_set"]).map(|id| session.instance().record(LOCAL, id));
        result.extend(lean(json!({"not_applied": trouble, "local_set_url": local})));
        Ok(gaps.close(result))
    }

    fn heading(&self, session: &Session, status: &str) -> Object {
        let base = self.base();
        let url = session.instance().record(RETRIEVED, base.sys_id());
        lean(
            json!({"status": status, "update_set": base.value("name"), "sys_id": base.sys_id(), "state": base.value("state"), "changes": self.changes.len(), "url": url}),
        )
    }
}
