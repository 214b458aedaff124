//! Changes to configuration, from the versions that each save leaves.

use std::collections::HashMap;

use serde_json::{Value, json};
use servicenow::error::{Code, Result};
use servicenow::query::Query;
use servicenow::read::{self, Row, Select};
use servicenow::schema::{self, Schema};
use servicenow::session::Session;
use servicenow::value::secrets::{MASK, is_secret, names_secret};

use super::payload::Payload;
use crate::Object;
use crate::present::{Gaps, lean};
use crate::shared::subject::{MOST_ROWS, distinct, linked};
use crate::transfer::{is_bookkeeping, shown_change};

pub const VERSIONS: &str = "sys_update_version";
const SHOWN: [&str; 6] = ["sys_created_on", "sys_created_by", "type", "record_name", "action", "application"];
/// What the diffs of one page may take together.
const DIFF_BYTES: usize = 30_000;
const MOST_VERSIONS: usize = 10_000;

pub fn select(query: Query) -> Select {
    // Times resolve to a second, and `sys_recorded_at` to less.
    let query = query.newest_first("sys_created_on").newest_first("sys_recorded_at");
    Select::new(VERSIONS, query, SHOWN).also(["name", "source", "sys_recorded_at"])
}

/// Each version with its update set and, with `diffs`, how it differs from the one before.
pub async fn describe_versions(
    session: &Session,
    versions: &[Row],
    diffs: bool,
    gaps: &mut Gaps,
) -> Result<Vec<Value>> {
    let sources = distinct(versions, "source");
    let sets = read::rows_for(
        session,
        Select::new("sys_update_set", Query::default(), ["name"]),
        "sys_id",
        &sources,
        MOST_ROWS,
    );
    let compared = async { if diffs { payload_pairs(session, versions).await } else { Ok(Vec::new()) } };
    let (identity, sets, compared) = futures::join!(session.identity(), sets, compared);
    let sets = gaps.rows("update_set", sets, "ask for fewer changes")?;
    let compared = gaps.part("changes", compared)?.unwrap_or_default();

    let tables: indexmap::IndexSet<_> =
        compared.iter().filter_map(|(_, after)| Some(after.as_ref()?.table.as_str())).collect();
    let schemas = futures::future::join_all(tables.iter().map(|table| schema::of(session, table))).await;
    let mut records = linked(session, VERSIONS, &SHOWN, versions, &identity?.clock, gaps);
    for (index, (record, version)) in records.iter_mut().zip(versions).enumerate() {
        let set = sets.iter().find(|set| set.sys_id() == version.value("source"));
        record.extend(lean(json!({"name": version.value("name"), "update_set": set.map(|set| set.value("name"))})));
        match compared.get(index) {
            Some((before, Some(after))) if version.value("action") != "DELETE" => {
                let schema = tables.get_index_of(after.table.as_str()).and_then(|table| schemas[table].as_deref().ok());
                let changes = changes(before.as_ref(), after, schema, DIFF_BYTES / versions.len(), gaps);
                record.insert(if before.is_some() { "changes" } else { "first_version" }.into(), changes.into());
            }
            Some((_, None)) => gaps.add("changes", "some versions have no payload that could be read"),
            _ => {}
        }
    }
    Ok(records.into_iter().map(Value::from).collect())
}

/// For each version, the payload of the one before it and its own.
async fn payload_pairs(session: &Session, versions: &[Row]) -> Result<Vec<(Option<Payload>, Option<Payload>)>> {
    let newest = Query::default().newest_first("sys_created_on");
    let (names, listing) = (distinct(versions, "name"), Select::new(VERSIONS, newest, ["name", "sys_recorded_at"]));
    let all = read::rows_for(session, listing, "name", &names, MOST_VERSIONS).await?;
    if all.capped {
        // A version whose predecessor was not read would pass for the first.
        return Err(Code::TooLarge.error("These records have too many versions to compare. Give name."));
    }
    let all = all.rows;
    let before = |version: &Row| {
        let earlier =
            all.iter().filter(|other| other.value("name") == version.value("name") && order(other) < order(version));
        earlier.max_by_key(|other| order(other)).map(Row::sys_id)
    };
    let ids: Vec<_> = versions.iter().flat_map(|version| [Some(version.sys_id()), before(version)]).flatten().collect();
    let stored =
        read::rows_for(session, Select::new(VERSIONS, Query::default(), ["payload"]), "sys_id", &ids, MOST_ROWS)
            .await?
            .rows;
    let stored: HashMap<_, _> = stored.iter().map(|row| (row.sys_id(), row.value("payload"))).collect();
    let payload = |id: &str| Payload::parse(stored.get(id)?);
    let pair = |version: &Row| match before(version).map(payload) {
        // Without the earlier payload, this one would pass for the first.
        Some(None) => (None, None),
        earlier => (earlier.flatten(), payload(version.sys_id())),
    };
    Ok(versions.iter().map(pair).collect())
}

pub fn order(version: &Row) -> (&str, &str) {
    (version.value("sys_created_on"), version.value("sys_recorded_at"))
}

/// The fields that differ, in about `room` bytes. A first version shows its values.
pub fn changes(
    before: Option<&Payload>,
    after: &Payload,
    schema: Option<&Schema>,
    room: usize,
    gaps: &mut Gaps,
) -> Object {
    let was = |field: &str| before.map_or("", |before| before.get(field));
    let gone = before.iter().flat_map(|before| before.fields.keys()).filter(|field| !after.fields.contains_key(*field));
    let own_name = |field: &'_ str| field.rsplit('.').next().unwrap_or_default().to_owned();
    let is_default =
        |field: &str| before.is_none() && (own_name(field).starts_with("sys_") || after.get(field) == "false");
    if before.is_some() {
        after.fields.iter().for_each(|(field, value)| gaps.if_masked(field, value));
    }
    let changed = after.fields.keys().chain(gone).filter(|field| was(field) != after.get(field));
    let mut changed: Vec<_> = changed.filter(|field| !is_bookkeeping(&own_name(field)) && !is_default(field)).collect();
    // Short values first, so that they leave what they do not need to the long ones.
    changed.sort_by_key(|field| was(field).len() + after.get(field).len());

    let (mut shown, mut left) = (Object::new(), room);
    for (index, field) in changed.iter().enumerate() {
        let column = schema.and_then(|schema| schema.get(field)).cloned().unwrap_or_default();
        let holds_secret =
            |payload: &Payload| *field == "value" && names_secret(payload.get("type"), payload.get("name"));
        let share = (left / (changed.len() - index)).max(80);
        let (value, cut) = if is_secret(field, &column) || holds_secret(after) || before.is_some_and(holds_secret) {
            (MASK.into(), false)
        } else if before.is_none() {
            (servicenow::text::brief(after.get(field), share).into(), after.get(field).len() > share)
        } else {
            shown_change(was(field), after.get(field), share)
        };
        if cut || left == 0 {
            gaps.add("changes", "some are cut; ask for one record by its name, with a small limit");
        }
        if left == 0 {
            break;
        }
        left = left.saturating_sub(field.len() + crate::present::json_len(&value));
        shown.insert((*field).clone(), value);
    }
    // The fields of each further record, such as a choice, stand together.
    let mut shown = Vec::from_iter(shown);
    shown.sort_by_cached_key(|(field, _)| field.rsplit_once('.').map(|(record, _)| record.to_owned()));
    shown.into_iter().collect()
}
