//! The same records on two instances. Only stored values are compared, since displayed ones depend on the reader.

mod compare;
mod copy;
pub mod stored;
pub mod tools;

use serde_json::{Value, json};
use servicenow::error::Result;
use servicenow::read::Row;
use servicenow::schema::{self, Column, Type};
use servicenow::session::Session;
use servicenow::text::brief;
use servicenow::value::secrets::{is_secret, is_secret_property, mask_xml};

pub use self::compare::Comparison;
pub use self::copy::Copy;
pub use self::stored::StoredWrite;
use crate::present::Gaps;
use crate::present::diff;

/// Fields that each instance fills in for itself.
pub fn is_bookkeeping(field: &str) -> bool {
    const OWN: [&str; 13] = [
        "sys_id",
        "sys_created_on",
        "sys_created_by",
        "sys_updated_on",
        "sys_updated_by",
        "sys_mod_count",
        "sys_tags",
        "sys_package",
        "sys_update_name",
        "sys_name",
        "sys_policy",
        "sys_class_path",
        "sys_domain_path",
    ];
    OWN.contains(&field)
}

/// A value may itself be a record, as an update's payload is.
fn masked(value: &str) -> String {
    if value.starts_with("<?xml") { mask_xml(value) } else { value.into() }
}

/// A change of one value in about `bytes`, as a diff if it has several lines, and whether it was cut.
pub fn shown_change(before: &str, after: &str, bytes: usize) -> (Value, bool) {
    let (before, after) = (&masked(before), &masked(after));
    if before.contains('\n') || after.contains('\n') {
        let diff = diff(before, after);
        return (json!({"diff": brief(&diff, bytes)}), diff.len() > bytes);
    }
    (
        json!({"before": brief(before, bytes / 2), "after": brief(after, bytes / 2)}),
        before.len().max(after.len()) > bytes / 2,
    )
}

/// The fields of a table that mean the same on both instances. `gaps` names those that are left out.
async fn shared_fields(here: &Session, there: &Session, table: &str, gaps: &mut Gaps) -> Result<Vec<(String, Column)>> {
    let (ours, theirs) = futures::try_join!(schema::of(here, table), schema::of(there, table))?;
    let mut note = |why: &str, fields: Vec<&String>| {
        if !fields.is_empty() {
            gaps.add(&format!("{table}: {why}"), fields.into_iter().cloned().collect::<Vec<_>>().join(", "));
        }
    };
    let all = ours.columns.iter().chain(theirs.columns.iter());
    note(
        "fields left out, as only one instance has them",
        all.map(|(name, _)| name).filter(|name| !ours.has(name) || !theirs.has(name)).collect(),
    );
    let shared = ours
        .columns
        .iter()
        .filter(|(name, column)| theirs.has(name) && !is_bookkeeping(name) && column.kind != Type::Journal);
    let (secrets, plain): (Vec<_>, Vec<_>) = shared.partition(|(name, column)| is_secret(name, column));
    note("secret fields left out", secrets.into_iter().map(|(name, _)| name).collect());
    Ok(plain.into_iter().map(|(name, column)| (name.clone(), column.clone())).collect())
}

/// A field's stored value, unless it is withheld from this user or is a property's secret.
fn comparable<'a>(row: &'a Row, field: &str, gaps: &mut Gaps) -> Option<&'a str> {
    let value = row.get(field).map(|cell| cell.value);
    if value.is_none() {
        gaps.add(field, "left out where it is hidden from this user");
    } else if field == "value" && is_secret_property(row) {
        gaps.add(field, "left out where it is a secret");
        return None;
    }
    gaps.if_masked(field, value.unwrap_or_default());
    value
}
