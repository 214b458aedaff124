//! The catalog, approvals and attachments.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use snowgate_sim::Fault;

use crate::dev::{each, mentions};
use crate::harness::{Machine, World};

const DESK: &[(&str, &str)] = &[("SNOWGATE_TOOLSETS", "itsm,desk")];

fn laptop(variables: Value) -> Value {
    json!({"item": "standard laptop", "variables": variables})
}

#[tokio::test]
async fn a_laptop_goes_from_order_through_approval_to_a_closed_task() {
    for world in World::both_profiles(DESK).await {
        let [employee, approver, agent, colleague] =
            ["employee", "dana.whitfield", "agent", "colleague"].map(|name| world.user(name));
        let found = employee.call("search_catalog", json!({"text": "laptop"})).await.ok();
        assert_eq!(each(&found["records"], "name"), ["Standard Laptop"]);
        let item = employee.call("get_catalog_item", json!({"item": found["records"][0]["sys_id"]})).await.ok();
        assert_eq!(each(&item["record"]["variables"], "name"), ["memory", "deliver_to", "needs_dock", "needed_by"]);
        let ordered = employee
            .confirm(
                "order_catalog_item",
                laptop(json!({"Memory": "32 GB", "deliver_to": "London", "needs_dock": true})),
            )
            .await
            .ok();
        assert_eq!([&ordered["status"], &ordered["record"]["requested_for"]], ["done", "Erin Walsh"], "{ordered}");
        let number = &ordered["record"]["number"];

        let approve = json!({"number": number, "decision": "approve", "comment": "Fine"});
        assert_eq!(colleague.call("list_approvals", json!({})).await.ok()["records"], json!([]));
        colleague.confirm("decide_approval", approve.clone()).await.error("E_NOT_FOUND");
        colleague.call("get_service_request", json!({"number": number})).await.error("E_NOT_FOUND");
        let waiting = approver.call("list_approvals", json!({})).await.ok()["records"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .clone();
        assert_eq!(
            [&waiting["number"], &waiting["requested_for"], &waiting["price"]],
            [number, &json!("Erin Walsh"), &json!("$1,100.00")]
        );
        assert_eq!(approver.confirm("decide_approval", approve).await.ok()["status"], "done");

        let task = world.sim.query("sc_task", &format!("request_item.number={}", number.as_str().unwrap())).remove(0)["number"].clone();
        mentions(&agent.call("my_work", json!({})).await.ok(), task.as_str().unwrap());
        assert!(!colleague.call("my_work", json!({})).await.text().contains(task.as_str().unwrap()));
        let log = json!({"number": task, "file_name": "setup.log", "text": "Imaged\n"});
        colleague.confirm("upload_attachment", log.clone()).await.error("E_NOT_FOUND");
        let attached = agent.confirm("upload_attachment", log).await.ok();
        colleague
            .call("read_attachment", json!({"attachment": attached["record"]["sys_id"]}))
            .await
            .error("E_NOT_FOUND");
        let close = json!({"number": task, "state": "Closed Complete", "note": "Handed over"});
        assert!(colleague.confirm("update_ticket", close.clone()).await.is_error());
        assert_eq!(agent.confirm("update_ticket", close).await.ok()["status"], "done");
        assert_eq!(
            employee.call("get_service_request", json!({"number": number})).await.ok()["record"]["state"],
            "Closed Complete"
        );
    }
}

#[tokio::test]
async fn answers_are_checked_before_anything_is_ordered() {
    let world = World::with(DESK).await;
    world.sim.insert("item_option_new", json!({"cat_item": "Standard Laptop", "name": "pin", "type": 25}));
    world.sim.record();
    for (variables, code, words) in [
        (json!({}), "E_INVALID_PARAMS", "Ask the user for: Memory"),
        (json!({"memory": "64 GB"}), "E_INVALID_PARAMS", "16 GB"),
        (json!({"memroy": "16gb"}), "E_INVALID_PARAMS", "Did you mean memory"),
        (json!({"memory": "16gb", "deliver_to": "Atlantis"}), "E_NOT_FOUND", "deliver_to"),
        (json!({"memory": "16gb", "needed_by": "03/04/2027"}), "E_INVALID_PARAMS", "ambiguous"),
        (json!({"memory": "16gb", "pin": "1234"}), "E_INVALID_PARAMS", "secret"),
    ] {
        let message = world.user("employee").confirm("order_catalog_item", laptop(variables)).await.error(code);
        assert!(message.contains(words), "{message}");
    }
    let unknown = world.user("employee").confirm("order_catalog_item", json!({"item": "laptop"})).await;
    assert_eq!(each(&unknown.json()["error"]["candidates"], "name"), ["Standard Laptop"]);
    world
        .user("employee")
        .call("get_catalog_item", json!({"item": world.sim.id("sc_cat_item", "Reboot a server")}))
        .await
        .error("E_NOT_FOUND");
    assert!(world.sim.requests().iter().all(|request| request.method == "GET"));
}

#[tokio::test]
async fn dates_and_rows_arrive_as_they_were_meant() {
    let world = World::with(DESK).await;
    world.sim.insert("item_option_new", json!({"cat_item": "Standard Laptop", "name": "call_at", "type": 10}));
    let sydney = world.user("agent.sydney");
    let dated = laptop(json!({"memory": "16gb", "needed_by": "2030-04-03", "call_at": "2030-04-03T09:00:00Z"}));
    assert_eq!(sydney.confirm("order_catalog_item", dated).await.ok()["status"], "done");
    assert_eq!(world.sim.query("sc_item_option", "valueIN2030-04-03,2030-04-03 09:00:00").len(), 2);

    let folders = |path: &str| {
        let rows = json!([{"Folder": path, "access_level": "Read"}, {"folder_path": "B"}]).to_string();
        json!({"item": "Shared Folder Access", "variables": {"justification": "Audit", "folders": rows}})
    };
    let mut statuses = Vec::new();
    for path in ["A", "A", "C"] {
        statuses.push(sydney.confirm("order_catalog_item", folders(path)).await.ok()["status"].clone());
    }
    assert_eq!(statuses, ["done", "already_done", "done"]);
    assert_eq!(world.sim.query("sc_multi_row_question_answer", "valueINA,B,C").len(), 4);
}

#[tokio::test]
async fn an_order_for_someone_else_is_verified() {
    let world = World::with(DESK).await;
    let order = json!({"item": "External Monitor", "requested_for": "colleague", "quantity": 2});
    assert_eq!(
        world.user("agent").confirm("order_catalog_item", order.clone()).await.ok()["record"]["requested_for"],
        "Chris Okafor"
    );

    let ignored = world.user("employee").confirm("order_catalog_item", order.clone()).await.ok();
    let why = "the instance does not let you order for others";
    assert_eq!(
        (&ignored["status"], &ignored["not_applied"]),
        (&json!("partial"), &json!({"requested_for": {"sent": "Chris Okafor", "stored": "Erin Walsh", "why": why}}))
    );
    assert!(
        world.user("employee").confirm("order_catalog_item", order).await.error("E_CONFLICT").contains("for yourself")
    );
    assert_eq!(world.sim.query("sc_req_item", "quantity=2").len(), 2);
}

#[tokio::test]
async fn a_producer_makes_one_ticket_for_each_report() {
    let world = World::with(DESK).await;
    // An agent can read the answers back, and an employee cannot.
    for user in ["employee", "agent"] {
        let report = async |text: &str| {
            let arguments = json!({"item": "Report a Problem", "variables": {"What is wrong?": text, "description": "Since today", "urgency": "I cannot work"}});
            world.user(user).confirm("order_catalog_item", arguments).await.ok()
        };
        world.sim.inject(Fault::DisconnectAfter.on("POST", "submit_producer"));
        let (first, again, other) = (report("No sound").await, report("No sound").await, report("No picture").await);
        assert_eq!([&first["status"], &again["status"], &other["status"]], ["done", "already_done", "done"], "{user}");
        assert_eq!(world.sim.get("incident", first["record"]["number"].as_str().unwrap()).unwrap()["urgency"], "1");
    }
    assert_eq!(world.sim.query("incident", "description=Since today").len(), 4);
}

#[tokio::test]
async fn a_decision_needs_an_open_approval_and_a_reason_to_reject() {
    let world = World::with(DESK).await;
    let decide = async |user, decision, comment: &str| {
        world
            .user(user)
            .confirm("decide_approval", json!({"number": "chg0030005", "decision": decision, "comment": comment}))
            .await
    };
    let listed = world.user("agent").call("list_approvals", json!({})).await.ok();
    assert_eq!([&listed["records"][0]["number"], &listed["records"][0]["risk"]], ["CHG0030005", "Moderate"]);
    assert!(decide("agent", "reject", "").await.error("E_INVALID_PARAMS").contains("needs a comment"));
    decide("admin", "approve", "").await.error("E_NOT_FOUND");
    assert_eq!(decide("agent", "reject", "No back-out plan").await.ok()["status"], "done");
    assert_eq!(world.sim.get("change_request", "CHG0030005").unwrap()["approval"], "rejected");
    assert!(decide("agent", "approve", "").await.error("E_CONFLICT").contains("Rejected"));
    assert!(decide("morgan.reyes", "approve", "").await.error("E_CONFLICT").contains("No Longer Required"));
    assert_eq!(
        each(&world.user("agent").call("list_approvals", json!({"state": "Rejected"})).await.ok()["records"], "number"),
        ["CHG0030005"]
    );
}

#[tokio::test]
async fn attachments_are_read_by_their_bytes_and_not_their_labels() {
    let world = World::with(DESK).await;
    let attach =
        |name: &str, kind: &str, content: &[u8]| world.sim.attach("incident", "INC0010002", name, kind, content);
    let read = async |name: &str, cursor: &Value| {
        world
            .user("employee")
            .call("read_attachment", json!({"number": "INC0010002", "attachment": name, "cursor": cursor}))
            .await
    };
    let long: String = (0..6_000).map(|n| format!("line \"{n}\" é\n")).collect();
    attach("long.log", "application/octet-stream", long.as_bytes());
    let (mut whole, mut cursor) = (String::new(), Value::Null);
    while whole.is_empty() || !cursor.is_null() {
        let page = read("LONG.log", &cursor).await.ok();
        (whole, cursor) = (whole + page["text"].as_str().unwrap(), page["next_cursor"].clone());
    }
    assert_eq!(whole, long);

    let png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    attach("screen.txt", "text/plain", png);
    let picture = read("screen.txt", &Value::Null).await.body["result"]["content"][1].clone();
    assert_eq!([&picture["mimeType"], &picture["data"]], ["image/png", &STANDARD.encode(png)]);
    let utf16: Vec<u8> = "\u{feff}Größe".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, kind, content, text) in [
        ("a.txt", "text/plain", &utf16[..], "Größe"),
        ("b.html", "text/html", b"<p>Hi", "<p>Hi"),
        (
            "c.log",
            "text/plain",
            b"The caf\xe9 printer is out of order today",
            "The caf\u{fffd} printer is out of order today",
        ),
    ] {
        attach(name, kind, content);
        assert_eq!(read(name, &Value::Null).await.ok()["text"], text);
    }
    attach("d.txt", "text/plain", b"PK\x03\x04\0\0");
    assert!(read("d.txt", &Value::Null).await.error("E_INVALID_PARAMS").contains("neither text nor a picture"));
    world.sim.inject(Fault::Hibernate.on("GET", "/file"));
    assert!(read("b.html", &Value::Null).await.error("E_UNAVAILABLE").contains("hibernating"));
    attach("a.txt", "text/plain", b"again");
    read("a.txt", &Value::Null).await.error("E_MULTIPLE_MATCHES");

    world.sim.inject(Fault::DropTerm("table_sys_id".into()).on("GET", "/attachment"));
    let list = async || world.user("agent").call("list_attachments", json!({"number": "INC0010001"})).await;
    list().await.error("E_QUERY_IGNORED");
    assert_eq!(each(&list().await.ok()["records"], "file_name"), ["checkout.log"]);
}

