//! The Service Catalog API. Unlike the Table API it uses real JSON types, and refuses with 400.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Call;
use crate::{
    clock,
    context::Context,
    http::{Answer, Reply},
    process::requests::{self, Order},
    query::{Query, Window},
    store::{Db, Row, Values},
    switches::Switches,
    write::input::text_of,
};

const TYPES: [(&str, &str); 13] = [
    ("1", "yes_no"),
    ("2", "multi_line_text"),
    ("3", "multiple_choice"),
    ("5", "select_box"),
    ("6", "single_line_text"),
    ("7", "check_box"),
    ("8", "reference"),
    ("9", "date"),
    ("10", "date_time"),
    ("11", "label"),
    ("19", "container_start"),
    ("21", "list_collector"),
    ("25", "masked"),
];

pub fn route(call: &Call, path: &[&str]) -> Answer {
    match (call.request.method.as_str(), path) {
        ("GET", ["items"]) => search(call),
        ("GET", ["items", id]) => {
            let db = call.instance.db.read();
            let item = orderable(&call.context(&db), id)?;
            let mut described = summary(&db, &item);
            described["variables"] = form(&db, &item).into();
            Ok(Reply::result(200, described))
        }
        ("POST", ["items", id, action @ ("order_now" | "submit_producer")]) => {
            submit(call, id, *action == "submit_producer")
        }
        _ => Err(Reply::no_resource()),
    }
}

fn refusal(message: &str) -> Reply {
    Reply::error(400, message, Some(""))
}

fn orderable(cx: &Context, id: &str) -> Result<Arc<Row>, Reply> {
    let item = cx.db.get("sc_cat_item", id).filter(|item| item.is("active") && cx.can("read", item));
    item.cloned().ok_or_else(|| refusal("Security constraints prevent ordering of Item"))
}

fn search(call: &Call) -> Answer {
    let (request, db) = (call.request, call.instance.db.read());
    let cx = call.context(&db);
    let terms = [("123TEXTQUERY321", "sysparm_text"), ("category", "sysparm_category")].into_iter();
    let terms: String = terms
        .filter_map(|(field, name)| Some(format!("^{field}={}", request.param(name)?.replace('^', "^^"))))
        .collect();
    // Unlike the Table API's, the catalog's search is documented to rank what it finds.
    let cx = Context::new(&db, call.user, Switches { query_score: true, ..cx.switches });
    let query = Query::trusted(
        &cx,
        &db.schema["sc_cat_item"],
        &format!("active=true{terms}^ORDERBYDESCir_query_score^ORDERBYname"),
    );
    let (items, _) = query.select(&cx, Window::ALL);
    let items = items.iter().filter(|item| cx.can("read", item)).skip(request.count("sysparm_offset").unwrap_or(0));
    Ok(Reply::result(
        200,
        items.take(request.count("sysparm_limit").unwrap_or(10_000)).map(|item| summary(&db, item)).collect::<Value>(),
    ))
}

fn is_producer(db: &Db, item: &Row) -> bool {
    db.class_of(item).is_a("sc_cat_item_producer")
}

fn summary(db: &Db, item: &Row) -> Value {
    let price: f64 = item.get("price").parse().unwrap_or(0.0);
    let category = db.get("sc_category", item.get("category"));
    json!({
        "sys_id": item.id(),
        "name": item.get("name"),
        "short_description": item.get("short_description"),
        "description": item.get("description"),
        "sys_class_name": item.class(),
        "type": if is_producer(db, item) { "record_producer" } else { "catalog_item" },
        "category": category.map(|category| json!({"sys_id": category.id(), "title": category.get("title")})),
        "price": format!("${price:.2}"),
        "price_value": price,
        "price_currency": "USD",
        "show_price": price > 0.0,
        "show_quantity": !is_producer(db, item),
        "mandatory_attachment": item.is("mandatory_attachment"),
        "visible_standalone": true,
        "order": 0,
    })
}

/// Variables as a form has them: nested in their containers, and a multi-row set's in the set.
fn form(db: &Db, item: &Row) -> Vec<Value> {
    let (mut form, mut open) = (Vec::new(), None::<Value>);
    for variable in requests::variables(db, "cat_item", item.id()) {
        match (variable.get("type"), &mut open) {
            ("19" | "20", _) => {
                form.extend(open.take());
                open = (variable.get("type") == "19").then(|| describe(db, &variable));
            }
            (_, Some(Value::Object(container))) => {
                let children = container.entry("children").or_insert(json!([]));
                children.as_array_mut().into_iter().for_each(|children| children.push(describe(db, &variable)));
            }
            _ => form.push(describe(db, &variable)),
        }
    }
    form.into_iter().chain(open).collect()
}

