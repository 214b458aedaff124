//! The client against replies published from real instances. They are not in this repository, so CI runs this apart.

use serde_json::{Value, json};
use servicenow::read::Row;
use servicenow::session::reply;
use servicenow::upstream::Reply;
use snowgate_sim::{Fault, Options, Sim};

use crate::harness::{EVERYTHING, Process, World};
use crate::itsm::column;

fn folder() -> std::path::PathBuf {
    std::env::var_os("SNOWGATE_RECORDINGS").expect("SNOWGATE_RECORDINGS must name the folder").into()
}

fn response(name: &str) -> Value {
    serde_json::from_slice::<Value>(&std::fs::read(folder().join(name)).unwrap()).unwrap()["response"].clone()
}

/// Some sources removed the `result` wrapper.
fn body(response: &Value) -> String {
    match &response["body"] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        body if body.get("result").or(body.get("error")).is_some() => body.to_string(),
        bare => json!({"result": bare}).to_string(),
    }
}

fn canned(name: &str) -> Fault {
    Fault::Canned(snowgate_sim::Reply::new(200, "application/json", body(&response(name))))
}

/// A recording of one record, as the Table API lists it.
fn canned_list(name: &str) -> Fault {
    let result = serde_json::from_str::<Value>(&body(&response(name))).unwrap()["result"].take();
    let rows = if result.is_array() { result } else { json!([result]) };
    Fault::Canned(snowgate_sim::Reply::new(200, "application/json", json!({"result": rows}).to_string()))
}

#[track_caller]
fn assert_shows(record: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&record[field], value, "{field} of {record:#}");
    }
}

#[test]
#[ignore = "needs the recordings"]
fn the_client_reads_every_recording() {
    let names = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.ends_with(".json")).collect();
    assert!(names.len() >= 36);
    for name in names {
        let response = response(&name);
        // The source of the invalid table did not capture its status, which is 400 in the API's reference.
        let usual = if name == "error-invalid-table.json" { 400 } else { 200 };
        let status = u16::try_from(response["status"].as_u64().unwrap_or(usual)).unwrap().try_into().unwrap();
        let judged = reply::judge(Reply { status, body: body(&response).into(), ..Reply::default() });
        let code = |error: servicenow::error::Error| error.code.as_str();
        match name.as_str() {
            "error-400-pagination-header.json" => assert_eq!(code(judged.unwrap_err().error), "E_INVALID_PARAMS"),
            "error-404-no-record.json" | "error-404-application-table.json" | "error-invalid-table.json" => {
                assert_eq!(code(judged.unwrap_err().error), "E_NOT_FOUND", "{name}")
            }
            "list-cancelled-200.json" => {
                assert_eq!(code(reply::result::<Vec<Row>>(&judged.unwrap()).unwrap_err()), "E_TIMEOUT")
            }
            "incident-delete-204.json" => assert!(judged.unwrap().body.is_empty()),
            _ => {
                let reply = judged.unwrap();
                let rows =
                    reply::result::<Vec<Row>>(&reply).or_else(|_| reply::result(&reply).map(|row| vec![row])).unwrap();
                let plain: Value = reply::result(&reply).unwrap();
                let records = plain.as_array().cloned().unwrap_or_else(|| vec![plain]);
                assert_eq!(rows.len(), records.len(), "{name}");
                for (row, record) in rows.iter().zip(&records) {
                    for (field, value) in record.as_object().unwrap() {
                        let cell = row.get(field).unwrap_or_else(|| panic!("{name} lost {field}"));
                        assert!(
                            value.as_str().or(value["value"].as_str()).is_none_or(|text| text == cell.value),
                            "{name} {field}"
                        );
                        assert!(
                            value["display_value"].as_str().is_none_or(|text| text == cell.display),
                            "{name} {field}"
                        );
                    }
                }
            }
        }
    }
}

