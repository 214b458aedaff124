//! What the Change Management API says of a change.

use serde::Deserialize;
use serde_json::Value;
use servicenow::error::Result;
use servicenow::names::SysId;
use servicenow::read::Row;
use servicenow::session::Session;
use servicenow::upstream::Route;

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

/// Where a change is created from a standard template.
pub fn from_template(template: &str) -> Result<Route> {
    Ok(Route::from(API).join("standard").join(SysId::new(template)?))
}

pub async fn conflicts(session: &Session, change: &str) -> Result<Conflicts> {
    session.get(Route::from(API).join(SysId::new(change)?).join("conflict")).await
}

/// The states that a change's model lets it move to, each with the conditions that it does not yet meet.
pub async fn next_states(session: &Session, change: &Row) -> Result<Vec<(String, Vec<String>)>> {
    let reply: Value = session.get(Route::from(API).join(SysId::new(change.sys_id())?).join("nextstates")).await?;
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
