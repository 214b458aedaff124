//! `snowgate doctor` against the simulator: each check holds there, and each can fail.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use snowgate_sim::{Aggregate, Fault, Options, Profile, QueryDenial, Reply, Sim};

use crate::harness::{Machine, free_port};

type Statuses = BTreeMap<String, String>;

fn sim() -> Sim {
    Sim::start(Options::default()).unwrap()
}

fn examine(machine: &Machine, options: &[&str]) -> Statuses {
    let ran = machine.run(&[&["doctor", "--json"], options].concat());
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    assert_eq!(ran.code, i32::from(report["summary"]["failed"] != 0));
    let checks = report["checks"].as_array().unwrap().iter();
    let status = |check: &Value| {
        assert_eq!(check["fix"].is_string(), check["status"] == "failed" || check["status"] == "warning", "{check}");
        (check["check"].as_str().unwrap().into(), check["status"].as_str().unwrap().into())
    };
    checks.map(status).collect()
}

fn with<'a>(statuses: &'a Statuses, wanted: &str) -> Vec<&'a str> {
    statuses.iter().filter(|(_, status)| *status == wanted).map(|(name, _)| name.as_str()).collect()
}

/// Answers each list whose request holds `part` with these rows.
fn canned(sim: &Sim, part: &str, rows: Value) {
    sim.inject(Fault::Canned(Reply::json(200, &json!({"result": rows}))).on("GET", part).always());
}

#[test]
fn everything_holds_on_both_profiles_and_nothing_is_written_unasked() {
    for profile in [Profile::Standard, Profile::Custom] {
        let sim = Sim::start(Options { profile, ..Options::default() }).unwrap();
        sim.switch(|switches| switches.query_score = true);
        sim.record();
        let statuses = examine(&Machine::with_token(&sim, "admin"), &["--toolsets", "all"]);
        assert!(with(&statuses, "failed").is_empty() && with(&statuses, "warning").is_empty(), "{statuses:#?}");
        let lack_data = "tls count_includes_hidden approvals_script flow_steps version_payloads tag_entries short_links \
            workspace_lists";
        assert!(with(&statuses, "skipped").iter().all(|name| name.starts_with("table_") || lack_data.contains(name)));
        let may_write = |path: &str| path.starts_with("/api/") && !path.ends_with("/identifyreconcile/query");
        assert!(sim.requests().iter().all(|request| request.method == "GET" || !may_write(&request.path)));
    }
}

#[test]
fn tags_and_kept_filters_are_checked_where_there_are_some() {
    let sim = sim();
    let tag = sim.insert("label", json!({"name": "Urgent"}));
    sim.insert(
        "label_entry",
        json!({"label": tag, "table": "incident", "table_key": sim.id("incident", "INC0010001")}),
    );
    sim.insert("sys_tiny_url", json!({"tiny_url": "k1", "data": "sysparm_query=active%3Dtrue"}));
    sim.insert("sys_ux_list", json!({"table": "incident", "condition": "active=true"}));
    let statuses = |user: &str| {
        let statuses = examine(&Machine::with_token(&sim, user), &[]);
        ["tag_entries", "short_links", "workspace_lists"].map(|name| statuses[name].clone())
    };
    assert_eq!(statuses("admin"), ["ok"; 3]);
    assert_eq!(statuses("agent"), ["skipped"; 3]);
    for table in ["label_entry", "sys_tiny_url", "sys_ux_list"] {
        canned(&sim, table, json!([{"sys_id": tag}]));
    }
    assert_eq!(statuses("admin"), ["warning"; 3]);
}

#[test]
fn a_desk_without_its_plugins_and_a_caller_without_rights_get_warnings() {
    let sim = sim();
    for query in ["element=major_incident_state", "name=kb_feedback^element=reason", "name=cmdb_ci_outage^element=type"]
    {
        sim.delete("sys_dictionary", sim.query("sys_dictionary", query)[0]["sys_id"].as_str().unwrap());
    }
    sim.inject(Fault::Canned(Reply::error(403, "User Not Authorized", None)).on("POST", "identifyreconcile"));
    sim.protect("incident.state", "");
    let statuses = examine(&Machine::with_token(&sim, "agent"), &["--toolsets", "desk", "--test-writes"]);
    for name in ["major_incidents", "outage_types", "article_feedback", "identification_api", "caller_moves"] {
        assert_eq!(statuses[name], "warning", "{name}");
    }
    assert_eq!(statuses["mention_in_note"], "ok");
}

