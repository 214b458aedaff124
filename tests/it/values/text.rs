//! Long, formatted and translated text, journals, and mandatory fields.

use serde_json::{Value, json};
use snowgate_sim::{Fault, Reply};

use super::{TABLE, shown, site, stored, write};
use crate::harness::{EVERYTHING, World};

#[tokio::test]
async fn only_a_short_column_limits_its_text() {
    let world = site().await;
    let agent = world.user("agent");
    let log = "line of log\n".repeat(500) + "end";
    assert_eq!(write(&agent, "Empty", json!({"u_long_text": log})).await.ok()["status"], "done");
    assert_eq!(stored(&world, "Empty", "u_long_text"), log);
    let refused = write(&agent, "Empty", json!({"u_suggestion": "é".repeat(161)})).await;
    assert!(refused.error("E_INVALID_PARAMS").contains("160"));
}

async fn article(world: &World, html: &str) -> String {
    let fields = json!({"short_description": "Rights", "workflow_state": "published", "text": html});
    let id = world.sim.insert("kb_knowledge", fields);
    let read = world.user("agent").call("get_knowledge_article", json!({"number": id})).await;
    read.ok()["record"]["text"].as_str().unwrap().into()
}

#[tokio::test]
async fn an_article_keeps_its_columns_numbers_links_and_pictures() {
    let world = World::start().await;
    let table = |read: &str, delete: &str| {
        let head = "<tr><th>Role</th><th>Read</th><th>Delete</th></tr>";
        format!("<table>{head}<tr><td>Guest</td><td>{read}</td><td>{delete}</td></tr></table>")
    };
    assert_ne!(article(&world, &table("X", "")).await, article(&world, &table("", "X")).await);
    let picture = "0123456789abcdef0123456789abcdef";
    let steps = format!(
        "<ol start=\"3\"><li>Open <a href=\"https://example.com/a\">this</a></li>\
         <li><img src=\"sys_attachment.do?sys_id={picture}\"></li></ol>"
    );
    let text = article(&world, &steps).await;
    for kept in ["3. Open [this](https://example.com/a)", "4. ![", picture] {
        assert!(text.contains(kept), "{kept} in {text}");
    }
}

#[tokio::test]
async fn markdown_is_stored_as_html_unless_that_would_lose_formatting() {
    let world = site().await;
    let agent = world.user("agent");
    write(&agent, "Empty", json!({"u_html": "1. **Stop** if a < b\n2. Start"})).await.ok();
    assert!(stored(&world, "Empty", "u_html").contains("<li><strong>Stop</strong> if a &lt; b</li>"));

    let coloured = "<p style=\"color:red\">Never restart the database by hand</p>";
    world.sim.update(TABLE, "Empty", json!({"u_html": coloured}));
    let edited = json!({"u_html": "Never restart the database by hand\n\nCall us."});
    assert!(write(&agent, "Empty", edited).await.error("E_INVALID_PARAMS").contains("find and replace"));
    assert_eq!(stored(&world, "Empty", "u_html"), coloured);
}

#[tokio::test]
async fn a_translation_that_is_written_back_leaves_the_original() {
    let world = site().await;
    let german = world.user("agent.berlin");
    assert_eq!(shown(&german, "Filled", "u_translated_text").await, "Guten Morgen");
    let both = json!({"u_translated_text": "Guten Morgen", "u_string": "Neu"});
    assert_eq!(write(&german, "Filled", both).await.ok()["status"], "done");
    assert_eq!(stored(&world, "Filled", "u_translated_text"), "Good morning");
}

#[tokio::test]
async fn a_note_is_stored_once_and_has_its_author_under_any_label() {
    for label in ["Additional Comments (Public)", "追加コメント", "Notes - for the caller"] {
        let world = World::start().await;
        let documented = json!({"name": "incident", "element": "comments", "language": "en", "label": label});
        world.sim.insert("sys_documentation", documented);
        let agent = world.user("agent");
        let note = json!({"number": "INC0010002", "note": "Only once", "customer_visible": true});
        assert_eq!(agent.confirm("add_work_note", note.clone()).await.ok()["status"], "done");
        let elsewhere = world.replica(&[]).await.user("agent");
        assert_eq!(elsewhere.confirm("add_work_note", note).await.ok()["status"], "already_done");
        let incident = agent.call("get_incident", json!({"number": "INC0010002"})).await.ok();
        let newest = &incident["record"]["comments"][0];
        assert_eq!([&newest["by"], &newest["text"]], ["Alex Rivera", "Only once"], "{label}");
    }
}

#[tokio::test]
async fn half_of_a_surrogate_pair_costs_one_character() {
    let world = World::start().await;
    let agent = world.user("agent");
    let list = json!({"fields": ["short_description"], "limit": 1});
    agent.call("list_incidents", list.clone()).await.ok();
    let cell = |text: &str| format!(r#"{{"value": "{text}", "display_value": "{text}"}}"#);
    let (id, text) = (cell(&world.sim.id("incident", "INC0010002")), cell(r"Cut \ud83d, whole \ud83d\ude00, \\ud83d"));
    let body = format!(r#"{{"result": [{{"sys_id": {id}, "short_description": {text}}}]}}"#);
    world.sim.inject(Fault::Canned(Reply::new(200, "application/json", body)).on("GET", "/table/incident"));
    let page = agent.call("list_incidents", list).await.ok();
    assert_eq!(page["records"][0]["short_description"], "Cut \u{fffd}, whole 😀, \\ud83d");
}

async fn create_with_mandatory(field: &str, defaults_in_ui_meta: bool) -> Value {
    let world = World::with(EVERYTHING).await;
    world.sim.switch(|switches| switches.defaults_in_ui_meta = defaults_in_ui_meta);
    let entry = &world.sim.query("sys_dictionary", &format!("nameINtask,incident^element={field}"))[0];
    world.sim.update("sys_dictionary", entry["sys_id"].as_str().unwrap(), json!({"mandatory": true}));
    world.user("agent").confirm("create_incident", json!({"short_description": "Printer jams"})).await.json()
}

#[tokio::test]
async fn a_mandatory_field_with_a_default_is_left_to_the_instance() {
    for defaults_in_ui_meta in [false, true] {
        assert_eq!(create_with_mandatory("impact", defaults_in_ui_meta).await["status"], "done");
    }
    assert_eq!(create_with_mandatory("location", true).await["error"]["code"], "E_INVALID_PARAMS");
    let created = create_with_mandatory("location", false).await;
    assert!(created["status"] == "partial" && created["not_applied"]["location"].is_object(), "{created}");
}

#[tokio::test]
async fn a_rule_that_sets_a_field_uses_it() {
    let world = World::with(EVERYTHING).await;
    let rule = json!({"name": "Sets a field", "collection": "incident", "template": "close_code=Duplicate^EQ"});
    world.sim.insert("sys_script", rule);
    let uses = world.user("admin").call("where_used", json!({"table": "incident", "field": "close_code"})).await;
    assert!(uses.text().contains("Sets a field"), "{}", uses.text());
}
