use serde_json::{Value, json};

use crate::harness::{EVERYTHING, World};
use crate::itsm::column;

fn field<'a>(description: &'a Value, name: &str) -> &'a Value {
    description["fields"].as_array().unwrap().iter().find(|field| field["name"] == name).unwrap_or(&Value::Null)
}

#[tokio::test]
async fn a_description_has_inherited_fields_with_or_without_the_dictionary() {
    let world = World::with(EVERYTHING).await;
    let overridden = json!({"name": "incident", "base_table": "task", "element": "due_date", "read_only": true, "read_only_override": true});
    world.sim.insert("sys_dictionary_override", overridden);
    for denied in [None, Some(403)] {
        world.sim.switch(|switches| switches.ui_meta_denied = denied);
        for user in ["admin", "agent"] {
            let table = world.user(user).call("describe_table", json!({"table": "Incident"})).await.ok();
            assert_eq!(field(&table, "caller_id")["reference"], "sys_user");
            assert_eq!(field(&table, "state")["choices"]["6"], "Resolved");
            assert_eq!(field(&table, "short_description")["inherited_from"] == "task", user == "admin");
            assert_eq!(field(&table, "due_date")["overrides"]["read_only"]["in"] == "incident", user == "admin");
            assert_eq!(table["incomplete"].get("inheritance").is_some(), user == "agent");
            let query = json!({"table": "incident", "query": "short_descriptionLIKEhotel"});
            assert_eq!(
                column(&world.user(user).call("query_records", query).await.ok()["records"], "number"),
                ["INC0010003"]
            );
        }
    }
    for typed in ["incidnt", "script_inc"] {
        let message = world.user("admin").call("describe_table", json!({"table": typed})).await.error("E_NOT_FOUND");
        assert!(message.contains("incident (Incident)") || message.contains("sys_script_include"), "{message}");
    }
}

#[tokio::test]
async fn a_record_is_read_from_its_own_table_in_labels_or_as_stored() {
    let world = World::with(EVERYTHING).await;
    let admin = world.user("admin");
    let shown = admin.call("get_record", json!({"table": "task", "id": "INC0010001"})).await.ok();
    assert_eq!(
        (&shown["record"]["caller_id"], &shown["record"]["state"]),
        (&json!("Erin Walsh"), &json!("In Progress"))
    );
    let arguments =
        json!({"table": "task", "id": "INC0010001", "fields": "caller_id,state,caller_id.email", "stored": true});
    let stored = &admin.call("get_record", arguments).await.ok()["record"];
    assert_eq!((&stored["caller_id"], &stored["state"]), (&json!(world.sim.id("sys_user", "employee")), &json!("2")));
    assert_eq!(stored["caller_id.email"], "employee@example.com");
}

#[tokio::test]
async fn secrets_are_masked_and_session_tables_are_closed() {
    let world = World::with(EVERYTHING).await;
    let admin = world.user("admin");
    let profile = world.sim.id("sys_auth_profile_basic", "Courier API");
    admin
        .confirm(
            "update_record",
            json!({"table": "sys_auth_profile_basic", "id": profile, "values": {"name": "Courier"}}),
        )
        .await
        .ok();
    for (tool, arguments) in [
        ("get_record", json!({"table": "sys_user", "id": "agent", "stored": true})),
        ("get_record", json!({"table": "sys_properties", "id": "x_acme_loans.courier_key"})),
        ("get_record", json!({"table": "sys_auth_profile_basic", "id": profile})),
        ("query_records", json!({"table": "sys_properties", "fields": "value", "query": "nameLIKEcourier"})),
        ("query_records", json!({"table": "incident", "fields": "caller_id.user_password"})),
        (
            "query_records",
            json!({"table": "sys_update_xml", "fields": "payload", "query": format!("nameLIKE{profile}")}),
        ),
        ("rest_request", json!({"path": "/api/now/table/sys_user?sysparm_display_value=all&sysparm_limit=2"})),
        ("rest_request", json!({"path": "/api/now/table/sys_properties?sysparm_fields=value"})),
    ] {
        let text = admin.call(tool, arguments.clone()).await.ok().to_string();
        assert!(!text.contains("demo-"), "{arguments}: {text}");
        assert!(text.contains("[masked]") || text.contains("…[cut]"), "{arguments}: {text}");
    }
    admin
        .call("query_records", json!({"table": "sys_user", "query": "user_passwordSTARTSWITHd"}))
        .await
        .error("E_DISABLED");
    for table in ["sys_user_session", "OAUTH_CREDENTIAL"] {
        admin.call("query_records", json!({"table": table})).await.error("E_DISABLED");
    }
}

