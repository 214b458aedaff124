use serde_json::json;

use crate::{start, write};

#[test]
fn changes_to_code_are_captured_in_the_users_set_for_their_scope() {
    let sim = start();
    let (scope, set) = (sim.id("sys_scope", "Asset Loans"), sim.id("sys_update_set", "Loan reminders"));
    sim.insert("sys_user_preference", json!({"user": "admin", "name": "sys_update_set", "value": set}));
    let create = |query: &str| {
        let body = json!({"name": "Made", "script": "a < b", "sys_scope": scope});
        write(&sim, "admin", "POST", &format!("table/sys_script_include{query}"), body).result()
    };
    let captured = |made: &serde_json::Value| {
        sim.query("sys_update_xml", &format!("name={}", made["sys_update_name"].as_str().unwrap()))
    };

    let stray = create("");
    assert_eq!(stray["api_name"], "global.Made");
    assert_eq!(captured(&stray)[0]["update_set"], sim.id("sys_update_set", "Default"));

    let made = create(&format!("?sysparm_transaction_scope={scope}"));
    assert!(captured(&made)[0]["payload"].as_str().unwrap().contains("<script>a &lt; b</script>"));
    let file = format!("table/sys_script_include/{}", made["sys_id"].as_str().unwrap());
    for method in ["PATCH", "DELETE"] {
        assert_eq!(write(&sim, "admin", method, &file, json!({"script": "b"})).status, 403, "{method} from Global");
    }
    write(&sim, "admin", "DELETE", &format!("{file}?sysparm_transaction_scope={scope}"), json!({}));
    let rows = captured(&made);
    assert_eq!((rows.len(), &rows[0]["action"], &rows[0]["update_set"]), (1, &json!("DELETE"), &json!(set)));
    assert_eq!(sim.query("sys_update_version", &format!("source={set}^record_name=Made")).len(), 2);
}

#[test]
fn scripts_and_secrets_can_be_lost_without_a_word() {
    let sim = start();
    sim.switch(|switches| switches.script_writer_role_required = true);
    assert_eq!(
        write(&sim, "admin", "POST", "table/sys_script_fix", json!({"name": "n", "script": "x"})).result()["script"],
        ""
    );
    let secret = |path| write(&sim, "admin", "POST", path, json!({"password": "p"})).result()["password"].take();
    assert_eq!(
        [
            secret("table/sys_auth_profile_basic"),
            secret("table/sys_auth_profile_basic?sysparm_input_display_value=true")
        ],
        ["", "p"]
    );
}

#[test]
fn a_new_table_can_be_used_at_once() {
    let sim = start();
    write(&sim, "admin", "POST", "table/sys_db_object", json!({"name": "u_loan", "label": "Loan"})).result();
    write(&sim, "admin", "POST", "table/sys_dictionary", json!({"name": "u_loan", "element": "u_item"})).result();
    assert_eq!(write(&sim, "admin", "POST", "table/u_loan", json!({"u_item": "Laptop"})).result()["u_item"], "Laptop");
}
