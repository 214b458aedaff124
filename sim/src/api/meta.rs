//! The undocumented routes that tell a user without admin rights who they are and what a table holds.

use serde_json::{Value, json};

use super::{Call, open_unless, readable_table};
use crate::{
    context::Context,
    http::{Answer, Reply},
    store::{Column, Kind, Table},
};

pub fn current_user(call: &Call) -> Answer {
    open_unless(call.switches.current_user_denied)?;
    let user = call.user;
    let initials: String = user.name.split_whitespace().filter_map(|word| word.chars().next()).collect();
    let result = json!({
        "user_avatar": null,
        "user_sys_id": user.id,
        "user_name": user.user_name,
        "user_display_name": user.name,
        "user_initials": initials,
    });
    Ok(Reply::result(200, result))
}

pub fn tables(call: &Call) -> Answer {
    open_unless(call.switches.table_list_denied)?;
    let db = call.instance.db.read();
    let cx = call.context(&db);
    let readable = db.schema.values().filter(|table| cx.could("read", table, None));
    let entries = readable.map(|table| json!({"label": table.label, "value": table.name, "reference": false}));
    Ok(Reply::result(200, entries.collect::<Value>()))
}

pub fn columns(call: &Call, name: &str) -> Answer {
    open_unless(call.switches.ui_meta_denied)?;
    let db = call.instance.db.read();
    let cx = call.context(&db);
    let table = readable_table(&cx, name)?;
    let readable = table.columns.iter().filter(|column| cx.could("read", &table, Some(&column.name)));
    let columns: Value = readable.map(|column| (column.name.clone(), describe(&cx, &table, column))).collect();
    Ok(Reply::result(200, Value::from_iter([("columns", columns)])))
}

/// The keys are those of a reply published by davidmac.pro, in which `default` is empty for columns that have one.
fn describe(cx: &Context, table: &Table, column: &Column) -> Value {
    let language = &cx.user.language;
    let mut entry = json!({
        "name": column.name,
        "label": column.label(language),
        "type": if column.choices.is_empty() { column.internal_type.as_str() } else { "choice" },
        "internal_type": column.internal_type,
        "max_length": column.max_length,
        "mandatory": column.mandatory,
        "read_only": column.read_only,
        "canmatch": cx.can_query("query_match", table, &column.name),
        "cansort": cx.can_query("query_range", table, &column.name),
        "default": if cx.switches.defaults_in_ui_meta { column.default.as_str() } else { "" },
    });
    if let Some(target) = cx.db.table(&column.reference) {
        entry["reference"] = target.name.as_str().into();
        entry["reference_display_field"] = target.columns[target.display].name.as_str().into();
    }
    let choice = |label: &str, value: &str| json!({"label": label, "value": value});
    if column.kind == Kind::ClassName {
        entry["choices"] = table.family.iter().map(|class| choice(&cx.db.schema[class].label, class)).collect();
    } else if let Some(suggestions) = &column.suggestions {
        entry["choice_type"] = 2.into();
        entry["choices"] = suggestions.iter().map(|each| choice(&each.label, &each.value)).collect();
    } else if !column.choices.is_empty() {
        entry["choice_type"] = if column.default.is_empty() { 1 } else { 3 }.into();
        // The list is the form's: it starts with "None" where the field may be empty, and does not say which choices
        // depend on another field.
        let none = column.default.is_empty().then(|| choice("-- None --", ""));
        let active = column.choices_in(language).filter(|each| !each.inactive);
        entry["choices"] = none.into_iter().chain(active.map(|each| choice(&each.label, &each.value))).collect();
    }
    entry
}
