//! From an insert or update to a plan: its gate, its preview and its audit entry.

use serde_json::Value;
use servicenow::error::Result;
use servicenow::schema::{self, Source, Type, standard};
use servicenow::session::Session;

use crate::Object;
use crate::present::object;
use crate::tools::update_sets::destination::{captured, destination};
use crate::tools::writing::{Assignment, Given, Insert, PRIORITY_WARNING, Update};
use crate::tools::{Action, Class, Plan, Target};

/// The gates of a write to this table, which must be the record's own and not a parent.
pub async fn classes_of(session: &Session, table: &str) -> Result<Vec<Class>> {
    let schema = schema::of(session, table).await?;
    let is_data = matches!(table, "sysapproval_approver" | "sys_attachment");
    let scripted = schema.columns.values().any(|column| column.internal_type.contains("script"));
    let unknown = schema.source == Source::Assumed && !standard(table).has("opened_at");
    let code = !is_data && (table.starts_with("sys") || scripted || unknown || schema.has("sys_update_name"));
    // A scheduled job runs its script without anybody asking again.
    let schedules = table == "sys_trigger" || table.starts_with("sysauto") || (scripted && schema.has("run_type"));
    let imports =
        matches!(table, "sys_remote_update_set" | "sys_update_xml") || table.starts_with("sys_update_preview");
    let also = [(schedules, Class::Script), (imports, Class::Deploy)]
        .into_iter()
        .filter_map(|(applies, class)| applies.then_some(class));
    Ok([if code { Class::Code } else { Class::Write }].into_iter().chain(also).collect())
}

/// For a table that update sets track: adds the scope and set to a preview, and says that the table is one.
pub async fn show_destination(
    session: &Session,
    table: &str,
    scope: Option<&str>,
    preview: &mut Object,
) -> Result<bool> {
    if !schema::of(session, table).await?.has("sys_update_name") {
        return Ok(false);
    }
    match destination(session, scope).await {
        Ok(destination) => destination.describe(preview),
        Err(error) if error.is_denial() => drop(preview.insert("update_set".into(), "(closed to this user)".into())),
        Err(error) => return Err(error),
    }
    Ok(true)
}

/// Adds where a tracked write really landed, and reports a scope other than the one asked for.
async fn show_capture(session: &Session, table: &str, preview: Option<Object>, mut result: Value) -> Value {
    let Some(preview) = preview else { return result };
    let Ok(captured) = captured(session, table, result["record"]["sys_id"].as_str().unwrap_or_default()).await else {
        result["update_set"] = "(could not be read)".into();
        return result;
    };
    if let Some((sent, stored)) =
        preview.get("scope").zip(captured.get("scope")).filter(|(sent, stored)| sent != stored)
    {
        result["status"] = "partial".into();
        result["not_applied"]["sys_scope"] = serde_json::json!({"sent": sent, "stored": stored});
    }
    captured.into_iter().for_each(|(key, value)| result[key] = value);
    result
}

fn target(table: &str, record: &str, assignments: &[Assignment]) -> Target {
    Target {
        table: table.into(),
        record: record.into(),
        fields: assignments.iter().map(|one| one.field.clone()).collect(),
    }
}

pub async fn insert_plan(session: &Session, insert: Insert) -> Result<Plan> {
    let (table, mut preview) = (insert.table.clone(), insert.preview());
    let tracked =
        show_destination(session, &table, insert.scope.as_deref(), &mut preview).await?.then(|| preview.clone());
    let (classes, target, basis) =
        (classes_of(session, &table).await?, target(&table, "", &insert.assignments), insert.basis());
    let action = match &insert.earlier {
        Some(earlier) => Action::AlreadyDone(insert.repeated(session, earlier).await?),
        None => Action::run(async move |writer| {
            Ok(show_capture(&writer, &table, tracked, insert.run(writer.clone()).await?).await)
        }),
    };
    Ok(Plan { classes, target, preview, basis, action })
}

pub async fn update_plan(session: &Session, update: Update) -> Result<Plan> {
    let (table, mut preview) = (update.table.clone(), update.preview());
    let tracked =
        show_destination(session, &table, update.scope.as_deref(), &mut preview).await?.then(|| preview.clone());
    let (classes, basis) = (classes_of(session, &table).await?, update.basis());
    let target = target(&table, update.before.sys_id(), &update.assignments);
    let action = match update.assignments.is_empty() {
        true => Action::AlreadyDone(update.repeated(session).await?),
        false => Action::run(async move |writer| {
            Ok(show_capture(&writer, &table, tracked, update.run(writer.clone()).await?).await)
        }),
    };
    Ok(Plan { classes, target, preview, basis, action })
}

/// A preview that asks the instance nothing. `record` is absent for a create.
pub fn sketch(table: &str, record: Option<&str>, given: &Given) -> Object {
    let schema = standard(table);
    let (cleared, set): (Vec<_>, Vec<_>) = given.values.iter().partition(|(_, value)| value.is_empty());
    let is_plain = |field: &str| {
        let plain = |kind: &Type| matches!(kind, Type::Text | Type::Journal);
        schema.get(field).is_some_and(|column| plain(&column.kind) && column.choices.is_empty())
            && field != "subcategory"
    };
    let unchecked =
        set.iter().filter(|(field, value)| !is_plain(field) && value != "me").map(|(field, _)| field.as_str());
    let heading = record.map_or(("create", table.into()), |record| ("update", format!("{table} {}", record.trim())));
    object([
        (heading.0, heading.1.into()),
        ("values", set.iter().map(|(field, value)| (field.clone(), Value::from(value.as_str()))).collect()),
        ("clear", cleared.iter().map(|(field, _)| field.as_str()).collect()),
        ("warnings", (table == "incident" && given.has("priority")).then_some(PRIORITY_WARNING).into_iter().collect()),
        ("unchecked", record.map(|_| "number").into_iter().chain(unchecked).collect()),
    ])
}
