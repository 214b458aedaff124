use serde_json::json;

use super::DESK;
use crate::harness::World;
use crate::itsm::round_trips::assert_trips;
use crate::itsm::{column, sorted};

#[tokio::test(flavor = "multi_thread")]
async fn my_work_puts_the_most_urgent_first_in_two_round_trips() {
    let world = World::with(DESK).await;
    world.sim.add_user("kim", &["itil"], json!({}));
    world.sim.insert("sys_user_group", json!({"name": "Night"}));
    world.sim.insert("sys_user_grmember", json!({"user": "kim", "group": "Night"}));
    for (table, number, fields) in [
        ("incident", "low", json!({"assigned_to": "kim"})),
        ("incident", "critical", json!({"assigned_to": "kim", "assignment_group": "Night", "impact": 1, "urgency": 1})),
        ("sc_task", "breaching", json!({"assigned_to": "kim"})),
        ("incident", "resolved", json!({"assigned_to": "kim", "caller_id": "kim", "state": 6})),
        ("problem", "queued", json!({"assignment_group": "Night"})),
        ("incident", "raised", json!({"caller_id": "kim"})),
    ] {
        let mut fields = fields;
        fields["number"] = json!(number);
        world.sim.insert(table, fields);
    }
    for (task, due) in [("breaching", "+1h"), ("low", "+9h")] {
        world.sim.insert("task_sla", json!({"task": task, "planned_end_time": due}));
    }
    world
        .sim
        .insert("sysapproval_approver", json!({"approver": "kim", "sysapproval": "CHG0030004", "state": "requested"}));

    let work = world.user("kim").call("my_work", json!({})).await.ok();
    assert_eq!(column(&work["assigned_to_me"], "number"), ["breaching", "critical", "low"]);
    assert_eq!(column(&work["in_my_groups"], "number"), ["queued"]);
    assert_eq!(column(&work["my_tickets"], "number"), ["raised"]);
    assert_eq!(column(&work["approvals"], "sysapproval"), ["CHG0030004"]);
    assert_eq!(column(&work["slas_about_to_breach"], "task"), ["breaching"]);
    assert_trips(&world, || world.user("kim"), "my_work", &json!({}), 2).await;

    let own = world.user("employee").call("my_work", json!({})).await.ok();
    assert!(
        column(&own["my_tickets"], "number").contains(&"RITM0010005".into()) && own.get("incomplete").is_none(),
        "{own}"
    );
}

#[tokio::test]
async fn any_task_is_found_by_its_number_whatever_the_prefix() {
    for world in World::both_profiles(DESK).await {
        world.sim.insert("problem", json!({"number": "INC0099999", "short_description": "Misleading"}));
        for (number, key) in [
            ("prb0040001", "incidents"),
            ("CHG0030001", "affected_cis"),
            ("TASK0010002", "variables"),
            ("ICD003000001", "record"),
            ("INC0099999", "record"),
        ] {
            let ticket = world.user("agent").call("get_ticket", json!({"number": number})).await.ok();
            assert!(ticket["record"]["number"] == number.to_uppercase() && ticket.get(key).is_some(), "{ticket}");
        }
        world.user("colleague").call("get_ticket", json!({"number": "INC0010001"})).await.error("E_NOT_FOUND");
    }
}

#[tokio::test]
async fn a_state_is_listed_only_within_its_own_kind() {
    let world = World::with(DESK).await;
    let agent = world.user("agent");
    let problems = agent.call("list_tickets", json!({"kind": "Problems", "state": "Root Cause Analysis"})).await.ok();
    assert_eq!(column(&problems["records"], "number"), ["PRB0040001"]);
    let tasks = agent
        .call("list_tickets", json!({"kind": "catalog task", "assignment_group": "Service Desk", "state": "open"}))
        .await
        .ok();
    assert!(column(&tasks["records"], "number").contains(&"TASK0010002".into()));
    let open =
        column(&agent.call("list_tickets", json!({"state": "open", "limit": 200})).await.ok()["records"], "number");
    assert!(
        open.contains(&"PRB0040001".into())
            && open.contains(&"INC0010001".into())
            && !open.contains(&"INC0010008".into())
    );
    agent.call("list_tickets", json!({"state": "Closed Complete"})).await.error("E_INVALID_PARAMS");
    agent.call("list_tickets", json!({"kind": "sys_user"})).await.error("E_INVALID_PARAMS");
}

