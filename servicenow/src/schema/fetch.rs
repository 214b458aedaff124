//! Getting a schema from the instance, once for each user and table.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::dictionary::schema_from_dictionary;
use super::{ANY_FIELD, Choice, Column, SUGGESTION, Schema, Source, Type, standard};
use crate::digest::Digest;
use crate::error::{Code, Result, none_if_denied};
use crate::names::table_name;
use crate::read::Row;
use crate::session::Session;
use crate::upstream::Route;
use crate::value::clock;

/// The list of tables is cached like a schema under this name, with a column for each table.
pub(super) const TABLE_LIST: &str = "*";

/// The schemas that one call has used, so that it fetches none twice.
#[derive(Default)]
pub(crate) struct Memo {
    fetched: Mutex<HashMap<String, Arc<OnceCell<Arc<Schema>>>>>,
    from_cache: Mutex<Vec<(Digest, String)>>,
    learned: AtomicBool,
}

#[derive(Deserialize)]
struct Meta {
    columns: IndexMap<String, Value>,
}

pub async fn of(session: &Session, table: &str) -> Result<Arc<Schema>> {
    let caches = session.caches();
    if let Some(identity) = session.known_identity() {
        let key = (identity.key, table.to_owned());
        if let Some(schema) = caches.schema_of_user.get(&key).and_then(|content| caches.schemas.get(&content)) {
            if !session.0.schemas.fetched.lock().contains_key(table) {
                session.0.schemas.from_cache.lock().push(key);
            }
            return Ok(schema);
        }
    }
    if let Some(call) = &session.0.call {
        return Box::pin(guess(call, table)).await;
    }
    let cell = session.0.schemas.fetched.lock().entry(table.into()).or_default().clone();
    if let Some(schema) = cell.get() {
        return Ok(schema.clone());
    }
    let _awaited = session.begin_wait();
    let fetch = async {
        // Asked side by side, so that a first call costs one more round trip and not two.
        let unmasked = session.unmasked();
        let (identity, schema) = tokio::try_join!(session.identity(), fetch_schema(&unmasked, table))?;
        let content = Digest::of([format!("{schema:?}")]);
        caches.latest_schema.insert(table_key(session, table), content);
        caches.schema_of_user.insert((identity.key, table.into()), content);
        Ok(caches
            .schemas
            .get_with(content, || Arc::new(Schema { columns: caches.columns.share(schema.columns), ..schema })))
    };
    let key = Digest::of([&session.upstream().credential().0[..], table.as_bytes()]);
    Box::pin(cell.get_or_try_init(|| caches.schema_flights.share(key, fetch))).await.cloned()
}

fn table_key(session: &Session, table: &str) -> Digest {
    Digest::of([session.instance().as_str(), table])
}

/// What a scout has while the user's own schema is on its way: another user's, or else the standard table.
async fn guess(call: &Session, table: &str) -> Result<Arc<Schema>> {
    let caches = call.caches();
    let latest = caches.latest_schema.get(&table_key(call, table)).and_then(|content| caches.schemas.get(&content));
    // A name that may be no table's is left to the call, which would otherwise send for a schema that it never needs.
    if latest.is_some() || super::standard::is_standard(table) {
        call.send_for_schema(table);
    } else if !call.0.schemas.fetched.lock().contains_key(table) || table == TABLE_LIST {
        return std::future::pending().await;
    }
    Ok(latest.unwrap_or_else(|| {
        let mut columns = standard(table).columns.to_map();
        columns.insert(ANY_FIELD.into(), Column::default());
        Arc::new(Schema { table: table.into(), source: Source::Instance, columns: columns.into() })
    }))
}

/// Drops the cached schemas that this call relied on, and says whether a second try could end differently.
pub fn forget_cached(session: &Session) -> bool {
    let used = std::mem::take(&mut *session.0.schemas.from_cache.lock());
    used.iter().for_each(|key| session.caches().schema_of_user.invalidate(key));
    session.0.schemas.learned.load(Ordering::Relaxed) || !used.is_empty()
}

/// Notes that this call has corrected what was known about a table.
pub(crate) fn mark_learned(session: &Session) {
    session.0.schemas.learned.store(true, Ordering::Relaxed);
}