#[test]
fn what_is_meant_to_be_closed_to_a_user_with_no_role_is_no_warning() {
    let sim = sim();
    sim.switch(|switches| switches.query_score = true);
    let statuses = examine(&Machine::with_token(&sim, "employee"), &["--toolsets", "itsm"]);
    assert_eq!(with(&statuses, "failed"), [""; 0]);
    assert_eq!(with(&statuses, "warning"), [""; 0]);
    assert_eq!([&statuses["table_change_request"], &statuses["count_includes_hidden"]], ["skipped", "ok"]);
    assert!(!statuses.contains_key("table_sys_dictionary"));
}

#[test]
fn the_report_begins_with_what_needs_doing() {
    let sim = sim();
    sim.switch(|switches| switches.aggregate = Aggregate::Forbidden);
    sim.inject(Fault::Canned(Reply::html(200, "Wait")).on("GET", "table/problem").always());
    let report = Machine::with_token(&sim, "agent").run(&["doctor"]).stdout;
    let order = [" failed, ", "FAIL  ", "Expected: ", "Found: ", "To do: ", "WARN  aggregate_api", "skip  ", "ok    "];
    let places = order.map(|part| report.find(part).unwrap_or_else(|| panic!("no {part} in {report}")));
    assert!(places.is_sorted(), "{report}");
}

