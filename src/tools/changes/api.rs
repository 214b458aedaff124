//! Changes: those near a set of CIs, and what the Change Management API says of one.

use serde::Deserialize;
use serde_json::Value;
use servicenow::error::Result;
use servicenow::query::{Query, Term};
use servicenow::read::{self, IDS_PER_QUERY, Row, Rows, Select, escape};
use servicenow::session::Session;

const API: &str = "/api/sn_chg_rest/change";

/// What the instance's own conflict detection last found.
#[derive(Debug, Deserialize)]
pub struct Conflicts {
    /// In UTC. Empty if it has never run for this change.
    #[serde(default)]
    pub last_run: String,
    #[serde(default)]
    pub conflicts: Vec<Row>,
}

/// Rows of `task_ci`, each of which says that a task affects a CI.
pub fn affected_cis(query: Query) -> Select {
    Select::new("task_ci", query, ["task", "ci_item"])
}

/// Where a change is created from a standard template.
pub fn from_template(template: &str) -> String {
    format!("{API}/standard/{}", escape(template))
}

/// The `changes` that are on one of these CIs or list one as affected, with the rows that do the listing.
/// `recent` narrows those rows by a term on their `task`.
pub async fn changes_on(session: &Session, changes: Select, cis: &[&str], recent: Term) -> Result<(Rows, Vec<Row>)> {
    let of_changes =
        Query::from(Term::eq("task.sys_class_name", "change_request")).and(recent).newest_first("sys_created_on");
    let (mut found, listed) = futures::try_join!(
        read::rows_for(session, changes.clone(), "cmdb_ci", cis, IDS_PER_QUERY),
        read::rows_for(session, affected_cis(of_changes), "ci_item", cis, IDS_PER_QUERY),
    )?;
    let mut others: Vec<_> = listed.rows.iter().map(|row| row.value("task")).collect();
    others.sort_unstable();
    others.dedup();
    others.retain(|id| found.rows.iter().all(|row| row.sys_id() != *id));
    found.extend(read::rows_for(session, changes, "sys_id", &others, IDS_PER_QUERY).await?);
    found.capped |= listed.capped;
    Ok((found, listed.rows))
}

pub async fn conflicts(session: &Session, change: &str) -> Result<Conflicts> {
    session.get(format!("{API}/{}/conflict", escape(change))).await
}

/// The states that a change's model lets it move to, each with the conditions that it does not yet meet.
pub async fn next_states(session: &Session, change: &Row) -> Result<Vec<(String, Vec<String>)>> {
    let reply: Value = session.get(format!("{API}/{}/nextstates", escape(change.sys_id()))).await?;
    let items = |value: &'_ Value| value.as_array().cloned().unwrap_or_default();
    let transitions: Vec<_> = items(&reply["state_transitions"]).iter().flat_map(items).collect();
    let describe = |state: &Value| {
        let value = state.as_str().filter(|value| *value != change.value("state"))?;
        let conditions =
            transitions.iter().filter(|one| one["to_state"] == *state).flat_map(|one| items(&one["conditions"]));
        let unmet = conditions
            .filter(|one| one["passed"] == false)
            .filter_map(|one| one["condition"]["name"].as_str().map(String::from));
        Some((reply["state_label"][value].as_str().unwrap_or(value).to_owned(), unmet.collect()))
    };
    Ok(items(&reply["available_states"]).iter().filter_map(describe).collect())
}
