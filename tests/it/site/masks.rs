use serde_json::{Value, json};
use snowgate_sim::{Options, Sim};

use super::site;
use crate::dev::{edit, mentions};
use crate::harness::{Machine, SiteFile};
use crate::local::{loan_utils, store};

const CARD: &str = "4111 1111 1111 1111";
const SITE: &str =
    "[mask]\nfields = ['sys_user.phone', 'incident.description', 'task.urgency', 'sys_user.vip']\npatterns = ['card']";

#[tokio::test]
async fn a_field_is_masked_by_every_way_to_it_and_its_namesakes_are_not() {
    let world = site(SITE).await;
    world.sim.update("sys_user", "employee", json!({"phone": "zq555", "vip": true}));
    world.sim.update("incident", "INC0010002", json!({"description": "zqtext", "caller_id": "employee"}));
    world.sim.update("problem", "PRB0040001", json!({"description": "Of a problem"}));
    let agent = world.user("agent");
    let rest = |path: &str| ("rest_request", json!({"path": path}));
    let incident = "/api/now/table/task?sysparm_query=number=INC0010002";
    let calls = [
        ("lookup_user", json!({"name": "employee"})),
        ("get_record", json!({"table": "sys_user", "id": "employee", "stored": true})),
        ("get_ticket", json!({"number": "INC0010002"})),
        ("list_incidents", json!({"fields": "caller_id.phone,caller_id.manager.phone,caller_id.vip"})),
        ("query_records", json!({"table": "task", "fields": "description,ref_incident.caller_id.phone", "limit": 200})),
        ("query_records", json!({"table": "task_sla", "fields": "task.description"})),
        ("update_incident", json!({"number": "INC0010002", "values": {"description": "New"}, "check": true})),
        rest(incident),
        rest(&format!("{incident}&sysparm_display_value=true&sysparm_fields=description")),
        rest("/api/now/v1/table/incident?sysparm_display_value=all&sysparm_fields=caller_id.phone"),
    ];
    for (tool, arguments) in calls {
        let text = agent.call(tool, arguments.clone()).await.ok().to_string();
        assert!(text.contains("[masked]") && !text.contains("zq"), "{tool} {arguments}: {text}");
    }
    assert_eq!(agent.call("lookup_user", json!({"name": "employee"})).await.ok()["record"]["vip"], "[masked]");
    let problem = agent.call("get_ticket", json!({"number": "PRB0040001"})).await.ok();
    assert_eq!(problem["record"]["description"], "Of a problem");
    let group = agent.call("lookup_group", json!({"name": "Service Desk"})).await.ok();
    assert_ne!(group["record"]["description"], "[masked]");
}

#[tokio::test]
async fn a_masked_name_is_masked_where_it_labels_a_reference_and_finds_nobody() {
    let world = site("[mask]\nfields = ['sys_user.name', 'sys_user.email']").await;
    let renamed = json!({"name": "Zoe Quill", "first_name": "Zoe", "last_name": "Quill", "email": "zq@example.com"});
    world.sim.update("sys_user", "employee", renamed);
    let (agent, employee) = (world.user("agent"), world.sim.get("sys_user", "employee").unwrap());
    let listed =
        agent.call("list_incidents", json!({"query": "caller_id=employee", "fields": "caller_id,state"})).await.ok();
    assert!(listed["records"][0]["caller_id"] == "[masked]" && listed["records"][0]["state"] != "[masked]", "{listed}");
    for key in ["name", "email"] {
        let missing = agent.call("lookup_user", json!({"name": employee[key]})).await;
        assert!(missing.is_error() && !missing.text().contains(employee["sys_id"].as_str().unwrap()));
    }
    for arguments in [json!({"query": "caller_idLIKEa"}), json!({"order_by": "caller_id"})] {
        agent.call("list_incidents", arguments).await.error("E_DISABLED");
    }
}

