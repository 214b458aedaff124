//! What becomes of the fields in a write's body. Whatever cannot be taken is skipped without a word.

use serde_json::{Map, Value};

use crate::{
    clock,
    context::Context,
    number,
    store::{Column, Kind, Row, Table, Values, pairs},
    switches::ProblemMoves,
};

const AUDIT_FIELDS: [&str; 5] =
    ["sys_created_on", "sys_created_by", "sys_updated_on", "sys_updated_by", "sys_mod_count"];

pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// The stored values for a body. With `shown`, it holds labels, display names and times in the user's zone.
pub fn convert(cx: &Context, table: &Table, body: &Map<String, Value>, shown: bool) -> Values {
    let known = body.iter().filter_map(|(name, value)| Some((table.column(name)?, text_of(value))));
    let settable = known.filter(|(column, _)| !AUDIT_FIELDS.contains(&&*column.name) && column.kind != Kind::ClassName);
    settable.filter_map(|(column, text)| Some((column.name.clone(), stored(cx, column, text, shown)?))).collect()
}

/// Drops what the user may not write. `old` is `None` for an insert; the result is `None` if the row itself is denied.
pub fn permitted(cx: &Context, table: &Table, old: Option<&Row>, mut changes: Values) -> Option<Values> {
    let id = changes.remove("sys_id").filter(|_| old.is_none() && !cx.switches.ignore_supplied_sys_id);
    let row = old.cloned().unwrap_or_else(|| super::blank(cx, table).with(pairs(&changes)));
    if !cx.can(if old.is_some() { "write" } else { "create" }, &row) {
        return None;
    }
    let writer = cx.user.roles.iter().any(|role| role == "snc_required_script_writer_permission");
    if cx.switches.script_writer_role_required && !writer {
        changes.retain(|name, _| table.column(name).is_some_and(|column| !column.internal_type.contains("script")));
    }
    // Red Hat's client (servicenow.itsm) reports that such a write succeeds and leaves the state as it was.
    if row.class() == "problem" && old.is_some() && cx.switches.problem_moves == ProblemMoves::Ignored {
        changes.retain(|name, _| !matches!(name.as_str(), "state" | "problem_state"));
    }
    // The transaction decides an application file's scope.
    changes.remove("sys_scope");
    changes.retain(|name, _| {
        let frozen = |column: &Column| column.read_only && !cx.switches.read_only_fields_writable;
        let open = table.column(name).is_some_and(|column| !frozen(column) && column.internal_type != "journal_list");
        open && cx.can_field("write", &row, name) && (old.is_some() || cx.can_field("create", &row, name))
    });
    changes.extend(id.map(|id| ("sys_id".to_owned(), id)));
    Some(changes)
}

pub fn stored(cx: &Context, column: &Column, text: String, shown: bool) -> Option<String> {
    if !column.choices.is_empty() && column.kind != Kind::List {
        // A choice is not checked, and cannot be cleared by an empty value.
        let labelled = column.choices_in(&cx.user.language).find(|choice| choice.label == text);
        match labelled.filter(|_| shown || column.kind == Kind::Number) {
            Some(choice) => return Some(choice.value.clone()),
            None if text.is_empty() => return None,
            None => {}
        }
    }
    Some(match column.kind {
        Kind::Boolean => (text.eq_ignore_ascii_case("true") || text == "1").to_string(),
        _ if text.is_empty() || text == "NULL" && column.kind != Kind::Journal => String::new(),
        Kind::Number => number::stored(column, &text)?,
        Kind::Money => cx.user.locale.reference_amount(&text)?,
        Kind::Time if shown => clock::stored_time(&text, &column.zone_for(cx.user))?,
        Kind::Time => clock::stored_time(&text, &jiff::tz::TimeZone::UTC)?,
        Kind::Duration => clock::stored(clock::parse_duration(&text)?),
        Kind::DateTime if shown => clock::stored(clock::parse_shown(&text, cx.user)?),
        Kind::DateTime => clock::stored(clock::parse_utc(&text)?),
        Kind::Date => clock::parse(&text)?.date().to_string(),
        Kind::Reference if shown && cx.db.referenced(column, &text).is_none() => {
            let target = cx.db.table(&column.reference)?;
            cx.db.first(&target.name, &target.columns[target.display].name, &text).map_or(text, |row| {
                if column.reference_key.is_empty() { row.id() } else { row.get(&column.reference_key) }.to_owned()
            })
        }
        // An encrypted field takes only a display value, except for an OAuth client's secret.
        Kind::Password if !shown && column.owner != "oauth_entity" => return None,
        Kind::Journal | Kind::List | Kind::Reference | Kind::Document => text,
        // Longer columns are unbounded text in the database, whatever the dictionary says.
        _ if column.max_length > 255 => text,
        _ => text.chars().take(column.max_length).collect(),
    })
}
