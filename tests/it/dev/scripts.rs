use serde_json::json;
use snowgate_sim::Fault;

use super::{as_admin, mentions};
use crate::harness::World;

const INSERT: &str = "var p = new GlideRecord('problem'); p.short_description = 'Scripted'; p.insert();";

#[tokio::test]
async fn a_script_runs_once_confirmed_and_is_recorded_for_rollback() {
    let (world, admin) = as_admin().await;
    let script = json!({"script": format!("{INSERT} gs.info('a < b & \"c\"\\n<BR/>Script execution error: no'); gs.print('é')")});
    assert_eq!(admin.call("run_script", script.clone()).await.ok()["status"], "preview");
    assert!(world.sim.query("problem", "short_description=Scripted").is_empty());

    let ran = admin.confirm("run_script", script).await.ok();
    assert_eq!(
        [&ran["status"], &ran["scope"], &ran["output"]],
        ["done", "global", "a < b & \"c\"\n<BR/>Script execution error: no\né"]
    );
    let history = &world.sim.query("sys_script_execution_history", "rollback_contextISNOTEMPTY")[0];
    assert!(ran["url"].as_str().unwrap().ends_with(history["sys_id"].as_str().unwrap()));
    assert_eq!((world.sim.query("problem", "short_description=Scripted").len(), world.sim.open_sessions()), (1, 0));
}

#[tokio::test]
async fn a_script_that_fails_is_an_error_with_its_line_and_output() {
    let (_world, admin) = as_admin().await;
    for (script, line, output) in
        [("gs.info('so far');\n\nmissing();", 3, json!("so far")), ("gs.info(1);\nlet a = 1;", 2, json!(null))]
    {
        let failed = admin.confirm("run_script", json!({"script": script})).await;
        assert!(failed.error("E_COMMAND_FAILED").contains(&format!("at line {line}")));
        assert_eq!(failed.json()["error"]["output"], output);
    }
    assert!(
        admin.confirm("run_script", json!({"script": "throw 'Mine'"})).await.error("E_COMMAND_FAILED").contains("Mine")
    );
    let long = admin.confirm("run_script", json!({"script": "gs.info(new Array(90000).join('x')); missing()"})).await;
    assert!(long.text().len() < 50_000 && long.json()["error"]["incomplete"]["output"].is_string());
}

#[tokio::test]
async fn a_scope_is_resolved_and_never_silently_global() {
    let (_world, admin) = as_admin().await;
    let run = async |scope| {
        admin
            .confirm(
                "run_script",
                json!({"script": "const n = new LoanUtils().days(); gs.info(`${n}`)", "scope": scope}),
            )
            .await
    };
    let ran = run("Asset Loans").await.ok();
    assert_eq!([&ran["scope"], &ran["output"]], ["x_acme_loans", "14"]);
    run("x_acme_loan").await.error("E_NOT_FOUND");
    assert!(run("x_vend_connect").await.error("E_ACL").contains("not run"));
}

#[tokio::test]
async fn a_script_is_never_sent_twice() {
    for (fault, runs) in [(Fault::DisconnectAfter, 1), (Fault::ErrorAfterCommit, 1), (Fault::BadGateway, 0)] {
        let (world, admin) = as_admin().await;
        world.sim.inject(fault.on("POST", "/sys.scripts.do"));
        assert!(
            admin
                .confirm("run_script", json!({"script": INSERT}))
                .await
                .error("E_OUTCOME_UNKNOWN")
                .contains("Do not send it again")
        );
        assert_eq!(world.sim.query("problem", "short_description=Scripted").len(), runs);
    }
}

#[tokio::test]
async fn a_script_needs_the_role_a_session_and_the_gate() {
    let (world, admin) = as_admin().await;
    let script = json!({"script": INSERT});
    assert!(world.user("agent").confirm("run_script", script.clone()).await.error("E_ACL").contains("role"));
    world.sim.switch(|switches| switches.ui_session_denied = Some(403));
    assert!(admin.confirm("run_script", script.clone()).await.error("E_ACL").contains("no UI session"));
    assert!(world.sim.query("problem", "short_description=Scripted").is_empty());

    let gateway = World::with(&[("SNOWGATE_TOOLSETS", "dev,update_sets")]).await;
    let shared = gateway.user("admin").tool_names().await;
    mentions(&json!(shared), "check_access");
    assert!(!shared.iter().any(|name| ["run_script", "commit_update_set", "compare_records"].contains(&name.as_str())));
}
