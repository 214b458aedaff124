//! Taking a configuration record back to one of the versions that its saves have left.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use servicenow::error::{Code, Error, Result};
use servicenow::mask::MASK;
use servicenow::names::is_sys_id;
use servicenow::query::{Query, Term};
use servicenow::read::{self, Row, Select};
use servicenow::schema::{self, Schema, Type};
use servicenow::session::Session;
use servicenow::value::secrets::{is_secret, names_secret};
use servicenow::write::{self, Assignment, Comparison};

use super::payload::Payload;
use super::versions::{self, VERSIONS};
use crate::Object;
use crate::present::{identify, lean, object};
use crate::shared::{Touched, classes_of};
use crate::transfer::{StoredWrite, is_bookkeeping, shown_change};
use crate::update_sets::capture::Tracked;
use crate::update_sets::destination::Destinations;
use crate::{Action, Context, Plan, Target};

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    table: String,
    /// sys_id, name or link. A deleted record needs its sys_id
    id: String,
    /// The url or sys_id of a version, from change_history. Default: the one before the last change
    version: Option<String>,
}

pub async fn revert_record(cx: Context, args: Args) -> Result<Plan> {
    let named = schema::table_named(&cx, &args.table).await?;
    if !schema::of(&cx, &named).await?.has("sys_update_name") {
        return Err(Error::invalid(format!("{named} holds data, of which the instance keeps no versions.")));
    }
    let current = match read::find(&cx, &named, &args.id, &["sys_update_name".into()]).await {
        Err(error) if error.code == Code::NotFound && is_sys_id(args.id.trim()) => None,
        found => Some(found?),
    };
    let update_name = match current.as_ref().map(|row| row.value("sys_update_name")) {
        Some(name) if !name.is_empty() => name.to_owned(),
        _ => format!("{named}_{}", current.as_ref().map_or(args.id.trim(), Row::sys_id)),
    };
    let version = chosen_version(&cx, &update_name, args.version.as_deref()).await?;
    let payload = restorable(&version)?;
    let (table, schema) = (payload.table.clone(), schema::of(&cx, &payload.table).await?);
    let (mut values, mut left_out) = assignments(&schema, &payload);

    let sys_id = current.as_ref().map_or(payload.sys_id.as_str(), Row::sys_id).to_owned();
    let fields = values.iter().map(|one| one.field.as_str()).chain(["sys_scope", "sys_mod_count"]);
    let before = read::rows(&cx, Select::new(&table, Term::eq("sys_id", &sys_id), fields), 1).await?.rows.pop();
    if let Some(before) = &before {
        let looks_same = |one: &mut Assignment| before.get(&one.field).is_some_and(|cell| cell.value == one.to.value);
        // Two values that look the same may differ under a mask.
        let masked = values.extract_if(.., looks_same).filter(|one| one.to.value.contains(MASK));
        left_out.extend(masked.map(|one| one.field));
    }
    let name = version.value("record_name");
    let clock = cx.identity().await?.clock.clone();
    let mut preview = lean(json!({
        if before.is_some() { "revert" } else { "restore" }: format!("{table} {name}"),
        "to": lean(json!({
            "saved": version.time("sys_created_on").map(|at| clock.iso(at)),
            "by": version.value("sys_created_by"),
        })),
        "changes": before.as_ref().map(|before| changes(before, &values)),
        "not_restored": left_out,
    }));
    let fields: Vec<_> = values.iter().map(|one| one.field.clone()).collect();
    let classes = classes_of(&cx, &table, Touched::fields(&fields)).await?;
    let basis = json!([version.sys_id(), before.as_ref().map(|row| row.value("sys_mod_count"))]);
    let target = Target { table: table.clone(), record: sys_id.clone(), fields };
    let mut shown =
        lean(json!({"record": {"name": name}, "restored": target.fields, "not_restored": preview.get("not_restored")}));
    if values.is_empty() {
        let why = "The record is as that version has it, so nothing was written.";
        let action = Action::AlreadyDone(write::found_earlier(Comparison::default(), shown, why));
        return Ok(Plan { classes, target, preview, basis, action });
    }
    let scope = before.as_ref().map_or(payload.get("sys_scope"), |row| row.value("sys_scope"));
    let scope = Some(scope.to_owned()).filter(|scope| !scope.is_empty());
    let write = StoredWrite { table: table.clone(), sys_id, scope: scope.clone(), before, values, clock };
    let place = Destinations::new(&cx).place(&table, scope.as_deref()).await?;
    place.describe(&mut preview);
    let write = Tracked::new(write, &table, &place);
    let action = Action::new(write, move |_, saved| {
        if let Some(record) = shown["record"].as_object_mut() {
            identify(&cx, record, &table, &saved.row);
        }
        shown.extend(saved.place());
        shown
    });
    Ok(Plan { classes, target, preview, basis, action })
}

/// With its payload.
async fn chosen_version(session: &Session, update_name: &str, typed: Option<&str>) -> Result<Row> {
    let fields = ["name", "record_name", "action", "payload", "sys_created_on", "sys_created_by"].map(String::from);
    if let Some(typed) = typed {
        let version = read::find(session, VERSIONS, typed, &fields).await.map_err(|error| error.about("version"))?;
        return match version.value("name") == update_name {
            true => Ok(version),
            false => Err(Error::invalid(format!("That is a version of {}.", version.value("record_name")))),
        };
    }
    let newest = versions::select(Query::from(Term::eq("name", update_name))).also(fields);
    let earlier = read::rows(session, newest, 2).await?.rows.into_iter().nth(1);
    earlier.ok_or_else(|| Code::NotFound.error("The instance has no earlier version of this record."))
}

fn restorable(version: &Row) -> Result<Payload> {
    if version.value("action") == "DELETE" {
        return Err(Error::invalid("That version is the record's deletion. Choose another from change_history."));
    }
    let payload = Payload::parse(version.value("payload"));
    let payload = payload.ok_or_else(|| Code::Acl.error("That version's content cannot be read."))?;
    // Such a version has a record's switch for ES2021 beside it, which is left as it is.
    let is_of_another = |field: &String| field.contains('[') && !field.starts_with("sys_es_latest_script[");
    if payload.fields.keys().any(is_of_another) {
        return Err(Error::invalid(
            "That version holds several records, as a flow or a layout does. Revert it on the version's own form.",
        ));
    }
    Ok(payload)
}

/// The version's values that a write can set, and the secrets among its fields.
fn assignments(schema: &Schema, payload: &Payload) -> (Vec<Assignment>, Vec<String>) {
    let (mut values, mut secrets) = (Vec::new(), Vec::new());
    for (field, value) in &payload.fields {
        let Some(column) = schema.get(field) else { continue };
        let is_fixed = matches!(field.as_str(), "sys_scope" | "sys_class_name" | "sys_domain");
        if is_secret(field, column) || (field == "value" && names_secret(payload.get("type"), payload.get("name"))) {
            secrets.push(field.clone());
        } else if !is_bookkeeping(field) && !is_fixed && column.kind != Type::Journal {
            values.push(Assignment::stored(field, column, value));
        }
    }
    (values, secrets)
}

fn changes(before: &Row, values: &[Assignment]) -> Object {
    let change = |one: &Assignment| shown_change(before.value(&one.field), &one.to.value, usize::MAX).0;
    values.iter().flat_map(|one| object([(one.field.as_str(), change(one))])).collect()
}
