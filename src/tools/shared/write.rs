//! From an insert or update to a plan: its gate, its preview and its audit entry.

use serde_json::Value;

use super::object;
use crate::Object;
use crate::error::Result;
use crate::servicenow::schema::{Source, Type, standard};
use crate::servicenow::write::{Assignment, Given, Insert, PRIORITY_WARNING, Update};
use crate::servicenow::{Row, Session};
use crate::tools::{Action, Class, Plan, Target};

/// Whether a write to this table is data or code. `table` must be the record's own, not a parent.
pub async fn class_of(session: &Session, table: &str) -> Result<Class> {
    let schema = session.schema(table).await?;
    let platform = table.starts_with("sys") && !matches!(table, "sysapproval_approver" | "sys_attachment");
    let scripted = schema.columns.values().any(|column| column.internal_type.contains("script"));
    let unknown =
        schema.source == Source::Assumed && !standard(table).has("opened_at") && table != "sysapproval_approver";
    Ok(if platform || scripted || unknown || schema.has("sys_update_name") { Class::Code } else { Class::Write })
}

fn target(table: &str, record: &str, assignments: &[Assignment]) -> Target {
    Target {
        table: table.into(),
        record: record.into(),
        fields: assignments.iter().map(|one| one.field.clone()).collect(),
    }
}

pub async fn insert_plan(session: &Session, insert: Insert) -> Result<Plan> {
    let classes = vec![class_of(session, &insert.table).await?];
    let (target, preview, basis) = (target(&insert.table, "", &insert.assignments), insert.preview(), insert.basis());
    let action = match &insert.earlier {
        Some(earlier) => Action::AlreadyDone(insert.repeated(session, earlier).await?),
        None => Action::run(|writer| insert.run(writer)),
    };
    Ok(Plan { classes, target, preview, basis, action })
}

pub async fn update_plan(session: &Session, update: Update) -> Result<Plan> {
    let classes = vec![class_of(session, Row::class(&update.before).unwrap_or(&update.table)).await?];
    let target = target(&update.table, update.before.sys_id(), &update.assignments);
    let (preview, basis) = (update.preview(), update.basis());
    let action = match update.assignments.is_empty() {
        true => Action::AlreadyDone(update.repeated(session).await?),
        false => Action::run(|writer| update.run(writer)),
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
