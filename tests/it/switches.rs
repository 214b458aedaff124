//! The gateway on both sides of the simulator's switches, where no test of a feature sets them.

use std::path::Path;

use serde_json::{Value, json};
use snowgate_sim::{Options, Profile, Switches};

use crate::harness::{EVERYTHING, World};

fn sources(folder: &Path) -> String {
    let read =
        |path: &Path| if path.is_dir() { sources(path) } else { std::fs::read_to_string(path).unwrap_or_default() };
    std::fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn some_test_of_the_gateway_sets_each_switch() {
    let tests = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it"));
    let listing = format!("{:#?}", Switches::default());
    let names = listing.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    let is_set = |name: &&str| [" =", ",", ")"].iter().any(|next| tests.contains(&format!("switches.{name}{next}")));
    assert_eq!(names.filter(|name| !is_set(name)).collect::<Vec<_>>(), [""; 0]);
}

/// What these reads answer, as an agent.
async fn answers(world: &World) -> Vec<Value> {
    let agent = world.user("agent");
    let mut answers = Vec::new();
    for (tool, arguments) in [
        ("get_incident", json!({"number": "INC0010011"})),
        ("list_incidents", json!({"query": "assigned_toISEMPTY", "limit": 5})),
        ("search_knowledge", json!({"text": "vpn disconnects"})),
    ] {
        let mut answer = agent.call(tool, arguments).await.ok();
        answer["next_cursor"].take();
        answers.push(answer);
    }
    answers
}

#[tokio::test]
async fn reads_need_neither_empty_display_values_nor_an_order_of_relevance() {
    let world = World::start().await;
    let usual = answers(&world).await;
    world.sim.switch(|switches| switches.no_empty_display_value = true);
    world.sim.switch(|switches| switches.query_score = true);
    assert_eq!(answers(&world).await, usual);
}

#[tokio::test]
async fn suggestions_are_no_closed_list_whichever_route_describes_the_table() {
    for denied in [None, Some(403)] {
        let world = World::start().await;
        world.sim.switch(|switches| switches.ui_meta_denied = denied);
        let created =
            world.user("admin").confirm("create_incident", json!({"short_description": "Printer jams"})).await;
        assert_eq!(created.ok()["status"], "done");
    }
}

#[tokio::test]
async fn a_read_only_field_is_reported_as_the_instance_treated_it() {
    for (writable, status) in [(false, "partial"), (true, "done")] {
        let world = World::with(EVERYTHING).await;
        world.sim.switch(|switches| switches.read_only_fields_writable = writable);
        let change = json!({"table": "incident", "id": "INC0010002", "values": {"escalation": "High", "urgency": "1"}});
        assert_eq!(world.user("agent").confirm("update_record", change).await.ok()["status"], status);
    }
}

#[tokio::test]
async fn a_default_is_described_only_where_the_instance_tells_it() {
    for tells in [false, true] {
        let world = World::with(EVERYTHING).await;
        world.sim.switch(|switches| switches.defaults_in_ui_meta = tells);
        let described =
            world.user("agent").call("describe_table", json!({"table": "incident", "fields": ["category"]})).await;
        assert_eq!(described.text().contains(r#""default":"inquiry""#), tells, "{}", described.text());
    }
}

#[tokio::test]
async fn a_cancelled_request_shows_what_became_of_its_items() {
    for (reaches, state) in [(false, "Open"), (true, "Closed Incomplete")] {
        let world = World::with(EVERYTHING).await;
        world.sim.switch(|switches| switches.cancelling_reaches_items = reaches);
        let agent = world.user("agent");
        let cancel = json!({"number": "REQ0010002", "values": {"request_state": "Closed Cancelled"}});
        assert_eq!(agent.confirm("update_ticket", cancel).await.ok()["status"], "done");
        let request = agent.call("get_service_request", json!({"number": "REQ0010002"})).await.ok();
        assert_eq!(request["items"][0]["state"], state);
    }
}

#[tokio::test]
async fn an_amount_in_the_instance_s_currency_means_the_same_however_bare_numbers_are_read() {
    for own in [false, true] {
        let world = World::with(EVERYTHING).await;
        world.sim.switch(|switches| switches.bare_amounts_in_own_currency = own);
        let dear = json!({"table": "sc_req_item", "query": "price>1000", "fields": ["number"]});
        let found = world.user("agent").call("query_records", dear).await.ok();
        assert_eq!(crate::itsm::column(&found["records"], "number"), ["RITM0010001"]);
    }
}

#[tokio::test]
async fn a_sum_of_durations_is_right_or_refused() {
    for sums in [false, true] {
        let world = World::of(Options { profile: Profile::Custom, ..Options::default() }, EVERYTHING).await;
        world.sim.switch(|switches| switches.sums_durations = sums);
        let sum = world.user("agent").call("aggregate", json!({"table": "u_every_type", "sum": ["u_timer"]})).await;
        assert!(sum.is_error() || sum.text().contains("45"), "{}", sum.text());
    }
}

#[tokio::test]
async fn an_update_set_becomes_current_whether_or_not_the_picker_saves_its_application() {
    for saves in [false, true] {
        let world = World::with(EVERYTHING).await;
        world.sim.switch(|switches| switches.picker_saves_application = saves);
        let chosen = world.user("admin").confirm("set_current_update_set", json!({"name": "Loan reminders"})).await;
        assert_eq!(chosen.ok()["application"], "Asset Loans");
        let saved = world.sim.query("sys_user_preference", "name=apps.current_app");
        assert_eq!(saved[0]["value"], world.sim.id("sys_scope", "Asset Loans"));
    }
}

#[tokio::test]
async fn a_file_of_another_application_is_changed_and_deleted_within_it() {
    let world = World::with(EVERYTHING).await;
    let admin = world.user("admin");
    let change = json!({"table": "sys_script_include", "id": "LoanUtils", "values": {"description": "Loans"}});
    assert_eq!(admin.confirm("update_record", change).await.ok()["status"], "done");
    let delete = json!({"table": "sys_script_include", "id": "LoanUtils"});
    assert_eq!(admin.confirm("delete_record", delete).await.ok()["status"], "done");
}
