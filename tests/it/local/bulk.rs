//! `import`, `record update --query` and `undo`.

use std::time::Duration;

use serde_json::{Value, json};
use snowgate_sim::{Fault, Sim};

use super::{sim, store};
use crate::dev::{each, edit, mentions};
use crate::harness::Machine;

fn machine(sim: &Sim) -> Machine {
    store(&[("dev", sim)]).env("SNOWGATE_GATE_DELETE", "auto")
}

fn import(machine: &Machine, file: &str, more: &[&str]) -> (i32, Value) {
    let ran = machine.run(&[&["import", file, "--table", "cmn_department", "--key", "name", "--json"], more].concat());
    (ran.code, serde_json::from_str(if ran.stdout.is_empty() { &ran.stderr } else { &ran.stdout }).unwrap())
}

/// The records without what the instance keeps for itself.
fn values(sim: &Sim, table: &str) -> Vec<Value> {
    let mut rows = sim.query(table, "ORDERBYsys_id");
    let is_own = |field: &String| field == "sys_id" || !field.starts_with("sys_");
    rows.iter_mut().for_each(|row| row.as_object_mut().unwrap().retain(|field, value| is_own(field) && *value != ""));
    rows
}

#[tokio::test]
async fn undoing_a_bulk_change_restores_every_value_but_spares_a_record_that_has_changed() {
    let sim = sim();
    for n in 0..120 {
        let text = if n % 2 == 0 { format!("Line\r\n  {n} é") } else { String::new() };
        sim.insert(
            "incident",
            json!({"correlation_id": "bulk", "description": text, "impact": 1 + n % 3, "urgency": 3}),
        );
    }
    let (machine, before) = (machine(&sim), values(&sim, "incident"));
    let change = ["record", "update", "incident", "--query", "correlation_id=bulk", "urgency=1", "description=New"];
    let preview = machine.json(&[&change[..], &["--dry-run"]].concat());
    assert_eq!((&preview["change"], preview["sample"].as_array().map(Vec::len)), (&json!(120), Some(10)), "{preview}");
    assert_eq!(values(&sim, "incident"), before);

    let done = machine.json(&[&change[..], &["--confirm"]].concat());
    assert_eq!((&done["status"], &done["changed"]), (&json!("done"), &json!(120)), "{done}");
    assert_eq!(machine.json(&[&change[..], &["--confirm"]].concat())["status"], "already_done");
    let undo = ["undo", done["undo_file"].as_str().unwrap(), "--confirm"];
    let touched = sim.id("incident", done["sample"][0]["record"].as_str().unwrap());
    edit(&sim, "agent", "PATCH", &format!("incident/{touched}"), json!({"short_description": "Mine"})).await;
    let ran = machine.run(&undo);
    assert!(ran.code == 3 && ran.stdout.contains("changed since, last by agent"), "{}{}", ran.stdout, ran.stderr);
    assert_eq!(sim.query("incident", "description=New").len(), 1);

    machine.run(&[&undo[..], &["--by-field"]].concat()).ok();
    let others = |rows: Vec<Value>| rows.into_iter().filter(|row| row["sys_id"] != touched).collect::<Vec<_>>();
    assert_eq!(others(values(&sim, "incident")), others(before));
    assert_eq!(sim.query("incident", "short_description=Mine^urgency=3").len(), 1);
    assert_eq!(machine.json(&undo)["status"], "already_done");
}

#[test]
fn an_import_says_by_row_what_it_creates_changes_and_refuses() {
    let sim = sim();
    sim.insert("cmn_department", json!({"name": "Old", "description": "Before"}));
    sim.insert("cmn_department", json!({"name": "Same", "description": "As it is"}));
    (0..2).for_each(|_| drop(sim.insert("cmn_department", json!({"name": "Twins"}))));
    let (machine, before) = (machine(&sim), values(&sim, "cmn_department"));
    // As Excel saves it in Germany: Windows-1252 with semicolons, under a title.
    let text = "Departments;;\r\n\r\nName;Description *;Boss\r\nold;\"Two\r\nlines\";\r\nSame;;\r\n\
        Küche;Größe für Bäcker;agent\r\nLost;;Nobody At All\r\nTwice;a;\r\nTWICE;b;\r\n;Total;\r\nTwins;x;\r\n";
    machine.write("d.csv", text.chars().map(|c| c as u8).collect::<Vec<_>>());
    mentions(&import(&machine, "d.csv", &["--dry-run"]).1, "'Boss' is no field");

    let map = ["--map", "Boss=dept_head", "--gate-rights", "auto"];
    let (_, preview) = import(&machine, "d.csv", &[&map[..], &["--dry-run", "--report", "r.csv"]].concat());
    let rows: Vec<_> = preview["sample"].as_array().unwrap().iter().map(|row| row["row"].as_u64().unwrap()).collect();
    assert_eq!(rows, [4, 6, 7, 8, 9, 10, 11], "{preview:#}");
    assert_eq!(each(&preview["sample"], "action")[..3], ["change", "create", "refuse"]);
    assert!(machine.read("r.csv").contains("\"5\",\"Same\",\"unchanged\""));
    mentions(
        &import(&machine, "d.csv", &["--map", "Boss=dept_head", "--gate-rights", "off", "--confirm"]).1,
        "E_DISABLED",
    );
    assert_eq!(values(&sim, "cmn_department"), before);

    let (code, done) = import(&machine, "d.csv", &[&map[..], &["--confirm"]].concat());
    assert_eq!((code, [&done["created"], &done["changed"], &done["refused"]]), (3, [&json!(1), &json!(1), &json!(5)]));
    assert_eq!(sim.get("cmn_department", "Küche").unwrap()["description"], "Größe für Bäcker");
    assert_eq!(sim.get("cmn_department", "Old").unwrap()["description"], "Two\r\nlines");
    machine.run(&["undo", done["undo_file"].as_str().unwrap(), "--confirm", "--gate-rights", "auto"]).ok();
    assert_eq!(values(&sim, "cmn_department"), before);

    machine.write("open.csv", "name,description\nA,\"never closed\nB,b\n");
    mentions(&import(&machine, "open.csv", &["--dry-run"]).1, "quote in row 2");
}

