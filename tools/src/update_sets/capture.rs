//! Where a write to configuration really landed, which its echo does not say.

use servicenow::error::Result;
use servicenow::query::{Query, Term};
use servicenow::read::{self, Row, Select};
use servicenow::session::Session;
use servicenow::upstream::Failure;
use servicenow::write::{Claim, Earlier, Sender, Shortfall, Verdict, Write};

use super::destination::Place;
use super::local::CHANGES;
use crate::Object;
use crate::present::object;

/// A write to one record that, on a table which update sets track, also reads back its application and set.
pub struct Tracked<W> {
    pub write: W,
    table: String,
    is_tracked: bool,
    /// The name of the application that the preview showed.
    scope: Option<String>,
}

pub struct Saved {
    pub row: Row,
    capture: Option<Result<Capture>>,
}

struct Capture {
    scope: String,
    update_set: Option<String>,
}

impl Saved {
    /// `scope` and `update_set`, for a record that update sets track.
    pub fn place(&self) -> Object {
        match &self.capture {
            None => Object::new(),
            Some(Err(_)) => object([("update_set", "(could not be read)".into())]),
            Some(Ok(Capture { scope, update_set })) => object([
                ("scope", scope.as_str().into()),
                ("update_set", update_set.as_deref().unwrap_or("(not captured)").into()),
            ]),
        }
    }
}

impl<W> Tracked<W> {
    pub fn new(write: W, table: &str, place: &Place) -> Self {
        let scope = match place {
            Place::In(destination) => Some(destination.application.label.clone()),
            Place::Untracked | Place::Closed => None,
        };
        Self { write, table: table.into(), is_tracked: !matches!(place, Place::Untracked), scope }
    }

    /// For one of several writes, whose preview was made beforehand.
    pub fn unpreviewed(write: W, table: &str, is_tracked: bool) -> Self {
        Self { write, table: table.into(), is_tracked, scope: None }
    }
}

impl<W: Write<Stored = Row>> Write for Tracked<W> {
    type Answer = W::Answer;
    type Stored = Saved;

    fn claim(&self) -> Claim {
        self.write.claim()
    }

    fn earlier(&self) -> Earlier<Saved> {
        match self.write.earlier() {
            Earlier::Found { stored, why } => Earlier::Found { stored: Saved { row: stored, capture: None }, why },
            Earlier::Unknown => Earlier::Unknown,
            Earlier::None => Earlier::None,
        }
    }

    async fn send(&self, sender: &Sender) -> Result<W::Answer, Failure> {
        self.write.send(sender).await
    }

    async fn read_back(&self, session: &Session, answer: Option<W::Answer>) -> Result<Option<Saved>> {
        let Some(row) = self.write.read_back(session, answer).await? else { return Ok(None) };
        let capture = if self.is_tracked { Some(capture(session, &self.table, row.sys_id()).await) } else { None };
        Ok(Some(Saved { row, capture }))
    }

    fn compare(&self, saved: &Saved) -> Verdict {
        let mut verdict = self.write.compare(&saved.row);
        let Verdict::Applied(comparison) = &mut verdict else { return verdict };
        match (&self.scope, &saved.capture) {
            (Some(sent), Some(Ok(Capture { scope, .. }))) if !scope.is_empty() && scope != sent => {
                let why = "the instance put the record in another application";
                comparison.not_applied.insert("sys_scope".into(), Shortfall::of_value(sent, Some(scope), why));
            }
            (_, Some(Err(_))) => comparison.unchecked.push("which application and update set it is in".into()),
            _ => {}
        }
        verdict
    }
}

async fn capture(session: &Session, table: &str, sys_id: &str) -> Result<Capture> {
    let latest = async |name: &str| {
        let query = Query::from(Term::eq("name", name)).and(Term::not_empty("update_set"));
        let select = Select::new(CHANGES, query.newest_first("sys_updated_on"), ["update_set"]);
        read::rows(session, select, 1).await.map(|mut found| found.rows.pop())
    };
    // Most records go by this name, so it is asked for before the record has said.
    let usual = format!("{table}_{sys_id}");
    let select = Select::new(table, Term::eq("sys_id", sys_id), ["sys_scope", "sys_update_name"]);
    let (mut found, mut entry) = futures::try_join!(read::rows(session, select, 1), latest(&usual))?;
    let record = found.rows.pop().unwrap_or_default();
    if !["", &usual].contains(&record.value("sys_update_name")) {
        entry = latest(record.value("sys_update_name")).await?;
    }
    Ok(Capture {
        scope: record.label("sys_scope").into(),
        update_set: entry.map(|entry| entry.label("update_set").into()),
    })
}
