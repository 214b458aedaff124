//! Update sets: the local ones that capture changes, and the retrieved ones that bring changes from elsewhere.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::query::Query;
use servicenow::read::{self, Row, Select};
use servicenow::session::Session;

use crate::Object;
use crate::present::lean;

pub const LOCAL: &str = "sys_update_set";
pub const RETRIEVED: &str = "sys_remote_update_set";
pub const CHANGES: &str = "sys_update_xml";
/// A larger set, or batch, is refused.
pub const MOST_CHANGES: usize = 10_000;
const SET_FIELDS: [&str; 7] = ["name", "description", "state", "application", "parent", "is_default", "release_date"];

pub async fn local_set(session: &Session, typed: &str) -> Result<Row> {
    read::find(session, LOCAL, typed, &SET_FIELDS.map(String::from)).await
}

/// A local set, then its children and theirs.
pub async fn local_batch(session: &Session, base: Row) -> Result<Vec<Row>> {
    let (mut sets, mut known) = (vec![base], 0);
    while known < sets.len() {
        let parents: Vec<_> = sets[known..].iter().map(Row::sys_id).collect();
        let mut children =
            read::rows_for(session, Select::new(LOCAL, Query::default(), SET_FIELDS), "parent", &parents, 1_000)
                .await?
                .rows;
        children.retain(|child| sets.iter().all(|set| set.sys_id() != child.sys_id()));
        known = sets.len();
        sets.extend(children);
    }
    Ok(sets)
}

/// Every change in these sets, without its payload. `field` is `update_set` or `remote_update_set`.
pub async fn all_changes(session: &Session, field: &str, sets: &[Row]) -> Result<Vec<Row>> {
    let select = Select::new(CHANGES, Query::default(), ["name", "type", "target_name", "action", "sys_recorded_at"]);
    let found =
        read::rows_for(session, select, field, &sets.iter().map(Row::sys_id).collect::<Vec<_>>(), MOST_CHANGES).await?;
    if found.capped || found.rows.len() > MOST_CHANGES {
        return Err(Code::TooLarge
            .error(format!("The set has more than {MOST_CHANGES} changes. Use the instance's own pages for it.")));
    }
    if found.hidden {
        return Err(Code::Acl.error("Some of the set's changes are hidden from this user."));
    }
    Ok(found.rows)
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
    servicenow::digest::Digest::of(parts).hex(16).into()
}
