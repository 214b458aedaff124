//! Our gates, the tab's, and its review queue.

use serde_json::json;
use snowgate_sim::{Fault, Reply, TabSwitches, Verdict};

use super::{Desk, delete, outcome, rename, set_gate, tab_gate, wait};

const MODES: [&str; 3] = ["off", "approve", "auto"];

#[test]
fn the_stricter_gate_wins_whoever_hosts() {
    for (strictness, ours) in MODES.into_iter().enumerate() {
        for attached in [false, true] {
            let desk = Desk::new(&[("SNOWGATE_GATE_DELETE", ours), ("SNOWGATE_GATE_WRITE", ours)]);
            let _daemon = attached.then(|| desk.daemon());
            let mut editor = desk.editor();
            for (other, tabs) in MODES.into_iter().enumerate() {
                let effective = MODES[strictness.min(other)];
                set_gate(&desk, &mut editor, "deleteRecords", tabs);
                set_gate(&desk, &mut editor, "updateRecords", tabs);
                let expected = json!({"gate": "deleteRecords", "host": ours, "instance": tabs, "effective": effective});
                assert_eq!(tab_gate(&mut editor, "deleteRecords"), expected);

                let (id, cards) = (desk.incident("Old"), desk.tab.heard("reviewRequest").len());
                desk.sim.record();
                let results = [rename(&mut editor, &id, "New"), delete(&mut editor, &id)];
                let writes = desk.sim.requests().iter().filter(|request| request.method != "GET").count();
                let seen = (results.each_ref().map(outcome), desk.tab.heard("reviewRequest").len() - cards, writes);
                let expected = match effective {
                    "off" => (["E_DISABLED"; 2], 0, 0),
                    "approve" => (["done"; 2], 2, 2),
                    _ => (["done"; 2], 0, 2),
                };
                assert_eq!(seen, expected, "ours {ours}, the tab's {tabs}, attached {attached}: {results:?}");
            }
        }
    }
}

#[test]
fn a_reviewed_command_runs_once_and_only_after_a_true_yes() {
    let desk = Desk::new(&[]);
    let (mut editor, id) = (desk.editor(), desk.incident("Doomed"));
    desk.sim.record();
    for (verdict, code, words) in [
        (Verdict::Reject, "E_USER_REJECTED", "Not on a Friday"),
        (Verdict::WrongNonce, "E_COMMAND_FAILED", "another review"),
        (Verdict::WrongHash, "E_COMMAND_FAILED", "another command"),
    ] {
        desk.tab.switch(|switches| switches.verdict = verdict);
        let result = delete(&mut editor, &id);
        assert!(outcome(&result) == code && result.to_string().contains(words), "{result}");
    }
    assert!(desk.tab.heard("executeApproved").is_empty());

    desk.tab.switch(|switches| switches.verdict = Verdict::ApproveTwice);
    assert_eq!(outcome(&delete(&mut editor, &id)), "done");
    let mut replay = desk.tab.heard("reviewRequest").pop().unwrap();
    assert_eq!(
        (&replay["command"], &replay["params"]),
        (&json!("delete_record"), &json!({"table": "incident", "sys_id": id}))
    );
    (replay["action"], replay["approved"]) = ("reviewResponse".into(), true.into());
    desk.tab.say(&replay.to_string());
    set_gate(&desk, &mut editor, "restRequest", "off");
    assert_eq!(desk.tab.heard("executeApproved").len(), 1);
    assert_eq!(desk.sim.requests().iter().filter(|request| request.method == "DELETE").count(), 1);
    wait("every card is taken down", || desk.tab.heard("cancelReview").len() == 4);
}

#[test]
fn a_failure_after_approval_is_no_rejection_and_has_the_status() {
    let desk = Desk::new(&[]);
    let (mut editor, id) = (desk.editor(), desk.incident("Protected"));
    let refusal = Reply::json(403, &json!({"error": {"message": "Operation Failed", "detail": "ACL"}}));
    desk.sim.inject(Fault::Canned(refusal).on("DELETE", ""));
    let result = delete(&mut editor, &id);
    assert_eq!((outcome(&result), &result["error"]["status"]), ("E_COMMAND_FAILED", &json!(403)), "{result}");
}

#[test]
fn an_old_or_broken_snapshot_opens_no_gate_and_a_paused_tab_stops_everything() {
    let desk = Desk::new(&[("SNOWGATE_GATE_DELETE", "auto")]);
    let (mut editor, id) = (desk.editor(), desk.incident("Kept"));
    set_gate(&desk, &mut editor, "deleteRecords", "off");
    let open = json!({"backgroundScripts": "auto", "deleteRecords": "auto", "createArtifacts": "auto", "restRequest": "auto", "browserDebugger": "off"});
    for (revision, gates) in [(json!(1), &open), (json!("9"), &open), (json!(9), &json!({"deleteRecords": "auto"}))] {
        desk.tab.say(&json!({"action": "helperGatesUpdated", "instanceOrigin": desk.sim.url(), "revision": revision, "gates": gates}).to_string());
    }
    for noise in ["not JSON", "[\"hello\"]", r#"{"error":"from the editor"}"#] {
        desk.tab.say(noise);
    }
    assert_eq!(outcome(&delete(&mut editor, &id)), "E_DISABLED");
    assert_eq!(outcome(&rename(&mut editor, &id, "Still here")), "done");
    desk.tab.switch(|switches| switches.paused = true);
    assert!(rename(&mut editor, &id, "Paused")["error"]["message"].as_str().unwrap().contains("resume agents"));
}