#[tokio::test]
async fn what_is_masked_cannot_be_filtered_sorted_or_grouped_by() {
    let world = site(SITE).await;
    world.sim.update("incident", "INC0010002", json!({"short_description": format!("Paid with {CARD}")}));
    let admin = world.user("admin");
    let query = |table: &str, query: &str| ("query_records", json!({"table": table, "query": query}));
    let refused = [
        query("sys_user", "phoneSTARTSWITH5"),
        query("incident", "active=true^ORcaller_id.phoneISEMPTY"),
        query("task", "descriptionLIKEa"),
        query("incident", "ORDERBYurgency"),
        query("incident", "impactSAMEASurgency"),
        query("cmn_department", "RLQUERYsys_user.department,>=1^phoneLIKE5^ENDRLQUERY"),
        query("sys_journal_field", "valueLIKEa"),
        query("incident", &format!("short_descriptionLIKE{CARD}")),
        ("list_incidents", json!({"text": CARD})),
        ("list_incidents", json!({"order_by": "-Urgency"})),
        ("aggregate", json!({"table": "incident", "group_by": "urgency"})),
        ("aggregate", json!({"table": "incident", "max": "urgency"})),
        ("get_incident_trends", json!({"group_by": "urgency"})),
        ("ticket_stats", json!({"kind": "incident", "group_by": "urgency"})),
        ("rest_request", json!({"path": "/api/now/table/sys_user?sysparm_query=phoneLIKE5"})),
        ("rest_request", json!({"path": "/api/sn_chg_rest/change?sysparm_query=urgency=1"})),
    ];
    for (tool, arguments) in refused {
        let outcome = admin.call(tool, arguments.clone()).await;
        assert!(outcome.is_error() && outcome.text().contains("masks"), "{arguments}: {}", outcome.text());
    }
    let found = async |part: &str| {
        let (tool, arguments) = query("incident", &format!("short_descriptionLIKE{part}"));
        admin.call(tool, arguments).await.ok()["records"].as_array().unwrap().len()
    };
    assert_eq!([found("Paid with").await, found("with 4111").await, found("with 4112").await], [1, 0, 0]);
}

#[tokio::test]
async fn masked_text_is_never_written_back() {
    let world = site(SITE).await;
    let original = format!("Paid with {CARD}");
    world.sim.update("incident", "INC0010002", json!({"short_description": original}));
    let agent = world.user("agent");
    let record = |more: Value| {
        let mut arguments = json!({"table": "incident", "id": "INC0010002"});
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        arguments
    };
    let writes = [
        record(json!({"values": {"short_description": "Paid twice with [masked]"}})),
        record(json!({"field": "short_description", "find": "Paid", "replace": "Charged"})),
        record(json!({"field": "short_description", "find": CARD, "replace": "a card"})),
    ];
    for arguments in writes {
        assert!(agent.call("update_record", arguments.clone()).await.is_error());
        assert!(agent.confirm("update_record", arguments).await.is_error());
    }
    assert_eq!(world.sim.get("incident", "INC0010002").unwrap()["short_description"], original);
}

#[tokio::test]
async fn a_caller_s_own_text_is_written_whole_checked_and_not_written_twice() {
    let world =
        site("[mask]\nfields = ['task.description', 'task.work_notes', 'task.urgency']\npatterns = ['card']").await;
    let agent = world.user("agent");
    let created = json!({"short_description": format!("Card {CARD}"), "description": "zqnew"});
    let values = json!({"description": "zqnewer", "urgency": "High"});
    let writes = [
        ("create_incident", created, "already_done"),
        ("add_work_note", json!({"number": "INC0010001", "note": "zqnote"}), "already_done"),
        (
            "update_incident",
            json!({"number": "INC0010001", "values": {"comments": format!("It is {CARD}.")}}),
            "already_done",
        ),
        // Saying that it already holds this would confirm a guess.
        ("update_incident", json!({"number": "INC0010002", "values": values}), "done"),
    ];
    for (tool, arguments, repeated) in writes {
        for status in ["done", repeated] {
            let result = agent.confirm(tool, arguments.clone()).await.ok();
            assert_eq!(result["status"], status, "{result}");
            assert!(!result.to_string().contains("zq") && !result.to_string().contains("4111"), "{result}");
        }
    }
    assert_eq!(world.sim.query("incident", &format!("short_description=Card {CARD}^description=zqnew")).len(), 1);
    assert_eq!(world.sim.query("sys_journal_field", &format!("value=It is {CARD}.^ORvalue=zqnote")).len(), 2);
}

