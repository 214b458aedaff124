use serde_json::{Value, json};
use snowgate_sim::{Fault, Sim};

use super::{as_admin, each, edit, mentions};
use crate::harness::{EVERYTHING, World};

const TEST: &str = "Priority follows impact and urgency";

type Plant<'a> = &'a dyn Fn(&Sim);

#[tokio::test]
async fn says_why_a_requested_item_sent_no_approval_mail() {
    let notification =
        |fields: Value| move |sim: &Sim| sim.update("sysevent_email_action", "Approval request", fields.clone());
    let approver = |fields: Value| move |sim: &Sim| sim.update("sys_user", "dana.whitfield", fields.clone());
    let causes: [(Plant, &str, &str); 11] = [
        (&|_| {}, "requested", "sent to dana.whitfield@example.com"),
        (&notification(json!({"active": false})), "requested", "the notification is inactive"),
        (
            &notification(json!({"condition": "source_table=change_request^EQ"})),
            "requested",
            "does not now match its condition",
        ),
        (
            &notification(json!({"event_name": "approval.requested"})),
            "requested",
            "there is no event approval.requested",
        ),
        (&notification(json!({"recipient_fields": ""})), "requested", "has no recipients"),
        (&notification(json!({"recipient_fields": "", "recipient_users": "admin"})), "requested", "caused the event"),
        (&approver(json!({"email": ""})), "requested", "Dana Whitfield has no e-mail address"),
        (&approver(json!({"notification": 1})), "requested", "Dana Whitfield has notifications disabled"),
        (
            &|sim| sim.update("sys_properties", "glide.email.smtp.active", json!({"value": "false"})),
            "requested",
            "Sending is turned off",
        ),
        (&|_| {}, "not requested", "No approval has been requested yet"),
        (&|_| {}, "", "has no approvals"),
    ];
    for (index, (plant, state, reason)) in causes.iter().enumerate() {
        let (world, admin) = as_admin().await;
        let sim = &world.sim;
        plant(sim);
        let item = sim.insert("sc_req_item", json!({"number": "RITM0020001"}));
        if !state.is_empty() {
            let approval = json!({"sysapproval": item, "approver": sim.id("sys_user", "dana.whitfield"), "state": state, "source_table": "sc_req_item"});
            edit(sim, "admin", "POST", "sysapproval_approver", approval).await;
        }
        let trace = admin.call("email_trace", json!({"id": "RITM0020001"})).await.ok();
        mentions(&trace, reason);
        for (_, _, other) in causes.iter().filter(|(_, _, other)| other != reason) {
            assert!(!trace.to_string().contains(other), "cause {index} also says {other}: {trace:#}");
        }
        assert_eq!(sim.query("sys_email", "type=sent").len(), usize::from(index == 0));
        world.user("agent").call("email_trace", json!({"id": "RITM0020001"})).await.error("E_ACL");
    }
}

#[tokio::test]
async fn says_why_a_flow_is_stuck() {
    let (world, admin) = as_admin().await;
    let sim = &world.sim;
    let run = async || admin.call("flow_executions", json!({"id": "RITM0010005"})).await.ok()["records"][0].clone();
    sim.update("sys_flow_context", "Fulfil folder access", json!({"sys_created_on": "-12d"}));
    sim.update("sys_user", "dana.whitfield", json!({"active": false}));
    mentions(&run().await["finding"], "approval by Dana Whitfield, who is inactive");

    sim.update(
        "sys_flow_context",
        "Fulfil folder access",
        json!({"state": "ERROR", "error_message": "Folder not found"}),
    );
    sim.insert(
        "sys_flow_log",
        json!({"context": "Fulfil folder access", "level": 2, "action": "Grant access", "message": "404"}),
    );
    let failed = run().await;
    assert_eq!(
        (&failed["finding"], each(&failed["logs"], "action")),
        (&json!("It failed: Folder not found"), vec!["Grant access"])
    );

    let by_flow = admin.call("flow_executions", json!({"flow": "Order hardware", "state": "error"})).await.ok();
    assert_eq!(each(&by_flow["records"], "error_message"), ["The supplier's API answered 401"]);
}

fn set_step(sim: &Sim, step: u8, script: &str) {
    let value = sim.query("sys_variable_value", &format!("document_keyENDSWITH0{step}")).remove(0);
    sim.update("sys_variable_value", value["sys_id"].as_str().unwrap(), json!({"value": script}));
}

#[tokio::test]
async fn says_which_step_of_a_test_fails() {
    let (world, admin) = as_admin().await;
    let run = async || admin.confirm("run_atf", json!({"test": TEST})).await.ok();
    assert_eq!(run().await["passed"], true);

    set_step(&world.sim, 2, "assertEqual({name: 'group', shouldbe: 'Database', value: 'none'});");
    let failed = run().await;
    assert_eq!(
        (&failed["passed"], each(&failed["tests"][0]["steps"], "status")),
        (&json!(false), vec!["success", "failure"])
    );
    mentions(&failed["tests"][0]["steps"][1], "should have been Database");

    // This time on a release with no route for one test.
    world.sim.switch(|switches| switches.no_single_test_api = true);
    set_step(&world.sim, 1, "missing();");
    assert_eq!(each(&run().await["tests"][0]["steps"], "status"), ["error", "skipped"]);

    world.sim.update("sys_properties", "sn_atf.runner.enabled", json!({"value": "false"}));
    assert!(
        admin
            .confirm("run_atf", json!({"test": TEST}))
            .await
            .error("E_COMMAND_FAILED")
            .contains("sn_atf.runner.enabled")
    );
}

#[tokio::test]
async fn a_suite_runs_with_its_children() {
    let (world, admin) = as_admin().await;
    world.sim.insert("sys_atf_test_suite", json!({"name": "Child", "parent": "Incident basics"}));
    world.sim.insert("sys_atf_test", json!({"name": "In the UI"}));
    world.sim.insert("sys_atf_step", json!({"test": "In the UI", "display_name": "Open a form"}));
    world.sim.insert("sys_atf_test_suite_test", json!({"test_suite": "Child", "test": "In the UI"}));
    let ran = admin.confirm("run_atf", json!({"suite": "Incident basics"})).await.ok();
    assert_eq!(
        (each(&ran["tests"], "test"), &ran["counts"]),
        (vec!["In the UI", TEST], &json!({"error": 1, "success": 1}))
    );
}

#[tokio::test]
async fn a_long_run_is_started_once_and_any_replica_can_finish_it() {
    let world = World::with(&[EVERYTHING, &[("SNOWGATE_CALL_TIMEOUT", "2")]].concat()).await;
    world.sim.switch(|switches| switches.jobs_paused = true);
    world.sim.inject(Fault::DisconnectAfter.on("POST", "/sn_cicd/"));
    let start = async || world.user("admin").confirm("run_atf", json!({"test": TEST})).await.ok();
    let (first, second) = (start().await, start().await);
    assert_eq!((&first["status"], &first["progress_id"]), (&json!("pending"), &second["progress_id"]));

    world.sim.switch(|switches| switches.jobs_paused = false);
    let replica = world.replica(EVERYTHING).await;
    let finished = replica.user("admin").call("run_atf", json!({"progress_id": first["progress_id"]})).await.ok();
    assert_eq!((&finished["passed"], world.sim.query("sys_execution_tracker", "").len()), (&json!(true), 1));
}
