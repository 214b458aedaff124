//! The Service Catalog API. It checks only that mandatory variables are there, and does not say which are not.

use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::names::SysId;
use servicenow::read::{self, Locator};
use servicenow::session::Session;
use servicenow::text::{CUT, brief, quoted, same};
use servicenow::upstream::Route;
use servicenow::upstream::escape;
use servicenow::value::html;

use super::form::Variable;
use crate::Object;
use crate::present::{Gaps, lean};

pub const ITEMS: &str = "/api/sn_sc/servicecatalog/items";
const CANDIDATES: usize = 10;
const DESCRIPTION_BYTES: usize = 4_000;
/// How many hidden items a listing first allows for, and how many it passes at most.
const FEW_HIDDEN: usize = 40;
const MOST_HIDDEN: usize = 3_000;

/// An item to order, or a record producer, as the API describes it.
pub struct Item(Value);

impl Item {
    pub fn text(&self, key: &str) -> &str {
        self.0[key].as_str().unwrap_or_default()
    }

    pub fn sys_id(&self) -> &str {
        self.text("sys_id")
    }

    pub fn is_producer(&self) -> bool {
        self.text("type") == "record_producer" || self.text("sys_class_name").ends_with("_producer")
    }

    pub fn variables(&self) -> Vec<Variable> {
        Variable::all(&self.0["variables"])
    }

    pub fn price(&self, key: &str) -> &str {
        Some(self.text(key)).filter(|price| price.contains(|digit| matches!(digit, '1'..='9'))).unwrap_or_default()
    }

    pub fn recurring_price(&self) -> Option<String> {
        Some(self.price("recurring_price"))
            .filter(|price| !price.is_empty())
            .map(|price| format!("{price} {}", self.text("recurring_frequency")))
    }

    /// Why it cannot be ordered through the API, if so.
    pub fn obstacle(&self) -> Option<&'static str> {
        let class = self.text("sys_class_name");
        if class.ends_with("_guide") || class.ends_with("_content") || class.ends_with("_wizard") {
            Some("It is a guide or a link, which works only in the portal.")
        } else if self.0["mandatory_attachment"] == true {
            Some("It needs an attachment, so it must be ordered in the portal.")
        } else {
            None
        }
    }

    pub fn listed(&self) -> Object {
        lean(json!({
            "name": self.text("name"),
            "short_description": brief(self.text("short_description"), 200),
            "category": self.0["category"]["title"],
            "price": self.price("price"),
            "recurring_price": self.recurring_price(),
            "sys_id": self.sys_id(),
        }))
    }

    pub fn described(&self, session: &Session, gaps: &mut Gaps) -> Object {
        let description = brief(&html::to_text(self.text("description")), DESCRIPTION_BYTES);
        if description.ends_with(CUT) {
            gaps.add("description", "cut; the item's url has all of it");
        }
        let mut record = self.listed();
        record.extend(lean(json!({
            "description": description,
            "creates_a_ticket": self.is_producer().then_some(true),
            "cannot_be_ordered_here": self.obstacle(),
            "url": format!("{}/sp?id=sc_cat_item&sys_id={}", session.instance().for_people(), escape(self.sys_id())),
        })));
        record.insert("variables".into(), self.variables().iter().map(Variable::described).collect());
        record
    }
}

/// At least the first `wanted` items that this user may order, best match first, or else all of them.
///
/// The API applies its limit before it hides items, and gives no count. So a short list is the end only if the limit
/// left room for every hidden item.
pub async fn search_catalog(session: &Session, text: &str, wanted: usize) -> Result<Vec<Item>> {
    let first = async |limit: usize| {
        let target = Route::from(ITEMS).with_number("sysparm_limit", limit as u64);
        let target = if text.is_empty() { target } else { target.with("sysparm_text", text) };
        Ok::<Vec<_>, Error>(session.get::<Vec<Value>>(target).await?.into_iter().map(Item).collect())
    };
    // Words match few items, but a whole catalog is too much to fetch for its first page.
    if text.is_empty() {
        let items = first(wanted + FEW_HIDDEN).await?;
        if items.len() >= wanted {
            return Ok(items);
        }
    }
    first(wanted + MOST_HIDDEN).await
}

/// The item with this name, sys_id or link, with its variables.
pub async fn catalog_item(session: &Session, typed: &str) -> Result<Item> {
    let missing = || Code::NotFound.error(format!("The catalog has no item {} that you may order.", quoted(typed)));
    let id = match read::locator(session, typed)? {
        Locator::SysId(id) => id,
        Locator::Name(name) => {
            let found = search_catalog(session, &name, CANDIDATES).await?;
            let named: Vec<_> = found.iter().filter(|item| same(item.text("name"), &name)).collect();
            let offering = |error: Error, items: Vec<&Item>| {
                error.with("candidates", items.iter().take(CANDIDATES).map(|item| item.listed()).collect::<Vec<_>>())
            };
            match named[..] {
                [item] => item.sys_id().into(),
                [] => return Err(offering(missing(), found.iter().collect())),
                _ => {
                    return Err(offering(
                        Code::MultipleMatches
                            .error("Several items have that name. Ask which is meant, and give its sys_id."),
                        named,
                    ));
                }
            }
        }
    };
    // A hidden or unknown item is a 400.
    session
        .get(Route::from(ITEMS).join(SysId::new(&id)?))
        .await
        .map(Item)
        .map_err(|error| if error.code == Code::InvalidParams { missing() } else { error })
}
