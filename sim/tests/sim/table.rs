use std::collections::HashSet;

use serde_json::json;
use snowgate_sim::{Options, Scale, Sim};

use crate::{get, request, send, start, start_custom, write};

#[test]
fn the_window_is_cut_before_acls_and_the_count_includes_hidden_rows() {
    let sim = start();
    let page = |offset| {
        get(
            &sim,
            "employee",
            "table/incident",
            &[("query", "numberSTARTSWITHINC001000^ORDERBYnumber"), ("limit", "2"), ("offset", offset)],
        )
    };
    assert_eq!(page("0").column("number"), ["INC0010001", "INC0010002"]);
    assert!(page("2").column("number").is_empty());
    assert_eq!(page("2").header("x-total-count"), Some("9"));
    assert!(page("0").header("link").unwrap().contains("sysparm_offset=-2>;rel=\"prev\""));
    assert!(!page("8").header("link").unwrap().contains("next"));
    assert_eq!(get(&sim, "employee", &format!("table/incident/{}", sim.id("incident", "INC0010003")), &[]).status, 404);
    assert_eq!(get(&sim, "employee", "table/change_request", &[]).status, 403);
}

#[test]
fn ties_change_places_between_pages_unless_sys_id_breaks_them() {
    let sim = start();
    let distinct = |query| {
        let page = |offset| {
            get(
                &sim,
                "agent",
                "table/incident",
                &[("query", query), ("fields", "sys_id"), ("limit", "50"), ("offset", offset)],
            )
        };
        ["0", "50", "100"].into_iter().flat_map(|offset| page(offset).column("sys_id")).collect::<HashSet<_>>().len()
    };
    assert!(distinct("ORDERBYactive") < 150);
    assert_eq!(distinct("ORDERBYactive^ORDERBYsys_id"), 150);
}

#[test]
fn versions_and_long_queries_have_their_own_statuses() {
    let sim = start();
    let status = |path, query: &str| get(&sim, "agent", path, &[("query", query), ("limit", "1")]).status;
    assert_eq!((status("v1/table/incident", "number=0"), status("v2/table/incident", "number=0")), (404, 200));
    assert_eq!(status("table/incident", &format!("number!={}", "x".repeat(3_000))), 400);
    assert_eq!(status("table/incident", &"x".repeat(8_300)), 414);
    assert_eq!((status("table/nothing", ""), status("nothing", "")), (400, 400));
}

#[test]
fn a_cookie_binds_a_request_to_the_earlier_session() {
    let sim = start();
    let first = get(&sim, "agent", "ui/user/current_user", &[]);
    let cookies =
        first.headers.get_all("set-cookie").iter().map(|cookie| cookie.to_str().unwrap().split(';').next().unwrap());
    let second = request(&sim, "GET", "/api/now/ui/user/current_user").bearer_auth("demo-employee");
    assert_eq!(send(second.header("cookie", cookies.collect::<Vec<_>>().join("; "))).result()["user_name"], "agent");
}

#[test]
fn journals_follow_the_readers_zone_format_language_and_rights() {
    let sim = start_custom();
    let entry = |at| json!([{"by": "agent", "at": at, "text": "Text"}]);
    let id = sim.insert("incident", json!({"caller_id": "employee", "work_notes": entry("2026-01-31 23:30:00"), "comments": entry("2026-01-31 23:00:00")}));
    let read = |user| get(&sim, user, &format!("table/incident/{id}"), &[("display_value", "all")]).result();
    assert_eq!(
        read("agent")["work_notes"],
        json!({"display_value": "2026-01-31 15:30:00 - Alex Rivera (Work notes)\nText\n\n", "value": ""})
    );
    assert_eq!(
        read("agent.sydney")["work_notes"]["display_value"],
        "01/02/2026 10:30:00 - Alex Rivera (Work notes)\nText\n\n"
    );
    assert_eq!(
        read("agent.berlin")["work_notes"]["display_value"],
        "01.02.2026 00:30:00 - Alex Rivera (Arbeitsnotizen)\nText\n\n"
    );
    assert!(read("employee").get("work_notes").is_none());
    assert_eq!(
        read("employee")["comments_and_work_notes"]["display_value"],
        "2026-01-31 23:00:00 - Alex Rivera (Additional comments)\nText\n\n"
    );
    assert_eq!(get(&sim, "agent", "table/sys_journal_field", &[]).result(), json!([]));
}