#[test]
fn the_json_report_names_no_instance_user_or_record() {
    let sim = sim();
    let complaint = json!({"error": {"message": "Payroll is closed to agent.sydney"}});
    sim.inject(Fault::Canned(Reply::json(403, &complaint)).on("GET", "/table/problem"));
    let machine = Machine::with_token(&sim, "agent.sydney");
    let report = machine.run(&["doctor", "--json"]).ok();
    for private in ["Payroll", "sydney", "Sydney", "127.0.0.1", "INC00", "demo-"] {
        assert!(report.contains("E_ACL") && !report.contains(private), "{private} in {report}");
    }
    assert!(machine.run(&["doctor"]).ok().contains("agent.sydney"));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_stops_at_the_first_thing_that_bars_the_way() {
    let sim = sim();
    let at = |url: &str| Machine::new().env("SERVICENOW_INSTANCE_URL", url);
    let last = |machine: Machine, options: &[&str]| {
        let statuses = examine(&machine, options);
        assert!(statuses.len() <= 5, "{statuses:?}");
        with(&statuses, "failed").join(",")
    };
    assert_eq!(last(at(&format!("http://127.0.0.1:{}", free_port())), &[]), "reachable");
    let (secure, authority) = crate::network::behind_tls(sim.url()).await;
    assert_eq!(last(at(&secure), &[]), "tls");
    assert_eq!(last(at(&secure), &["--ca-file", authority.path().to_str().unwrap()]), "sign_in");
    assert_eq!(last(at(sim.url()).env("SERVICENOW_TOKEN", "expired"), &[]), "sign_in");
    assert_eq!(last(at(sim.url()).env("SNOWGATE_AUTH", "broker"), &["--gateway"]), "gateway_settings");
    sim.inject(Fault::Hibernate);
    assert_eq!(last(Machine::with_token(&sim, "admin"), &[]), "rest_api");
}

#[test]
fn each_switch_of_the_simulator_trips_its_check() {
    let sim = sim();
    sim.switch(|switches| {
        (switches.current_user_denied, switches.ui_meta_denied) = (Some(401), Some(403));
        (switches.table_list_denied, switches.cmdb_api_denied) = (Some(400), Some(403));
        (switches.no_text_index, switches.no_total_count) = (true, true);
        (switches.ignore_supplied_sys_id, switches.no_journals_in_echo) = (true, true);
        (switches.aggregate, switches.query_score) = (Aggregate::Forbidden, false);
    });
    sim.hide("problem.workaround", "");
    let statuses = examine(&Machine::with_token(&sim, "agent"), &["--test-writes"]);
    let tripped = "current_user_api schema_api table_list_api cmdb_api incident_text_index knowledge_text_index row_count \
                   own_sys_id note_in_reply search_relevance aggregate_api table_problem";
    tripped.split(' ').for_each(|name| assert_eq!(statuses[name], "warning", "{name}"));
}

#[test]
fn a_missing_right_to_filter_shows_however_the_instance_refuses() {
    let sim = sim();
    sim.require_role("query_range", "incident.short_description", "", "admin");
    for denial in [QueryDenial::Forbidden, QueryDenial::NoRows, QueryDenial::DropTerm] {
        sim.switch(|switches| switches.query_denial = denial);
        assert_eq!(with(&examine(&Machine::with_token(&sim, "agent"), &[]), "failed"), ["query_rights"], "{denial:?}");
    }
}

#[test]
fn an_instance_that_behaves_otherwise_trips_each_assumption() {
    let sim = sim();
    let id = sim.id("incident", "INC0010001");
    let odd = json!({
        "sys_id": id, "short_description": "unheardof", "state": "New", "caller_id": "someone", "impact": "1", "urgency": "1", "priority": "4",
        "sys_created_on": {"value": "2001-01-01 00:00:00", "display_value": "2001-01-01 00:07:00"},
        "comments": {"value": "", "display_value": "A note with no header"},
    });
    canned(&sim, "caller_id.name", json!([odd]));
    let group = json!({"field": "sys_created_on", "value": "2000-12-31 16:00:00"});
    canned(&sim, "group_by=sys_created_on", json!([{"stats": {"count": "1"}, "groupby_fields": [group]}]));
    for part in ["^^", "^NQ", "ORDERBYresolved_at", "typeSTARTSWITH", "javascript:", "321=unheardof"] {
        canned(&sim, part, json!([]));
    }
    canned(&sim, "sys_idISEMPTY", json!([{"sys_id": id}]));
    canned(&sim, "sys_id>=", json!([{"sys_id": id}, {"sys_id": "0"}]));
    let uncounted = Reply::json(200, &json!({"result": []})).header("X-Total-Count", "0");
    sim.inject(Fault::Canned(uncounted).on("GET", "sysparm_query=sys_idISNOTEMPTY"));
    let statuses = examine(&Machine::with_token(&sim, "admin"), &[]);
    let failed = "both_values caret_escape count_includes_hidden dot_walk empty_match empty_sorts_first id_order journal_format query_union utc_times \
                  group_by_time relation_by_name search_finds";
    failed.split(' ').for_each(|name| assert_eq!(statuses[name], "failed", "{name}"));
    assert_eq!([&statuses["time_zone"], &statuses["priority_matrix"], &statuses["user_script"]], ["warning"; 3]);
}

#[test]
fn test_writes_touch_one_record_of_their_own_and_obey_the_gate() {
    let sim = Sim::start(Options { profile: Profile::Custom, ..Options::default() }).unwrap();
    let machine = Machine::with_token(&sim, "agent");
    machine.run(&["doctor", "--test-writes", "--read-only"]).fails("SNOWGATE_READ_ONLY turns off");
    let before = sim.query("incident", "");
    let statuses = examine(&machine, &["--test-writes", "u_business_unit=retail"]);
    for name in ["create", "own_sys_id", "twins_collide", "note_in_reply", "version_rises", "clean_up"] {
        assert_eq!(statuses[name], "ok", "{name}");
    }
    let changed: Vec<_> = sim.query("incident", "").into_iter().filter(|row| !before.contains(row)).collect();
    assert_eq!((changed.len(), &changed[0]["state"]), (1, &json!("8")));

    let answer = |status: u16, body: Value| Fault::Canned(Reply::json(status, &body));
    sim.inject(answer(403, json!({"error": {"message": "Duplicate"}})).on("POST", "/incident").skip(1));
    sim.inject(answer(200, json!({"result": {"sys_mod_count": "0", "state": "1"}})).on("PATCH", "/incident").always());
    let statuses = examine(&machine, &["--test-writes", "u_business_unit=retail"]);
    assert_eq!(
        ["twins_collide", "version_rises", "clean_up"].map(|name| &statuses[name]),
        ["warning", "failed", "warning"]
    );
    sim.require_role("create", "incident", "", "admin");
    assert_eq!(with(&examine(&machine, &["--test-writes"]), "failed"), ["create"]);
}

#[test]
fn the_developer_checks_can_each_hold_and_fail() {
    let sim = sim();
    let step = sim.insert("sys_hub_action_instance_v2", json!({"values": "H4sIAAAAAAACA4uOBQApu0wNAgAAAA=="}));
    let version =
        sim.insert("sys_update_version", json!({"payload": "<record_update><t><a>1</a></t></record_update>"}));
    let names = ["scripts", "acl_account", "cicd_api", "flow_steps", "version_payloads", "table_sys_flow_log"];
    let statuses = || {
        let statuses = examine(&Machine::with_token(&sim, "admin"), &["--toolsets", "dev"]);
        names.map(|name| statuses[name].clone())
    };
    assert_eq!(statuses(), ["ok"; 6]);

    let page = "Script completed in scope global: script<PRE>Another format<BR/></PRE>";
    sim.inject(Fault::Canned(Reply::html(200, page)).on("POST", "/sys.scripts.do").always());
    sim.inject(
        Fault::Canned(Reply::error(400, "Requested URI does not represent any resource", None)).on("GET", "sn_cicd"),
    );
    sim.update("sys_hub_action_instance_v2", &step, json!({"values": "packed otherwise"}));
    sim.update("sys_update_version", &version, json!({"payload": "{}"}));
    sim.delete(
        "sys_dictionary",
        sim.query("sys_dictionary", "name=sys_flow_log^element=action")[0]["sys_id"].as_str().unwrap(),
    );
    assert_eq!(statuses(), ["warning", "failed", "warning", "warning", "warning", "warning"]);
}

#[test]
fn the_catalog_and_attachment_checks_can_fail() {
    let sim = sim();
    canned(&sim, "sysparm_text", json!([]));
    canned(&sim, "ref_sc_req_item", json!([{"sysapproval.number": "RITM1"}]));
    sim.update("sys_attachment", "checkout.log", json!({"hash": "of something else"}));
    let statuses = examine(&Machine::with_token(&sim, "agent"), &["--toolsets", "desk"]);
    assert_eq!(["catalog_api", "approval_subject", "attachment_hash"].map(|name| &statuses[name]), ["warning"; 3]);
}

#[test]
fn the_page_on_servicenow_names_only_checks_that_exist() {
    let page = std::fs::read_to_string("docs/reference/servicenow.md").unwrap();
    let files = std::fs::read_dir("src/doctor").unwrap();
    let code: String = files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect();
    let rows = page.lines().filter(|line| line.matches('|').count() == 5);
    let named: Vec<_> = rows.flat_map(|row| row.split('|').nth(4).unwrap().split('`').skip(1).step_by(2)).collect();
    assert!(named.len() > 20);
    for name in named {
        assert!(code.contains(&format!("\"{}\"", name.trim_start_matches("table_"))), "{name}");
    }
}

#[test]
fn what_a_desk_s_reads_assume_is_checked() {
    let sim = sim();
    let machine = Machine::with_token(&sim, "agent");
    let names = [
        "child_fields",
        "sla_types",
        "approvals_script",
        "field_history",
        "on_call_api",
        "blackout_repeats",
        "free_slots_api",
    ];
    let statuses = || {
        let all = examine(&machine, &["--toolsets", "desk"]);
        names.map(|name| all[name].clone())
    };
    assert_eq!(statuses(), ["ok"; 7]);
    sim.switch(|switches| (switches.on_call_denied, switches.ui_session_denied) = (Some(400), Some(403)));
    sim.hide("contract_sla", "");
    sim.update("cmn_schedule_span", "Stocktake", json!({"repeat_type": "specific", "start_date_time": "-1d"}));
    for field in ["ref_incident.caller_id", "approver"] {
        sim.inject(Fault::DropTerm(field.into()).on("GET", field).always());
    }
    sim.inject(Fault::Canned(Reply::error(403, "User Not Authorized", None)).on("GET", "/schedule?").always());
    assert_eq!(statuses(), ["warning"; 7]);
}