/// The binary, in front of a simulator that the recordings are played through.
async fn served() -> (Sim, Process) {
    let sim = Sim::start(Options::default()).unwrap();
    let gateway = Process::serve(sim.url(), EVERYTHING).await;
    (sim, gateway)
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_replies_give_the_right_answers() {
    let (sim, gateway) = served().await;
    let agent = gateway.user("agent");

    sim.inject(canned("cmdb-instance-get.json").on("GET", "/cmdb/instance/"));
    let ci = agent.call("get_configuration_item", json!({"ci": "db-01"})).await.ok();
    assert_eq!(ci["relations"], json!({"Members": ["SAP LB1", "SAP LB2"], "Used by": ["IP-Router-3"]}));

    sim.insert("sys_dictionary", json!({"name": "change_request", "element": "u_history", "internal_type": "journal"}));
    let recorded = body(&response("change-list-display-all.json")).replace("approval_history", "u_history");
    sim.inject(
        Fault::Canned(snowgate_sim::Reply::new(200, "application/json", recorded)).on("GET", "/table/change_request"),
    );
    let change = &agent.call("get_change_request", json!({"number": "CHG0000001"})).await.ok()["record"];
    assert_eq!((&change["state"], &change["start_date"]), (&json!("New"), &json!("2020-09-11T16:00:00-07:00")));
    assert_eq!(column(&change["u_history"], "by"), ["System Administrator"; 9]);
    assert_eq!(change["u_history"][1]["text"], "Fred Luddy requested to approve task");
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_changes_are_listed_and_read() {
    let (sim, gateway) = served().await;
    let agent = gateway.user("agent");
    sim.inject(canned("change-list-display-all-two.json").on("GET", "/table/change_request").always());
    let list = agent.call("list_change_requests", json!({"type": "emergency", "state": "Authorize"})).await.ok();
    assert_eq!(column(&list["records"], "number"), ["CHG0040007", "CHG0040004"]);
    assert_eq!(list["has_more"], false);
    // The recorded user is two hours east of UTC and ours is not, so a displayed time would be wrong.
    let second = json!({"state": "Authorize", "cmdb_ci": "AS400", "start_date": "2021-08-02T04:00:00-07:00"});
    assert_shows(&list["records"][1], second);

    sim.clear_faults();
    sim.inject(canned_list("change-api-create.json").on("GET", "/table/change_request"));
    let change = agent.call("get_change_request", json!({"number": "CHG0030003"})).await.ok();
    let expected = json!({
        "state": "New",
        "risk": "Moderate",
        "requested_by": "Jane Doe",
        "opened_at": "2020-11-11T09:54:57-08:00",
        "start_date": null,
    });
    assert_shows(&change["record"], expected);
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_incidents_are_read() {
    let (sim, gateway) = served().await;
    let read = async |name: &str, number: &str, fields: &str| {
        sim.inject(canned_list(name).on("GET", "/table/incident"));
        let arguments = json!({"number": number, "fields": fields});
        gateway.user("agent").call("get_incident", arguments).await.ok()["record"].take()
    };

    let fields = "closed_at,close_code,active,calendar_duration,assigned_to";
    let expected = json!({
        "closed_at": "2020-07-10T05:53:06-07:00",
        "close_code": "Closed/Resolved by Caller",
        "active": false,
        "assigned_to": null,
    });
    assert_shows(&read("incident-raw-closed.json", "INC0010041", fields).await, expected);

    let child = read("incident-closed-durations.json", "INC0000000", "resolved_at,parent_incident,reassignment_count");
    let expected = json!({
        "resolved_at": "2016-12-13T13:43:14-08:00",
        "parent_incident": "46cxxxxxxxxxx",
        "reassignment_count": "2",
    });
    assert_shows(&child.await, expected);

    let resolved = read("incident-display-true-resolved.json", "INC0010xxx", "state,active,subcategory");
    let expected = json!({"state": "Resolved", "active": true, "subcategory": null});
    assert_shows(&resolved.await, expected);

    sim.inject(canned("incident-list-v2-links.json").on("GET", "/table/incident"));
    let list = gateway.user("agent").call("list_incidents", json!({"fields": "number,sys_created_on"})).await.ok();
    assert_shows(&list["records"][0], json!({"number": "INC0008001", "sys_created_on": "2021-01-15T13:04:34-08:00"}));
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_catalog_items_are_found() {
    let (sim, gateway) = served().await;
    sim.inject(canned("catalog-items-list.json").on("GET", "/servicecatalog/items").always());
    let found = gateway.user("employee").call("search_catalog", json!({"limit": 20})).await.ok();
    let laptop = found["records"].as_array().unwrap().iter().find(|item| item["name"] == "Standard Laptop");
    assert_eq!(laptop.unwrap()["price"], "$1,100.00");
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn each_recorded_item_gives_a_form_or_says_what_belongs_in_the_portal() {
    let item = "0".repeat(32);
    let webinar = json!({
        "topic": "Roadmap", "select_webinar_start_time": "+1d", "select_webinar_end_time": "+2d",
        "add_co_hosts": "colleague", "requires_password": true,
    });
    let aws = json!({"division": "IT", "environment": "QA", "describe_briefly_the_purpose_of_this_account": "Tests"});
    for (file, in_the_form, answers, in_the_preview) in [
        ("catalog-item.json", "photoshop", json!({"Adobe Acrobat": true}), "$100.00 Annually"),
        ("catalog-item-choices.json", r#"["Dev","QA","Prod"]"#, aws, "QA"),
        (
            "catalog-item-multi-row.json",
            "only_in_the_portal",
            json!({"department": "IT", "business_justification": "Field work"}),
            "Mobile Devices Set stays empty",
        ),
        ("catalog-item-ui-policy.json", r#""when":"requires_password=true""#, webinar, "Order it in the portal"),
    ] {
        let world = World::with(EVERYTHING).await;
        world.sim.inject(canned(file).on("GET", "/servicecatalog/items/").always());
        let agent = world.user("agent");
        let form = agent.call("get_catalog_item", json!({"item": item})).await.ok().to_string();
        assert!(form.contains(in_the_form) && !form.contains("-- None --"), "{file}: {form}");
        let preview = agent.call("order_catalog_item", json!({"item": item, "variables": answers})).await;
        let preview = preview.text();
        assert!(preview.contains(in_the_preview), "{file}: {preview}");
    }
}