#[tokio::test]
async fn a_number_is_masked_wherever_a_text_is_cut() {
    let world = site(SITE).await;
    let text = format!("x {CARD}").repeat(6_000);
    world.sim.update("problem", "PRB0040001", json!({"description": text}));
    world.sim.attach("problem", "PRB0040001", "cards.txt", "text/plain", format!("\u{200b}{text}").as_bytes());
    let agent = world.user("agent");
    let listed = agent.call("query_records", json!({"table": "problem", "fields": "description"})).await.ok();
    assert!(!listed["records"].to_string().contains(" 4"), "{listed}");
    let (mut whole, mut cursor) = (String::new(), Value::Null);
    loop {
        let arguments = json!({"number": "PRB0040001", "attachment": "cards.txt", "cursor": cursor});
        let page = agent.call("read_attachment", arguments).await.ok();
        whole += page["text"].as_str().unwrap();
        cursor = page["next_cursor"].clone();
        if cursor.is_null() {
            break;
        }
    }
    assert!(whole == "x [masked]".repeat(6_000));
}

#[tokio::test]
async fn a_record_s_history_is_masked_from_each_source() {
    let world = site(SITE).await;
    for text in [format!("{} {CARD}", "x".repeat(140)), "Later".into()] {
        let values = json!({"description": format!("zq {text}"), "short_description": text});
        let arguments = json!({"table": "incident", "id": "INC0010002", "values": values});
        world.user("agent").confirm("update_record", arguments).await.ok();
    }
    for user in ["admin", "agent"] {
        let shown = world.user(user).call("get_ticket", json!({"number": "INC0010002", "history": true})).await.ok();
        let history = shown["history"].to_string();
        assert!(history.contains("x [masked]") && !history.contains("zq") && !history.contains("4111"), "{shown}");
    }
}

