//! The Service Catalog API. Unlike the Table API it uses real JSON types, and refuses with 400.

mod form;
mod ordering;

use std::sync::Arc;

use serde_json::{Value, json};

use super::Call;
use crate::{
    context::Context,
    http::{Answer, Reply},
    query::{Query, Window},
    store::{Db, Row},
    switches::Switches,
    user::User,
};

pub fn route(call: &Call, path: &[&str]) -> Answer {
    match (call.request.method.as_str(), path) {
        ("GET", ["items"]) => search(call),
        ("GET", ["items", id]) => {
            let db = call.instance.db.read();
            let item = orderable(&call.context(&db), id)?;
            let mut described = summary(&db, &item);
            described["variables"] = form::variables(&db, &item).into();
            described["ui_policy"] = form::policies(&db, &item).into();
            described["client_script"] = form::scripts(&db, &item);
            described["data_lookup"] = json!([]);
            Ok(Reply::result(200, described))
        }
        ("GET", ["items", id, "delegation", user]) => delegation(call, id, user),
        ("POST", ["items", id, "order_now"]) => ordering::order_now(call, id),
        ("POST", ["items", id, "submit_producer"]) => ordering::submit_producer(call, id),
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

/// Says whether that user may have the item, and nothing of whether the caller may order for them.
fn delegation(call: &Call, id: &str, user: &str) -> Answer {
    let db = call.instance.db.read();
    let cx = call.context(&db);
    orderable(&cx, id)?;
    let user = User::from_row(&db, db.get("sys_user", user).ok_or_else(|| refusal("Invalid user"))?);
    let may_have = orderable(&Context::new(&db, &user, cx.switches), id).is_ok();
    Ok(Reply::result(200, json!({"result": may_have})))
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
    let query = format!("active=true{terms}^ORDERBYDESCir_query_score^ORDERBYname");
    let (items, _) = Query::trusted(&cx, &db.schema["sc_cat_item"], &query).select(&cx, Window::ALL);
    // The window is cut before items are hidden.
    let window = items.iter().skip(request.count("sysparm_offset").unwrap_or(0));
    let window = window.take(request.count("sysparm_limit").unwrap_or(10_000));
    let shown = window.filter(|item| cx.can("read", item)).map(|item| summary(&db, item));
    Ok(Reply::result(200, shown.collect::<Value>()))
}

/// The API's word for a class. A standard change template, though a producer, passes for a plain item.
fn kind(item: &Row) -> &'static str {
    match item.class() {
        "sc_cat_item_producer" => "record_producer",
        "sc_cat_item_guide" => "order_guide",
        "sc_cat_item_content" => "content_item",
        _ => "catalog_item",
    }
}

fn dollars(amount: f64) -> String {
    let mut text = format!("{amount:.2}");
    for at in (1..text.len() - 3).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    format!("${text}")
}

fn summary(db: &Db, item: &Row) -> Value {
    let [price, recurring] = ["price", "recurring_price"].map(|field| item.get(field).parse().unwrap_or(0.0));
    let category = db.get("sc_category", item.get("category"));
    let or_null = |field| Some(item.get(field)).filter(|text| !text.is_empty());
    let has_price = price > 0.0 || recurring > 0.0;
    let mut summary = json!({
        "sys_id": item.id(),
        "name": item.get("name"),
        "short_description": or_null("short_description"),
        "description": item.get("description"),
        "sys_class_name": item.class(),
        "type": kind(item),
        "category": {"sys_id": item.get("category"), "title": category.map(|category| category.get("title"))},
        "show_price": has_price,
        "show_quantity": true,
        "mandatory_attachment": item.is("mandatory_attachment"),
        "visible_standalone": true,
        "hide_sp": item.is("hide_sp"),
        "content_type": "",
        "url": item.get("url"),
        "order": 0,
    });
    if has_price {
        summary["price"] = dollars(price).into();
        summary["price_value"] = price.into();
        summary["price_currency"] = "USD".into();
        summary["recurring_price"] = dollars(recurring).into();
        summary["recurring_price_value"] = recurring.into();
        summary["recurring_price_currency"] = "USD".into();
        summary["recurring_frequency"] = or_null("recurring_frequency").into();
    }
    summary
}
