//! Making an update set current. The choice is kept in preferences that all of a user's clients share.

use http::Method;
use serde_json::{Value, json};
use servicenow::error::{Code, Result};
use servicenow::query::{Query, Term};
use servicenow::read::{self, Row, Select};
use servicenow::upstream::Request;
use servicenow::write::Writer;

use super::destination::destination;
use super::local::LOCAL;
use crate::tools::writing::target;

const PREFERENCES: &str = "sys_user_preference";
const APPLICATION: &str = "apps.current_app";

pub async fn choose_update_set(writer: &Writer, set: &Row) -> Result<Value> {
    let scope = set.value("application");
    pick(writer, "application", json!({"app_id": scope})).await?;
    // The picker may keep the application only for its own session, which has ended by now.
    let me = writer.identity().await?.me()?.sys_id.clone();
    let mine = Query::from(Term::eq("user", &me)).and(Term::eq("name", APPLICATION));
    let saved = read::rows(writer, Select::new(PREFERENCES, mine, ["value"]), 1).await?.rows.pop();
    if saved.as_ref().map_or("global", |row| row.value("value")) != scope {
        let (method, id) = saved.as_ref().map_or((Method::POST, None), |row| (Method::PATCH, Some(row.sys_id())));
        let preference = json!({"user": me, "name": APPLICATION, "value": scope});
        attempt(writer, Request::new(method, target(PREFERENCES, id, &[], None)?).json(&preference)).await?;
    }
    pick(writer, "updateset", json!({"sysId": set.sys_id()})).await?;

    let current = destination(writer, None).await?;
    if current.application.sys_id != scope || current.update_set.as_ref().map(Row::sys_id) != Some(set.sys_id()) {
        let name = current.update_set.as_ref().map_or("Default", |set| set.value("name"));
        return Err(Code::CommandFailed.error(format!(
            "The instance did not keep the choice: the current update set is {name}. Choose it in the browser."
        )));
    }
    let url = writer.instance().record(LOCAL, set.sys_id());
    Ok(json!({"status": "done", "update_set": set.value("name"), "application": set.label("application"), "url": url}))
}

async fn pick(writer: &Writer, picker: &str, choice: Value) -> Result<()> {
    attempt(writer, Request::new(Method::PUT, format!("/api/now/ui/concoursepicker/{picker}")).json(&choice)).await
}

/// A lost reply is no failure, since the outcome is read back anyway.
async fn attempt(writer: &Writer, request: Request) -> Result<()> {
    match writer.send(request).await {
        Err(failure) if !failure.may_have_run => Err(failure.error),
        _ => Ok(()),
    }
}
