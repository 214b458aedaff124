//! How a failure spreads, how far it is followed, and which tickets belong to a CI.

use serde_json::{Value, json};

use super::column;
use crate::harness::{Pairs, World};

const DESK: Pairs = &[("SNOWGATE_TOOLSETS", "itsm,desk")];
const DEPENDS: &str = "Depends on::Used by";

fn relate(world: &World, parent: &str, kind: &str, child: &str) {
    let known = world.sim.get("cmdb_rel_type", kind).filter(|row| row["name"] == kind);
    let kind = match known {
        Some(row) => row["sys_id"].as_str().unwrap().to_owned(),
        None => world.sim.insert("cmdb_rel_type", json!({"name": kind})),
    };
    world.sim.insert("cmdb_rel_ci", json!({"parent": parent, "child": child, "type": kind}));
}

/// `link-0` is needed by `link-1`, and so on up to a service.
fn chain(world: &World, links: usize) {
    let mut below = world.sim.insert("cmdb_ci", json!({"name": "link-0"}));
    for index in 1..=links {
        let (class, name) = if index == links {
            ("cmdb_ci_service", "Far Service".into())
        } else {
            ("cmdb_ci", format!("link-{index}"))
        };
        let above = world.sim.insert(class, json!({"name": name}));
        relate(world, &above, DEPENDS, &below);
        below = above;
    }
}

async fn call(world: &World, tool: &str, arguments: Value) -> Value {
    world.user("agent").call(tool, arguments).await.ok()
}

#[tokio::test]
async fn a_failure_spreads_by_the_type_in_any_case_and_either_way_round() {
    let world = World::start().await;
    let plain = "cmdb_ci";
    // The parent's class, the type, the child's class, which end's failure reaches the other, and whether we guess.
    let cases = [
        (plain, "Provides storage for::Stored on", plain, "parent", false),
        (plain, "Stored On::Provides Storage For", plain, "child", false),
        (plain, "HOSTS::HOSTED ON", plain, "parent", false),
        (plain, "Used by::Uses", plain, "parent", false),
        (plain, "Runs::Runs on", plain, "parent", false),
        (plain, "Provided by::Provides", plain, "child", false),
        (plain, "Provides::Provided by", plain, "parent", false),
        (plain, "Provides Power for::Receives Power From", plain, "parent", false),
        (plain, "Controller for::Controlled by", plain, "parent", false),
        (plain, "Members::Member of", plain, "child", false),
        (plain, "Shelters::Hosted on", plain, "parent", false),
        (plain, "Contains::Contained by", plain, "parent", false),
        (plain, "Contained by::Contains", plain, "child", false),
        ("cmdb_ci_service", "Contains::Contained by", plain, "child", false),
        (plain, "Owned by::Owns", "cmdb_ci_service", "parent", false),
        (plain, "Cluster of::Cluster", "cmdb_ci_cluster", "parent", false),
        ("cmdb_ci_cluster", "Cluster of::Cluster", plain, "child", false),
        (plain, "Instantiates::Instantiated by", plain, "child", false),
        (plain, "Managed by::Manages", plain, "neither", false),
        (plain, "Replicates to::Replicated by", plain, "neither", false),
        (plain, "Protects::Protected by", plain, "neither", false),
        (plain, "Defines resources for::Gets resources from", plain, "parent", true),
        (plain, "Cools::Cooled by", plain, "parent", true),
        (plain, "Use End Point To::Use End Point From", plain, "neither", true),
        (plain, "Admires::Admired by", plain, "child", true),
    ];
    for (index, (parent_class, kind, child_class, source, assumed)) in cases.into_iter().enumerate() {
        let parent = world.sim.insert(parent_class, json!({"name": format!("parent {index}")}));
        let child = world.sim.insert(child_class, json!({"name": format!("child {index}")}));
        relate(&world, &parent, kind, &child);
        for (end, id, other) in [("parent", &parent, "child"), ("child", &child, "parent")] {
            for (direction, failing) in [("dependents", end), ("dependencies", other)] {
                let impact = call(&world, "get_ci_impact", json!({"ci": id, "direction": direction})).await;
                let reached = impact["affected"].as_array().unwrap().len();
                assert_eq!(reached, usize::from(failing == source), "{kind}: {direction} of the {end}");
                assert_eq!(impact["assumed_spread"].get(kind).is_some(), assumed, "{kind}: {impact}");
            }
        }
    }
}

#[tokio::test]
async fn change_risk_reaches_every_service() {
    let world = World::with(DESK).await;
    let risk = call(&world, "assess_change_risk", json!({"number": "CHG0030004"})).await;
    let impact = call(&world, "get_ci_impact", json!({"ci": "core-switch-01", "depth": 1})).await;
    assert!(impact["business_services"].as_array().unwrap().contains(&json!("Online Store")));
    assert_eq!(risk["business_services"], impact["business_services"]);
}

