use serde_json::json;

use super::writes_sent;
use crate::harness::World;

#[tokio::test]
async fn numbers_and_booleans_may_come_as_text() {
    let world = World::start().await;
    let agent = world.user("agent");
    for limit in [json!("5"), json!(5.0), json!(" 5 ")] {
        assert_eq!(
            agent.call("list_incidents", json!({"limit": limit})).await.ok()["records"].as_array().unwrap().len(),
            5
        );
    }
    world.sim.record();
    let create = async |confirm: &str| {
        agent.call("create_incident", json!({"short_description": "Fan", "confirm": confirm})).await
    };
    assert_eq!(create("False").await.ok()["status"], "preview");
    assert!(create("maybe").await.error("E_INVALID_PARAMS").contains("confirm: must be true or false"));
    assert_eq!(writes_sent(&world), 0);
    assert_eq!(create("true").await.ok()["status"], "done");
    assert_eq!(writes_sent(&world), 1);
}

#[tokio::test]
async fn null_and_empty_mean_absent_and_clearing_is_explicit() {
    let world = World::start().await;
    let agent = world.user("agent");
    let all = agent.call("list_incidents", json!({})).await.ok()["records"].clone();
    assert_eq!(
        agent.call("list_incidents", json!({"state": "", "text": " ", "ci": null, "fields": []})).await.ok()["records"],
        all
    );

    world.sim.record();
    let sloppy = json!({"number": "INC0010001", "urgency": "2", "assigned_to": "", "description": null, "values": {}});
    agent.confirm("update_incident", sloppy).await.ok();
    assert_eq!(world.sim.requests().last().unwrap().body, r#"{"urgency":"2"}"#);

    let cleared =
        agent.confirm("update_incident", json!({"number": "INC0010001", "clear": "assigned_to, ci"})).await.ok();
    assert_eq!(cleared["changes"]["assigned_to"], json!({"before": "Jamie Chen", "after": ""}));
    assert_eq!(world.sim.get("incident", "INC0010001").unwrap()["cmdb_ci"], "");
}

#[tokio::test]
async fn a_map_may_come_as_text_and_broken_json_shows_an_example() {
    let world = World::start().await;
    let agent = world.user("agent");
    let preview = async |values| agent.call("update_incident", json!({"number": "INC0010001", "values": values})).await;
    assert_eq!(preview(json!("{\"urgency\":\"2\"}")).await.ok(), preview(json!({"urgency": 2})).await.ok());
    assert!(preview(json!("{urgency: 2")).await.error("E_INVALID_PARAMS").contains(r#"{"urgency":"2"}"#));
}

#[tokio::test]
async fn a_wrong_argument_is_refused_with_the_right_one() {
    let world = World::start().await;
    for (tool, arguments, says) in [
        ("list_incidents", json!({"assignedTo": "me"}), "Did you mean assigned_to"),
        ("list_incidents", json!({"limit": 1_000}), "at most 200"),
        ("list_incidents", json!({"limit": "ten"}), "whole number"),
        ("list_incidents", json!({"text": {"a": 1}}), "single value"),
        ("get_incident", json!({}), "number is required"),
        ("get_ci_impact", json!({"ci": "db-01", "direction": "up"}), "dependents, dependencies"),
        ("create_incident", json!({"short_description": "x", "priority": 2}), "values"),
        ("update_incident", json!({"number": "INC0010001"}), "nothing to write"),
    ] {
        let message = world.user("agent").call(tool, arguments).await.error("E_INVALID_PARAMS");
        assert!(message.contains(says), "{tool}: {message}");
    }
}
