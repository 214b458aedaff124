//! How each type of column is stored, shown, filtered and aggregated.

use serde_json::{Value, json};
use snowgate_sim::Sim;

use crate::{get, start_custom, write};

const FILLED: &str = "table/u_every_type/e7e70000000000000000000000000001";

fn both(sim: &Sim, user: &str, field: &str) -> [Value; 2] {
    let cell = get(sim, user, FILLED, &[("fields", field), ("display_value", "all")]).result()[field].take();
    [cell["value"].clone(), cell["display_value"].clone()]
}

#[test]
fn each_type_has_a_raw_and_a_display_value_for_each_reader() {
    let sim = start_custom();
    sim.update("sys_user", "agent.berlin", json!({"country": "DE"}));
    let outage = sim.id("incident", "INC0010001");
    let watchers = format!("{},vendor@partner.example", sim.id("sys_user", "employee"));
    for (user, field, raw, shown) in [
        ("agent", "u_currency", "1100", "$1,100.00"),
        ("agent.berlin", "u_currency", "1012", "€1.012,00"),
        ("agent.berlin", "u_decimal", "1234.5", "1.234,5"),
        ("agent", "u_longint", "9007199254740993", "9,007,199,254,740,993"),
        ("agent", "u_glide_duration", "1970-01-02 04:23:17", "1 Day 4 Hours 23 Minutes"),
        ("agent", "u_glide_time", "1970-01-01 17:00:00", "09:00:00"),
        ("agent", "u_glide_utc_time", "1970-01-01 17:00:00", "17:00:00"),
        ("agent.sydney", "u_integer_date", "20260308", "08/03/2026"),
        ("agent", "u_choice", "mauve", "Mauve"),
        ("agent", "u_choice_list", "a,b", "Apples, Pears, ripe"),
        ("agent", "u_glide_list", &watchers, "Erin Walsh, vendor@partner.example"),
        ("agent", "u_keyed_reference", "End of Life", "End of Life"),
        ("agent", "u_document_id", &outage, "Incident: INC0010001"),
        ("agent.berlin", "u_translated_text", "Good morning", "Guten Morgen"),
        ("agent.berlin", "u_translated_field", "Keyboard", "Tastatur"),
    ] {
        assert_eq!(both(&sim, user, field), [raw, shown], "{field} for {user}");
    }
    let link = get(&sim, "agent", FILLED, &[]).result()["u_keyed_reference"]["link"].take();
    assert!(link.as_str().unwrap().ends_with("/life_cycle_stage?name=End+of+Life"));
}

#[test]
fn a_write_keeps_what_its_column_can_hold() {
    let sim = start_custom();
    for (field, sent, kept) in [
        ("u_price", "GBP;79", "100"),
        ("u_price", "$5", "100"),
        ("u_decimal", "1.239", "1.24"),
        ("u_integer", "7.9", "7"),
        ("u_glide_duration", "2 01:00:00", "1970-01-03 01:00:00"),
        ("u_glide_time", "08:30:00", "1970-01-01 08:30:00"),
        ("u_suggestion", "", ""),
    ] {
        write(&sim, "agent", "PATCH", FILLED, json!({field: sent})).result();
        assert_eq!(both(&sim, "agent", field)[0], kept, "{field}={sent}");
    }
}

#[test]
fn money_and_durations_are_filtered_and_added_up_in_forms_of_their_own() {
    let sim = start_custom();
    sim.update("sys_user", "agent", json!({"country": "GB"}));
    let count = |query| get(&sim, "agent", "table/u_every_type", &[("query", query)]).column("u_name").len();
    assert_eq!(count("u_currency=javascript:global.getCurrencyFilter('u_every_type','u_currency','GBP;869')"), 1);
    assert_eq!(count("u_glide_duration>javascript:gs.getDurationDate('1 4:0:0')"), 1);
    let measures = [("sum_fields", "u_currency,u_glide_duration"), ("avg_fields", "u_glide_duration")];
    let stats = || get(&sim, "agent", "stats/u_every_type", &measures).result()["stats"].take();
    assert_eq!([count("u_currency=1100"), count("u_currency=869")], [1, 0]);
    assert_eq!(
        stats(),
        json!({"avg": {"u_glide_duration": "1 04:23:17"}, "sum": {"u_currency": "1100.0000", "u_glide_duration": ""}})
    );
    sim.switch(|switches| switches.bare_amounts_in_own_currency = true);
    sim.switch(|switches| switches.sums_durations = true);
    assert_eq!([count("u_currency=1100"), count("u_currency=869")], [0, 1]);
    assert_eq!(stats()["sum"]["u_glide_duration"], "1 04:23:17");
}

#[test]
fn the_schema_route_lists_suggestions_but_neither_retired_choices_nor_defaults() {
    let sim = start_custom();
    let columns = get(&sim, "agent", "ui/meta/u_every_type", &[]).result()["columns"].take();
    assert_eq!(columns["u_suggestion"]["choice_type"], 2);
    assert!(!columns["u_choice"]["choices"].to_string().contains("mauve"));
    assert_eq!(get(&sim, "agent", "ui/meta/incident", &[]).result()["columns"]["state"]["default"], "");
}
