//! Where a write to configuration lands: in which application, and in which update set.

use serde_json::Value;
use servicenow::error::Result;
use servicenow::query::{Query, Term};
use servicenow::read::{self, Named, Row, Select};
use servicenow::session::Session;

use crate::Object;

const SET_FIELDS: [&str; 4] = ["name", "application", "is_default", "state"];
const SCOPED_PREFERENCE: &str = "updateSetForScope";

/// The user's current choices. They are shared by all of that user's clients and browsers.
#[derive(Debug)]
pub struct Destination {
    pub application: Named,
    /// Absent where the application has no open set yet.
    pub update_set: Option<Row>,
}

impl Destination {
    /// Adds `scope`, `update_set` and any warning to a preview.
    pub fn describe(&self, shown: &mut Object) {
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

/// Where a write in `scope` would be captured. Without one, the user's current application applies.
pub async fn destination(session: &Session, scope: Option<&str>) -> Result<Destination> {
    let identity = session.identity().await?;
    let names = [Term::eq("name", "apps.current_app"), Term::eq("name", "sys_update_set")];
    let names = names.into_iter().chain([Term::new("name", servicenow::query::Op::StartsWith, SCOPED_PREFERENCE)]);
    let mine = Query::from(Term::eq("user", &identity.me()?.sys_id)).and_any(names);
    let preferences = read::rows(session, Select::new("sys_user_preference", mine, ["value"]), 1_000).await?.rows;
    let preference = |name: &str| {
        let row = preferences.iter().find(|row| row.value("name") == name);
        row.map(|row| row.value("value")).filter(|value| !value.is_empty())
    };
    let scope = scope.or(preference("apps.current_app")).unwrap_or("global");
    let chosen: Vec<_> = [preference("sys_update_set"), preference(&format!("{SCOPED_PREFERENCE}{scope}"))]
        .into_iter()
        .flatten()
        .collect();

    let open = Query::from(Term::eq("application", scope)).and(Term::eq("state", "in progress"));
    let candidates = open.and_any([Term::one_of("sys_id", chosen.iter().copied()), Term::eq("is_default", "true")]);
    let (sets, application) = futures::try_join!(
        read::rows(session, Select::new("sys_update_set", candidates, SET_FIELDS), 10),
        read::rows(session, Select::new("sys_scope", Term::eq("sys_id", scope), ["name"]), 1),
    )?;
    let by_choice = chosen.iter().find_map(|id| sets.rows.iter().find(|set| set.sys_id() == *id));
    let label = application.rows.first().map_or(scope, |row| row.label("name"));
    Ok(Destination {
        application: Named { sys_id: scope.into(), label: label.into() },
        update_set: by_choice.or(sets.rows.first()).cloned(),
    })
}

/// Where the latest change to this record really landed.
pub async fn captured(session: &Session, table: &str, sys_id: &str) -> Result<Object> {
    let latest = async |name: &str| {
        let query =
            Query::from(Term::eq("name", name)).and(Term::not_empty("update_set")).newest_first("sys_updated_on");
        read::rows(session, Select::new("sys_update_xml", query, ["update_set"]), 1)
            .await
            .map(|mut found| found.rows.pop())
    };
    // Most records go by this name, so it is asked for before the record has said.
    let usual = format!("{table}_{sys_id}");
    let select = Select::new(table, Term::eq("sys_id", sys_id), ["sys_scope", "sys_update_name"]);
    let (mut found, mut entry) = futures::try_join!(read::rows(session, select, 1), latest(&usual))?;
    let record = found.rows.pop().unwrap_or_default();
    if !["", &usual].contains(&record.value("sys_update_name")) {
        entry = latest(record.value("sys_update_name")).await?;
    }
    let scope =
        Some(record.label("sys_scope")).filter(|scope| !scope.is_empty()).map(|scope| ("scope".into(), scope.into()));
    let set = entry.as_ref().map_or("(not captured)", |entry| entry.label("update_set"));
    Ok(scope.into_iter().chain([("update_set".into(), set.into())]).collect())
}
