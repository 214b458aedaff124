//! The business rules of an instance as it is shipped.

use serde_json::{Value, json};
use snowgate_sim::{ProblemMoves, Sim};

use crate::{Got, start, write};

fn patch(sim: &Sim, user: &str, table: &str, key: &str, body: Value) -> Got {
    write(sim, user, "PATCH", &format!("table/{table}/{}", sim.id(table, key)), body)
}

/// The stored values of these fields, joined by bars.
fn stored(sim: &Sim, table: &str, key: &str, fields: &str) -> String {
    let row = sim.get(table, key).unwrap();
    fields.split(' ').map(|field| row[field].as_str().unwrap()).collect::<Vec<_>>().join("|")
}

fn column(sim: &Sim, table: &str, query: &str, field: &str) -> Vec<String> {
    sim.query(table, query).iter().map(|row| row[field].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_caller_s_state_is_skipped_unless_the_site_allows_it() {
    let sim = start();
    let resolve = json!({"state": 6, "comments": "Works again"});
    patch(&sim, "employee", "incident", "INC0010002", resolve.clone()).result();
    assert_eq!(stored(&sim, "incident", "INC0010002", "state"), "2");
    assert!(sim.journal("incident", "INC0010002", "comments").contains(&"Works again".into()));

    sim.allow("write", "incident.state", "");
    patch(&sim, "employee", "incident", "INC0010002", resolve).result();
    assert_eq!(stored(&sim, "incident", "INC0010002", "state close_code"), "6|Resolved by caller");
    assert!(stored(&sim, "incident", "INC0010002", "calendar_duration").starts_with("1970-01-03 00:0"));
    patch(&sim, "employee", "incident", "INC0010002", json!({"comments": "Broken again"})).result();
    assert_eq!(stored(&sim, "incident", "INC0010002", "state"), "6");
    patch(&sim, "employee", "incident", "INC0010002", json!({"state": 2})).result();
    assert_eq!(stored(&sim, "incident", "INC0010002", "close_code close_notes resolved_at reopen_count"), "|||1");
}

#[test]
fn assigning_answering_and_naming_a_ci_change_other_fields() {
    let sim = start();
    sim.insert("incident", json!({"number": "held", "caller_id": "employee", "state": 3, "hold_reason": 1}));
    patch(&sim, "agent", "incident", "held", json!({"comments": "Any news?"})).result();
    assert_eq!(stored(&sim, "incident", "held", "state hold_reason"), "3|1");
    patch(&sim, "employee", "incident", "held", json!({"comments": "Yes"})).result();
    assert_eq!(stored(&sim, "incident", "held", "state hold_reason"), "2|");

    sim.insert("incident", json!({"number": "new"}));
    for ci in ["orders-db", "Storefront"] {
        patch(&sim, "agent", "incident", "new", json!({"cmdb_ci": sim.id("cmdb_ci", ci)})).result();
        assert_eq!(column(&sim, "task_ci", "task.number=new", "ci_item"), [sim.id("cmdb_ci", ci)]);
        assert_eq!(stored(&sim, "incident", "new", "assignment_group"), sim.id("sys_user_group", "Database"));
    }
    patch(&sim, "agent", "incident", "new", json!({"assigned_to": sim.id("sys_user", "agent")})).result();
    assert_eq!(stored(&sim, "incident", "new", "state"), "2");
    let network = sim.id("sys_user_group", "Network");
    assert_eq!(patch(&sim, "agent", "incident", "new", json!({"assignment_group": network})).status, 403);
    patch(&sim, "agent", "incident", "new", json!({"assignment_group": network, "assigned_to": ""})).result();
}

#[test]
fn a_parent_passes_on_its_comments_and_resolution_and_every_caller_is_mailed() {
    let sim = start();
    sim.update("incident", "INC0010001", json!({"watch_list": "vendor@partner.example"}));
    sim.insert("incident_task", json!({"number": "chore", "incident": "INC0010001"}));
    patch(&sim, "agent", "incident", "INC0010001", json!({"comments": "Fixed"})).result();
    assert_eq!(sim.journal("incident", "INC0010004", "comments"), ["Comment copied from Parent Incident: Fixed"]);
    assert_eq!(
        column(&sim, "sys_email", "target_table=incident", "recipients"),
        ["employee@example.com,jamie.chen@example.com,vendor@partner.example", "colleague@example.com"]
    );
    let resolve = json!({"state": 6, "close_code": "Solution provided", "close_notes": "Raised the limit"});
    patch(&sim, "agent", "incident", "INC0010001", resolve).result();
    assert_eq!(stored(&sim, "incident", "INC0010004", "state close_notes"), "6|Raised the limit");
    patch(&sim, "admin", "incident", "INC0010001", json!({"state": 7})).result();
    assert_eq!([stored(&sim, "incident", "INC0010004", "state"), stored(&sim, "task", "chore", "state")], ["6", "4"]);
}

#[test]
fn a_problem_s_move_is_ignored_refused_or_applied() {
    let sim = start();
    sim.insert("incident", json!({"number": "waiting", "problem_id": "PRB0040001", "state": 3, "hold_reason": 3}));
    let moved = |body| patch(&sim, "agent", "problem", "PRB0040001", body);
    let resolve = json!({"state": 106, "resolution_code": "fix_applied", "fix_notes": "Pinned"});
    moved(resolve.clone()).result();
    assert_eq!(stored(&sim, "problem", "PRB0040001", "state resolution_code fix_notes"), "103||Pinned");

    sim.switch(|switches| switches.problem_moves = ProblemMoves::Refused);
    assert!(moved(resolve.clone()).text.contains("Problem Model"));
    sim.switch(|switches| switches.problem_moves = ProblemMoves::Applied);
    assert!(moved(resolve.clone()).text.contains("mandatory: Resolution code"));
    sim.switch(|switches| switches.read_only_fields_writable = true);
    assert!(moved(json!({"state": 101})).text.contains("Problem Model"));
    moved(resolve).result();
    moved(json!({"state": 107})).result();
    assert_eq!(stored(&sim, "incident", "waiting", "state close_code"), "6|Resolved by problem");
    assert_eq!(stored(&sim, "incident", "INC0010001", "state"), "2");
    assert_eq!(moved(json!({"fix_notes": "Too late"})).status, 403);
}

#[test]
fn a_change_follows_its_model_through_approvals_and_tasks() {
    let sim = start();
    let group = sim.id("sys_user_group", "Network");
    let body = json!({"number": "ours", "type": "emergency", "assignment_group": group});
    write(&sim, "agent", "POST", "table/change_request", body).result();
    let moved = |body| patch(&sim, "agent", "change_request", "ours", body).status;
    assert_eq!(moved(json!({"state": -3})), 403, "a type alone leaves it on the Normal model");
    assert_eq!(moved(json!({"state": -4})), 200);
    for (approver, state) in [("tomas.berg", "-3"), ("agent", "-2")] {
        let query = format!("sysapproval.number=ours^state=requested^approver.user_name={approver}");
        let approval = column(&sim, "sysapproval_approver", &query, "sys_id").remove(0);
        patch(&sim, approver, "sysapproval_approver", &approval, json!({"state": "approved"})).result();
        assert_eq!(stored(&sim, "change_request", "ours", "state"), state);
    }
    assert_eq!([moved(json!({"state": -1})), moved(json!({"state": 0}))], [200, 200]);
    assert_eq!(moved(json!({"state": 3, "close_code": "successful", "close_notes": "Done"})), 403);
    assert_eq!(moved(json!({"state": 4})), 200);
    assert_eq!(column(&sim, "change_task", "change_request.number=ours", "state"), ["4", "4"]);
}

#[test]
fn overlapping_changes_conflict_and_touching_ones_do_not() {
    let sim = start();
    let ci = sim.id("cmdb_ci", "mail-01");
    for (number, start, end) in [("first", 8, 10), ("touching", 10, 11), ("overlapping", 7, 9)] {
        let time = |hour: u8| format!("2040-01-01 {hour:02}:00:00");
        let body = json!({"number": number, "cmdb_ci": ci, "start_date": time(start), "end_date": time(end)});
        assert_eq!(write(&sim, "agent", "POST", "table/change_request", body).result()["conflict_status"], "Not Run");
    }
    let statuses = column(&sim, "change_request", "start_date>2039-01-01", "conflict_status");
    assert_eq!(statuses, ["Conflict", "No Conflict", "Conflict"]);
}

#[test]
fn cancelling_a_request_may_or_may_not_reach_its_items() {
    for reaches in [false, true] {
        let sim = start();
        sim.switch(|switches| switches.cancelling_reaches_items = reaches);
        let cancel = json!({"request_state": "closed_cancelled"});
        patch(&sim, "employee", "sc_request", "REQ0010001", cancel.clone()).result();
        assert_eq!(stored(&sim, "sc_request", "REQ0010001", "active"), "true");
        patch(&sim, "agent", "sc_request", "REQ0010001", cancel).result();
        assert_eq!(stored(&sim, "sc_request", "REQ0010001", "state active"), "4|false");
        assert_eq!(stored(&sim, "sc_task", "SCTASK0010001", "state"), if reaches { "4" } else { "2" });
        assert_eq!(write(&sim, "agent", "POST", "table/sc_task", json!({})).status, 403);
    }
}
