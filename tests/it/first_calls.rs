//! A user's first call sends its requests beside those for the user's identity and schemas, and is checked no less.

use serde_json::{Value, json};
use snowgate::tools::Toolset;
use snowgate_sim::{Fault, Options, Profile};

use crate::catalogue::{plain_reads, steady};
use crate::harness::{EVERYTHING, World};
use crate::itsm::column;
use crate::itsm::round_trips::assert_trips;

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_s_first_call_takes_no_more_trips_than_a_later_one() {
    for profile in [Profile::Standard, Profile::Custom] {
        let world = World::of(Options { profile, ..Options::default() }, EVERYTHING).await;
        let incident = json!({"number": "INC0010001"});
        let note = json!({"number": "INC0010001", "note": "Seen", "allow_duplicate": true, "confirm": true});
        let scripts = json!({"table": "sys_script_include", "query": "name=IncidentRouting"});
        for (user, tool, arguments, trips, requests) in [
            ("agent", "list_incidents", json!({}), 1, 2),
            ("agent", "list_incidents", json!({"state": "open", "assigned_to": "me"}), 1, 3),
            ("agent", "list_incidents", json!({"assignment_group": "Network"}), 1, 4),
            ("agent", "get_incident", incident.clone(), 1, 3),
            ("agent", "whoami", json!({}), 1, 3),
            ("agent", "my_work", json!({}), 2, 10),
            ("agent", "lookup_user", json!({"name": "Erin Walsh"}), 1, 5),
            ("agent", "add_work_note", note, 2, 4),
            ("admin", "query_records", scripts, 1, 3),
        ] {
            let mut replicas = Vec::new();
            for _ in 0..3 {
                replicas.push(world.replica(EVERYTHING).await);
            }
            let unused = std::cell::RefCell::new(replicas.iter());
            assert_trips(&world, || unused.borrow_mut().next().unwrap().user(user), tool, &arguments, trips).await;
            let sent: Vec<_> = world.sim.requests().into_iter().map(|request| request.path).collect();
            assert!(sent.len() <= requests, "{profile:?} {tool} {arguments}: {sent:#?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_guess_changes_no_answer() {
    // The site's states, fields and languages differ from the standard ones, and its users see different schemas.
    let world = World::of(Options { profile: Profile::Custom, ..Options::default() }, EVERYTHING).await;
    world.sim.hide("incident.category", "");
    let samples = [Toolset::Itsm, Toolset::Desk, Toolset::Records, Toolset::Dev].into_iter().flat_map(plain_reads);
    for (tool, arguments) in samples {
        let replica = world.replica(EVERYTHING).await;
        for user in ["admin", "agent", "employee"] {
            let first = replica.user(user).call(tool, arguments.clone()).await.json();
            let later = replica.user(user).call(tool, arguments.clone()).await.json();
            assert_eq!(steady(first), steady(later), "{tool} {arguments} as {user}");
        }
    }
}

#[tokio::test]
async fn an_instance_that_drops_the_script_for_the_user_shows_nobody_else_s_tickets() {
    let world = World::start().await;
    for field in ["sys_id", "assigned_to"] {
        world.sim.inject(Fault::DropTerm(field.into()).on("GET", &format!("{field}=javascript:")).always());
    }
    let mine = world.user("agent").call("list_incidents", json!({"assigned_to": "me"})).await.ok();
    let names = column(&mine["records"], "assigned_to");
    assert!(!names.is_empty() && names.iter().all(|name| name == "Alex Rivera"), "{mine}");
}

#[tokio::test]
async fn a_name_that_the_instance_matches_otherwise_is_not_trusted() {
    let world = World::start().await;
    let list =
        async || world.user("agent").call("list_incidents", json!({"assignment_group": "Network", "limit": 3})).await;
    let right = steady(list().await.ok());
    // A namesake that the user cannot read has the newest ticket.
    let twin = world.sim.insert("sys_user_group", json!({"name": "Network", "description": "closed"}));
    world.sim.hide("sys_user_group", "description=closed");
    world.sim.insert("incident", json!({"assignment_group": twin}));
    assert_eq!(steady(list().await.ok()), right);
    world.sim.inject(Fault::DropTerm("assignment_group.name".into()).on("GET", "assignment_group.name").always());
    assert_eq!(steady(list().await.ok()), right);
    world.user("agent").call("list_incidents", json!({"assigned_to": "Pat Lee"})).await.error("E_MULTIPLE_MATCHES");
}

#[tokio::test]
async fn every_list_can_be_a_table_which_a_deployment_can_make_the_default() {
    let world = World::with(EVERYTHING).await;
    let as_tables = world.replica(&[EVERYTHING, &[("SNOWGATE_LIST_FORMAT", "table")]].concat()).await;
    let samples = [Toolset::Itsm, Toolset::Desk, Toolset::Records].into_iter().flat_map(plain_reads);
    let has_format =
        |name: &str| snowgate::tools::catalogue().iter().any(|tool| tool.name == name && tool.has_format());
    for (tool, mut arguments) in samples.filter(|(tool, _)| has_format(tool)) {
        let table = steady(as_tables.user("admin").call(tool, arguments.clone()).await.ok());
        arguments["format"] = json!("json");
        let plain = steady(as_tables.user("admin").call(tool, arguments.clone()).await.ok());
        let Some((_, records)) = plain.as_object().unwrap().iter().find(|(key, _)| table.get(key).is_none()) else {
            assert!(plain.get("has_more").is_none(), "{tool}: {table}");
            continue;
        };
        let record = |row: &Value| -> Value {
            let cells = table["columns"].as_array().unwrap().iter().zip(row.as_array().unwrap());
            cells.filter(|(_, cell)| *cell != "").map(|(name, cell)| (name.as_str().unwrap(), cell.clone())).collect()
        };
        assert_eq!(table["rows"].as_array().unwrap().iter().map(record).collect::<Value>(), *records, "{tool}");
    }
    let ten = world.user("agent").call("list_incidents", json!({"format": "Table"})).await;
    assert!(ten.text().len() <= 1_500, "{} bytes", ten.text().len());
    world.user("agent").call("list_incidents", json!({"format": "xml"})).await.error("E_INVALID_PARAMS");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_developer_s_first_call_keeps_its_budget() {
    let world = World::with(EVERYTHING).await;
    for (tool, arguments, trips) in [
        ("rest_request", json!({"path": "/api/now/ui/user/current_user"}), 1),
        ("search_catalog", json!({"text": "laptop"}), 1),
        ("list_update_sets", json!({}), 2),
        ("get_update_set_changes", json!({"name": "Loan reminders"}), 3),
        ("create_artifact", json!({"table": "sys_script_include", "name": "Fan", "script": "var a;"}), 3),
        ("create_table", json!({"label": "Fan"}), 4),
        ("create_field", json!({"table": "cmn_department", "label": "Fan", "choices": ["A", "B"]}), 4),
    ] {
        let replicas = futures::future::join_all([(); 3].map(|()| world.replica(EVERYTHING))).await;
        let unused = std::cell::RefCell::new(replicas.iter());
        assert_trips(&world, || unused.borrow_mut().next().unwrap().user("admin"), tool, &arguments, trips).await;
    }
}

#[tokio::test]
async fn a_change_to_many_scripts_asks_once_where_they_will_land() {
    let world = World::with(EVERYTHING).await;
    for n in 0..30 {
        world.sim.insert("sys_script_include", json!({"name": format!("Old{n}"), "description": "old"}));
    }
    world.sim.record();
    let change = json!({"table": "sys_script_include", "query": "description=old", "values": {"active": false}});
    world.user("admin").call("update_record", change).await.ok();
    let sent: Vec<_> = world.sim.requests().into_iter().map(|request| request.path).collect();
    assert!(sent.len() <= 10, "{sent:#?}");
}
