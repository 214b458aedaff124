//! One write to many tickets.

use std::time::Duration;

use serde_json::{Value, json};
use snowgate_sim::{Fault, Reply};

use super::DESK;
use crate::dev::mentions;
use crate::harness::World;
use crate::itsm::writes_sent;

const NO_WAIT: (&str, &str) = ("SNOWGATE_LANDING_TIME", "0");

/// Open incidents called Storm, which are Pat Lee's.
fn storm(world: &World, count: usize) -> Vec<String> {
    let numbers: Vec<_> = (0..count).map(|n| format!("INC077{n:04}")).collect();
    for number in &numbers {
        let mut fields = json!({"number": number, "short_description": "Storm", "state": 2, "sys_updated_on": "-1h"});
        fields["assignment_group"] = "Service Desk".into();
        fields["assigned_to"] = "pat.lee".into();
        world.sim.insert("incident", fields);
    }
    numbers
}

fn notes(world: &World, number: &str) -> usize {
    world.sim.journal("incident", number, "work_notes").len()
}

fn named(result: &Value, fate: &str) -> Vec<String> {
    serde_json::from_value(result["outcomes"][fate].clone()).unwrap_or_default()
}

fn by_query() -> Value {
    let query = "short_description=Storm^assignment_group=Service Desk";
    json!({"kind": "incident", "query": query, "assignment_group": "Network", "note": "Moved"})
}

