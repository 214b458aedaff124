//! References and choices.

use serde_json::json;

use super::{TABLE, matching, site, stored, write};
use crate::harness::{EVERYTHING, World};
use crate::itsm::column;

#[tokio::test]
async fn a_retired_choice_is_found_and_not_written() {
    let world = World::start().await;
    world.sim.update("incident", "INC0010002", json!({"close_code": "Solved (Permanently)"}));
    let agent = world.user("agent");
    for term in ["LIKESolved", "=Solved (Permanently)", "INDuplicate,solved (permanently)"] {
        let found = agent.call("list_incidents", json!({"query": format!("number=INC0010002^close_code{term}")})).await;
        assert_eq!(column(&found.ok()["records"], "number"), ["INC0010002"], "{term}");
    }
    let write = json!({"number": "INC0010003", "values": {"close_code": "Solved (Permanently)"}});
    agent.confirm("update_incident", write).await.error("E_INVALID_PARAMS");
    agent.call("list_incidents", json!({"query": "close_code=Solvd"})).await.error("E_INVALID_PARAMS");
}

#[tokio::test]
async fn a_typo_in_a_long_list_of_choices_gets_its_nearest_match() {
    let world = site().await;
    for label in (0..300).map(|index| format!("Colour {index}")).chain(["Turquoise".into()]) {
        world.sim.insert("sys_choice", json!({"name": TABLE, "element": "u_choice", "value": label, "label": label}));
    }
    let refused = write(&world.user("agent"), "Empty", json!({"u_choice": "Turqoise"})).await;
    assert!(refused.error("E_INVALID_PARAMS").contains("Turquoise") && refused.text().len() < 1_000);
}

#[tokio::test]
async fn a_reference_with_a_key_stores_the_key() {
    let world = World::with(EVERYTHING).await;
    let admin = world.user("admin");
    let values = json!({
        "name": "incident", "element": "u_owner", "column_label": "Owner", "internal_type": "reference",
        "reference": "sys_user",
    });
    admin.confirm("create_record", json!({"table": "sys_dictionary", "values": values})).await.ok();
    assert_eq!(world.sim.query("sys_dictionary", "element=u_owner")[0]["reference"], "sys_user");

    let server = world.sim.insert("cmdb_ci_server", json!({"name": "old-01"}));
    let retire = json!({"table": "cmdb_ci_server", "id": server, "values": {"life_cycle_stage": "end of life"}});
    assert_eq!(admin.confirm("update_record", retire).await.ok()["status"], "done");
    assert_eq!(world.sim.get("cmdb_ci", &server).unwrap()["life_cycle_stage"], "End of Life");
    let query = json!({"table": "cmdb_ci", "query": "life_cycle_stage=End of Life", "fields": ["name"]});
    let found = world.user("agent").call("query_records", query).await.ok();
    assert!(column(&found["records"], "name").contains(&"old-01".into()));
}

#[tokio::test]
async fn the_key_of_a_sites_own_reference_is_learned_from_a_link() {
    let world = site().await;
    let agent = world.user("agent");
    write(&agent, "Empty", json!({"u_keyed_reference": "Operational"})).await.ok();
    assert_eq!(stored(&world, "Empty", "u_keyed_reference"), "Operational");
    assert_eq!(matching(&agent, "u_keyed_reference!=Operational").await, ["Filled"]);
}

#[tokio::test]
async fn nobody_who_left_gets_a_ticket_and_their_old_ones_are_found() {
    let world = World::start().await;
    world.sim.insert("sys_user_group", json!({"name": "Old Helpdesk", "active": false}));
    let agent = world.user("agent");
    for (field, name) in [("assigned_to", "Robin Castell"), ("assignment_group", "Old Helpdesk")] {
        let refused = agent.confirm("update_incident", json!({"number": "INC0010002", field: name})).await;
        assert!(refused.is_error() && refused.text().contains("active"), "{}", refused.text());
        agent.call("list_incidents", json!({field: name})).await.ok();
    }
    let successor = world.sim.insert("sys_user_group", json!({"name": "Old Helpdesk", "active": true}));
    let unassigned = world.sim.insert("incident", json!({"short_description": "New"}));
    agent.confirm("update_incident", json!({"number": unassigned, "assignment_group": "Old Helpdesk"})).await.ok();
    assert_eq!(world.sim.get("incident", &unassigned).unwrap()["assignment_group"], successor);
}

#[tokio::test]
async fn a_tables_label_is_stored_as_its_name_and_a_typo_is_refused() {
    let world = site().await;
    let admin = world.user("admin");
    write(&admin, "Empty", json!({"u_table_name": "Change Request"})).await.ok();
    assert_eq!(stored(&world, "Empty", "u_table_name"), "change_request");
    for values in [json!({"u_table_name": "incidnet"}), json!({"u_field_name": "Assigned to"})] {
        assert!(write(&admin, "Empty", values).await.is_error());
    }
}
