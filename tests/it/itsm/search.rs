//! Finding what people mean: articles, duplicates, items and the right group.

use serde_json::{Value, json};
use snowgate_sim::{Options, Profile, Scale};

use super::round_trips::assert_trips;
use super::{all_pages, column};
use crate::harness::World;

async fn desk() -> World {
    World::with(&[("SNOWGATE_TOOLSETS", "itsm,desk")]).await
}

fn publish(world: &World, number: &str, title: &str, html: &str) -> String {
    let article = json!({"number": number, "short_description": title, "text": html, "workflow_state": "published"});
    world.sim.insert("kb_knowledge", article)
}

async fn ask(world: &World, user: &str, tool: &str, text: &str) -> Value {
    world.user(user).call(tool, json!({"text": text})).await.ok()
}

#[tokio::test]
async fn a_question_as_typed_finds_its_article_whatever_the_index_does() {
    for (no_text_index, query_score) in [(false, false), (false, true), (true, false)] {
        let world = World::start().await;
        world.sim.switch(|switches| (switches.no_text_index, switches.query_score) = (no_text_index, query_score));
        for (question, number) in [
            ("VPN not working", "KB0010001"),
            ("VPN NOT working!!", "KB0010001"),
            ("-VPN | \"connect* ^NQ", "KB0010001"),
            ("Hi, how do I reset my pasword?", "KB0010003"),
            ("forgot my password", "KB0010003"),
            ("passowrd", "KB0010003"),
            ("printers jammed", "KB0010004"),
            ("C++ exit=1", "KB0010008"),
        ] {
            let found = ask(&world, "employee", "search_knowledge", question).await;
            assert_eq!(found["records"][0]["number"], number, "{question}: {found}");
            assert_eq!(found.get("no_good_match"), None, "{question}: {found}");
        }
    }
}

#[tokio::test]
async fn a_search_says_what_it_corrected_what_a_hit_lacks_and_when_none_is_good() {
    let world = World::start().await;
    let search = async |text| ask(&world, "employee", "search_knowledge", text).await;
    assert_eq!(search("reset pasword").await["read_as"], json!({"pasword": "password"}));
    let partly = search("vpn connect zeppelin").await;
    assert_eq!(partly["records"][0]["missing_words"], json!(["zeppelin"]));
    assert_eq!(partly.get("no_good_match"), None);
    assert!(search("zeppelin mooring over vpn").await["no_good_match"].is_string());
    let nothing = search("zeppelin not working, please help").await;
    assert!(nothing["records"] == json!([]) && nothing["no_good_match"].is_string(), "{nothing}");
    assert_eq!(search("KB0010003").await["records"][0]["number"], "KB0010003");
    world.user("employee").call("search_knowledge", json!({"text": "how do I?"})).await.error("E_INVALID_PARAMS");
}