async fn fetch_schema(session: &Session, table: &str) -> Result<Schema> {
    if table == TABLE_LIST {
        return fetch_table_list(session).await;
    }
    match session.get::<Meta>(Route::from("/api/now/ui/meta").join(table_name(table)?)).await {
        Ok(meta) if !meta.columns.is_empty() => {
            let mut columns: IndexMap<_, _> =
                meta.columns.iter().map(|(name, meta)| (name.clone(), column(meta).completed(table, name))).collect();
            columns.entry("sys_id".into()).or_default();
            // The order of keys in a reply is arbitrary, and equal schemas must compare equal.
            columns.sort_keys();
            Ok(Schema { table: table.into(), source: Source::Instance, columns: columns.into() })
        }
        Err(error) if !error.is_denial() => Err(error),
        _ => match futures::join!(Box::pin(schema_from_dictionary(session, table)), assume_schema(session, table)) {
            (Err(error), assumed) if error.is_denial() => assumed,
            (described, _) => described,
        },
    }
}

async fn fetch_table_list(session: &Session) -> Result<Schema> {
    let tables: Vec<Row> = none_if_denied(session.get("/api/now/doc/table/schema").await)?;
    let column =
        |row: &Row| (row.value("value").into(), Column { label: row.value("label").into(), ..Column::default() });
    let mut columns: IndexMap<_, _> = tables.iter().map(column).collect();
    columns.sort_keys();
    Ok(Schema { table: TABLE_LIST.into(), source: Source::Instance, columns: columns.into() })
}

/// One record shows which fields there are, and its values hint at their types.
async fn assume_schema(session: &Session, table: &str) -> Result<Schema> {
    let target = Route::table(table_name(table)?)
        .with_options("sysparm_limit=1&sysparm_display_value=all&sysparm_no_count=true")
        .with_options("sysparm_suppress_pagination_header=true");
    let mut columns = standard(table).columns.to_map();
    let rows: Vec<Row> = match session.get(target).await {
        Err(error) if error.code == Code::NotFound => {
            return Err(Code::NotFound.error(format!("This instance has no table {table}.")));
        }
        rows => rows.map_err(|error| error.about(table))?,
    };
    for (name, cell) in rows.iter().flat_map(Row::cells) {
        let kind = match cell.link.rsplit('/').nth(1) {
            Some(target) => Type::Reference(target.into()),
            None if clock::stored(cell.value).is_some() && clock::looks_displayed(cell.display) => Type::DateTime,
            None if matches!(cell.value, "true" | "false") => Type::Boolean,
            None => Type::Text,
        };
        columns.entry(name.into()).or_insert(Column { kind, ..Column::default() });
    }
    columns.sort_keys();
    Ok(Schema { table: table.into(), source: Source::Assumed, columns: columns.into() })
}

/// The endpoint is undocumented, so each key is read for what it holds and none is required.
fn column(meta: &Value) -> Column {
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let internal_type =
        [&meta["internal_type"], &meta["type"]].map(text).into_iter().find(|name| !name.is_empty()).unwrap_or_default();
    let kind = Type::of(&internal_type, &text(&meta["reference"]));
    // A field with suggestions, such as short_description, lists choices too, but takes any text.
    let suggests = matches!(text(&meta["choice_type"]).as_str(), SUGGESTION | "suggestion");
    let choices =
        meta["choices"].as_array().into_iter().flatten().filter(|_| {
            !suggests && matches!(kind, Type::Text | Type::Number | Type::Class | Type::List(_) | Type::Other)
        });
    let choices = choices.map(|choice| Choice { value: text(&choice["value"]), label: text(&choice["label"]) });
    Column {
        label: text(&meta["label"]),
        max_length: text(&meta["max_length"]).parse().unwrap_or(0),
        mandatory: text(&meta["mandatory"]) == "true",
        read_only: text(&meta["read_only"]) == "true",
        default: text(&meta["default"]),
        choices: choices.filter(|choice| !choice.value.is_empty()).collect(),
        display_field: text(&meta["reference_display_field"]),
        reference_key: text(&meta["reference_key"]),
        unsearchable: text(&meta["canmatch"]) == "false",
        kind,
        internal_type,
    }
}
