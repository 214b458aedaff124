//! The short commands for records, and `query --all`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use snowgate_sim::{Fault, Options, Scale, Sim};

use super::{sim, store};
use crate::harness::Machine;

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn reads_by_query_schema_record_and_rest() {
    let sim = sim();
    let machine = Machine::with_token(&sim, "agent");
    let query = ["query", "incident", "priority=1^active=true", "--fields", "number,state", "--order-by", "-number"];
    assert_eq!(machine.json(&query)["records"], json!([{"number": "INC0010001", "state": "In Progress"}]));
    assert!(machine.run(&query).ok().contains("NUMBER      STATE\nINC0010001  In Progress\n"));
    machine.run(&["query", "incident", "assignedto=me"]).fails("assigned_to");
    assert!(machine.run(&["schema", "incident"]).ok().contains("short_description"));
    assert_eq!(machine.json(&["record", "get", "incident", "inc0010001", "--stored"])["record"]["state"], "2");

    sim.record();
    machine.json(&[
        "rest",
        "/api/now/table/incident?sysparm_limit=1",
        "--query",
        "sysparm_query=short_descriptionLIKER&D +1",
    ]);
    assert!(sim.requests().iter().any(|request| request.param("sysparm_query") == Some("short_descriptionLIKER&D +1")));
}

#[test]
fn a_write_needs_confirm_and_a_delete_a_person_too() {
    let sim = sim();
    let machine = Machine::with_token(&sim, "admin");
    let create = ["record", "create", "incident", "short_description=a=b c"];
    let made = || sim.query("incident", "short_description=a=b c");
    let preview = machine.run(&create);
    assert!(preview.fails("--confirm").stdout.contains("preview") && made().is_empty());
    let id = machine.json(&[&create[..], &["--confirm"]].concat())["record"]["sys_id"].as_str().unwrap().to_owned();

    let delete = ["record", "delete", "incident", &id, "--confirm"];
    machine.feed(&delete, "y\n").fails("no terminal");
    assert_eq!(made().len(), 1);
    machine.run(&[&delete[..], &["--gate-delete", "auto"]].concat()).ok();
    assert!(made().is_empty());
}

#[test]
fn among_several_instances_a_confirmed_write_must_name_one() {
    let (dev, test) = (sim(), sim());
    let machine = store(&[("dev", &dev), ("test", &test)]);
    let create = ["record", "create", "incident", "short_description=Here", "--confirm"];
    machine.run(&create).fails("several instances");
    assert_eq!(machine.json(&[&create[..], &["--instance", "test"]].concat())["instance"], "test");

    let mut editor = machine.stdio();
    let mut arguments = json!({"table": "incident", "values": {"short_description": "Here"}});
    (arguments["preview_id"], arguments["confirm"]) =
        (editor.call("create_record", arguments.clone())["preview_id"].clone(), true.into());
    editor.call("use_instance", json!({"name": "test"}));
    assert_eq!(editor.call("create_record", arguments)["error"]["code"], "E_CONFLICT");
    assert_eq!([&dev, &test].map(|sim| sim.query("incident", "short_description=Here").len()), [0, 1]);
}

#[test]
fn scripts_come_from_files_and_pipes_byte_for_byte() {
    let sim = sim();
    let machine = Machine::with_token(&sim, "admin");
    let script = "  var s = \"ü\\n\";\r\n\t// $1 `x`\r\n";
    let stored = || sim.get("sys_script_include", "Greeter").unwrap()["script"].clone();
    let as_powershell_saves: Vec<u8> = format!("\u{feff}{script}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    machine.write("a.js", as_powershell_saves);
    machine.json(&[
        "artifact",
        "create",
        "script include",
        "Greeter",
        "--file",
        "a.js",
        "--scope",
        "global",
        "--confirm",
    ]);
    assert_eq!(stored(), script);

    let update = ["record", "update", "sys_script_include", "Greeter", "--confirm"];
    machine.feed(&[&update[..], &["script"]].concat(), "one();\n").ok();
    assert_eq!(stored(), "one();\n");
    machine.run(&[&update[..], &["--find", "one", "--replace", "two"]].concat()).ok();
    machine.feed(&[&update[..], &["script"]].concat(), "").fails("standard input is empty");
    machine.run(&[&update[..], &["script="]].concat()).fails("--clear script");
    assert_eq!(stored(), "two();\n");
}

#[test]
fn a_write_that_is_applied_in_part_does_not_exit_as_a_success() {
    let sim = sim();
    sim.protect("incident.category", "");
    let update = ["record", "update", "incident", "INC0010004", "category=Network", "urgency=1", "--confirm"];
    let ran = Machine::with_token(&sim, "agent").run(&update);
    assert!(ran.code == 3 && ran.stdout.contains("not_applied"), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn export_gives_each_visible_row_once_and_a_broken_one_leaves_the_old_file() {
    let sim = Sim::start(Options { generate: Some(Scale { incidents: 2500, seed: 1 }), ..Options::default() }).unwrap();
    sim.hide("incident", "category=network");
    let machine = Machine::with_token(&sim, "agent");
    let export = ["query", "incident", "--all", "--fields", "number"];
    sim.inject(Fault::Cancelled.on("GET", "sys_id>"));
    let numbers: Vec<_> = lines(&machine.run(&export).ok()).iter().map(|row| row["number"].to_string()).collect();
    let visible = sim.query("incident", "").into_iter().filter(|row| row["category"] != "network");
    let visible: BTreeSet<_> = visible.map(|row| row["number"].to_string()).collect();
    assert_eq!((numbers.len(), BTreeSet::from_iter(numbers)), (visible.len(), visible));

    machine.write("out.jsonl", "old");
    sim.inject(Fault::Hibernate.on("GET", "sys_id>").always());
    machine.run(&[&export[..], &["--output", "out.jsonl"]].concat()).fails("not whole");
    assert_eq!(machine.read("out.jsonl"), "old");
    machine.run(&[&export[..], &["--order-by", "sys_updated_on"]].concat()).fails("lost or repeated");
    machine.run(&[&export[..], &["--disabled-tools", "query_records"]].concat()).fails("SNOWGATE_DISABLED_TOOLS");
}

#[test]
fn csv_is_whole_and_safe_in_a_spreadsheet() {
    let sim = sim();
    let long = format!("a,\"b\";=1\n{}", "ü".repeat(1500));
    let cases = [
        ("=HYPERLINK(\"x\")", "'=HYPERLINK(\"x\")"),
        ("@SUM(1)", "'@SUM(1)"),
        ("-1+2", "'-1+2"),
        ("-5", "-5"),
        (&long, &long),
    ];
    for (index, (text, _)) in cases.iter().enumerate() {
        sim.insert("incident", json!({"number": format!("CSV{index}"), "description": text}));
    }
    sim.hide("incident.short_description", "number=CSV1");
    let machine = Machine::with_token(&sim, "agent");
    let fields = ["--fields", "description,short_description", "--order-by", "number"];
    let ran = machine
        .run(&[&["query", "incident", "numberSTARTSWITHCSV", "--all", "--csv", "-o", "out.csv"], &fields[..]].concat());
    assert!(ran.stderr.contains("hides them from you: short_description"), "{}", ran.stderr);
    let text = machine.read("out.csv");
    assert!(text.starts_with("\u{feff}\"description\",\"short_description\"\n"), "{text}");
    let cells: Vec<_> =
        csv::Reader::from_reader(text.as_bytes()).records().map(|row| row.unwrap()[0].to_owned()).collect();
    assert_eq!(cells, cases.map(|(_, safe)| safe));
}