#[tokio::test]
async fn an_upload_keeps_its_bytes_within_its_limit_and_gate() {
    let world = World::with(DESK).await;
    let upload = async |name: &str, content: &[u8]| {
        let wrapped = format!("data:image/png;base64,{}\n", STANDARD.encode(content));
        world
            .user("agent")
            .confirm("upload_attachment", json!({"number": "INC0010002", "file_name": name, "base64": wrapped}))
            .await
    };
    let bytes: Vec<u8> = (0..2 << 20).map(|n| (n % 251) as u8).collect();
    assert_eq!(upload("a & b #1.png", &bytes).await.ok()["record"]["content_type"], "image/png");
    assert!(world.sim.attachment("a & b #1.png") == bytes);
    upload("large.png", &[&bytes[..], b"!"].concat()).await.error("E_TOO_LARGE");
    upload("../up.png", b"x").await.error("E_INVALID_PARAMS");

    let code = json!({"number": "IncidentRouting", "table": "sys_script_include", "file_name": "a.js", "text": "a"});
    world.user("admin").confirm("upload_attachment", code).await.error("E_DISABLED");
}

#[test]
fn the_command_line_streams_files_past_every_other_limit() {
    let sim = snowgate_sim::Sim::start(Default::default()).unwrap();
    let machine = Machine::with_token(&sim, "agent");
    let content = b"0123456789abcdef".repeat(33 << 16);
    machine.write("dump.bin", &content);
    let put = || machine.json(&["attachment", "put", "INC0010002", "dump.bin", "--confirm"])["status"].clone();
    assert_eq!([put(), put()], ["done", "already_done"]);
    machine.run(&["attachment", "get", "INC0010002", "dump.bin"]).fails("exists");

    sim.inject(Fault::CutReply.on("GET", "/file"));
    machine.run(&["attachment", "get", "INC0010002", "dump.bin", "-o", "copy.bin"]).fails("broke");
    assert!(!machine.path("copy.bin").exists());
    machine.run(&["attachment", "get", "INC0010002", "dump.bin", "-o", "copy.bin"]).ok();
    assert!(std::fs::read(machine.path("copy.bin")).unwrap() == content);

    sim.attach("incident", "INC0010002", "../outside", "text/plain", "x");
    machine.run(&["attachment", "get", "INC0010002", "../outside"]).fails("not safe");
    machine
        .run(&["attachment", "put", "INC0010002", "dump.bin", "--name", "b", "--confirm", "--read-only"])
        .fails("gate is off");
}
