//! Making an update set current. The choice is kept in preferences that all of a user's clients share.

use http::Method;
use serde_json::{Value, json};

use super::LOCAL;
use crate::error::{Code, Result};
use crate::servicenow::query::{Query, Term};
use crate::servicenow::write::target;
use crate::servicenow::{Row, Select, Writer};
use crate::upstream::Request;

const PREFERENCES: &str = "sys_user_preference";
const APPLICATION: &str = "apps.current_app";

impl Writer {
    pub async fn choose_update_set(&self, set: &Row) -> Result<Value> {
        let scope = set.value("application");
        self.pick("application", json!({"app_id": scope})).await?;
        // The picker may keep the application only for its own session, which has ended by now.
        let me = self.identity().await?.me()?.sys_id.clone();
        let mine = Query::from(Term::eq("user", &me)).and(Term::eq("name", APPLICATION));
        let saved = self.rows(Select::new(PREFERENCES, mine, ["value"]), 1).await?.rows.pop();
        if saved.as_ref().map_or("global", |row| row.value("value")) != scope {
            let (method, id) = saved.as_ref().map_or((Method::POST, None), |row| (Method::PATCH, Some(row.sys_id())));
            let preference = json!({"user": me, "name": APPLICATION, "value": scope});
            self.attempt(Request::new(method, target(PREFERENCES, id, &[], None)?).json(&preference)).await?;
        }
        self.pick("updateset", json!({"sysId": set.sys_id()})).await?;

        let current = self.destination(None).await?;
        if current.application.sys_id != scope || current.update_set.as_ref().map(Row::sys_id) != Some(set.sys_id()) {
            let name = current.update_set.as_ref().map_or("Default", |set| set.value("name"));
            return Err(Code::CommandFailed.error(format!(
                "The instance did not keep the choice: the current update set is {name}. Choose it in the browser."
            )));
        }
        let url = self.instance().record(LOCAL, set.sys_id());
        Ok(
            json!({"status": "done", "update_set": set.value("name"), "application": set.label("application"), "url": url}),
        )
    }

    async fn pick(&self, picker: &str, choice: Value) -> Result<()> {
        self.attempt(Request::new(Method::PUT, format!("/api/now/ui/concoursepicker/{picker}")).json(&choice)).await
    }

    /// A lost reply is no failure, since the outcome is read back anyway.
    async fn attempt(&self, request: Request) -> Result<()> {
        match self.send(request).await {
            Err(failure) if !failure.may_have_run => Err(failure.error),
            _ => Ok(()),
        }
    }
}