#[tokio::test]
async fn aggregates_agree_with_the_rows_however_they_are_counted() {
    let world = World::with(EVERYTHING).await;
    for (priority, count, at) in
        [(1, 2, "2026-01-05 10:00:00"), (1, 1_500, "2026-01-07 10:00:00"), (3, 7, "2026-01-06 10:00:00")]
    {
        world.sim.insert(
            "problem",
            json!({"short_description": "Counted", "impact": priority, "reassignment_count": count, "opened_at": at}),
        );
    }
    let arguments = json!({
        "table": "problem", "query": "short_description=Counted", "group_by": "impact", "sum": "reassignment_count",
        "min": "opened_at", "having": ["count>=1", "avg(reassignment_count)>10"],
    });
    let expected = json!([{
        "impact": "1 - High", "count": 2, "sum": {"reassignment_count": 1_502}, "min": {"opened_at": "2026-01-05T21:00:00+11:00"},
        "avg": {"reassignment_count": 751},
    }]);
    for behaviour in [snowgate_sim::Aggregate::CountsHidden, snowgate_sim::Aggregate::Forbidden] {
        world.sim.switch(|switches| switches.aggregate = behaviour);
        let result = world.user("agent.sydney").call("aggregate", arguments.clone()).await.ok();
        assert_eq!((&result["count"], &result["groups"]), (&json!(3), &expected));
    }
    world.sim.switch(|switches| switches.aggregate = snowgate_sim::Aggregate::CountsHidden);
    let own = world
        .user("colleague")
        .call("aggregate", json!({"table": "incident", "query": "numberSTARTSWITHINC001000"}))
        .await
        .ok();
    assert_eq!(own, json!({"count": 2, "counted": "readable rows"}));
    for wrong in [json!({"max": "short_description"}), json!({"group_by": "description"}), json!({"having": "many"})] {
        let mut arguments = wrong;
        arguments["table"] = json!("incident");
        world.user("agent").call("aggregate", arguments).await.error("E_INVALID_PARAMS");
    }
}

#[tokio::test]
async fn links_lead_to_checked_places() {
    let world = World::with(EVERYTHING).await;
    let id = world.sim.id("incident", "INC0010001");
    for (arguments, path) in [
        (json!({"table": "task", "id": "inc0010001"}), format!("/incident.do?sys_id={id}")),
        (json!({"table": "incident", "query": "state=New"}), "/incident_list.do?sysparm_query=state%3D1".into()),
        (
            json!({"kind": "new", "table": "incident", "values": {"short_description": "a^b&c"}}),
            "/incident.do?sys_id=-1&sysparm_query=short_description%3Da%5E%5Eb%26c".into(),
        ),
        (json!({"kind": "atf_runner"}), "/atf_test_runner.do?sysparm_nostack=true".into()),
    ] {
        assert_eq!(
            world.user("admin").call("ui_link", arguments).await.ok()["url"],
            format!("{}{path}", world.sim.url())
        );
    }
    for (kind, table) in [("flow", "sys_hub_flow"), ("flow_run", "sys_flow_context")] {
        let id = world.sim.query(table, "")[0]["sys_id"].clone();
        let link = world.user("admin").call("ui_link", json!({"kind": kind, "id": id})).await.ok();
        assert!(link["url"].as_str().unwrap().ends_with(id.as_str().unwrap()));
    }
}
