//! An item's form as the API describes it: variables, UI policies and client scripts.

use serde_json::{Value, json};

use crate::{
    process::requests,
    store::{Db, Row},
};

/// The names that recordings show. Other types get one that no client can rely on.
const FRIENDLY_TYPES: [(&str, &str); 9] = [
    ("2", "multi_line_text"),
    ("5", "select_box"),
    ("6", "single_line_text"),
    ("7", "check_box"),
    ("8", "reference"),
    ("10", "date_time"),
    ("19", "container_start"),
    ("21", "list_collector"),
    ("25", "masked"),
];
/// Each stands before any that it starts with.
const OPERATORS: [&str; 10] = ["ISNOTEMPTY", "ISEMPTY", "NOT IN", "IN", "LIKE", "!=", ">=", ">", "<", "="];

/// Variables are nested in their containers, and check boxes in a nameless one.
pub fn variables(db: &Db, item: &Row) -> Vec<Value> {
    let (mut form, mut open) = (Vec::new(), Vec::<Value>::new());
    let close = |form: &mut Vec<Value>, open: &mut Vec<Value>| {
        if let Some(container) = open.pop() {
            innermost(form, open).push(container);
        }
    };
    for variable in requests::variables_of_item(db, item) {
        match variable.get("type") {
            "19" => open.push(container(variable.id(), variable.get("name"), variable.get("question_text"), "one")),
            "20" => close(&mut form, &mut open),
            "7" => {
                let list = innermost(&mut form, &mut open);
                if list.last().is_none_or(|last| last["containerType"] != "checkbox_container") {
                    let id: String = variable.id().chars().rev().collect();
                    list.push(container(&id, "", "Options", "checkbox_container"));
                }
                innermost(&mut Vec::new(), list).push(describe(db, &variable));
            }
            _ => innermost(&mut form, &mut open).push(describe(db, &variable)),
        }
    }
    while !open.is_empty() {
        close(&mut form, &mut open);
    }
    // The reply leaves a multi-row set's columns out.
    for set in requests::multi_row_sets(db, item) {
        let mut described = container(set.id(), set.get("internal_name"), set.get("title"), "one_to_many");
        described["type"] = "sc_multi_row".into();
        described["friendly_type"] = "sc_multi_row".into();
        form.push(described);
    }
    form
}

fn innermost<'a>(form: &'a mut Vec<Value>, open: &'a mut [Value]) -> &'a mut Vec<Value> {
    open.last_mut().and_then(|container| container["children"].as_array_mut()).unwrap_or(form)
}

fn container(id: &str, name: &str, label: &str, kind: &str) -> Value {
    json!({
        "id": id, "name": name, "label": label, "type": 0, "friendly_type": "container_start", "containerType": kind,
        "active": false, "mandatory": false, "read_only": false, "value": null, "displayvalue": "", "help_text": "",
        "max_length": 0, "order": -1, "children": [],
    })
}

fn describe(db: &Db, variable: &Row) -> Value {
    let (kind, default) = (variable.get("type"), variable.get("default_value"));
    let friendly = FRIENDLY_TYPES.iter().find(|(number, _)| *number == kind);
    let mut described = json!({
        "id": variable.id(),
        "name": variable.get("name"),
        "label": variable.get("question_text"),
        "type": kind.parse().unwrap_or(0),
        "friendly_type": friendly.map_or_else(|| format!("type_{kind}"), |(_, name)| (*name).into()),
        "active": true,
        "mandatory": variable.is("mandatory"),
        "read_only": variable.is("read_only"),
        "value": default,
        "displayvalue": default,
        "help_text": variable.get("help_text"),
        "max_length": 0,
        "order": variable.get("order").parse().unwrap_or(0),
    });
    match kind {
        "7" => {
            described["value"] = (default == "true").into();
            described["displayvalue"] = (default == "true").to_string().into();
            described["pricing_implications"] = variable.is("pricing_implications").into();
        }
        "8" => {
            described["reference"] = variable.get("reference").into();
            described["ref_qualifier"] = variable.get("reference_qual").into();
        }
        "21" => described["table"] = variable.get("list_table").into(),
        "3" | "5" | "18" | "22" => described["choices"] = choices(db, variable).into(),
        _ => {}
    }
    described
}

fn choices(db: &Db, variable: &Row) -> Vec<Value> {
    let mut choices = vec![json!({"index": 0, "label": "-- None --", "value": ""})];
    let (rows, value, label) = match variable.get("lookup_table") {
        "" => (db.find("question_choice", "question", variable.id()), "value", "text"),
        table => (db.rows(table).cloned().collect(), variable.get("lookup_value"), variable.get("lookup_label")),
    };
    for row in rows.iter().filter(|row| !row.is("inactive")) {
        let [price, recurring] = ["misc", "rec_misc"].map(|field| row.get(field).parse().unwrap_or(0.0));
        choices.push(json!({
            "index": choices.len(), "label": row.get(label), "value": row.get(value), "price": price,
            "price_currency": "USD", "recurring_price": recurring, "recurring_price_currency": "USD",
        }));
    }
    choices
}

pub fn policies(db: &Db, item: &Row) -> Vec<Value> {
    let action = |action: &Row| {
        json!({
            "name": action.get("catalog_variable"),
            "mandatory": action.get("mandatory"),
            "visible": action.get("visible"),
            "disabled": action.get("disabled"),
            "cleared": action.is("cleared").to_string(),
            "valueAction": "",
            "value": "",
        })
    };
    let describe = |policy: &Row| {
        let actions = db.find("catalog_ui_policy_action", "ui_policy", policy.id());
        json!({
            "sys_id": policy.id(),
            "short_description": policy.get("short_description"),
            "reverse": policy.is("reverse_if_false"),
            "onload": policy.is("on_load"),
            "script_true": policy.get("script_true"),
            "script_false": policy.get("script_false"),
            "conditions": policy.get("catalog_conditions").split('^').filter_map(condition).collect::<Value>(),
            "actions": actions.iter().map(|row| action(row)).collect::<Value>(),
        })
    };
    let policies = db.find("catalog_ui_policy", "catalog_item", item.id());
    policies.iter().filter(|policy| policy.is("active")).map(|policy| describe(policy)).collect()
}

/// From a term such as `ORIO:<sys_id>=true`.
fn condition(term: &str) -> Option<Value> {
    let (joint, rest) = term.split_once("IO:")?;
    let (id, rest) = rest.split_at_checked(32)?;
    let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator))?;
    Some(json!({
        "field": format!("IO:{id}"), "oper": operator, "value": rest[operator.len()..],
        "or": joint == "OR", "newquery": joint == "NQ",
    }))
}

pub fn scripts(db: &Db, item: &Row) -> Value {
    let scripts = db.find("catalog_script_client", "cat_item", item.id());
    let of_type = |kind: &'static str| {
        let scripts = scripts.iter().filter(|script| script.is("active") && script.get("type") == kind);
        let scripts = scripts.map(|script| json!({"name": script.get("name"), "script": script.get("script")}));
        (kind, scripts.collect::<Value>())
    };
    ["onChange", "onSubmit", "onLoad"].map(of_type).into_iter().collect()
}
