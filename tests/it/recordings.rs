//! The client against replies published from real instances. They are not in this repository, so CI runs this apart.

use serde_json::{Value, json};
use servicenow::read::Row;
use servicenow::session::reply;
use servicenow::upstream::Reply;
use snowgate_sim::Fault;

use crate::harness::World;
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

#[test]
#[ignore = "needs the recordings"]
fn the_client_reads_every_recording() {
    let names = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.ends_with(".json")).collect();
    assert!(names.len() >= 20);
    for name in names {
        let response = response(&name);
        let status = u16::try_from(response["status"].as_u64().unwrap_or(200)).unwrap().try_into().unwrap();
        let judged = reply::judge(Reply { status, body: body(&response).into(), ..Reply::default() });
        let code = |error: servicenow::error::Error| error.code.as_str();
        match name.as_str() {
            "error-400-pagination-header.json" => assert_eq!(code(judged.unwrap_err().error), "E_INVALID_PARAMS"),
            "error-404-no-record.json" => assert_eq!(code(judged.unwrap_err().error), "E_NOT_FOUND"),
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

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_replies_give_the_right_answers() {
    let world = World::start().await;
    let canned = |name: &str| Fault::Canned(snowgate_sim::Reply::new(200, "application/json", body(&response(name))));
    let agent = world.user("agent");

    world.sim.inject(canned("cmdb-instance-get.json").on("GET", "/cmdb/instance/"));
    let ci = agent.call("get_configuration_item", json!({"ci": "db-01"})).await.ok();
    assert_eq!(ci["relations"], json!({"Members": ["SAP LB1", "SAP LB2"], "Used by": ["IP-Router-3"]}));

    world.sim.insert(
        "sys_dictionary",
        json!({"name": "change_request", "element": "u_history", "internal_type": "journal"}),
    );
    let recorded = body(&response("change-list-display-all.json")).replace("approval_history", "u_history");
    world.sim.inject(
        Fault::Canned(snowgate_sim::Reply::new(200, "application/json", recorded)).on("GET", "/table/change_request"),
    );
    let change = &agent.call("get_change_request", json!({"number": "CHG0000001"})).await.ok()["record"];
    assert_eq!((&change["state"], &change["start_date"]), (&json!("New"), &json!("2020-09-11T16:00:00-07:00")));
    assert_eq!(column(&change["u_history"], "by"), ["System Administrator"; 9]);
    assert_eq!(change["u_history"][1]["text"], "Fred Luddy requested to approve task");
}
