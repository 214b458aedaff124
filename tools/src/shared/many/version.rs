//! Whether a record is still as a plan has read it.

use servicenow::error::Result;
use servicenow::query::Term;
use servicenow::read::{self, Select};
use servicenow::session::Session;

use super::Entry;

const COUNT: &str = "sys_mod_count";

pub struct Version {
    table: String,
    sys_id: String,
    count: String,
}

impl Version {
    /// Absent for a new record, and where the user may not read how often it has changed.
    pub(super) fn of(entry: &Entry) -> Option<Self> {
        let (before, plan) = (entry.before.as_ref()?, entry.plan.as_ref().ok()?);
        let count = Some(before.value(COUNT)).filter(|count| !count.is_empty())?;
        Some(Self { table: plan.target.table.clone(), sys_id: before.sys_id().into(), count: count.into() })
    }

    pub async fn is_current(&self, session: &Session) -> Result<bool> {
        let now = read::rows(session, Select::new(&self.table, Term::eq("sys_id", &self.sys_id), [COUNT]), 1).await?;
        Ok(now.rows.iter().any(|row| row.value(COUNT) == self.count))
    }
}
