//! Changes and problems on instances that do not do as their tables suggest.

use serde_json::json;
use snowgate_sim::ProblemMoves;

use crate::dev::mentions;
use crate::harness::{EVERYTHING, World};

#[tokio::test]
async fn an_emergency_change_gets_its_own_model_once() {
    let world = World::with(EVERYTHING).await;
    let agent = world.user("agent");
    let change = json!({"kind": "change", "short_description": "Stop the leak", "values": {"Type": "Emergency"}});
    let made = agent.confirm("create_ticket", change.clone()).await.ok();
    assert_eq!([&made["status"], &made["record"]["chg_model"]], ["done", "Emergency"], "{made}");
    assert_eq!(agent.confirm("create_ticket", change).await.ok()["status"], "already_done");
    let assessed = agent.call("assess_change_risk", json!({"number": made["record"]["number"]})).await.ok();
    assert!(!assessed.to_string().contains("failed"), "a null last_run and an empty object are read: {assessed}");
}

#[tokio::test]
async fn a_problem_moves_with_its_fields_or_keeps_none_of_them() {
    for moves in [ProblemMoves::Ignored, ProblemMoves::Refused, ProblemMoves::Applied] {
        let world = World::with(EVERYTHING).await;
        world.sim.switch(|switches| (switches.problem_moves, switches.read_only_fields_writable) = (moves, true));
        let problem = json!({
            "number": "PRB0049999", "state": "104", "assigned_to": "admin", "cause_notes": "Heat", "fix_notes": "Open",
        });
        world.sim.insert("problem", problem);
        let values = json!({"resolution_code": "fix_applied", "fix_notes": "New fan", "cause_notes": "Dust"});
        let resolve = json!({"number": "PRB0049999", "state": "Resolved", "values": values});
        let outcome = world.user("admin").confirm("update_ticket", resolve).await;
        let stored = || world.sim.query("problem", "state=104^resolution_codeISEMPTY^cause_notesLIKEHeat").len();
        match moves {
            ProblemMoves::Applied => assert_eq!(outcome.ok()["status"], "done"),
            ProblemMoves::Refused => {
                outcome.error("E_REFUSED");
                mentions(&outcome.json()["error"]["url"], "/problem.do?sys_id=");
            }
            ProblemMoves::Ignored => {
                let result = outcome.ok();
                assert_eq!(result["put_back"], json!(["cause_notes", "fix_notes", "resolution_code"]), "{result}");
                mentions(&result["url"], "/problem.do?sys_id=");
            }
        }
        assert_eq!(stored(), usize::from(moves != ProblemMoves::Applied));
    }
}

#[tokio::test]
async fn a_choice_can_be_emptied() {
    let world = World::start().await;
    let clear = json!({"number": "INC0010002", "clear": ["category"]});
    assert_eq!(world.user("agent").confirm("update_incident", clear).await.ok()["status"], "done");
    assert_eq!(world.sim.query("incident", "number=INC0010002^categoryISEMPTY").len(), 1);
}
