//! The rules of a problem and its tasks.

use super::{Edit, open};
use crate::{
    store::{Db, Values, values},
    switches::{ProblemMoves, Switches},
    user::User,
    write::{Refusal, Save},
};

const AWAITING_PROBLEM: &str = "3";

/// The stock model. The fields that each move needs are data policies.
fn may_move(edit: &Edit) -> bool {
    match (edit.was("state"), edit.is("state"), edit.is("resolution_code")) {
        ("101", "102", _) | ("102", "103", _) | ("103", "104", _) | ("104" | "106", "103", _) => true,
        ("103" | "104", "106", "fix_applied" | "") | ("106", "107", "fix_applied") => true,
        ("102" | "103", "107", "duplicate" | "canceled" | "") | ("103" | "104", "107", "risk_accepted" | "") => true,
        ("107", "103", code) => code != "duplicate" && edit.user.has_role("problem_manager"),
        _ => false,
    }
}

pub fn before(edit: &Edit) -> Result<Values, Refusal> {
    let moves = edit.old.is_some() && edit.changes("state");
    if moves && (edit.switches.problem_moves == ProblemMoves::Refused || !may_move(edit)) {
        return Err(edit.aborted_by("Problem Model: Check State Transition"));
    }
    Ok(match (edit.was("state"), edit.is("state")) {
        (_, "101") if !edit.is("assigned_to").is_empty() => values([("state", "102")]),
        ("104" | "106" | "107", "103") => values([("resolution_code", ""), ("resolved_at", ""), ("resolved_by", "")]),
        _ => Values::new(),
    })
}

pub fn before_task(db: &Db, edit: &Edit) -> Result<Values, Refusal> {
    let is_closed = db.get("problem", edit.is("problem")).is_some_and(|problem| !problem.is("active"));
    if edit.changes("problem") && is_closed {
        return Err(edit.aborted_by("Prevent task on closed problem"));
    }
    Ok(Values::new())
}

/// From the documentation: a fix resolves the incidents that wait for the problem, and an accepted risk only leaves
/// them a note. It runs from an event.
pub fn after(db: &mut Db, edit: &Edit) {
    if !edit.changes_to("state", &["107"]) {
        return;
    }
    let number = edit.is("number");
    let changes = match edit.is("resolution_code") {
        "fix_applied" => values([
            ("state", "6"),
            ("close_code", "Resolved by problem"),
            ("close_notes", &format!("Related problem {number} is closed with a fix.")),
        ]),
        "risk_accepted" => {
            values([("work_notes", &format!("Related problem {number} is closed as an accepted risk."))])
        }
        _ => return,
    };
    let id = edit.row.id().to_owned();
    db.later(move |db| {
        for incident in open(db, "incident", "problem_id", &id) {
            if incident.get("hold_reason") == AWAITING_PROBLEM {
                let _ = Save::update(db, &User::system(), &incident, changes.clone()).run(db, Switches::default());
            }
        }
    });
}
