//! Finding something in the catalog, and ordering it.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::{Error, Result};

use super::item::{catalog_item, search_catalog};
use super::order::{Order, OrderRequest};
use crate::tools::{Action, Class, Context, Effect, Plan, Target, Tool};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::read("search_catalog", "Find things to order and forms to submit in the service catalog.", search),
        Tool::read("get_catalog_item", "A catalog item and the variables to ask the user for before ordering.", get),
        Tool::write(
            "order_catalog_item",
            "Order a catalog item, or submit one that creates a ticket.",
            Effect::Add(&[Class::Write]),
            order,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct SearchArgs {
    text: Option<String>,
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
    /// next_cursor of the last page
    cursor: Option<String>,
}

async fn search(cx: Context, args: SearchArgs) -> Result<Value> {
    let offset = args.cursor.as_deref().map_or(Ok(0), |cursor| cursor.trim().parse::<u32>());
    let offset = offset.map_err(|_| Error::invalid("Pass next_cursor unchanged."))? as usize;
    let limit = args.limit.unwrap_or(10);
    let found = search_catalog(&cx, args.text.as_deref().unwrap_or_default().trim(), offset, limit + 1).await?;
    let records: Vec<_> = found.iter().take(limit).map(|item| item.listed()).collect();
    let mut page = json!({"records": records, "has_more": found.len() > limit});
    if found.len() > limit {
        page["next_cursor"] = (offset + limit).to_string().into();
    }
    Ok(page)
}

#[derive(Deserialize, JsonSchema)]
struct GetArgs {
    /// Name or sys_id
    item: String,
}

async fn get(cx: Context, args: GetArgs) -> Result<Value> {
    Ok(json!({"record": catalog_item(&cx, &args.item).await?.described(&cx)}))
}

#[derive(Deserialize, JsonSchema)]
struct OrderArgs {
    /// Name or sys_id
    item: String,
    /// Answers by variable name
    #[schemars(with = "Option<std::collections::BTreeMap<String, String>>")]
    variables: Option<IndexMap<String, String>>,
    #[schemars(range(min = 1, max = 100))]
    quantity: Option<u32>,
    /// Default: me
    requested_for: Option<String>,
    allow_duplicate: Option<bool>,
}

async fn order(cx: Context, args: OrderArgs) -> Result<Plan> {
    let OrderArgs { item, variables, quantity, requested_for, allow_duplicate } = args;
    let wanted = OrderRequest {
        item,
        variables: variables.unwrap_or_default(),
        quantity,
        requested_for,
        allow_duplicate: allow_duplicate.unwrap_or(false),
    };
    let order = Order::prepare(&cx, wanted).await?;
    Ok(Plan {
        classes: vec![Class::Write],
        target: Target { table: "sc_cat_item".into(), record: order.item.sys_id().into(), fields: order.fields() },
        preview: order.preview(),
        basis: order.content().hex(16).into(),
        action: Action::new(order, move |order, ordered| order.show(&cx, &ordered)),
    })
}