#[test]
fn an_older_tab_reads_and_writes_but_never_stands_in_for_a_review() {
    let desk = Desk::with(TabSwitches { legacy: true, ..TabSwitches::default() }, &[]);
    let (mut editor, id) = (desk.editor(), desk.incident("Old"));
    assert_eq!(outcome(&rename(&mut editor, &id, "New")), "done");
    assert_eq!(outcome(&editor.call("get_record", json!({"table": "incident", "id": "0".repeat(32)}))), "E_NOT_FOUND");
    assert!(delete(&mut editor, &id)["error"]["message"].as_str().unwrap().contains("needs a person's approval"));
    assert!(editor.call("get_form_state", json!({}))["error"]["message"].as_str().unwrap().contains("Update SN Utils"));
    assert!(desk.sim.get("incident", &id).is_some());
}

#[test]
fn sn_utils_own_settings_apply_beneath_ours() {
    let file = r#"{"deleteRecords": false, "updateRecords": false}"#;
    let relaxed =
        [("SNU_ALLOW_DELETE_RECORDS", "on"), ("SNU_REVIEW_HIGH_RISK", "0"), ("SNU_ALLOW_UPDATE_RECORDS", "yes")];
    for (settings, expected, cards) in [
        (&[][..], "E_DISABLED", 0),
        (&relaxed, "done", 0),
        (&[relaxed[0], relaxed[2]], "done", 1),
        (&[("SNOWGATE_GATE_DELETE", "auto"), ("SNOWGATE_GATE_WRITE", "auto")], "done", 0),
    ] {
        let desk = Desk::new(settings);
        desk.machine.write(".sn-scriptsync/settings.json", format!("\u{feff}{file}"));
        let (mut editor, id) = (desk.editor(), desk.incident("Old"));
        let results = [rename(&mut editor, &id, "New"), delete(&mut editor, &id)];
        assert_eq!(
            (results.each_ref().map(outcome), desk.tab.heard("reviewRequest").len()),
            ([expected; 2], cards),
            "{results:?}"
        );
        assert_eq!(tab_gate(&mut editor, "browserDebugger")["host"], "off");
    }
}

#[test]
fn the_browser_is_no_way_round_a_production_instances_gates() {
    let desk = Desk::new(&[]);
    let entry = format!(
        "version = 1\n[instances.dev]\nurl = \"{}\"\nuser = \"admin\"\nauth = \"basic\"\nproduction = true\n",
        desk.sim.url()
    );
    desk.machine.write("snowgate/instances.toml", entry);
    let (mut editor, id) = (desk.editor(), desk.incident("Live"));
    let arguments =
        json!({"instance": "browser:dev", "table": "incident", "id": id, "values": {"urgency": "1"}, "confirm": true});
    let result = editor.call("update_record", arguments);
    assert_eq!((outcome(&result), &result["error"]["instance"]), ("E_DISABLED", &json!("browser:dev")));
}

#[test]
fn a_script_passes_the_tabs_gate_however_it_is_started() {
    let desk = Desk::new(&[("SNOWGATE_GATE_SCRIPT", "auto")]);
    let mut editor = desk.editor();
    let job = json!({"table": "sysauto_script", "values": {"name": "Later", "script": "gs.info(1)"}, "confirm": true});
    for (mode, expected, cards) in [("off", "E_DISABLED", 0), ("approve", "done", 2)] {
        set_gate(&desk, &mut editor, "backgroundScripts", mode);
        let results = [
            editor.call("run_script", json!({"script": "gs.info(1)", "confirm": true})),
            editor.call("create_record", job.clone()),
        ];
        assert_eq!(
            (results.each_ref().map(outcome), desk.tab.heard("reviewRequest").len()),
            ([expected; 2], cards),
            "{results:?}"
        );
    }
    assert!(desk.tab.heard("agentRunBackgroundScript").is_empty(), "the tab ran it from the card");
}

#[test]
fn a_script_turned_away_for_a_stale_token_runs_once_with_a_new_one() {
    for legacy in [false, true] {
        let desk = Desk::with(TabSwitches { legacy, ..TabSwitches::default() }, &[("SNOWGATE_GATE_SCRIPT", "auto")]);
        let mut editor = desk.editor();
        desk.tab.expire_tokens();
        let ran = editor.call("run_script", json!({"script": "gs.info(6 * 7)", "confirm": true}));
        assert_eq!((&ran["output"], desk.tab.heard("runSlashCommand").len()), (&json!("42"), 1), "{ran}");
        assert_eq!(desk.sim.query("sys_script_execution_history", "").len(), 1);
    }
}
