use serde_json::json;
use snowgate_sim::{QueryDenial, Sim};

use crate::{get, start};

/// Three incidents, which the queries of a test are limited to.
fn scene() -> Sim {
    let sim = start();
    for fields in [
        json!({"number": "A", "short_description": "Zebra printer x^y", "state": 1, "assigned_to": "agent", "opened_at": "2026-01-01 23:30:00", "cmdb_ci": "db-01", "reopen_count": 10}),
        json!({"number": "B", "short_description": "Okapi printers", "description": "zebra", "state": 2, "assigned_to": "pat.lee", "opened_at": "-2h", "cmdb_ci": "CRM", "reopen_count": 9}),
        json!({"number": "C", "short_description": "Tapir", "state": 7, "opened_at": "-3d", "comments": "quokka", "due_date": "-1d"}),
    ] {
        let id = sim.insert("incident", fields);
        sim.update("incident", &id, json!({"correlation_id": "scene"}));
    }
    sim
}

fn found_by(sim: &Sim, user: &str, query: &str) -> String {
    let numbers = get(sim, user, "table/incident", &[("query", query), ("fields", "number")]).column("number");
    numbers.into_iter().filter(|number| number.len() == 1).collect()
}

#[test]
fn each_term_has_the_outcome_measured_on_real_instances() {
    let sim = scene();
    let dropped = [
        "assignedto=x",
        "State=1",
        "watch_list.name=x",
        "numberNOTLIKEA",
        "stateBETWEEN1",
        "opened_atON2026-01-01",
        "numberLIKE",
        "numberNOT IN",
        "GROUPBYstate",
        "ORDERBYnothing",
        "number=javascript:evil()",
        "opened_at>soon",
    ];
    let no_rows = [
        "state=New",
        "state!=New",
        "assigned_to=Alex Rivera",
        "stateIN",
        "state<>1",
        "stateLIKE1",
        "stateVALCHANGES",
        "123TEXTQUERY321=",
        "state=1^OR123TEXTQUERY321=tapir",
        "opened_atRELATIVEGT@day@ago@9",
        "opened_at<soon",
        "opened_at=soon",
    ];
    let others = [
        ("state=1^ORstate=2^numberINb,c", "B"),
        ("state=1^NQstate=2^number=C", "A"),
        ("state=1^NQ", "A"),
        ("ORDERBYnumber^EQ^state=2", "B"),
        ("active=yes", "C"),
        ("assigned_to!=x", "AB"),
        ("assigned_to=", "C"),
        ("assigned_to=NULL", "C"),
        ("assigned_to!=", "AB"),
        ("assigned_toLIKErivera", "A"),
        ("assigned_to.department.name= it ", "AB"),
        ("assigned_to=javascript:gs.getUserID()", "A"),
        ("assigned_toDYNAMIC90d1921e5f510100a9ad2572f2b477fe", "A"),
        ("cmdb_ci.sys_class_nameINSTANCEOFcmdb_ci_server", "A"),
        ("cmdb_ci.ref_cmdb_ci_computer.osSTARTSWITHlinux", "A"),
        ("short_descriptionENDSWITHx^^y^state=1", "A"),
        ("reopen_count>9", "A"),
        ("reopen_countBETWEEN1@9", "B"),
        ("reopen_countGT_FIELDstate", "AB"),
        ("opened_at<2026-01-01T23:30:01", "A"),
        ("opened_atRELATIVEGT@hour@ago@3", "B"),
        ("opened_atRELATIVEGT@dayofweek@ago@4", "BC"),
        ("opened_at>javascript:gs.daysAgoStart(1)", "B"),
        ("opened_at>javascript:gs.beginningOfLast7Days()", "BC"),
        ("opened_atMORETHANdue_date@day@before@1", "C"),
        ("work_notesLIKEquokka", "C"),
        ("123TEXTQUERY321=zebra printer", "AB"),
        ("123TEXTQUERY321=zebra -okapi", "A"),
        ("123TEXTQUERY321=okapi OR quokka", "BC"),
        ("123TEXTQUERY321=zebras NOT okapi", "A"),
        ("123TEXTQUERY321=zeb", ""),
        ("123TEXTQUERY321=zeb* ok%pi", "B"),
        ("123TEXTQUERY321=the", ""),
        ("IR_OR_QUERY=okapi quokka", "BC"),
        ("IR_AND_OR_QUERY=zebra okapi", "B"),
        ("IR_AND_OR_QUERY=tapir okapi", "BC"),
    ];
    for (query, expected) in
        dropped.map(|query| (query, "ABC")).into_iter().chain(no_rows.map(|query| (query, ""))).chain(others)
    {
        assert_eq!(
            found_by(&sim, "agent", &format!("correlation_id=scene^{query}^ORDERBYnumber")),
            expected,
            "{query}"
        );
    }
    sim.switch(|switches| switches.invalid_query_returns_no_rows = true);
    assert_eq!(found_by(&sim, "agent", "assignedto=x"), "");
}

