use base64::prelude::*;
use serde_json::json;
use snowgate_sim::Aggregate;

use crate::{get, start, write};

#[test]
fn aggregates_count_hidden_rows_or_refuse() {
    let sim = start();
    let params = [("query", "numberININC0010001,INC0010003,INC0010004"), ("count", "true"), ("avg_fields", "impact")];
    assert_eq!(
        get(&sim, "employee", "stats/incident", &params).result(),
        json!({"stats": {"count": "3", "avg": {"impact": "2.0000"}}})
    );
    let grouped = |more: &[(&str, &str)]| get(&sim, "agent", "stats/incident", &[&params[..2], more].concat()).result();
    assert_eq!(
        grouped(&[("group_by", "state"), ("display_value", "all"), ("having", "count^state^>^1")]),
        json!([{"stats": {"count": "2"}, "groupby_fields": [{"field": "state", "value": "1", "display_value": "New"}]}])
    );
    assert_eq!(grouped(&[("group_by", "opened_at")]).as_array().unwrap().len(), 3);
    assert_eq!(grouped(&[("group_by", "state"), ("order_by", "COUNT")])[0]["stats"]["count"], "1");
    sim.switch(|switches| switches.aggregate = Aggregate::ForbiddenIfHidden);
    assert_eq!(["employee", "agent"].map(|user| get(&sim, user, "stats/incident", &params).status), [403, 200]);
}

#[test]
fn the_cmdb_api_gives_one_hop_to_agents_only() {
    let sim = start();
    let path = format!("cmdb/instance/cmdb_ci/{}", sim.id("cmdb_ci", "orders-db"));
    let item = get(&sim, "agent", &path, &[]).result();
    assert_eq!(item["outbound_relations"][0]["target"]["display_value"], "db-01");
    assert_eq!(item["inbound_relations"].as_array().unwrap().len(), 3);
    assert_eq!(get(&sim, "employee", &path, &[]).status, 403);
    assert_eq!(get(&sim, "agent", "cmdb/meta/cmdb_ci_server", &[]).result()["parent"], "cmdb_ci_computer");
}

#[test]
fn the_dictionary_is_closed_and_ui_meta_shows_what_the_user_may_read() {
    let sim = start();
    assert_eq!(get(&sim, "agent", "table/sys_dictionary", &[]).status, 403);
    assert_eq!(get(&sim, "admin", "table/sys_dictionary", &[("query", "element=watch_list")]).column("name"), ["task"]);
    sim.insert("sys_dictionary", json!({"name": "task", "element": "u_site", "column_label": "Site"}));
    sim.insert("sys_choice", json!({"name": "incident", "element": "u_site", "value": "n", "label": "North"}));
    sim.update("incident", "INC0010001", json!({"u_site": "n"}));
    let columns = get(&sim, "employee", "ui/meta/incident", &[]).result()["columns"].take();
    assert_eq!(columns["u_site"]["choices"][1], json!({"label": "North", "value": "n"}));
    assert!(columns.get("work_notes").is_none());
    let params = [("query", "u_site=n"), ("display_value", "true"), ("fields", "u_site,category")];
    assert_eq!(
        get(&sim, "agent", "table/incident", &params).result(),
        json!([{"u_site": "North", "category": "Database"}])
    );
    sim.switch(|switches| switches.ui_meta_denied = Some(401));
    assert_eq!(get(&sim, "agent", "ui/meta/incident", &[]).status, 401);
}

#[test]
fn a_batch_gives_each_item_its_own_status() {
    let sim = start();
    sim.record();
    let headers = json!([{"name": "Content-Type", "value": "application/json"}]);
    let item = |id, table| json!({"id": id, "method": "POST", "url": format!("/api/now/table/{table}"), "headers": headers, "body": BASE64_STANDARD.encode("{}")});
    let batch = json!({"batch_request_id": "b", "rest_requests": [item("1", "incident"), item("2", "sys_user"), item("3", "incident")]});
    let reply = write(&sim, "agent", "POST", "v1/batch", batch).json();
    assert_eq!([0, 1].map(|n| reply["serviced_requests"][n]["status_code"].clone()), [201, 403]);
    assert_eq!((&reply["unserviced_requests"], sim.round_trips()), (&json!([]), 3));
}

#[test]
fn changes_follow_their_models() {
    let sim = start();
    let api = |method, path: &str| {
        crate::request(&sim, method, &format!("/api/sn_chg_rest/change/{path}")).bearer_auth("demo-agent")
    };
    let template = format!("standard/{}", sim.id("std_change_record_producer", "Reboot a server"));
    let made = crate::send(api("POST", &template).json(&json!({"short_description": "Mine", "backout_plan": "None"})))
        .result();
    assert_eq!(
        (&made["state"]["value"], &made["risk"]["value"], &made["__meta"]["ignoredFields"]),
        (&json!(-5.0), &json!(4.0), &json!(["backout_plan"]))
    );

    let id = sim.id("change_request", "CHG0030007");
    assert_eq!(
        crate::send(api("GET", &format!("{id}/nextstates"))).result()["available_states"],
        json!(["-5", "-4", "4"])
    );
    let moved = write(&sim, "agent", "PATCH", &format!("table/task/{id}"), json!({"state": -1}));
    assert!(moved.text.contains("Change Model: Check State Transition"));
    let conflicts = crate::send(api("GET", &format!("{}/conflict", sim.id("change_request", "CHG0030004")))).result();
    assert_eq!(conflicts["conflicts"][0]["type"]["value"], "not_in_maintenance_window");
}

#[test]
fn an_order_is_for_the_caller_unless_they_have_the_role() {
    let sim = start();
    let order = |user: &str, variables| {
        let path = format!("/api/sn_sc/servicecatalog/items/{}/order_now", sim.id("sc_cat_item", "Standard Laptop"));
        let body = json!({"sysparm_quantity": "1", "sysparm_requested_for": sim.id("sys_user", "colleague"), "variables": variables});
        crate::send(crate::request(&sim, "POST", &path).bearer_auth(format!("demo-{user}")).json(&body))
    };
    assert!(order("employee", json!({})).text.contains("Mandatory Variables are required"));
    for (user, receiver) in [("employee", "employee"), ("agent", "colleague")] {
        let number = order(user, json!({"memory": "16gb"})).result()["number"].take();
        assert_eq!(
            sim.get("sc_request", number.as_str().unwrap()).unwrap()["requested_for"],
            sim.id("sys_user", receiver)
        );
    }
}