#[tokio::test]
async fn a_refused_move_says_where_the_ticket_can_go_and_what_it_lacks() {
    let world = World::with(DESK).await;
    world.sim.switch(|switches| switches.problem_moves = snowgate_sim::ProblemMoves::Applied);
    let agent = world.user("agent");
    let change = agent
        .confirm(
            "create_ticket",
            json!({"kind": "change", "short_description": "Patch", "values": {"start_date": "+1d"}}),
        )
        .await
        .ok();
    let refused =
        agent.confirm("update_ticket", json!({"number": change["record"]["number"], "state": "Implement"})).await;
    refused.error("E_REFUSED");
    let open = json!([{"state": "Assess", "needs": ["Assignment group is set"]}, {"state": "Canceled"}]);
    assert_eq!(refused.json()["error"]["open_states"], open);

    let refused =
        agent.confirm("update_ticket", json!({"number": "PRB0040001", "state": "Fix in Progress"})).await.json();
    assert!(refused["error"]["missing_fields"].as_array().unwrap().contains(&json!("fix_notes")), "{refused}");
    assert_eq!(refused["error"]["states"]["now"], "Root Cause Analysis");

    let moved = json!({"number": change["record"]["number"], "state": "Assess", "assignment_group": "Network", "comment": "Please look"});
    assert_eq!(agent.confirm("update_ticket", moved).await.ok()["record"]["state"], "Assess");
}

#[tokio::test]
async fn a_problem_is_linked_to_its_incidents_and_a_repeat_finishes_the_job() {
    let world = World::with(DESK).await;
    let (agent, arguments) = (
        world.user("agent"),
        json!({"kind": "problem", "short_description": "Mail", "incidents": "INC0010011, inc0010001"}),
    );
    assert_eq!(
        agent.call("create_ticket", arguments.clone()).await.ok()["link_incidents"],
        json!(["INC0010001 (moves from PRB0040001)", "INC0010011"])
    );
    world.sim.inject(
        snowgate_sim::Fault::Throttle { retry_after: None }.on("PATCH", &world.sim.id("incident", "INC0010011")),
    );
    let first = agent.confirm("create_ticket", arguments.clone()).await.ok();
    assert!(first["status"] == "partial" && first["not_applied"]["INC0010011"]["why"].is_string(), "{first}");
    assert_eq!(agent.confirm("create_ticket", arguments).await.ok()["linked_incidents"], json!(["INC0010011"]));
    let linked = world.sim.query("incident", "problem_id.short_description=Mail");
    assert_eq!(
        (sorted(column(&linked.into(), "number")), world.sim.query("problem", "short_description=Mail").len()),
        (vec!["INC0010001".into(), "INC0010011".into()], 1)
    );
}

#[tokio::test]
async fn a_standard_change_comes_only_from_a_template() {
    let world = World::with(DESK).await;
    let agent = world.user("agent");
    let arguments = json!({"kind": "change", "short_description": "Reboot db-01", "template": "reboot a server", "description": "Mine"});
    let result = agent.confirm("create_ticket", arguments).await.ok();
    assert_eq!(
        (&result["record"]["type"], &result["not_applied"]["description"]["stored"]),
        (&json!("Standard"), &json!("Restart one server that has a standby."))
    );
    agent
        .confirm("create_ticket", json!({"kind": "change", "short_description": "x", "values": {"type": "Standard"}}))
        .await
        .error("E_INVALID_PARAMS");
    agent
        .confirm("create_ticket", json!({"kind": "change", "short_description": "x", "template": "Reboot"}))
        .await
        .error("E_NOT_FOUND");
}

#[tokio::test]
async fn risk_shows_overlaps_conflicts_services_and_history() {
    let world = World::with(DESK).await;
    for (number, ci, start, end) in [
        ("ours", "orders-db", "+20d", "+20d+2h"),
        ("same", "orders-db", "+20d+1h", "+20d+3h"),
        ("above", "Storefront", "+19d", "+21d"),
        ("below", "db-01", "+20d", "+20d+1h"),
        ("listing", "mail-01", "+20d", "+20d+1h"),
        ("elsewhere", "mail-01", "+20d", "+20d+1h"),
        ("later", "orders-db", "+20d+3h", "+20d+4h"),
    ] {
        world
            .sim
            .insert("change_request", json!({"number": number, "cmdb_ci": ci, "start_date": start, "end_date": end}));
    }
    world.sim.insert("task_ci", json!({"task": "listing", "ci_item": "Checkout API"}));
    world.sim.insert(
        "change_request",
        json!({"number": "failed", "cmdb_ci": "orders-db", "state": 3, "close_code": "unsuccessful"}),
    );
    let risk = world.user("agent").call("assess_change_risk", json!({"number": "ours"})).await.ok();
    assert_eq!(sorted(column(&risk["overlapping_changes"], "number")), ["above", "below", "listing", "same"]);
    assert_eq!(risk["overlapping_changes"][0]["link"], "same CI: orders-db");
    assert!(risk["business_services"].as_array().unwrap().contains(&json!("Online Store")));
    assert_eq!(risk["earlier_changes"]["not_successful"][0]["number"], "failed");
    assert!(risk["incomplete"]["conflicts"].as_str().unwrap().contains("has not checked"));

    let checked = world.user("agent").call("assess_change_risk", json!({"number": "CHG0030004"})).await.ok();
    assert_eq!(checked["conflicts"][0]["type"], "Not In Maintenance Window");
}