#[tokio::test]
async fn the_extract_is_the_passage_that_answers() {
    let world = World::start().await;
    let padding = "<p>The plotter stands on the second floor.</p>".repeat(40);
    let answer = "<style>.stripes{}</style><p>If it prints <b>stripes</b>, clean the&nbsp;nozzles.</p>";
    publish(&world, "KB0090001", "Plotter guide", &format!("{padding}{answer}{padding}"));
    let found = ask(&world, "employee", "search_knowledge", "plotter printing stripes").await;
    let extract = found["records"][0]["extract"].as_str().unwrap();
    assert!(extract.starts_with("[cut]…If it prints stripes, clean the nozzles."), "{extract}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_best_of_hundreds_of_articles_is_found_in_two_round_trips_without_an_order_of_relevance() {
    let world = World::start().await;
    for index in 0..200 {
        publish(&world, &format!("KB008{index:04}"), "Note", "<p>Restart the server.</p>");
    }
    let id = publish(&world, "KB0090001", "Note", "<p>Restart the server when the quota daemon hangs.</p>");
    // It comes last in the order that the instance falls back on.
    world.sim.duplicate("kb_knowledge", &id, &"f".repeat(32));
    world.sim.delete("kb_knowledge", &id);
    let arguments = json!({"text": "server quota daemon"});
    let found = world.user("agent").call("search_knowledge", arguments.clone()).await.ok();
    assert_eq!(found["records"][0]["number"], "KB0090001");
    assert!(found["has_more"] == true && found["incomplete"]["candidates"].is_string());
    assert_trips(&world, || world.user("agent"), "search_knowledge", &arguments, 2).await;
}

#[tokio::test]
async fn articles_too_large_for_one_reply_are_ranked_by_their_titles() {
    let world = World::start().await;
    let html = format!("<img src=\"data:{}\">", "A".repeat(3 << 20));
    for index in 0..6 {
        publish(&world, &format!("KB009000{index}"), "Plotter guide", &html);
    }
    let found = ask(&world, "agent", "search_knowledge", "plotter").await;
    assert_eq!(column(&found["records"], "number").len(), 6);
    assert!(found["incomplete"]["extract"].is_string());
}

#[tokio::test]
async fn other_languages_are_understood_and_the_users_own_comes_first() {
    let world = World::of(Options { profile: Profile::Custom, ..Options::default() }, &[]).await;
    let cases = [
        ("de", "Bildschirm einrichten", "Wie richte ich die Bildschirme ein?"),
        ("fr", "Installer une imprimante", "Les imprimantes ne fonctionnent pas"),
        ("es", "Cambiar la contraseña", "No puedo cambiar mis contrasenas"),
        ("pt", "Configurar a impressora", "Não consigo configurar as impressoras"),
        ("nl", "Wachtwoord wijzigen", "Hoe kan ik mijn wachtwoorden wijzigen?"),
        ("ja", "パスワードを再設定する方法", "パスワードの再設定ができません"),
    ];
    for (language, title, _) in cases {
        let id = publish(&world, &format!("KB-{language}"), title, "");
        world.sim.update("kb_knowledge", &id, json!({"language": language}));
    }
    for (language, _, question) in cases {
        let found = ask(&world, "agent", "search_knowledge", question).await;
        assert_eq!(found["records"][0]["number"], format!("KB-{language}"), "{found}");
    }
    for language in ["de", "en"] {
        let id = publish(&world, &format!("KB-webex-{language}"), "Webex", "");
        world.sim.update("kb_knowledge", &id, json!({"language": language}));
    }
    for (user, own, other) in [("agent.berlin", "de", "en"), ("agent", "en", "de")] {
        let found = ask(&world, user, "search_knowledge", "Webex").await;
        assert_eq!(found["records"][0]["number"], format!("KB-webex-{own}"));
        assert_eq!(found["records"][1]["language"], other);
    }
}

#[tokio::test]
async fn an_old_duplicate_is_found_among_newer_tickets_and_filler_is_no_likeness() {
    let world = World::start().await;
    let add = |number: &str, title: &str, opened: &str| {
        world.sim.insert("incident", json!({"number": number, "short_description": title, "opened_at": opened}));
    };
    add("INC0070001", "Plotter nozzles clogged", "-400d");
    add("INC0070002", "Please help, error, coffee machine not working", "-1h");
    for index in 0..220 {
        add(&format!("INC008{index:04}"), &format!("Plotter in room {index} wants paper"), "-20d");
    }
    add("INC0070004", "Plotter nozzle drips", "-500d");
    add("INC0070003", "Please help, error: plotter not working, nozzle clogged", "-1m");
    let agent = world.user("agent");
    let arguments = json!({"number": "INC0070003", "limit": 1});
    let found = agent.call("find_similar_incidents", arguments).await.ok();
    assert_eq!(found["records"][0]["number"], "INC0070001");
    let all = agent.call("find_similar_incidents", json!({"number": "INC0070003", "limit": 25})).await.ok();
    let all = column(&all["records"], "number");
    assert!(all[1] == "INC0070004" && !all.contains(&"INC0070002".into()), "{all:?}");
    assert!(found["has_more"] == true && found["incomplete"]["candidates"].is_string());
}

#[tokio::test]
async fn a_list_that_finds_nothing_loosens_its_words_but_not_its_filters_and_says_so() {
    let world = desk().await;
    for (index, state) in [2, 2, 2, 7].into_iter().enumerate() {
        let title = "Plotter nozzle clogged";
        world.sim.insert(
            "incident",
            json!({"number": format!("INC007000{index}"), "short_description": title, "state": state}),
        );
    }
    let agent = world.user("agent");
    assert_eq!(ask(&world, "agent", "list_incidents", "plotters -nozzles").await.get("loosened"), None);
    for text in ["ploter", "plotter NOT working", "the nozzles of my plotter are blocked"] {
        let arguments = json!({"text": text, "state": "open", "limit": 2});
        assert!(agent.call("list_incidents", arguments.clone()).await.ok()["loosened"].is_string(), "{text}");
        let found = super::sorted(all_pages(&agent, "list_incidents", arguments).await);
        assert_eq!(found, ["INC0070000", "INC0070001", "INC0070002"], "{text}");
    }
    let nothing = ask(&world, "agent", "list_incidents", "zeppelin mooring plotter").await;
    assert_eq!(nothing, json!({"records": [], "has_more": false}));

    for (text, name) in [
        ("laptops", "Standard Laptop"),
        ("labtop", "Standard Laptop"),
        ("I need a second screen for my desk", "External Monitor"),
    ] {
        let found = ask(&world, "employee", "search_catalog", text).await;
        assert_eq!(found["records"][0]["name"], name, "{found}");
        assert_eq!(found.get("loosened").is_some(), text != "laptops");
    }
}

#[tokio::test]
async fn resolved_tickets_vote_on_the_group_and_weak_evidence_is_called_so() {
    let world = desk().await;
    world.sim.insert("sys_user_group", json!({"name": "Disbanded", "active": false}));
    let add = |title: &str, group: &str, state: u8| {
        let fields = json!({"short_description": title, "assignment_group": group, "state": state,
            "category": "hardware", "cmdb_ci": "db-01"});
        world.sim.insert("incident", fields)
    };
    for _ in 0..3 {
        add("Plotter nozzle clogged", "Network", 6);
        add("Turnstile stuck", "Network", 7);
        add("Turnstile stuck", "Service Desk", 7);
        for (group, state) in [("Service Desk", 2), ("Service Desk", 8), ("Disbanded", 7)] {
            add("Plotter nozzle clogged", group, state);
        }
    }
    let new = add("Clogged nozzles on the plotter", "Service Desk", 1);
    for arguments in [json!({"text": "plotter nozzles are clogged"}), json!({"number": new})] {
        let vote = world.user("agent").call("suggest_assignment", arguments).await.ok();
        assert_eq!(vote["evidence"], "strong", "{vote}");
        assert_eq!(column(&vote["groups"], "name"), ["Network"]);
        assert_eq!(vote["groups"][0]["share"], 1.0);
        assert_eq!(vote["groups"][0]["tickets"].as_array().unwrap().len(), 3);
        assert_eq!((&vote["categories"][0]["name"], &vote["cis"][0]["name"]), (&json!("Hardware"), &json!("db-01")));
    }
    for (text, groups) in [("turnstile is stuck", 2), ("zeppelin mooring", 0)] {
        let vote = ask(&world, "agent", "suggest_assignment", text).await;
        assert!(vote["evidence"] == "weak" && vote["why"].is_string(), "{vote}");
        assert_eq!(column(&vote["groups"], "name").len(), groups);
    }
}

#[tokio::test]
async fn a_checked_preview_shows_the_callers_open_ticket_and_articles_which_do_not_bind_it() {
    let world = World::start().await;
    let add = |number: &str, caller: &str, state: u8| {
        let fields = json!({"number": number, "short_description": "Printer has a paper jam", "caller_id": caller,
            "state": state});
        world.sim.insert("incident", fields);
    };
    add("INC0070001", "agent.sydney", 2);
    add("INC0070002", "agent.sydney", 7);
    add("INC0070003", "pat.lee", 2);
    let agent = world.user("agent");
    let mut arguments =
        json!({"short_description": "Paper jammed in printer", "caller": "agent.sydney", "check": true});
    let preview = agent.call("create_incident", arguments.clone()).await.ok();
    assert_eq!(column(&preview["already_open"], "number"), ["INC0070001"]);
    assert_eq!(column(&preview["articles"], "number"), ["KB0010004"]);

    add("INC0070004", "agent.sydney", 2);
    arguments["preview_id"] = preview["preview_id"].clone();
    world.sim.record();
    assert_eq!(agent.confirm("create_incident", arguments).await.ok()["status"], "done");
    assert!(world.sim.requests().iter().all(|request| !request.path.contains("kb_knowledge")));
}

/// The generator plants what the scorer rewards, so this holds the scorer to its design and measures nothing.
#[tokio::test]
async fn a_planted_cause_ranks_above_the_innocent_change() {
    let world =
        World::of(Options { generate: Some(Scale { incidents: 600, seed: 1 }), ..Options::default() }, &[]).await;
    assert!(!world.sim.planted().is_empty());
    for planted in world.sim.planted().iter().take(3) {
        let arguments = json!({"number": planted.incident});
        let found = world.user("agent").call("correlate_changes_to_incident", arguments).await.ok();
        assert_eq!(found["records"][0]["number"], planted.cause);
    }
}

#[tokio::test]
async fn an_article_comes_with_its_blocks_or_its_templates_text_or_says_what_may_be_missing() {
    let world = World::of(Options { profile: Profile::Custom, ..Options::default() }, &[]).await;
    let get = async |user, number| world.user(user).call("get_knowledge_article", json!({"number": number})).await.ok();
    let article = publish(&world, "KB0090001", "Plotter guide", "<p>Turn it on.</p>");
    let secret = json!({"number": "KBB0090001", "workflow_state": "published", "kb_knowledge_base": "IT Operations"});
    for block in [world.sim.id("kb_knowledge_block", "KBB0010001"), world.sim.insert("kb_knowledge_block", secret)] {
        world.sim.insert("m2m_kb_to_block_history", json!({"knowledge": article, "knowledge_block": block}));
    }
    let closed = get("employee", "KB0090001").await;
    assert!(closed["incomplete"]["blocks"].is_string() && closed.get("blocks").is_none(), "{closed}");
    world.sim.allow("read", "m2m_kb_to_block_history", "");
    let open = get("colleague", "KB0090001").await;
    assert_eq!(column(&open["blocks"], "text"), ["Still stuck with the VPN? Call the service desk."]);
    assert_eq!(get("colleague", "KB0010003").await.get("incomplete"), None);

    let faq = json!({"number": "KB0090002", "short_description": "Ink", "workflow_state": "published",
        "kb_answer": "<p>Ask at reception.</p>"});
    world.sim.insert("kb_template_faq", faq);
    assert_eq!(get("agent", "KB0090002").await["record"]["kb_answer"], "Ask at reception.");
    let found = ask(&world, "agent", "search_knowledge", "ink reception").await;
    assert_eq!(found["records"][0]["number"], "KB0090002");
    assert!(found["records"][0].get("missing_words").is_none() && found["incomplete"]["extract"].is_string());
}