#[tokio::test]
async fn masks_add_no_request_to_a_warm_call() {
    let masked =
        site("[mask]\nfields = ['sys_user.name', 'cmdb_ci.short_description', 'u_none.x']\npatterns = ['card']").await;
    let mut counts = Vec::new();
    for world in [site("").await, masked] {
        let agent = world.user("agent");
        for _ in 0..2 {
            world.sim.record();
            agent.call("get_incident_context", json!({"number": "INC0010001"})).await.ok();
            agent.call("list_incidents", json!({"fields": "caller_id.name,short_description"})).await.ok();
        }
        counts.push(world.sim.requests().len());
    }
    assert_eq!(counts[0], counts[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn exports_and_saved_files_are_masked_and_screenshots_are_withdrawn() {
    let world = site(SITE).await;
    world.sim.update("incident", "INC0010002", json!({"description": "zqtext", "short_description": CARD}));
    world.sim.attach("incident", "INC0010002", "card.txt", "text/plain", CARD.as_bytes());
    let file = SiteFile::new(SITE);
    let machine = Machine::with_token(&world.sim, "agent").env(file.setting().0, file.setting().1);
    let export =
        machine.run(&["query", "incident", "--all", "--csv", "--fields", "description,short_description"]).stdout;
    assert!(export.contains(r#""[masked]","[masked]""#) && !export.contains("zq"), "{export}");
    let saved = tempfile::NamedTempFile::new().unwrap();
    machine.run(&["attachment", "get", "INC0010002", "card.txt", "--output", saved.path().to_str().unwrap()]).ok();
    assert_eq!(std::fs::read_to_string(&saved).unwrap(), "[masked]");
    assert!(!world.user("agent").tool_names().await.contains(&"take_screenshot".into()));
}

#[test]
fn a_pulled_script_is_masked_and_is_not_pushed_back_so() {
    let sim = Sim::start(Options::default()).unwrap();
    let script = format!("var test = '{CARD}';\nvar days = 7;\n");
    sim.update("sys_script_include", "LoanUtils", json!({"script": script}));
    let file = SiteFile::new(SITE);
    let machine =
        Machine::with_token(&sim, "admin").env(file.setting().0, file.setting().1).env("SNOWGATE_GATE_CODE", "auto");
    machine.run(&["pull", "--app", "x_acme_loans"]).ok();
    let path = "x_acme_loans/sys_script_include/LoanUtils.js";
    assert_eq!(machine.read(path), script.replace(CARD, "[masked]"));
    machine.write(path, machine.read(path).replace('7', "14"));
    assert!(!machine.run(&["diff"]).ok().contains(CARD));
    machine.run(&["push", "--confirm"]).fails("masked");
    assert_eq!(sim.get("sys_script_include", "LoanUtils").unwrap()["script"], script);
}

#[test]
fn an_import_shows_and_keeps_no_masked_value_and_its_undo_says_what_it_cannot_restore() {
    let sim = Sim::start(Options::default()).unwrap();
    sim.update("incident", "INC0010002", json!({"description": "zqtext", "short_description": CARD, "impact": 3}));
    sim.update("incident", "INC0010003", json!({"short_description": CARD}));
    let file = SiteFile::new(SITE);
    let machine = Machine::with_token(&sim, "admin").env(file.setting().0, file.setting().1);
    let import =
        |key: &str| machine.run(&["import", "i.csv", "--table", "incident", "--key", key, "--confirm", "--json"]);
    machine.write("i.csv", "description,impact\nzqtext,1\n");
    import("description").fails("masks description");
    for card in [CARD, "5555 5555 5555 4444"] {
        machine.write("i.csv", format!("short_description,impact\n{card},1\n"));
        import("short_description").fails("masks");
    }
    machine.write("i.csv", "number,short_description,impact\nINC0010002,Paid,2\nINC0010003,Paid,\n");
    let shown = import("number").ok();
    let done: Value = serde_json::from_str(&shown).unwrap();
    let undo_file = done["undo_file"].as_str().unwrap();
    assert!(![shown.clone(), machine.read(undo_file)].iter().any(|text| text.contains(CARD) || text.contains("zq")));

    let undone = machine.run(&["undo", undo_file, "--confirm"]);
    assert_eq!(undone.code, 3, "{}", undone.stderr);
    assert_eq!(
        undone.stdout.matches("short_description: its earlier value was hidden").count(),
        2,
        "{}",
        undone.stdout
    );
    let stored = sim.get("incident", "INC0010002").unwrap();
    assert_eq!([&stored["short_description"], &stored["impact"]], ["Paid", "3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_differs_only_under_a_mask_is_not_reported_as_the_same() {
    let [dev, test] = [(); 2].map(|()| Sim::start(Options::default()).unwrap());
    let file = SiteFile::new(SITE);
    let machine = store(&[("dev", &dev), ("test", &test)]).env(file.setting().0, file.setting().1);
    let machine = machine.env("SNOWGATE_GATE_CODE", "auto");
    for card in [CARD, "5555 5555 5555 4444"] {
        edit(&dev, "admin", "PATCH", &loan_utils(&dev), json!({"script": format!("var test = '{card}';")})).await;
    }
    test.update("sys_script_include", "LoanUtils", json!({"script": format!("var test = '{CARD}';")}));
    let records = ["table=sys_script_include", "query=name=LoanUtils"];
    for call in [&["call", "compare_records", "other=test"][..], &["call", "copy_records", "source=test", "--dry-run"]]
    {
        mentions(&machine.json(&[call, &records].concat()), "may differ in what this site masks");
    }
    let history = ["call", "change_history", "name=LoanUtils"];
    mentions(&machine.json(&history)["incomplete"], "may differ in what this site masks");
    let reverted =
        machine.json(&["record", "revert", "sys_script_include", "LoanUtils", "--instance=dev", "--confirm"]);
    assert_eq!(reverted["not_restored"], json!(["script"]), "{reverted}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_review_does_not_pass_over_a_hotfix_under_a_mask() {
    let [dev, test] = [(); 2].map(|()| Sim::start(Options::default()).unwrap());
    let file = SiteFile::new(SITE);
    let machine = store(&[("dev", &dev), ("test", &test)]).env(file.setting().0, file.setting().1);
    for (sim, card) in [(&dev, CARD), (&test, "5555 5555 5555 4444")] {
        edit(sim, "admin", "PATCH", &loan_utils(sim), json!({"script": format!("var test = '{card}';")})).await;
    }
    machine.json(&["update-set", "create", "Badges", "--app", "x_acme_loans", "--instance=dev", "--confirm"]);
    edit(&dev, "admin", "PATCH", &loan_utils(&dev), json!({"description": "Loans"})).await;
    let review = machine.json(&["update-set", "review", "Badges", "--to", "test"]);
    mentions(&review["differs_on_target"], "in what this site masks");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_update_set_is_not_exported_with_masks_in_place_of_its_code() {
    let sim = Sim::start(Options::default()).unwrap();
    let set = sim.insert("sys_update_set", json!({"name": "Cards", "state": "complete"}));
    let payload =
        format!("<record_update><sys_script_include><script>'{CARD}'</script></sys_script_include></record_update>");
    sim.insert("sys_update_xml", json!({"update_set": set, "name": "sys_script_include_1", "payload": payload}));
    let file = SiteFile::new(SITE);
    let machine = Machine::with_token(&sim, "admin").env(file.setting().0, file.setting().1);
    machine.run(&["update-set", "export", "Cards", "-o", "cards.xml"]).fails("masks");
    assert!(!machine.path("cards.xml").exists());
}
