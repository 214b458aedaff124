//! The `itsm` toolset, through `/mcp`.

mod analysis;
mod arguments;
mod catalogue;
mod cmdb;
mod paging;
mod queries;
mod reads;
mod replies;
pub mod round_trips;
mod search;
mod times;
mod writes;

use serde_json::{Value, json};

use crate::harness::{User, World};

/// One field of each object in a list.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Vec<String> {
    let items = list.as_array().unwrap_or_else(|| panic!("not a list: {list}"));
    items.iter().map(|item| item[field].as_str().unwrap_or_default().to_owned()).collect()
}

pub fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}

/// The numbers on every page of a listing, in order.
pub async fn all_pages(user: &User, tool: &str, mut arguments: Value) -> Vec<String> {
    let mut numbers = Vec::new();
    for _ in 0..500 {
        let page = user.call(tool, arguments.clone()).await.ok();
        numbers.extend(column(&page["records"], "number"));
        assert_eq!(page["has_more"], page.get("next_cursor").is_some());
        if page["has_more"] == false {
            return numbers;
        }
        arguments["cursor"] = page["next_cursor"].clone();
    }
    panic!("the listing never ended");
}

/// The numbers that `list_incidents` gives an agent, sorted.
pub async fn listed(world: &World, mut arguments: Value) -> Vec<String> {
    arguments["limit"] = json!(200);
    sorted(all_pages(&world.user("agent"), "list_incidents", arguments).await)
}

/// The numbers of the incidents that really match, sorted.
pub fn stored(world: &World, query: &str) -> Vec<String> {
    sorted(column(&world.sim.query("incident", query).into(), "number"))
}

pub fn writes_sent(world: &World) -> usize {
    world.sim.requests().iter().filter(|request| request.method != "GET").count()
}
