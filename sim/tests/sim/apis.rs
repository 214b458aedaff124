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
    sim.switch(|switches| switches.batch_items_serviced = Some(2));
    sim.record();
    let headers = json!([{"name": "Content-Type", "value": "application/json"}]);
    let item = |id, table| json!({"id": id, "method": "POST", "url": format!("/api/now/table/{table}"), "headers": headers, "body": BASE64_STANDARD.encode("{}")});
    let batch = json!({"batch_request_id": "b", "rest_requests": [item("1", "incident"), item("2", "sys_user"), item("3", "incident")]});
    let reply = write(&sim, "agent", "POST", "v1/batch", batch).json();
    assert_eq!([0, 1].map(|n| reply["serviced_requests"][n]["status_code"].clone()), [201, 403]);
    assert_eq!((&reply["unserviced_requests"], sim.round_trips()), (&json!(["3"]), 3));
}
