use serde_json::json;

use super::DESK;
use crate::harness::{Machine, World};

const SITE: &str = "\u{feff}[incident]\r\nshow = [\"u_vendor_ticket\"]\r\nrequire = [\"u_vendor_ticket\"]\r\ndefaults = { u_business_unit = \"Retail\", impact = 2 }\r\n";

#[tokio::test]
async fn the_curated_lists_are_short_and_only_narrow() {
    let world = World::with(DESK).await;
    let desk = world.user("agent").at("/mcp/desk").tools().await;
    assert!(desk.len() <= 15 && json!(desk).to_string().len() <= 12_000, "{} bytes", json!(desk).to_string().len());
    for (path, count) in [("/mcp/employee", 18), ("/mcp/agent", 29)] {
        assert!(world.user("agent").at(path).tools().await.len() == count);
    }
    assert!(
        world
            .user("agent")
            .at("/mcp/employee")
            .call("get_ci_impact", json!({"ci": "db-01"}))
            .await
            .body
            .get("error")
            .is_some()
    );
    let names = world.replica(&[]).await.user("agent").at("/mcp/agent/readonly").tool_names().await;
    assert!(
        names.contains(&"list_incidents".into())
            && !names.contains(&"my_work".into())
            && !names.contains(&"create_incident".into())
    );
}

#[tokio::test]
async fn a_site_file_shows_requires_and_defaults_fields_and_says_so() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, SITE).unwrap();
    let [_, site] = World::both_profiles(&[("SNOWGATE_SITE_FILE", file.path().to_str().unwrap())]).await;
    let agent = site.user("agent");
    let tools = agent.tools().await;
    let description = |name: &str| tools.iter().find(|tool| tool["name"] == name).unwrap()["description"].to_string();
    assert!(
        description("create_incident").contains("u_vendor_ticket")
            && description("create_incident").contains("u_business_unit=Retail")
    );
    assert!(description("list_incidents").contains("also shows u_vendor_ticket"));

    let list = agent.call("list_incidents", json!({"query": "number=ICD003000002"})).await.ok();
    assert_eq!(list["records"][0]["u_vendor_ticket"], "V-88213");
    for confirm in [false, true] {
        let refused = agent.call("create_incident", json!({"short_description": "Fan", "confirm": confirm})).await;
        assert!(refused.error("E_INVALID_PARAMS").contains("u_vendor_ticket"));
    }
    let arguments = json!({"short_description": "Fan", "impact": 1, "values": {"u_vendor_ticket": "V-1"}});
    assert_eq!(agent.call("create_incident", arguments.clone()).await.ok()["values"]["u_business_unit"], "Retail");
    agent.confirm("create_incident", arguments).await.ok();
    let stored = &site.sim.query("incident", "short_description=Fan")[0];
    assert_eq!((&stored["u_business_unit"], &stored["impact"]), (&json!("retail"), &json!("1")));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_doctor_checks_the_site_file_and_a_broken_one_stops_the_start() {
    let ([standard, custom], file) = (World::both_profiles(&[]).await, tempfile::NamedTempFile::new().unwrap());
    let arguments = ["doctor", "--site-file", file.path().to_str().unwrap()];
    std::fs::write(&file, SITE).unwrap();
    Machine::with_token(&custom.sim, "admin").run(&arguments).ok();
    let report = Machine::with_token(&standard.sim, "admin").run(&arguments).stdout;
    assert!(report.contains("FAIL  site_incident") && report.contains("u_vendor_ticket"), "{report}");
    for (text, cause) in
        [("[incident]\nshows = []", "shows"), ("[incident]\nshow = [\"a^b\"]", "a^b"), ("[Incident]", "Incident")]
    {
        std::fs::write(&file, text).unwrap();
        Machine::with_token(&standard.sim, "admin").run(&arguments).fails(cause);
    }
}
