//! Writes that are worked out first and checked afterwards, since the instance reports success for fields it skipped.

mod assignment;
pub mod delete;
mod insert;
mod update;

use jiff::SignedDuration;
use serde_json::Value;
use servicenow::error::{Error, Result};
use servicenow::names::table_name;
use servicenow::read::{BOTH_VALUES, Row, field_list};
use servicenow::schema;
use servicenow::session::Session;

pub use self::assignment::{Assignment, Given, PRIORITY_WARNING};
pub use self::insert::Insert;
pub use self::update::{Update, diff};
use crate::Object;
use crate::present::{Gaps, Layout};

/// The same write from the same user within this time is a repeat.
pub const REPEAT_WINDOW: SignedDuration = SignedDuration::from_mins(10);

/// The address to write to, asking for these fields in the echo.
pub fn target(table: &str, sys_id: Option<&str>, fields: &[String], scope: Option<&str>) -> Result<String> {
    let record = sys_id.map(|id| format!("/{}", servicenow::read::escape(id))).unwrap_or_default();
    let scope =
        scope.map(|id| format!("&sysparm_transaction_scope={}", servicenow::read::escape(id))).unwrap_or_default();
    let fields = field_list(fields.iter().map(String::as_str))?;
    Ok(format!("/api/now/table/{}{record}?{BOTH_VALUES}&sysparm_fields={fields}{scope}", table_name(table)?))
}

fn body(assignments: &[Assignment]) -> Object {
    assignments.iter().map(|assignment| (assignment.field.clone(), assignment.to.value.as_str().into())).collect()
}

/// Adds what every single record carries.
pub fn identify(session: &Session, record: &mut Object, table: &str, row: &Row) {
    record.insert("sys_id".into(), row.sys_id().into());
    record.insert("url".into(), session.instance().record(row.class().unwrap_or(table), row.sys_id()).into());
}

/// A data policy names what it misses by label, and a caller needs the fields' names.
async fn with_missing_fields(session: &Session, table: &str, error: Error) -> Error {
    let (Some((_, labels)), Ok(schema)) = (error.message.split_once("mandatory:"), schema::of(session, table).await)
    else {
        return error;
    };
    let fields: Vec<_> =
        labels.split(',').map(|label| schema.field(label).map_or(label.trim(), |(name, _)| name).to_owned()).collect();
    error.with("missing_fields", fields)
}

/// The result of a write: `status` unless something was not applied, and the record as it now is.
async fn written(
    session: &Session,
    status: &str,
    table: &str,
    layout: &Layout,
    row: &Row,
    not_applied: Object,
) -> Result<Object> {
    let mut record = layout.listed(row, &session.identity().await?.clock, &mut Gaps::default());
    identify(session, &mut record, table, row);
    let status = if not_applied.is_empty() { status } else { "partial" };
    let mut result = Object::from_iter([("status".into(), status.into())]);
    if !not_applied.is_empty() {
        result.insert("not_applied".into(), not_applied.into());
    }
    result.insert("record".into(), Value::Object(record));
    Ok(result)
}