async fn previewed(world: &World, mut arguments: Value) -> Value {
    arguments["preview_id"] =
        world.user("agent").call("update_ticket", arguments.clone()).await.ok()["preview_id"].take();
    arguments
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_tickets_with_faults_change_once_each_and_are_reported_truly() {
    for is_by_query in [true, false] {
        let world = World::with(&[DESK[0], NO_WAIT]).await;
        let numbers = storm(&world, 200);
        let by_list = json!({"numbers": numbers, "assignment_group": "Network", "note": "Moved"});
        let arguments = previewed(&world, if is_by_query { by_query() } else { by_list }).await;
        let page = || Reply::new(502, "text/html", "<html>502</html>");
        let faults = [
            Fault::DisconnectBefore,
            Fault::DisconnectAfter,
            Fault::ErrorAfterCommit,
            Fault::Throttle { retry_after: Some(1) },
            Fault::Discard,
            Fault::BadGateway,
            Fault::CutReply,
            Fault::Hibernate,
            Fault::Replaced(page()),
        ];
        for (place, fault) in faults.iter().cycle().take(36).enumerate() {
            let id = world.sim.id("incident", &numbers[place * 5]);
            world.sim.inject(fault.clone().on("PATCH", &id));
            // For some, the read that would tell what happened fails as well.
            if place >= 27 {
                world.sim.inject(Fault::BadGateway.on("GET", &format!("sys_id={id}")).times(2));
            }
        }
        let first = world.user("agent").confirm("update_ticket", arguments.clone()).await.ok();
        assert_eq!(first["status"], "partial", "{first}");
        assert!(first.get("incomplete").is_none());
        let [done, failed, unknown] = ["done", "failed", "unknown"].map(|fate| named(&first, fate));
        assert_eq!(done.len() + failed.len() + unknown.len(), 200, "{first}");
        assert!(done.iter().all(|number| notes(&world, number) == 1));
        assert!(!failed.is_empty() && failed.iter().all(|number| notes(&world, number) == 0));
        assert!([0, 1].iter().all(|count| unknown.iter().any(|number| notes(&world, number) == *count)));
        let left: Vec<_> = numbers.iter().filter(|number| notes(&world, number) == 0).cloned().collect();

        world.sim.clear_faults();
        let other = world.replica(&[DESK[0], NO_WAIT]).await;
        let second = other.user("agent").confirm("update_ticket", arguments.clone()).await.ok();
        assert_eq!((&second["status"], named(&second, "done")), (&json!("done"), left.clone()), "{second}");
        assert_eq!(named(&second, "already_done").len(), 200 - left.len());
        let third = world.user("agent").confirm("update_ticket", arguments).await.ok();
        assert_eq!((&third["status"], &third["counts"]), (&json!("already_done"), &json!({"already_done": 200})));
        assert!(numbers.iter().all(|number| notes(&world, number) == 1));
        let moved = "short_description=Storm^assignment_group.name=Network^assigned_toISEMPTY^sys_mod_count=1";
        assert_eq!(world.sim.query("incident", moved).len(), 200);
    }
}

#[tokio::test]
async fn a_preview_of_two_hundred_is_short_and_takes_a_few_requests() {
    let world = World::with(DESK).await;
    storm(&world, 200);
    world.sim.record();
    let preview = world.user("agent").call("update_ticket", by_query()).await;
    assert!(preview.text().len() < 4_000 && world.sim.requests().len() <= 13, "{:?}", world.sim.requests().len());
    let preview = preview.ok();
    assert_eq!(preview["to_write"], 200);
    assert_eq!(preview["changes"]["assigned_to"], json!({"before": "Pat Lee", "after": ""}));
    world.sim.insert("incident", json!({"short_description": "Storm", "assignment_group": "Service Desk"}));
    world.user("agent").call("update_ticket", by_query()).await.error("E_TOO_LARGE");
}

#[tokio::test]
async fn a_query_writes_only_the_records_of_its_preview() {
    let world = World::with(DESK).await;
    let (numbers, agent) = (storm(&world, 3), world.user("agent"));
    world.sim.record();
    assert!(agent.confirm("update_ticket", by_query()).await.error("E_INVALID_PARAMS").contains("preview_id"));

    let arguments = previewed(&world, by_query()).await;
    world.sim.update("incident", &numbers[0], json!({"description": "Edited"}));
    agent.confirm("update_ticket", arguments).await.error("E_CONFLICT");

    let arguments = previewed(&world, by_query()).await;
    world.sim.delete("incident", &numbers[0]);
    agent.confirm("update_ticket", arguments.clone()).await.error("E_CONFLICT");
    world.sim.insert("incident", json!({"short_description": "Storm", "assignment_group": "Service Desk"}));
    agent.confirm("update_ticket", arguments).await.error("E_CONFLICT");
    assert_eq!(writes_sent(&world), 0);
}

#[tokio::test]
async fn a_repeat_leaves_a_newcomer_and_what_somebody_else_has_changed() {
    let world = World::with(DESK).await;
    let (numbers, agent) = (storm(&world, 4), world.user("agent"));
    let arguments = previewed(&world, by_query()).await;
    for number in &numbers[..2] {
        world.sim.inject(Fault::Throttle { retry_after: None }.on("PATCH", &world.sim.id("incident", number)));
    }
    assert_eq!(named(&agent.confirm("update_ticket", arguments.clone()).await.ok(), "failed"), numbers[..2]);
    let newcomer =
        world.sim.insert("incident", json!({"short_description": "Storm", "assignment_group": "Service Desk"}));
    agent.confirm("update_ticket", arguments.clone()).await.error("E_CONFLICT");
    world.sim.delete("incident", &newcomer);

    world.sim.update("incident", &numbers[0], json!({"description": "Mine now"}));
    let second = agent.confirm("update_ticket", arguments).await.ok();
    assert_eq!([named(&second, "failed"), named(&second, "done")], [&numbers[..1], &numbers[1..2]], "{second}");
    mentions(&second["not_applied"][&numbers[0]], "changed since the preview");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_note_that_may_still_land_is_not_sent_again_and_twins_do_not_double() {
    let world = World::with(DESK).await;
    let (numbers, agent) = (storm(&world, 3), world.user("agent"));
    let arguments = json!({"numbers": numbers, "note": "Once"});
    world.sim.inject(Fault::DisconnectBefore.on("PATCH", &world.sim.id("incident", &numbers[0])));
    agent.confirm("update_ticket", arguments.clone()).await.ok();
    world.sim.record();
    let second = agent.confirm("update_ticket", arguments).await.ok();
    assert_eq!((named(&second, "unknown"), writes_sent(&world)), (numbers[..1].to_vec(), 0), "{second}");

    world.sim.inject(Fault::Latency(Duration::from_millis(200)).on("PATCH", "").always());
    let list = |numbers: &[String]| agent.confirm("update_ticket", json!({"numbers": numbers, "note": "Twin"}));
    tokio::join!(list(&numbers), list(&numbers[1..]));
    assert_eq!(numbers.iter().map(|number| notes(&world, number)).collect::<Vec<_>>(), [1, 2, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_comes_between_plan_and_turn_stops_only_a_record_that_it_has_changed() {
    let world = World::with(DESK).await;
    let numbers = storm(&world, 6);
    let id = |place: usize| world.sim.id("incident", &numbers[place]);
    // The first four are written at once, and keep the last two waiting.
    for place in 0..4 {
        world.sim.inject(Fault::Latency(Duration::from_secs(3)).on("PATCH", &id(place)));
    }
    let refusal = json!({"error": {"message": "Operation Failed", "detail": "ACL Exception Update Failed"}});
    world.sim.inject(Fault::Canned(Reply::new(403, "application/json", refusal.to_string())).on("PATCH", &id(4)));
    let (agent, admin) = (world.user("agent"), world.user("admin"));
    let note = |place: usize| json!({"number": numbers[place], "note": "Mine", "confirm": true});
    admin.call("update_ticket", json!({"number": "INC0010001", "note": "Warm", "confirm": true})).await.ok();
    world.sim.record();
    let between = async {
        while writes_sent(&world) == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        admin.call("update_ticket", note(4)).await.error("E_ACL");
        admin.call("update_ticket", note(5)).await.ok();
    };
    let all = agent.call("update_ticket", json!({"numbers": numbers, "note": "All", "confirm": true}));
    let (all, ()) = tokio::join!(all, between);
    assert_eq!(named(&all.json(), "failed"), numbers[5..]);
    assert_eq!(numbers.iter().map(|number| notes(&world, number)).collect::<Vec<_>>(), [1; 6]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_that_has_stopped_is_not_sent_the_rest() {
    let world = World::with(DESK).await;
    let arguments = json!({"numbers": storm(&world, 80), "note": "Moved"});
    world.sim.inject(Fault::Throttle { retry_after: None }.on("PATCH", "").skip(5).always());
    let first = world.user("agent").confirm("update_ticket", arguments.clone()).await.ok();
    assert!(first["counts"]["done"] == 5 && named(&first, "not_tried").len() >= 20, "{first}");
    mentions(&first["next"], "Repeat");
    world.sim.clear_faults();
    let second = world.user("agent").confirm("update_ticket", arguments).await.ok();
    assert_eq!(second["counts"], json!({"done": 75, "already_done": 5}));
}

#[tokio::test]
async fn a_list_may_mix_kinds_and_hold_mistakes() {
    let world = World::with(DESK).await;
    let agent = world.user("agent");
    let arguments = json!({"number": "inc10002, CHG0030007 and INC0010002; INC0099999\nINC0010005", "note": "Seen"});
    let preview = agent.call("update_ticket", arguments.clone()).await.ok();
    assert_eq!(preview["cannot"][0]["records"], json!(["INC0099999"]), "{preview}");
    let result = agent.confirm("update_ticket", arguments).await.ok();
    assert_eq!(
        result["outcomes"],
        json!({"done": ["INC0010002", "CHG0030007"], "failed": ["INC0010005", "INC0099999"]})
    );

    let unknown = json!({"numbers": ["INC0010002", "INC0010003"], "assignment_group": "Nobody"});
    assert!(agent.confirm("update_ticket", unknown).await.error("E_NOT_FOUND").contains("assignment_group"));
    for bad in [
        json!({"query": "active=true", "note": "x"}),
        json!({"query": "ORDERBYnumber", "kind": "incident", "note": "x"}),
        json!({"query": "activ=true", "kind": "incident", "note": "x"}),
        json!({"query": "active=true", "kind": "incident", "number": "INC0010002", "note": "x"}),
        json!({"numbers": ["INC0010002"], "note": "x", "expected_version": 1}),
        json!({"note": "x"}),
    ] {
        agent.call("update_ticket", bad).await.error("E_INVALID_PARAMS");
    }
    let own = json!({"number": ["INC0010002", "INC0010003", "RITM0010001"], "comment": "Any news?"});
    let result = world.user("employee").confirm("update_ticket", own).await.ok();
    assert_eq!(result["outcomes"], json!({"done": ["INC0010002", "RITM0010001"], "failed": ["INC0010003"]}));
}

#[tokio::test]
async fn several_approvals_are_decided_in_one_call() {
    let world = World::with(DESK).await;
    let approver = world.user("dana.whitfield");
    let arguments = json!({"numbers": ["RITM0010003", "ritm10005", "CHG0030005"], "decision": "approve"});
    let preview = approver.call("decide_approval", arguments.clone()).await.ok();
    assert_eq!(preview["records"], json!(["RITM0010003: Design Software", "RITM0010005: Shared Folder Access"]));
    let result = approver.confirm("decide_approval", arguments.clone()).await.ok();
    assert_eq!(result["outcomes"], json!({"done": ["RITM0010003", "RITM0010005"], "failed": ["CHG0030005"]}));
    assert_eq!(world.sim.get("sc_req_item", "RITM0010005").unwrap()["approval"], "approved");
    assert_eq!(approver.confirm("decide_approval", arguments).await.ok()["counts"]["already_done"], 2);
}

#[tokio::test]
async fn an_outside_watcher_is_pointed_out_whatever_each_list_held() {
    let world = World::with(DESK).await;
    let arguments = json!({"numbers": ["INC0010002", "INC0010007"], "values": {"watch_list": "+eve@elsewhere.test"}});
    let preview = world.user("agent").call("update_ticket", arguments).await.ok();
    assert_eq!(preview["changes"]["watch_list"].as_array().unwrap().len(), 2, "{preview}");
    mentions(&preview["warnings"], "eve@elsewhere.test");
}
