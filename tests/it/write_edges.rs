//! Writes on inputs and replies that invite a wrong outcome: twins, near-repeats, cut text, and a proxy in the way.

use std::time::Duration;

use serde_json::{Value, json};
use snowgate_sim::{Fault, Reply, Sim};

use crate::harness::{EVERYTHING, World, eventually};

const IN_FLIGHT: Duration = Duration::from_millis(300);

fn balancer(status: u16) -> Reply {
    Reply::new(status, "text/html", "<html><body>Load balancer</body></html>")
}

fn json_reply(status: u16, body: Value) -> Fault {
    Fault::Canned(Reply::new(status, "application/json", body.to_string()))
}

async fn is_writing(sim: &Sim) {
    eventually("a write is on its way", async || sim.requests().iter().any(|request| request.method != "GET")).await;
}

#[tokio::test]
async fn a_twin_in_other_words_and_through_another_tool_is_stored_once() {
    let world = World::with(EVERYTHING).await;
    let agent = world.user("agent");
    world.sim.record();
    world.sim.inject(Fault::Latency(IN_FLIGHT).on("PATCH", ""));
    let first =
        agent.confirm("add_work_note", json!({"number": "INC0010002", "note": "On it", "customer_visible": true}));
    let twin = async {
        is_writing(&world.sim).await;
        agent.confirm("update_ticket", json!({"number": "inc0010002", "comment": "On it"})).await
    };
    let (first, twin) = tokio::join!(first, twin);
    assert_eq!((&first.ok()["status"], &twin.ok()["status"]), (&json!("done"), &json!("already_done")));
    assert_eq!(world.sim.journal("incident", "INC0010002", "comments").iter().filter(|it| *it == "On it").count(), 1);
}

#[tokio::test]
async fn two_edits_of_one_script_at_once_both_stand() {
    let world = World::with(EVERYTHING).await;
    world.sim.insert("sys_script_include", json!({"name": "Pair", "script": "var a = 1;\nvar b = 1;"}));
    let admin = world.user("admin");
    let edit = |find: &str| json!({"table": "sys_script_include", "id": "Pair", "find": find, "replace": find.replace('1', "2")});
    world.sim.record();
    world.sim.inject(Fault::Latency(IN_FLIGHT).on("PATCH", ""));
    let second = async {
        is_writing(&world.sim).await;
        admin.confirm("update_record", edit("b = 1")).await
    };
    let (first, second) = tokio::join!(admin.confirm("update_record", edit("a = 1")), second);
    assert_eq!((&first.ok()["status"], &second.ok()["status"]), (&json!("done"), &json!("done")));
    assert_eq!(world.sim.get("sys_script_include", "Pair").unwrap()["script"], "var a = 2;\nvar b = 2;");
}

#[tokio::test]
async fn wanted_duplicates_in_parallel_are_all_written() {
    let world = World::start().await;
    let agent = world.user("agent");
    let create = || agent.confirm("create_incident", json!({"short_description": "Again", "allow_duplicate": true}));
    futures::future::join_all([create(), create(), create()]).await;
    assert_eq!(world.sim.query("incident", "short_description=Again").len(), 3);
}

#[tokio::test]
async fn a_write_that_may_still_land_is_not_sent_again_until_it_is_found() {
    let calls = [
        ("order_catalog_item", json!({"item": "External Monitor", "quantity": 7})),
        ("add_work_note", json!({"number": "INC0010002", "note": "Late"})),
        ("upload_attachment", json!({"number": "INC0010002", "file_name": "late.txt", "text": "Late"})),
        ("create_incident", json!({"short_description": "Late"})),
    ];
    for (tool, arguments) in calls {
        let world = World::with(EVERYTHING).await;
        let agent = world.user("agent");
        let method = if tool == "add_work_note" { "PATCH" } else { "POST" };
        world.sim.record();
        world.sim.inject(Fault::Canned(balancer(504)).on(method, ""));
        agent.confirm(tool, arguments.clone()).await.error("E_OUTCOME_UNKNOWN");
        let again = agent.confirm(tool, arguments.clone()).await;
        again.error("E_OUTCOME_UNKNOWN");
        assert!(again.json()["error"]["retry_after"].as_u64().is_some_and(|wait| wait <= 61), "{tool}");
        assert_eq!(world.sim.requests().iter().filter(|request| request.method == method).count(), 1, "{tool}");
        // Another replica stands for the request that the proxy gave up on and the instance finished.
        world.replica(EVERYTHING).await.user("agent").confirm(tool, arguments.clone()).await.ok();
        assert_eq!(agent.confirm(tool, arguments).await.ok()["status"], "already_done", "{tool}");
    }
}