#[tokio::test]
async fn a_long_chain_is_followed_to_its_end_or_its_bound_is_named() {
    for (links, is_whole) in [(11, true), (30, false)] {
        let world = World::with(DESK).await;
        chain(&world, links);
        let window = json!({"start_date": "+1d", "end_date": "+2d", "state": -2});
        for (number, ci) in [("CHG0077001", "link-0"), ("CHG0077002", "link-9")] {
            world.sim.insert("change_request", json!({"number": number, "cmdb_ci": ci}));
            world.sim.update("change_request", number, window.clone());
        }
        let risk = call(&world, "assess_change_risk", json!({"number": "CHG0077001"})).await;
        assert_eq!(column(&risk["overlapping_changes"], "number"), ["CHG0077002"]);
        let impact = call(&world, "get_ci_impact", json!({"ci": "link-0"})).await;
        assert!(impact["incomplete"]["affected"].as_str().unwrap().contains("beyond depth 3"));
        for result in [risk, impact] {
            assert_eq!(result["business_services"] == json!(["Far Service"]), is_whole, "{result}");
            assert_eq!(result["incomplete"]["business_services"].is_null(), is_whole, "{result}");
        }

        let ran = json!({"number": "CHG0077003", "cmdb_ci": "link-0", "work_start": "-401d", "work_end": "-400d-1h"});
        world.sim.insert("change_request", ran);
        world.sim.insert("incident", json!({"number": "INC0077001", "cmdb_ci": "Far Service", "opened_at": "-400d"}));
        let incident = json!({"number": "INC0077001"});
        let suspects = call(&world, "correlate_changes_to_incident", incident.clone()).await;
        assert_eq!(suspects["records"][0]["evidence"].to_string().contains("link-1 > link-0"), is_whole, "{suspects}");
        assert_eq!(suspects["incomplete"]["cmdb"].is_null(), is_whole);
        let context = call(&world, "get_incident_context", incident).await;
        assert!(context["incomplete"]["suspect_changes.cmdb"].as_str().unwrap().contains("three steps"));
    }
}

#[tokio::test]
async fn impact_lists_the_tickets_of_a_service_and_of_an_affected_ci() {
    let world = World::start().await;
    chain(&world, 1);
    world.sim.insert("incident", json!({"number": "INC0077001", "business_service": "Far Service", "priority": 2}));
    world.sim.insert("incident", json!({"number": "INC0077002", "priority": 1}));
    world.sim.insert("task_ci", json!({"task": "INC0077002", "ci_item": "link-0"}));
    let impact = call(&world, "get_ci_impact", json!({"ci": "link-0"})).await;
    assert_eq!(column(&impact["open_incidents"], "number"), ["INC0077002", "INC0077001"]);
    assert!(impact.get("incomplete").is_none(), "{impact}");
}

#[tokio::test]
async fn a_service_has_its_incidents() {
    let world = World::start().await;
    let open = call(&world, "list_incidents", json!({"ci": "Online Store", "state": "open"})).await;
    assert!(column(&open["records"], "number").contains(&"INC0010001".into()), "{open}");
}

#[tokio::test]
async fn every_ci_filter_finds_a_ticket_by_its_ci_its_service_or_its_affected_cis() {
    let world = World::with(DESK).await;
    chain(&world, 1);
    for table in ["incident", "change_request", "problem"] {
        world.sim.insert(table, json!({"cmdb_ci": "Far Service", "opened_at": "-1h"}));
        world.sim.insert(table, json!({"business_service": "Far Service", "opened_at": "-1h"}));
        world.sim.insert(table, json!({"cmdb_ci": "link-0", "opened_at": "-1h"}));
        for ci in ["link-0", ""] {
            let ticket = world.sim.insert(table, json!({"cmdb_ci": ci, "opened_at": "-1h"}));
            world.sim.insert("task_ci", json!({"task": ticket, "ci_item": "Far Service"}));
        }
    }
    for (tool, kind, count) in [
        ("list_incidents", None, 4),
        ("list_change_requests", None, 4),
        ("list_tickets", Some("problem"), 4),
        ("list_tickets", None, 12),
    ] {
        let list = call(&world, tool, json!({"ci": "Far Service", "kind": kind, "limit": 50})).await;
        assert_eq!((list["records"].as_array().unwrap().len(), &list["incomplete"]), (count, &Value::Null), "{tool}");
    }
    assert_eq!(call(&world, "get_incident_trends", json!({"ci": "Far Service"})).await["total"], 4);
}

#[tokio::test]
async fn a_ci_that_many_tickets_list_is_filtered_exactly_or_its_bound_is_named() {
    let world = World::start().await;
    chain(&world, 1);
    for index in 0..170 {
        let ticket = world.sim.insert("incident", json!({"category": if index < 3 { "network" } else { "software" }}));
        world.sim.insert("task_ci", json!({"task": ticket, "ci_item": "link-0"}));
    }
    let few = call(&world, "list_incidents", json!({"ci": "link-0", "category": "network"})).await;
    assert_eq!((few["records"].as_array().unwrap().len(), &few["incomplete"]), (3, &Value::Null));
    let all = call(&world, "list_incidents", json!({"ci": "link-0"})).await;
    assert!(all["incomplete"].to_string().contains("the latest 150 of 170"), "{all}");
}