#[test]
fn a_row_whose_record_is_hidden_is_not_created_again() {
    let sim = sim();
    sim.insert("problem", json!({"correlation_id": "P-1", "short_description": "Secret"}));
    sim.hide("problem", "correlation_id=P-1");
    let machine = Machine::with_token(&sim, "agent");
    machine.write("p.csv", "correlation_id,short_description\nP-1,Twin\n\"P,2\",Fresh\n");
    let ran = machine.run(&["import", "p.csv", "--table", "problem", "--key", "correlation_id", "--confirm"]);
    assert!(ran.code == 3 && ran.stdout.contains("hidden from you"), "{}{}", ran.stdout, ran.stderr);
    assert_eq!(each(&sim.query("problem", "short_descriptionINTwin,Fresh").into(), "correlation_id"), ["P,2"]);
}

#[test]
fn a_workbook_keeps_its_dates_and_numbers_and_a_numeric_date_needs_its_order() {
    let sim = sim();
    let machine = machine(&sim);
    machine.write("a.xlsx", include_bytes!("assets.xlsx"));
    machine.run(&["import", "a.xlsx", "--table", "cmdb_ci_server", "--key", "Serial number", "--confirm"]).ok();
    let made = sim.get("cmdb_ci_server", "planted-01").unwrap();
    assert_eq!([&made["serial_number"], &made["warranty_expiration"]], ["1234567890123", "2027-03-04"]);

    machine.write("a.csv", "serial_number,warranty_expiration\n1234567890123,05/04/2027\n1.23457E+12,\n");
    let again = ["import", "a.csv", "--table", "cmdb_ci_server", "--key", "serial_number", "--confirm"];
    assert!(machine.run(&again).fails("--dates").stderr.contains("shortened"));
    machine.run(&[&again[..], &["--dates", "day-first"]].concat());
    assert_eq!(sim.get("cmdb_ci_server", "planted-01").unwrap()["warranty_expiration"], "2027-04-05");
}

#[test]
fn an_import_that_is_killed_and_run_again_makes_each_record_once_and_is_undone_as_one() {
    let sim = sim();
    let (machine, before) = (machine(&sim), values(&sim, "cmn_department"));
    machine.write("d.csv", (0..300).fold("name\n".to_owned(), |text, n| format!("{text}Planted {n}\n")));
    sim.inject(Fault::SlowReply(Duration::from_millis(20)).on("POST", "/table/cmn_department").always());
    let command = ["import", "d.csv", "--table", "cmn_department", "--key", "name", "--confirm"];
    let mut first = machine.command(&command).spawn().unwrap();
    let count = || sim.query("cmn_department", "nameSTARTSWITHPlanted").len();
    while count() < 120 && first.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    first.kill().unwrap();
    first.wait().unwrap();
    sim.clear_faults();
    let done = machine.json(&command);
    assert_eq!(count(), 300, "{done}");
    let files: Vec<_> =
        std::fs::read_dir(machine.path("snowgate/undo")).unwrap().map(|it| it.unwrap().path()).collect();
    assert_eq!(files.len(), 1);
    machine
        .run(&["undo", files[0].to_str().unwrap(), "--confirm", "--gate-delete", "off"])
        .fails("SNOWGATE_GATE_DELETE");
    assert_eq!(machine.json(&["undo", files[0].to_str().unwrap(), "--confirm"])["deleted"], 300);
    assert_eq!(values(&sim, "cmn_department"), before);
}

