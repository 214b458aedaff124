use std::sync::Arc;

use serde_json::{Value, json};
use snowgate::bearer::{Bearer, Token};
use snowgate::config::Settings;
use snowgate::dispatch::{Call, Dispatcher, View};
use snowgate::gates::Gates;
use snowgate::tools::Toolset;
use snowgate_sim::{Options, Sim};

use crate::harness::{EVERYTHING, Machine, World};

#[test]
fn granting_a_role_needs_a_person() {
    let sim = Sim::start(Options::default()).unwrap();
    let before = sim.query("sys_user_has_role", "").len();
    let grant = ["record", "create", "sys_user_has_role", "user=employee", "role=admin", "--confirm"];
    Machine::with_token(&sim, "admin").run(&grant).fails("needs a person's approval");
    assert_eq!(sim.query("sys_user_has_role", "").len(), before);
}

#[tokio::test]
async fn only_ones_own_contact_details_are_plain_data() {
    let world = World::with(&[("SNOWGATE_TOOLSETS", "records"), ("SNOWGATE_GATE_CODE", "auto")]).await;
    let update = async |table: &str, id: &str, values: Value| {
        let arguments = json!({"table": table, "id": world.sim.id(table, id), "values": values});
        world.user("admin").confirm("update_record", arguments).await
    };
    assert_eq!(update("sys_user", "admin", json!({"phone": "+1 555 0199"})).await.ok()["status"], "done");
    assert_eq!(update("sys_user_group", "Network", json!({"description": "Cables"})).await.ok()["status"], "done");
    for (table, id, values) in [
        ("sys_user", "admin", json!({"email": "other@example.com"})),
        ("sys_user", "admin", json!({"phone": "1", "Manager": "employee"})),
        ("sys_user", "employee", json!({"phone": "1"})),
        ("sys_user_group", "Network", json!({"manager": "employee"})),
    ] {
        assert!(update(table, id, values).await.error("E_DISABLED").contains("SNOWGATE_GATE_RIGHTS"));
    }
}

/// Such as `auto approve`, for `code` and `rights`.
fn code_and_rights(machine: &Machine, instance: &str) -> String {
    let gates = machine.json(&["instance", "gate", instance])["gates"].take();
    format!("{} {}", gates[1]["gate"], gates[2]["gate"]).replace('"', "")
}

#[test]
fn a_stored_instance_is_no_more_open_than_it_was() {
    let machine = Machine::new();
    let cases = [
        ("personal", "https://dev123456.service-now.com", "", "auto approve"),
        ("local", "http://127.0.0.1:9", "", "auto approve"),
        ("unknown", "https://dev123456.example.com", "", "approve approve"),
        ("said", "https://test.example.com", "production = false", "auto approve"),
        ("opened", "https://uat.example.com", "gates = { code = 'auto' }", "auto approve"),
        ("closed", "https://dev2.service-now.com", "gates = { code = 'off' }", "off off"),
        ("prod", "https://example.com", "production = true\ngates = { code = 'auto' }", "auto off"),
        ("chosen", "https://dev3.service-now.com", "gates = { code = 'off', rights = 'auto' }", "off auto"),
    ];
    let entry =
        |(name, url, more, _)| format!("[instances.{name}]\nurl = '{url}'\nuser = 'a'\nauth = 'basic'\n{more}\n");
    machine.write("snowgate/instances.toml", format!("version = 1\n{}", cases.map(entry).concat()));
    for (name, _, _, expected) in cases {
        assert_eq!(code_and_rights(&machine, name), expected, "{name}");
    }
    assert_eq!(code_and_rights(&machine.env("SNOWGATE_GATE_CODE", "off"), "personal"), "off off");
}

#[tokio::test]
async fn code_is_written_unasked_once_the_instance_says_that_it_is_not_production() {
    for (property, is_written) in [(None, false), (Some("true"), false), (Some("false"), true)] {
        let sim = Sim::start(Options::default()).unwrap();
        if let Some(value) = property {
            sim.insert("sys_properties", json!({"name": "glide.installation.production", "value": value}));
        }
        let mut gates = Gates::local();
        gates.ask_before_code();
        let policy = Settings::default().read(|reader| reader.policy(&Toolset::ALL, gates)).unwrap();
        let url = sim.url().parse().unwrap();
        let token = Token::new(&url, "demo-admin").unwrap();
        let arguments = json!({"table": "sys_script_include", "name": "Greeter", "script": "1", "confirm": true});
        let call = Call {
            tool: "create_artifact",
            arguments: arguments.as_object().unwrap().clone(),
            view: View::default(),
            upstream: Arc::new(Bearer::new(Default::default(), url, token)),
            asker: None,
            progress: None,
            log: Default::default(),
        };
        assert_eq!(Dispatcher::new(policy).call(call).await.is_ok(), is_written, "{property:?}");
        assert_eq!(sim.get("sys_script_include", "Greeter").is_some(), is_written);
    }
}

#[tokio::test]
async fn a_secret_is_neither_shown_nor_written_by_any_tool() {
    let world = World::with(EVERYTHING).await;
    let admin = world.user("admin");
    let id = world.sim.insert("sys_properties", json!({"name": "x.api_token", "value": "abc123"}));
    let path = format!("/api/now/table/sys_properties/{id}");
    for (tool, arguments) in [
        ("get_record", json!({"table": "sys_properties", "id": id})),
        ("query_records", json!({"table": "sys_properties", "query": "name=x.api_token", "fields": "value"})),
        ("rest_request", json!({"path": path})),
    ] {
        let shown = admin.call(tool, arguments).await.ok().to_string();
        assert!(shown.contains("[masked]") && !shown.contains("abc123"), "{shown}");
    }
    let property = json!({"name": "y.auth_token", "value": "new"});
    let user = format!("/api/now/table/sys_user/{}", world.sim.id("sys_user", "employee"));
    for (tool, arguments) in [
        ("update_record", json!({"table": "sys_properties", "id": id, "values": {"value": "new"}})),
        ("create_record", json!({"table": "sys_properties", "values": property})),
        ("rest_request", json!({"method": "POST", "path": "/api/now/table/sys_properties", "body": property})),
        ("rest_request", json!({"method": "PATCH", "path": path, "body": {"value": "new"}})),
        ("rest_request", json!({"method": "PATCH", "path": user, "body": {"user_password": "new"}})),
    ] {
        assert!(admin.confirm(tool, arguments).await.error("E_INVALID_PARAMS").contains("is a secret"), "{tool}");
    }
}
