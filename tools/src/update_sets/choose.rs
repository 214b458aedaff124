//! Making an update set current. The choice is kept in preferences that all of a user's clients share.

use http::Method;
use serde_json::{Value, json};
use servicenow::error::Result;
use servicenow::query::{Query, Term};
use servicenow::read::{self, Row, Select};
use servicenow::session::Session;
use servicenow::upstream::Route;
use servicenow::upstream::{Failure, Request};
use servicenow::write::{Claim, Comparison, Earlier, Sender, Shortfall, Verdict, Write, table_request};

use super::destination::{CURRENT_APPLICATION, Destination, current_destination};

const PREFERENCES: &str = "sys_user_preference";

pub struct Choose {
    set: Row,
    user: String,
}

impl Choose {
    pub async fn prepare(session: &Session, set: Row) -> Result<Self> {
        Ok(Self { set, user: session.identity().await?.me()?.sys_id.clone() })
    }

    /// The request that saves the application, unless the picker has. It may keep it only for its own session.
    async fn saving_application(&self, session: &Session) -> Result<Option<Request>> {
        let scope = self.set.value("application");
        let mine = Query::from(Term::eq("user", &self.user)).and(Term::eq("name", CURRENT_APPLICATION));
        let saved = read::rows(session, Select::new(PREFERENCES, mine, ["value"]), 1).await?.rows.pop();
        if saved.as_ref().map_or("global", |row| row.value("value")) == scope {
            return Ok(None);
        }
        let method = if saved.is_some() { Method::PATCH } else { Method::POST };
        let request = table_request(method, PREFERENCES, saved.as_ref().map(Row::sys_id), &[], None)?;
        Ok(Some(request.json(&json!({"user": self.user, "name": CURRENT_APPLICATION, "value": scope}))))
    }

    fn shortfalls(&self, current: &Destination) -> Comparison {
        let why = "the instance did not keep the choice; make it in the browser";
        let mut comparison = Comparison::default();
        if current.application.sys_id != self.set.value("application") {
            let sent = self.set.label("application");
            comparison.missed("application", Shortfall::of_value(sent, Some(&current.application.label), why));
        }
        if current.update_set.as_ref().map(Row::sys_id) != Some(self.set.sys_id()) {
            let stored = current.update_set.as_ref().map_or("Default", |set| set.value("name"));
            comparison.missed("update_set", Shortfall::of_value(self.set.value("name"), Some(stored), why));
        }
        comparison
    }
}

impl Write for Choose {
    type Answer = ();
    type Stored = Destination;

    const IF_UNKNOWN: &'static str = "list_update_sets shows the current set, and repeating the call is safe.";

    fn claim(&self) -> Claim {
        Claim { content: None, record: Some(self.user.clone()) }
    }

    /// Choosing the current set again changes nothing.
    fn earlier(&self) -> Earlier<Destination> {
        Earlier::None
    }

    async fn send(&self, sender: &Sender) -> Result<(), Failure> {
        sender.send(pick("application", json!({"app_id": self.set.value("application")}))).await?;
        if let Some(request) = self.saving_application(sender).await.map_err(Failure::not_run)? {
            sender.send(request).await?;
        }
        sender.send(pick("updateset", json!({"sysId": self.set.sys_id()}))).await.map(drop)
    }

    async fn read_back(&self, session: &Session, answer: Option<()>) -> Result<Option<Destination>> {
        let current = current_destination(session).await?;
        Ok((answer.is_some() || self.shortfalls(&current).not_applied.is_empty()).then_some(current))
    }

    fn compare(&self, current: &Destination) -> Verdict {
        Verdict::Applied(self.shortfalls(current))
    }
}

fn pick(picker: &'static str, choice: Value) -> Request {
    Request::new(Method::PUT, Route::from("/api/now/ui/concoursepicker").join(picker)).json(&choice)
}