#[tokio::test]
async fn a_write_that_differs_at_all_is_no_repeat() {
    let laptop = |variables: Value| json!({"item": "Standard Laptop", "variables": variables});
    let file = |text: &str| json!({"number": "INC0010002", "file_name": "a.txt", "text": text});
    let pairs = [
        (
            "order_catalog_item",
            laptop(json!({"memory": "16 GB"})),
            laptop(json!({"memory": "16 GB", "needed_by": "2030-01-02"})),
        ),
        (
            "create_incident",
            json!({"short_description": "Slow"}),
            json!({"short_description": "Slow", "description": "Very"}),
        ),
        ("create_incident", json!({"short_description": "Slow"}), json!({"short_description": "slow"})),
        ("upload_attachment", file("one"), file("two")),
    ];
    for (tool, one, other) in pairs {
        for order in [[&one, &other], [&other, &one]] {
            let world = World::with(EVERYTHING).await;
            for arguments in order {
                let result = world.user("admin").confirm(tool, arguments.clone()).await.ok();
                assert_eq!(result["status"], "done", "{tool} {arguments}: {result}");
            }
        }
    }
}

#[tokio::test]
async fn an_order_that_cannot_be_told_from_a_recent_one_is_neither_doubled_nor_swallowed() {
    let world = World::with(EVERYTHING).await;
    world.sim.switch(|switches| switches.no_variables_as_fields = true);
    let order = |memory| json!({"item": "Standard Laptop", "variables": {"memory": memory}});
    let employee = world.user("employee");
    let first = employee.confirm("order_catalog_item", order("16 GB")).await.ok();
    assert!(first["unchecked"][0].as_str().unwrap().contains("memory"), "{first}");
    let message = employee.confirm("order_catalog_item", order("32 GB")).await.error("E_CONFLICT");
    assert!(message.contains(first["record"]["number"].as_str().unwrap()) && message.contains("allow_duplicate"));
    let got = employee.call("get_service_request", json!({"number": first["record"]["number"]})).await.ok();
    assert!(got["incomplete"]["variables"].is_string(), "{got}");
}

#[tokio::test]
async fn a_cart_or_an_empty_reply_is_no_order() {
    for (result, code) in [(json!({"cart_id": "5".repeat(32)}), "E_REFUSED"), (json!({}), "E_OUTCOME_UNKNOWN")] {
        let world = World::with(EVERYTHING).await;
        world.sim.inject(json_reply(200, json!({"result": result})).on("POST", "order_now"));
        world.user("employee").confirm("order_catalog_item", json!({"item": "External Monitor"})).await.error(code);
    }
}

