//! Numbers, money, durations and times of day.

use serde_json::json;

use super::{TABLE, filter, matching, shown, site, stored, write};

#[tokio::test]
async fn an_amount_is_filtered_as_people_type_it() {
    let world = site().await;
    let agent = world.user("agent");
    for amount in ["$500", "1,000", "USD;500", "500 usd", "1.099,99", "GBP 800"] {
        assert_eq!(matching(&agent, &format!("u_currency>{amount}")).await, ["Filled"], "{amount}");
    }
    assert_eq!(matching(&agent, "u_currency>GBP 900").await, [""; 0]);
    for amount in ["lots", "$1.500", "5 dollars"] {
        filter(&agent, &format!("u_currency>{amount}")).await.error("E_INVALID_PARAMS");
    }
}

#[tokio::test]
async fn a_bare_amount_is_in_the_currency_that_the_user_is_shown() {
    for bare_amounts_in_own_currency in [false, true] {
        let world = site().await;
        world.sim.switch(|switches| switches.bare_amounts_in_own_currency = bare_amounts_in_own_currency);
        world.sim.update("sys_user", "agent", json!({"country": "GB"}));
        let agent = world.user("agent");
        assert_eq!(shown(&agent, "Filled", "u_currency").await, "£869.00");
        assert_eq!(matching(&agent, "u_currency=869").await, ["Filled"]);
        assert_eq!(matching(&agent, "u_currency>1000").await, [""; 0]);
        assert_eq!(matching(&agent, "u_currency>$1000").await, ["Filled"]);
    }
}

#[tokio::test]
async fn an_amount_is_written_in_any_currency() {
    let world = site().await;
    let agent = world.user("agent");
    for (typed, held) in [("99.50", "99.5"), ("$1,200", "1200"), ("GBP 79", "100"), ("-5", "-5")] {
        assert_eq!(write(&agent, "Empty", json!({"u_price": typed})).await.ok()["status"], "done", "{typed}");
        assert_eq!(stored(&world, "Empty", "u_price"), held);
    }
}

#[tokio::test]
async fn money_and_durations_add_up_in_the_readers_units() {
    for sums_durations in [false, true] {
        let world = site().await;
        world.sim.switch(|switches| switches.sums_durations = sums_durations);
        world.sim.update("sys_user", "agent", json!({"country": "GB"}));
        world.sim.update(TABLE, "Empty", json!({"u_currency": 100, "u_glide_duration": "1970-01-01 00:00:43"}));
        let measures = json!({"table": TABLE, "sum": ["u_currency", "u_glide_duration"], "avg": ["u_glide_duration"]});
        let totals = world.user("agent").call("aggregate", measures).await;
        for total in ["948", "1d 4h 24m", "14h 12m"] {
            assert!(totals.text().contains(total), "{total} in {}", totals.text());
        }
    }
}

#[tokio::test]
async fn a_number_that_the_instance_would_change_is_refused() {
    let world = site().await;
    let agent = world.user("agent");
    for (field, typed) in [
        ("u_integer", "7.9"),
        ("u_integer", "3000000000"),
        ("u_decimal", "1.239"),
        ("u_float", "1,500"),
        ("u_long", "x"),
    ] {
        assert!(write(&agent, "Empty", json!({field: typed})).await.error("E_INVALID_PARAMS").contains(typed));
    }
    for (field, typed, held) in [
        ("u_integer", "1,500", "1500"),
        ("u_decimal", "1 234,5", "1234.5"),
        ("u_percent_complete", "50%", "50"),
        ("u_glide_duration", "2 days 4 hours", "1970-01-03 04:00:00"),
        ("u_timer", "PT90M", "1970-01-01 01:30:00"),
        ("u_glide_time", "09:00", "1970-01-01 17:00:00"),
        ("u_days_of_week", "Fri, Monday", "15"),
    ] {
        assert_eq!(write(&agent, "Empty", json!({field: typed})).await.ok()["status"], "done", "{typed}");
        assert_eq!(stored(&world, "Empty", field), held);
    }
}

#[tokio::test]
async fn durations_are_compared_by_length() {
    let world = site().await;
    let agent = world.user("agent.sydney");
    assert_eq!(shown(&agent, "Filled", "u_glide_duration").await, "1d 4h 23m 17s");
    assert_eq!(matching(&agent, "u_glide_duration>28h").await, ["Filled"]);
    assert_eq!(matching(&agent, "u_glide_duration>1d 5h").await, [""; 0]);
    filter(&agent, "u_glide_duration>5").await.error("E_INVALID_PARAMS");
}