#[test]
fn script_dates_are_in_the_users_zone_and_literal_ones_in_utc() {
    let sim = scene();
    let day =
        "opened_atONx@javascript:gs.dateGenerate('2026-01-02','start')@javascript:gs.dateGenerate('2026-01-02','end')";
    assert_eq!((found_by(&sim, "agent.sydney", day), found_by(&sim, "agent", day)), ("A".into(), String::new()));
    assert_eq!(found_by(&sim, "agent.sydney", "opened_at=2026-01-01 23:30:00"), "A");
}

#[test]
fn order_puts_empties_first_and_follows_display_values_and_relevance() {
    let sim = scene();
    assert_eq!(found_by(&sim, "agent", "ORDERBYassigned_to"), "CAB");
    assert_eq!(found_by(&sim, "agent", "ORDERBYDESCreopen_count"), "ABC");
    sim.switch(|switches| switches.query_score = true);
    assert_eq!(found_by(&sim, "agent", "123TEXTQUERY321=zebra^ORDERBYDESCir_query_score"), "AB");
    assert_eq!(found_by(&sim, "agent", "123TEXTQUERY321=zebra^ORDERBYir_query_score"), "BA");
    sim.switch(|switches| switches.no_text_index = true);
    assert_eq!(found_by(&sim, "agent", "123TEXTQUERY321=zebra^ORDERBYnumber"), "ABC");
}

#[test]
fn a_field_that_may_not_be_queried_has_three_outcomes() {
    let sim = scene();
    sim.require_role("query_range", "incident.short_description", "", "admin");
    assert_eq!(found_by(&sim, "agent", "short_description=Tapir"), "C");
    let query = "short_descriptionLIKEtapir^ORDERBYnumber";
    assert_eq!(get(&sim, "agent", "table/incident", &[("query", query)]).status, 403);
    for (denial, expected) in [(QueryDenial::NoRows, ""), (QueryDenial::DropTerm, "ABC")] {
        sim.switch(|switches| switches.query_denial = denial);
        assert_eq!(found_by(&sim, "agent", query), expected);
    }
}

#[test]
fn no_query_is_an_error() {
    let sim = scene();
    let pieces = [
        "^",
        "^OR",
        "^NQ",
        "state",
        "opened_at",
        "caller_id.",
        "=",
        ">",
        "IN",
        "ON",
        "@",
        "RELATIVEGT",
        "hour",
        "99999999999999999",
        "é",
        "javascript:gs.daysAgo(",
        ")",
        "ORDERBY",
        "RLQUERY",
        ",",
        "123TEXTQUERY321=",
        "\"",
        "2026-01-0",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let query: String = (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert_eq!(
            get(&sim, "admin", "table/problem", &[("query", &query), ("fields", "number")]).status,
            200,
            "{query}"
        );
    }
}