fn describe(db: &Db, variable: &Row) -> Value {
    let (kind, default) = (variable.get("type"), variable.get("default_value"));
    let mut described = json!({
        "id": variable.id(),
        "name": variable.get("name"),
        "label": variable.get("question_text"),
        "type": if kind == "19" { 0 } else { kind.parse().unwrap_or(0) },
        "friendly_type": TYPES.iter().find(|(number, _)| *number == kind).map(|(_, name)| name),
        "active": kind != "19",
        "mandatory": variable.is("mandatory"),
        "read_only": variable.is("read_only"),
        "value": if kind == "7" { json!(default == "true") } else { json!(default) },
        "displayvalue": default,
        "help_text": variable.get("help_text"),
        "max_length": 0,
        "order": variable.get("order").parse().unwrap_or(0),
    });
    let choices = db.find("question_choice", "question", variable.id());
    if !choices.is_empty() {
        described["choices"] =
            choices.iter().map(|choice| json!({"label": choice.get("text"), "value": choice.get("value")})).collect();
    }
    if !variable.get("reference").is_empty() {
        described[if kind == "21" { "table" } else { "reference" }] = variable.get("reference").into();
    }
    if let Some(set) = requests::multi_row_set(db, variable) {
        (described["type"], described["friendly_type"]) = (json!("sc_multi_row"), json!("sc_multi_row"));
        described["children"] =
            requests::variables(db, "variable_set", set.id()).iter().map(|column| describe(db, column)).collect();
    }
    described
}

/// Unknown names are ignored and choices are not checked. A date that is not in the user's format is lost.
fn answers(cx: &Context, item: &Row, given: &Value) -> Result<Values, Reply> {
    let mut answers = Values::new();
    for variable in requests::variables(cx.db, "cat_item", item.id()) {
        let sent = given
            .get(variable.get("name"))
            .filter(|_| !variable.is("read_only") && cx.can("create", &answer_to(cx.db, &variable)));
        let text = sent.map_or_else(|| variable.get("default_value").to_owned(), text_of);
        if variable.is("mandatory") && (text.trim().is_empty() || (variable.get("type") == "7" && text != "true")) {
            return Err(refusal("Mandatory Variables are required"));
        }
        let stored = match variable.get("type") {
            "11" | "19" | "20" => continue,
            "9" => jiff::civil::Date::strptime(&cx.user.date_format, &text)
                .map(|date| date.to_string())
                .unwrap_or_default(),
            "10" => clock::parse_shown(&text, cx.user).map(clock::stored).unwrap_or_default(),
            _ => text,
        };
        answers.insert(variable.get("name").into(), stored);
    }
    Ok(answers)
}

/// A blank answer, which ACLs can be asked about.
fn answer_to(db: &Db, variable: &Row) -> Row {
    Row::new(&db.schema["sc_item_option"].layout, [("item_option_new", variable.id())])
}

fn submit(call: &Call, id: &str, as_producer: bool) -> Answer {
    let (body, mut db) = (call.request.json()?, call.instance.db.write());
    let item = orderable(&call.context(&db), id)?;
    if is_producer(&db, &item) != as_producer {
        return Err(refusal("The item cannot be submitted this way"));
    }
    let answers = answers(&call.context(&db), &item, &body["variables"])?;
    if as_producer {
        let made = requests::produce(&mut db, call.user, &item, &answers)
            .ok_or_else(|| refusal("The record could not be made"))?;
        let (table, id) = (made.class(), made.id());
        return Ok(Reply::result(
            200,
            json!({"sys_id": id, "number": made.get("number"), "table": table, "record": format!("api/now/table/{table}/{id}")}),
        ));
    }
    let quantity = text_of(&body["sysparm_quantity"])
        .parse()
        .ok()
        .filter(|quantity| *quantity > 0)
        .ok_or_else(|| refusal("Invalid Quantity value"))?;
    // Without the role, the order is placed for the caller and nothing says so.
    let requested_for =
        body["sysparm_requested_for"].as_str().filter(|_| call.user.has_role("itil")).unwrap_or(&call.user.id);
    let request = requests::order(&mut db, call.user, &Order { item: &item, quantity, requested_for, answers });
    let (id, number) = (request.id(), request.get("number"));
    Ok(Reply::result(
        200,
        json!({"sys_id": id, "number": number, "request_id": id, "request_number": number, "table": "sc_request"}),
    ))
}
