//! Each type of field is shown, written, filtered and counted as the instance has it.

mod laws;
mod lists;
mod numbers;
mod references;
mod text;

use serde_json::{Value, json};
use snowgate_sim::{Options, Profile};

use crate::harness::{EVERYTHING, Outcome, User, World};

/// A table of the customised site, with a column `u_TYPE` for each type.
const TABLE: &str = "u_every_type";

async fn site() -> World {
    World::of(Options { profile: Profile::Custom, ..Options::default() }, EVERYTHING).await
}

async fn write(user: &User, row: &str, values: Value) -> Outcome {
    user.confirm("update_record", json!({"table": TABLE, "id": row, "values": values})).await
}

async fn filter(user: &User, query: &str) -> Outcome {
    user.call("query_records", json!({"table": TABLE, "query": query, "fields": ["u_name"], "order_by": "u_name"}))
        .await
}

/// The names of the rows that match.
async fn matching(user: &User, query: &str) -> Vec<String> {
    crate::itsm::column(&filter(user, query).await.ok()["records"], "u_name")
}

async fn shown(user: &User, row: &str, field: &str) -> Value {
    user.call("get_record", json!({"table": TABLE, "id": row, "fields": [field]})).await.ok()["record"][field].take()
}

fn stored(world: &World, row: &str, field: &str) -> String {
    world.sim.get(TABLE, row).unwrap()[field].as_str().unwrap_or_default().into()
}
