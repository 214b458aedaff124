//! Where a write to configuration lands: in which application, and in which update set.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use servicenow::error::{Error, Result};
use servicenow::query::{Op, Query, Term};
use servicenow::read::{self, Named, Row, Select};
use servicenow::schema;
use servicenow::session::Session;
use tokio::sync::OnceCell;

use crate::Object;

const SET_FIELDS: [&str; 4] = ["name", "application", "is_default", "state"];
pub(super) const CURRENT_APPLICATION: &str = "apps.current_app";
const CURRENT_SET: &str = "sys_update_set";
const SCOPED_PREFERENCE: &str = "updateSetForScope";

/// The user's current choices. They are shared by all of that user's clients and browsers.
#[derive(Debug, Clone)]
pub struct Destination {
    pub application: Named,
    /// Absent where the application has no open set yet.
    pub update_set: Option<Row>,
}

impl Destination {
    /// Adds `scope`, `update_set` and any warning to a preview.
    fn describe(&self, shown: &mut Object) {
        shown.insert("scope".into(), self.application.label.as_str().into());
        shown.insert("update_set".into(), self.update_set.as_ref().map_or("Default", |set| set.label("name")).into());
        if self.update_set.as_ref().is_none_or(|set| set.value("is_default") == "true") {
            let warning = "This goes into the default update set, which is not meant to be moved to another instance.";
            if let Value::Array(warnings) = shown.entry("warnings").or_insert(Value::Array(Vec::new())) {
                warnings.push(warning.into());
            }
        }
    }
}

/// Where a write to one table would land.
#[derive(Clone)]
pub enum Place {
    /// Update sets do not track the table.
    Untracked,
    /// The user may not read their own choices.
    Closed,
    In(Destination),
}

impl Place {
    /// Adds the scope and set to a preview, if the table is tracked.
    pub fn describe(&self, preview: &mut Object) {
        match self {
            Self::Untracked => {}
            Self::Closed => drop(preview.insert("update_set".into(), "(closed to this user)".into())),
            Self::In(destination) => destination.describe(preview),
        }
    }
}

/// The destinations of one plan. However many records it writes, the instance is asked once for each application.
pub struct Destinations<'a> {
    pub session: &'a Session,
    preferences: OnceCell<Result<Vec<Row>>>,
    by_scope: Mutex<HashMap<String, Arc<OnceCell<Result<Destination>>>>>,
}

impl<'a> Destinations<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, preferences: OnceCell::new(), by_scope: Mutex::default() }
    }

    /// Where a write in `scope` would be captured. Without one, the user's current application applies.
    pub async fn of(&self, scope: Option<&str>) -> Result<Destination> {
        let scope = match scope {
            Some(scope) => scope,
            None => self.current_application().await?,
        };
        let cell = self.by_scope.lock().entry(scope.into()).or_default().clone();
        cell.get_or_init(|| self.fetch(scope)).await.clone()
    }

    /// Likewise for a record of `table`.
    pub async fn place(&self, table: &str, scope: Option<&str>) -> Result<Place> {
        if !schema::of(self.session, table).await?.has("sys_update_name") {
            return Ok(Place::Untracked);
        }
        match Box::pin(self.of(scope)).await {
            Err(error) if error.is_denial() => Ok(Place::Closed),
            destination => destination.map(Place::In),
        }
    }

    /// The named application, or else the user's current one, with its `scope`.
    pub async fn application(&self, typed: Option<&str>) -> Result<Row> {
        let typed = match typed {
            Some(typed) => typed,
            None => self.current_application().await?,
        };
        read::find(self.session, "sys_scope", typed, &[]).await
    }

    /// Its sys_id.
    pub async fn current_application(&self) -> Result<&str> {
        Ok(self.preference(CURRENT_APPLICATION).await?.unwrap_or("global"))
    }

    async fn preference(&self, name: &str) -> Result<Option<&str>> {
        let rows = self.preferences.get_or_init(|| preferences(self.session)).await.as_ref().map_err(Error::clone)?;
        let row = rows.iter().find(|row| row.value("name") == name);
        Ok(row.map(|row| row.value("value")).filter(|value| !value.is_empty()))
    }

    async fn fetch(&self, scope: &str) -> Result<Destination> {
        let for_scope = self.preference(&format!("{SCOPED_PREFERENCE}{scope}")).await?;
        let chosen: Vec<_> = self.preference(CURRENT_SET).await?.into_iter().chain(for_scope).collect();
        let open = Query::from(Term::eq("application", scope)).and(Term::eq("state", "in progress"));
        let candidates = open.and_any([Term::one_of("sys_id", chosen.iter().copied()), Term::eq("is_default", "true")]);
        let (sets, application) = futures::try_join!(
            read::rows(self.session, Select::new("sys_update_set", candidates, SET_FIELDS), 10),
            read::rows(self.session, Select::new("sys_scope", Term::eq("sys_id", scope), ["name"]), 1),
        )?;
        let by_choice = chosen.iter().find_map(|id| sets.rows.iter().find(|set| set.sys_id() == *id));
        let label = application.rows.first().map_or(scope, |row| row.label("name"));
        Ok(Destination {
            application: Named { sys_id: scope.into(), label: label.into() },
            update_set: by_choice.or(sets.rows.first()).cloned(),
        })
    }
}

async fn preferences(session: &Session) -> Result<Vec<Row>> {
    let identity = session.identity().await?;
    let names = [
        Term::eq("name", CURRENT_APPLICATION),
        Term::eq("name", CURRENT_SET),
        Term::new("name", Op::StartsWith, SCOPED_PREFERENCE),
    ];
    let mine = Query::from(Term::eq("user", &identity.me()?.sys_id)).and_any(names);
    Ok(read::rows(session, Select::new("sys_user_preference", mine, ["value"]), 1_000).await?.rows)
}

/// The user's current application and set.
pub async fn current_destination(session: &Session) -> Result<Destination> {
    Destinations::new(session).of(None).await
}
