//! Update sets: the local ones that capture changes, and the retrieved ones that bring changes from elsewhere.

mod choose;
mod export;
mod retrieved;

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub use self::export::Export;
pub use self::retrieved::Retrieved;
use super::jobs::{Job, Report};
use super::query::{Query, Term};
use super::{Row, Select, Session, Writer};
use crate::Object;
use crate::error::{Code, Error, Result};
use crate::text::lean;

pub const LOCAL: &str = "sys_update_set";
pub const RETRIEVED: &str = "sys_remote_update_set";
pub const CHANGES: &str = "sys_update_xml";
/// A larger set, or batch, is refused.
const MOST_CHANGES: usize = 10_000;
const SET_FIELDS: [&str; 7] = ["name", "description", "state", "application", "parent", "is_default", "release_date"];

impl Session {
    pub async fn local_set(&self, typed: &str) -> Result<Row> {
        self.find(LOCAL, typed, &SET_FIELDS.map(String::from)).await
    }

    /// A local set, then its children and theirs.
    pub async fn local_batch(&self, base: Row) -> Result<Vec<Row>> {
        let (mut sets, mut known) = (vec![base], 0);
        while known < sets.len() {
            let parents: Vec<_> = sets[known..].iter().map(Row::sys_id).collect();
            let mut children =
                self.rows_for(Select::new(LOCAL, Query::default(), SET_FIELDS), "parent", &parents, 1_000).await?.rows;
            children.retain(|child| sets.iter().all(|set| set.sys_id() != child.sys_id()));
            known = sets.len();
            sets.extend(children);
        }
        Ok(sets)
    }

    /// Every change in these sets, without its payload. `field` is `update_set` or `remote_update_set`.
    pub async fn all_changes(&self, field: &str, sets: &[Row]) -> Result<Vec<Row>> {
        let select =
            Select::new(CHANGES, Query::default(), ["name", "type", "target_name", "action", "sys_recorded_at"]);
        let found =
            self.rows_for(select, field, &sets.iter().map(Row::sys_id).collect::<Vec<_>>(), MOST_CHANGES).await?;
        if found.capped || found.rows.len() > MOST_CHANGES {
            return Err(Code::TooLarge
                .error(format!("The set has more than {MOST_CHANGES} changes. Use the instance's own pages for it.")));
        }
        if found.hidden {
            return Err(Code::Acl.error("Some of the set's changes are hidden from this user."));
        }
        Ok(found.rows)
    }

    /// The result of a preview, commit or back-out that an earlier call left running.
    pub async fn resume(&self, progress_id: &str, report: Report<'_>) -> Result<Value> {
        let job = self.follow(progress_id, report).await?;
        if job.is_running() {
            return Ok(job.pending());
        }
        let subject = self.subject_of(&job).await?;
        match Retrieved::find(self, &subject).await {
            Err(error) if error.code == Code::NotFound => self.backed_out(&subject, &job).await,
            set => set?.outcome(self, Some(&job)).await,
        }
    }

    async fn backed_out(&self, set: &str, job: &Job) -> Result<Value> {
        if job.is_running() {
            return Ok(job.pending());
        }
        if !job.succeeded() {
            return Err(job.failure());
        }
        let left = self.rows(Select::new(CHANGES, Term::eq("update_set", set), ["target_name"]), 100).await?.rows;
        let left: Vec<_> = left.iter().map(|change| change.value("target_name")).collect();
        let url = format!("{}/{LOCAL}_list.do", self.instance());
        Ok(lean(json!({"status": if left.is_empty() { "done" } else { "partial" }, "not_applied": left, "url": url}))
            .into())
    }
}

impl Writer {
    pub async fn back_out(&self, set: &str, report: Report<'_>) -> Result<Value> {
        // Left to its default, this would also roll back the installation of applications.
        let job =
            self.start_job(&format!("update_set/back_out?update_set_id={set}&rollback_installs=false"), set).await?;
        self.backed_out(set, &self.finish_job(job, report).await).await
    }
}

/// Refuses a set that is only a member of a batch, since a batch moves as a whole.
pub fn require_base(set: &Row) -> Result<()> {
    match set.label("parent") {
        "" => Ok(()),
        parent => Err(Error::invalid(format!(
            "{} is part of a batch. Name its base instead; its parent is {parent}.",
            set.value("name")
        ))),
    }
}

/// What a reviewer needs to know of these changes: how many of which type, and above all what they delete.
pub fn summary(sets: &[Row], changes: &[Row]) -> Object {
    let mut types = BTreeMap::new();
    changes.iter().for_each(|change| *types.entry(change.value("type")).or_insert(0) += 1);
    let deletes = changes.iter().filter(|change| change.value("action") == "DELETE");
    let (schema, other): (Vec<_>, Vec<_>) = deletes.partition(|change| {
        ["sys_dictionary_", "sys_db_object_"].iter().any(|start| change.value("name").starts_with(start))
    });
    let named = |change: &&Row| format!("{} {}", change.value("type"), change.value("target_name"));
    lean(json!({
        "update_set": sets.first().map(|set| set.value("name")),
        "children": sets.iter().skip(1).map(|set| set.value("name")).collect::<Vec<_>>(),
        "changes": changes.len(),
        "by_type": types,
        "drops_with_their_data": schema.iter().map(|change| change.value("name")).collect::<Vec<_>>(),
        "deletes": other.iter().map(named).collect::<Vec<_>>(),
    }))
}

/// Changes whenever one of these changes does.
pub fn fingerprint(changes: &[Row]) -> Value {
    let parts = changes.iter().flat_map(|change| [change.sys_id(), change.value("sys_recorded_at")]);
    crate::digest::Digest::of(parts).hex(16).into()
}