#[test]
fn undoing_a_reassignment_leaves_the_instances_count_alone() {
    let sim = sim();
    let id = sim.insert("incident", json!({"correlation_id": "bulk", "assignment_group": "Network"}));
    let (machine, before) = (machine(&sim), sim.get("incident", &id).unwrap());
    let change = ["record", "update", "incident", "--query", "correlation_id=bulk", "assignment_group=Database"];
    let done = machine.json(&[&change[..], &["--confirm"]].concat());
    assert_eq!(machine.json(&["undo", done["undo_file"].as_str().unwrap(), "--confirm"])["status"], "done");
    let after = sim.get("incident", &id).unwrap();
    assert_eq!([&after["assignment_group"], &after["reassignment_count"]], [&before["assignment_group"], &json!("2")]);
}

/// What the first version wrote, with its last line cut short. Later ones must go on reading it.
#[test]
fn an_undo_file_of_version_1_is_read_and_a_newer_one_is_refused() {
    let sim = sim();
    let changed = sim.insert("cmn_department", json!({"name": "A", "description": "New", "sys_mod_count": 4}));
    let created = sim.insert("cmn_department", json!({"name": "B"}));
    let file = format!(
        r#"{{"snowgate_undo":1,"instance":"{}"}}
{{"step":"before","table":"cmn_department","sys_id":"{changed}","name":"A","created":false,"version":3,"earlier":{{"description":"Old"}},"written":{{"description":"New"}}}}
{{"step":"before","table":"cmn_department","sys_id":"{created}","name":"B","created":true,"version":null,"earlier":{{}},"written":{{"name":"B"}}}}
{{"step":"after","sys_id":"{changed}","version":4,"earlier":{{"name":"Z"}}}}
{{"step":"finished"}}
{{"step":"after","sys_"#,
        sim.url()
    );
    let machine = machine(&sim);
    machine.write("newer.jsonl", file.replace("undo\":1", "undo\":2"));
    machine.run(&["undo", "newer.jsonl", "--confirm"]).fails("newer Snowgate");
    machine.write("undo.jsonl", file);
    machine.run(&["undo", "undo.jsonl", "--confirm"]).ok();
    let restored = sim.get("cmn_department", &changed).unwrap();
    assert_eq!([&restored["description"], &restored["name"]], ["Old", "Z"]);
    assert!(sim.get("cmn_department", &created).is_none());
}

#[test]
fn rows_that_would_be_each_other_s_parent_are_refused() {
    let sim = sim();
    let ids = ["East", "West"].map(|name| sim.insert("cmn_location", json!({"name": name})));
    let machine = machine(&sim);
    machine.write("places.csv", "name,parent\nEast,West\nWest,East\n");
    let ran = machine.run(&["import", "places.csv", "--table", "cmn_location", "--key", "name", "--confirm"]);
    ran.fails("already under this one");
    assert!(ids.iter().all(|id| sim.get("cmn_location", id).unwrap()["parent"] == ""));
}

#[test]
fn an_undo_does_not_put_a_record_back_under_what_is_now_its_child() {
    let sim = sim();
    let top = sim.insert("cmn_department", json!({"name": "Top"}));
    let under = sim.insert("cmn_department", json!({"name": "Under", "parent": top}));
    let machine = machine(&sim);
    let done = machine.json(&[
        "record",
        "update",
        "cmn_department",
        "--query",
        "name=Under",
        "--clear",
        "parent",
        "--confirm",
    ]);
    sim.update("cmn_department", &top, json!({"parent": under}));
    let undone = machine.run(&["undo", done["undo_file"].as_str().unwrap(), "--confirm"]);
    assert!(undone.code != 0 && (undone.stdout + &undone.stderr).contains("already under this one"));
    assert_eq!(sim.get("cmn_department", &under).unwrap()["parent"], "");
}

#[test]
fn neither_a_repeated_header_nor_a_number_without_its_zeros_becomes_a_new_record() {
    let sim = sim();
    let machine = machine(&sim);
    let header = "Number,Short description\n";
    machine.write("i.csv", format!("{header}INC0010001,A\n{header}INC10002,B\n#inc0010003,C\nOLD77001,D\n"));
    let preview = machine.json(&["import", "i.csv", "--table", "incident", "--key", "number", "--dry-run"]);
    assert_eq!(each(&preview["sample"], "action"), ["change", "refuse", "refuse", "create"], "{preview}");
    mentions(&preview, "short for INC0010002");
}

#[test]
fn nor_does_the_header_of_a_joined_file_or_the_short_number_of_a_hidden_record() {
    let sim = sim();
    sim.hide("incident", "number=INC0010002");
    let machine = Machine::with_token(&sim, "agent");
    let first = "Number,Short description\nINC0010001,A\n";
    machine.write("i.csv", format!("{first}\u{feff}number,short_description\nINC10002,B\nOLD77001,C\n"));
    let preview = machine.json(&["import", "i.csv", "--table", "incident", "--key", "number", "--dry-run"]);
    assert_eq!(each(&preview["sample"], "action"), ["change", "refuse", "create"], "{preview}");
    mentions(&preview, "hidden from you");
}