#[test]
fn a_write_skips_cuts_and_overrules_without_a_word() {
    let sim = start();
    let body = json!({"short_description": "x".repeat(200), "priority": 1, "urgency": 1, "impact": 1, "category": "made up", "nonsense": 1, "work_notes": "n", "sys_created_by": "x"});
    let made = write(&sim, "employee", "POST", "table/incident", body).result();
    let fields = ["priority", "impact", "category", "sys_created_by", "sys_mod_count"].map(|field| made[field].clone());
    assert_eq!(fields, ["3", "3", "made up", "employee", "0"]);
    assert_eq!(made["short_description"].as_str().unwrap().len(), 160);
    assert!(sim.journal("incident", made["sys_id"].as_str().unwrap(), "work_notes").is_empty());

    let path = format!("table/incident/{}", made["sys_id"].as_str().unwrap());
    assert_eq!(
        write(&sim, "agent", "PUT", &path, json!({"urgency": "1", "category": ""})).result()["sys_mod_count"],
        "0"
    );
    let refused = write(&sim, "agent", "PATCH", &path, json!({"state": 6})).json();
    assert!(refused["error"]["detail"].as_str().unwrap().ends_with("mandatory: Resolution code, Close notes"));
    let resolved =
        write(&sim, "agent", "PATCH", &path, json!({"state": 6, "close_code": "Duplicate", "close_notes": "n"}))
            .result();
    assert_eq!([&resolved["active"], &resolved["incident_state"], &resolved["sys_mod_count"]], ["true", "6", "1"]);
    assert_eq!(write(&sim, "agent", "DELETE", &path, json!({})).status, 403);
    assert_eq!(write(&sim, "admin", "DELETE", &path, json!({})).status, 204);
}

#[test]
fn a_supplied_sys_id_collides_unless_it_is_ignored() {
    let sim = start();
    let insert = || write(&sim, "agent", "POST", "table/incident", json!({"sys_id": "a".repeat(32)}));
    assert_eq!(insert().result()["sys_id"], "a".repeat(32));
    assert!(insert().text.contains("Error during insert of incident"));
    sim.switch(|switches| switches.ignore_supplied_sys_id = true);
    assert_ne!(insert().result()["sys_id"], "a".repeat(32));
}

#[test]
fn the_customised_site_has_its_own_numbers_and_mandatory_field() {
    let sim = start_custom();
    assert!(write(&sim, "agent", "POST", "table/incident", json!({})).text.contains("mandatory: Business unit"));
    // The refused insert has used up a number.
    assert_eq!(
        write(&sim, "agent", "POST", "table/incident", json!({"u_business_unit": "retail"})).result()["number"],
        "ICD003000102"
    );
}

#[test]
fn a_generated_instance_follows_its_seed_and_pages_by_key() {
    let generate =
        |seed| Sim::start(Options { generate: Some(Scale { incidents: 1_000, seed }), ..Options::default() }).unwrap();
    let (sim, same, other) = (generate(1), generate(1), generate(2));
    assert!(sim.hub() == same.hub() && sim.hub() != other.hub());
    assert!(sim.query("cmdb_rel_ci", &format!("child={}", sim.hub().unwrap())).len() > 1_200);
    for planted in sim.planted() {
        let time = |table, number, field: &str| sim.get(table, number).unwrap()[field].as_str().unwrap().to_owned();
        assert!(time("change_request", &planted.cause, "work_end") < time("incident", &planted.incident, "opened_at"));
        assert!(
            time("change_request", &planted.cause, "end_date")
                < time("change_request", &planted.innocent_change, "end_date")
        );
    }
    let mut ids = vec![String::new()];
    loop {
        let query = format!("sys_id>{}^ORDERBYsys_id", ids.last().unwrap());
        let page = get(
            &sim,
            "agent",
            "table/task",
            &[("query", &query), ("fields", "sys_id"), ("limit", "400"), ("no_count", "true")],
        )
        .column("sys_id");
        if page.is_empty() {
            break;
        }
        ids.extend(page);
    }
    assert!(ids.is_sorted());
    assert_eq!(ids.len() - 1, sim.query("task", "").len());
}
