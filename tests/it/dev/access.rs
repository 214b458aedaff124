use serde_json::{Value, json};

use super::{as_admin, each, mentions};
use crate::harness::User;

async fn check(admin: &User, user: &str, id: &str, fields: &[&str]) -> Value {
    admin.confirm("check_access", json!({"user": user, "id": id, "fields": fields})).await.ok()
}

fn blockers(result: &Value, operation: &str) -> Vec<String> {
    let blocks = |acl: &&Value| acl["operation"] == operation && acl["effect"] == "blocks";
    result["acls"]
        .as_array()
        .unwrap()
        .iter()
        .filter(blocks)
        .map(|acl| acl["url"].as_str().unwrap().rsplit('=').next().unwrap().into())
        .collect()
}

#[tokio::test]
async fn names_the_acl_that_keeps_a_user_from_editing_an_incident() {
    let (world, admin) = as_admin().await;
    let before = check(&admin, "agent", "INC0010001", &[]).await;
    assert_eq!(before["can"], json!({"read": true, "write": true, "create": true, "delete": false}));
    assert!(each(&before["acls"], "effect").contains(&"shadowed"));

    let deny = |more: Value| {
        let id = world
            .sim
            .insert("sys_security_acl", json!({"name": "task", "operation": "write", "decision_type": "deny"}));
        world.sim.update("sys_security_acl", &id, more);
        id
    };
    for (cause, reason) in [
        (json!({"condition": "priority!=1"}), "does not match priority!=1"),
        (json!({"script": "answer = current.assigned_to == gs.getUserID();", "advanced": false}), "its script says no"),
        (json!({"script": "missing()"}), "its script fails"),
        (json!({"applies_to": "category=database"}), "an empty rule denies"),
    ] {
        let id = deny(cause);
        let after = check(&admin, "agent", "INC0010001", &[]).await;
        assert_eq!((&after["can"]["write"], blockers(&after, "write")), (&json!(false), vec![id.clone()]));
        mentions(&after["why_not"]["write"], reason);
        world.sim.delete("sys_security_acl", &id);
    }
    deny(json!({"applies_to": "category=network"}));
    assert_eq!(check(&admin, "agent", "INC0010001", &[]).await["can"]["write"], true);
    mentions(&check(&admin, "agent", "INC0010005", &[]).await["why_not"]["write"], "stateNOT IN7,8");
}

#[tokio::test]
async fn explains_fields_and_causes_that_are_no_acl() {
    let (world, admin) = as_admin().await;
    let own = check(&admin, "employee", "INC0010002", &["Work notes", "urgency", "task_effective_number"]).await;
    assert_eq!(
        (&own["fields"]["work_notes"]["read"], &own["fields"]["urgency"]["write"]),
        (&json!(false), &json!(true))
    );
    mentions(&own["why_not"]["read work_notes"], "none of the roles itil");
    mentions(&own["why_not"]["write task_effective_number"], "read-only");
    mentions(&own["unwritable_fields"], "assigned_to");

    world.sim.insert("sys_script", json!({"collection": "incident", "action_query": true, "script": "if (!gs.hasRole('admin')) current.addQuery('category', 'network');"}));
    let hidden = check(&admin, "agent", "INC0010001", &[]).await;
    assert_eq!(hidden["can"]["read"], false);
    mentions(&hidden["why_not"]["read"], "before-query");
}

#[tokio::test]
async fn our_account_agrees_with_the_platform_for_every_demo_user() {
    let (_world, admin) = as_admin().await;
    for user in ["admin", "agent", "employee"] {
        for id in ["INC0010003", "CHG0030001", "RITM0010005"] {
            let result = check(&admin, user, id, &["work_notes", "state"]).await;
            assert!(!result["why_not"].to_string().contains("The platform"), "{user} {id}: {:#}", result["why_not"]);
        }
    }
}

#[tokio::test]
async fn impersonation_always_ends() {
    let (world, admin) = as_admin().await;
    check(&admin, "employee", "INC0010001", &[]).await;
    let log = world.sim.query("syslog", "source=Impersonate");
    assert_eq!(
        each(&log.into(), "message"),
        ["Impersonation start: employee by admin", "Impersonation end: admin by admin"]
    );
    assert_eq!(world.sim.open_sessions(), 0);
    let inactive = admin.confirm("check_access", json!({"user": "robin.former", "id": "INC0010001"})).await;
    assert!(inactive.error("E_INVALID_PARAMS").contains("inactive"));
}

#[tokio::test]
async fn without_scripts_it_lists_the_rules_and_gives_no_verdict() {
    let (world, admin) = as_admin().await;
    world.sim.switch(|switches| switches.ui_session_denied = Some(400));
    let result = check(&admin, "employee", "INC0010001", &[]).await;
    assert!(
        result["can"].is_null()
            && result["incomplete"]["can"].is_string()
            && each(&result["acls"], "roles").contains(&"itil")
    );
    world.user("agent").confirm("check_access", json!({"user": "employee", "id": "INC0010001"})).await.error("E_ACL");
}