#[tokio::test]
async fn a_change_of_markup_or_blanks_alone_is_written_and_checked() {
    let world = World::with(EVERYTHING).await;
    let old =
        json!({"short_description": "Steps", "description": "a b", "text": r#"<p>Step 1</p><img src="old.png">"#});
    let id = world.sim.insert("kb_knowledge", old);
    let update = |values: Value| json!({"table": "kb_knowledge", "id": id, "values": values});
    let new = r#"<p>Step 1</p><img src="new.png">"#;
    for (field, value) in [("text", new), ("description", "a b\n")] {
        let result = world.user("admin").confirm("update_record", update(json!({field: value}))).await.ok();
        assert_eq!(result["status"], "done");
        assert_eq!(world.sim.get("kb_knowledge", &id).unwrap()[field], value);
    }
    world.sim.require_role("write", "kb_knowledge.text", "", "nobody");
    let skipped = json!({"text": new.replace("new", "newer")});
    let result = world.user("agent").confirm("update_record", update(skipped)).await.ok();
    assert!(result["status"] == "partial" && result["not_applied"]["text"]["why"].is_string(), "{result}");
}

#[tokio::test]
async fn text_with_a_mark_of_a_cut_or_mask_is_written_by_no_tool() {
    let world = World::with(EVERYTHING).await;
    let script: String = (0..3000).map(|line| format!("var line{line} = 'some text here';\n")).collect();
    world.sim.insert("sys_script_include", json!({"name": "Big", "script": script}));
    let admin = world.user("admin");
    let read = admin.call("get_record", json!({"table": "sys_script_include", "id": "Big"})).await.ok();
    world.sim.record();
    for text in [format!("{}\n// edit\n", read["record"]["script"].as_str().unwrap()), "key = [masked];".into()] {
        let calls = [
            ("update_record", json!({"table": "sys_script_include", "id": "Big", "values": {"script": text}})),
            ("update_record", json!({"table": "sys_script_include", "id": "Big", "find": "line2999", "replace": text})),
            ("create_artifact", json!({"table": "script include", "name": "Copy", "script": text})),
            ("upload_attachment", json!({"number": "INC0010002", "file_name": "big.js", "text": text})),
            (
                "rest_request",
                json!({"method": "POST", "path": "/api/now/table/sys_script_include", "body": {"script": text}}),
            ),
        ];
        for (tool, arguments) in calls {
            assert!(admin.confirm(tool, arguments).await.error("E_INVALID_PARAMS").contains("masked or cut"), "{tool}");
        }
    }
    assert!(world.sim.requests().iter().all(|request| request.method == "GET"));
}

#[tokio::test]
async fn an_empty_value_is_refused_with_the_way_to_empty_a_field() {
    let world = World::with(EVERYTHING).await;
    for empty in [Value::Null, json!(""), json!(" ")] {
        let values = json!({"assigned_to": empty, "urgency": "1"});
        let calls = [
            ("update_record", json!({"table": "incident", "id": "INC0010001", "values": values})),
            ("update_ticket", json!({"number": "INC0010001", "values": values.to_string()})),
            ("update_incident", json!({"number": "INC0010001", "values": values})),
            ("create_incident", json!({"short_description": "New", "values": values})),
        ];
        for (tool, arguments) in calls {
            let message = world.user("agent").confirm(tool, arguments).await.error("E_INVALID_PARAMS");
            assert!(message.contains("assigned_to") && message.contains("clear"), "{tool}: {message}");
        }
    }
}

#[tokio::test]
async fn a_refusal_keeps_its_reason_wherever_the_route_puts_it() {
    let cases = [
        ("order_catalog_item", json!({"item": "External Monitor"}), 400, json!({"errMsg": "Because"})),
        ("run_atf", json!({"suite": "Incident basics"}), 400, json!({"status": "3", "error": "Because"})),
        ("run_atf", json!({"suite": "Incident basics"}), 404, json!({"status": "3", "status_message": "Because"})),
        ("run_atf", json!({"suite": "Incident basics"}), 200, json!({"status": "3", "error": "Because"})),
        ("rest_request", json!({"method": "POST", "path": "/api/x_acme/v1/go"}), 422, json!({"why": "Because"})),
    ];
    for (tool, arguments, status, result) in cases {
        let world = World::with(EVERYTHING).await;
        world.sim.inject(json_reply(status, json!({"result": result})).on("POST", ""));
        let outcome = world.user("admin").confirm(tool, arguments).await;
        assert!(outcome.is_error() && outcome.text().contains("Because"), "{tool} {status}: {}", outcome.text());
    }
}

#[tokio::test]
async fn a_reply_from_in_front_of_the_instance_is_named_so_and_not_remembered() {
    let gateway_json = |status| Reply::new(status, "application/json", r#"{"error":{"code":"x","message":"No"}}"#);
    for reply in [400, 401, 403, 404].map(balancer).into_iter().chain([403, 404, 200].map(gateway_json)) {
        let world = World::start().await;
        let agent = world.user("agent");
        let get = || agent.call("get_incident", json!({"number": "INC0010001"}));
        for _cold_then_warm in 0..2 {
            world.sim.inject(Fault::Canned(reply.clone()).on("", "").always());
            assert!(get().await.error("E_UNAVAILABLE").contains("in front of the instance"));
            world.sim.clear_faults();
            get().await.ok();
        }
        assert_eq!(
            agent.confirm("create_incident", json!({"short_description": "After"})).await.ok()["status"],
            "done"
        );
    }
}

#[tokio::test]
async fn what_the_instance_changes_by_itself_is_reported() {
    let world = World::start().await;
    let agent = world.user("agent");
    let id = world.sim.insert("incident", json!({"short_description": "Calm", "impact": "3", "urgency": "3"}));
    let raised = agent.confirm("update_incident", json!({"number": id, "impact": 1, "urgency": 1})).await.ok();
    assert_eq!(raised["also_changed"], json!({"priority": {"before": "5 - Planning", "after": "1 - Critical"}}));
    let noted = agent.confirm("add_work_note", json!({"number": id, "note": "Seen"})).await.ok();
    assert_eq!(noted.get("also_changed"), None);
}

#[tokio::test]
async fn a_checked_preview_warns_of_what_happens_to_child_incidents() {
    let world = World::start().await;
    let parent = world.sim.insert("incident", json!({"short_description": "Parent", "child_incidents": "2"}));
    let resolve = json!({"number": parent, "state": "Resolved", "close_code": "Duplicate", "close_notes": "Fixed", "check": true});
    let comment = json!({"number": parent, "note": "News", "customer_visible": true, "check": true});
    for (tool, arguments, words) in
        [("update_incident", resolve, "resolves its 2 child"), ("add_work_note", comment, "mailed")]
    {
        let preview = world.user("agent").call(tool, arguments).await.ok();
        assert!(preview["warnings"].to_string().contains(words), "{preview}");
    }
}

#[tokio::test]
async fn a_search_for_an_earlier_write_that_could_not_run_is_said() {
    let world = World::start().await;
    let denied =
        json!({"error": {"message": "Insufficient rights to query records", "detail": null}, "status": "failure"});
    world.sim.inject(json_reply(403, denied).on("GET", "sys_created_by="));
    let result = world.user("agent").confirm("create_incident", json!({"short_description": "Blind"})).await.ok();
    assert!(result["status"] == "done" && result["unchecked"].to_string().contains("equal write"), "{result}");
}

#[tokio::test]
async fn a_raw_write_is_done_only_on_evidence() {
    let world = World::with(EVERYTHING).await;
    let agent = world.user("agent");
    world.sim.protect("incident.description", "");
    let path = format!("/api/now/table/incident/{}", world.sim.id("incident", "INC0010002"));
    let body = json!({"description": "New", "urgency": 1, "urgencyy": 1});
    let result = agent.confirm("rest_request", json!({"method": "PATCH", "path": path, "body": body})).await.ok();
    let missed: Vec<_> = result["not_applied"].as_object().unwrap().keys().collect();
    assert_eq!(missed, ["description", "urgencyy"]);
    world.sim.inject(Fault::Canned(Reply::new(200, "application/json", "")).on("POST", "x_acme"));
    let result = agent.confirm("rest_request", json!({"method": "POST", "path": "/api/x_acme/v1/go"})).await.ok();
    assert_eq!(result["status"], "pending");
}
