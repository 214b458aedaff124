//! Lists of people and of choices.

use serde_json::json;

use super::{matching, shown, site, stored, write};

#[tokio::test]
async fn a_list_takes_names_and_outside_addresses() {
    let world = site().await;
    let people = json!(["Erin Walsh", "vendor@partner.example", "Chris Okafor"]);
    assert_eq!(write(&world.user("agent"), "Filled", json!({"u_glide_list": people})).await.ok()["status"], "done");
    let [erin, chris] = ["employee", "colleague"].map(|name| world.sim.id("sys_user", name));
    assert_eq!(stored(&world, "Filled", "u_glide_list"), format!("{erin},vendor@partner.example,{chris}"));
}

#[tokio::test]
async fn joining_a_list_removes_nobody() {
    let world = site().await;
    let agent = world.user("agent");
    let refused = write(&agent, "Filled", json!({"u_glide_list": "me"})).await.error("E_INVALID_PARAMS");
    assert!(refused.contains("Erin Walsh, vendor@partner.example") && refused.contains("+name"), "{refused}");
    for (edit, status, list) in [
        ("+me", "done", "Erin Walsh, vendor@partner.example, Alex Rivera"),
        ("+me", "already_done", "Erin Walsh, vendor@partner.example, Alex Rivera"),
        ("-vendor@partner.example, +Chris Okafor", "done", "Erin Walsh, Alex Rivera, Chris Okafor"),
        ("-Erin Walsh; -me", "done", "Chris Okafor"),
    ] {
        assert_eq!(write(&agent, "Filled", json!({"u_glide_list": edit})).await.ok()["status"], status, "{edit}");
        assert_eq!(shown(&agent, "Filled", "u_glide_list").await, list);
    }
    write(&agent, "Filled", json!({"u_glide_list": "+me, Erin Walsh"})).await.error("E_INVALID_PARAMS");
}

#[tokio::test]
async fn a_member_who_left_stays_on_a_list_and_cannot_join_one() {
    let world = site().await;
    let agent = world.user("agent");
    let refused = write(&agent, "Filled", json!({"u_glide_list": "+Robin Castell"})).await;
    assert!(refused.is_error() && refused.text().contains("active"), "{}", refused.text());
    world.sim.update("sys_user", "employee", json!({"active": false}));
    write(&agent, "Filled", json!({"u_glide_list": "Erin Walsh, vendor@partner.example, me"})).await.ok();
    write(&agent, "Filled", json!({"u_glide_list": "-Erin Walsh"})).await.ok();
    assert_eq!(shown(&agent, "Filled", "u_glide_list").await, "vendor@partner.example, Alex Rivera");
}

#[tokio::test]
async fn a_filter_on_a_list_matches_whole_members() {
    let world = site().await;
    let agent = world.user("agent");
    write(&agent, "Empty", json!({"u_user_roles": "itil_admin", "u_choice_list": "Plums"})).await.ok();
    for (query, rows) in [
        ("u_user_rolesLIKEadmin", &["Filled"][..]),
        ("u_user_roles=itil_admin", &["Empty"]),
        ("u_choice_listLIKEPears, ripe", &["Filled"]),
        ("u_choice_listINApples,Plums", &["Empty", "Filled"]),
        ("u_glide_list=Erin Walsh", &["Filled"]),
        ("u_glide_listNOT LIKEErin Walsh", &["Empty"]),
        ("u_glide_listLIKEvendor@partner.example^ORu_choice_list=Plums", &["Empty", "Filled"]),
    ] {
        assert_eq!(matching(&agent, query).await, rows, "{query}");
    }
}
