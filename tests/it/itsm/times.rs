use jiff::Timestamp;
use serde_json::{Value, json};

use super::column;
use crate::harness::World;

async fn opened(world: &World, user: &str, mut arguments: Value) -> Vec<String> {
    let query = format!("short_description=Timed^{}", arguments["query"].as_str().unwrap_or("EQ"));
    arguments["query"] = query.into();
    column(&world.user(user).call("list_incidents", arguments).await.ok()["records"], "number")
}

#[tokio::test]
async fn times_are_converted_and_a_time_without_a_zone_is_the_caller_s() {
    let world = World::start().await;
    for (number, at) in [
        ("A", "2026-04-02 12:59:59"),
        ("B", "2026-04-02 13:00:00"),
        ("C", "2026-04-03 08:59:59"),
        ("D", "2026-04-03 09:00:00"),
    ] {
        world.sim.insert("incident", json!({"number": number, "short_description": "Timed", "opened_at": at}));
    }
    for typed in ["2026-04-03T09:00:00Z", "2026-04-03T11:00:00+02:00", "2026-04-03 09:00 UTC", "2026-04-03 20:00:00"] {
        assert_eq!(opened(&world, "agent.sydney", json!({"opened_after": typed})).await, ["D"], "{typed}");
    }
    assert_eq!(opened(&world, "agent.sydney", json!({"opened_after": "2026-04-03"})).await, ["D", "C", "B"]);
    assert_eq!(opened(&world, "agent.sydney", json!({"opened_before": "2026-04-03"})).await, ["A"]);
    assert_eq!(opened(&world, "agent.sydney", json!({"query": "opened_at=2026-04-02"})).await, ["A"]);
    let generated = "opened_at>=javascript:gs.dateGenerate('2026-04-03','00:00:00')";
    assert_eq!(opened(&world, "agent.sydney", json!({"query": generated})).await, ["D", "C", "B"]);
    // This user has no zone of their own, and the instance's is US/Pacific.
    assert_eq!(opened(&world, "agent", json!({"opened_after": "2026-04-03"})).await, ["D", "C"]);

    let sydney = world.user("agent.sydney");
    let page = sydney.call("list_incidents", json!({"opened_after": "2026-04-03", "query": "number=D"})).await.ok();
    assert_eq!(page["records"][0]["opened_at"], "2026-04-03T20:00:00+11:00");
    let notes = page["notes"].to_string();
    assert!(notes.contains("read in Australia/Sydney") && notes.contains("from 2026-04-03T00:00:00+11:00"), "{notes}");
    for typed in ["03/04/2026", "3M", "09:00", "2026-02-30", "2026-04-05 02:30:00", "99999y"] {
        let message = sydney.call("list_incidents", json!({"opened_after": typed})).await.error("E_INVALID_PARAMS");
        assert!(message.contains("2026-04-03T09:00:00Z") || message.contains("offset"), "{typed}: {message}");
    }
}

#[tokio::test]
async fn spans_count_from_now_in_either_direction() {
    let world = World::start().await;
    for (number, at) in [("A", "-8d"), ("B", "-30h"), ("C", "-20m")] {
        world.sim.insert("incident", json!({"number": number, "short_description": "Timed", "opened_at": at}));
    }
    for (typed, count) in
        [("30m", 1), ("24h", 1), ("2 days ago", 2), ("last 7 days", 2), ("-2w", 3), ("P1M", 3), ("+1d", 0)]
    {
        assert_eq!(opened(&world, "agent", json!({"opened_after": typed})).await.len(), count, "{typed}");
    }
    let coming = world
        .user("agent")
        .call("list_change_requests", json!({"starts_after": "now", "starts_before": "+2h"}))
        .await
        .ok();
    assert_eq!(column(&coming["records"], "number"), ["CHG0030005"]);
}

#[tokio::test]
async fn journal_times_are_the_same_instants_in_every_zone_and_date_format() {
    let [_, site] = World::both_profiles(&[]).await;
    site.sim.add_user(
        "us",
        &["itil"],
        json!({"time_zone": "America/New_York", "date_format": "MM-dd-yyyy", "time_format": "hh:mm:ss a"}),
    );
    let instants = ["2026-07-03T23:30:00Z", "2026-03-04T13:05:09Z"];
    let notes = instants.map(|at| json!({"by": "agent", "at": at, "text": at}));
    site.sim.insert("incident", json!({"number": "INC0077003", "work_notes": [notes[1], notes[0]]}));
    for user in ["agent", "agent.sydney", "agent.berlin", "us"] {
        let record = site.user(user).call("get_incident", json!({"number": "INC0077003"})).await.ok();
        let read: Vec<_> = column(&record["record"]["work_notes"], "at")
            .iter()
            .map(|at| at.parse::<Timestamp>().unwrap().to_string())
            .collect();
        assert_eq!(read, instants, "{user}");
    }
    // The gateway still remembers the old zone and format.
    site.sim.update("sys_user", "us", json!({"time_zone": "Asia/Tokyo", "date_format": "yyyy-MM-dd"}));
    let record = site.user("us").call("get_incident", json!({"number": "INC0077003"})).await.ok();
    assert_eq!(record["record"]["work_notes"][0]["at"], "2026-07-03T19:30:00-04:00");
}

#[tokio::test]
async fn correlation_finds_the_same_changes_in_every_zone() {
    let world = World::start().await;
    world
        .sim
        .insert("incident", json!({"number": "INC0077004", "cmdb_ci": "db-01", "opened_at": "2026-02-10 23:30:00"}));
    for (number, start, end) in [
        ("CHG0077001", "2026-02-10 21:40:00", "2026-02-10 22:00:00"),
        ("CHG0077002", "2026-02-10 10:40:00", "2026-02-10 11:00:00"),
        ("CHG0077003", "2026-02-11 08:40:00", "2026-02-11 09:00:00"),
    ] {
        world.sim.insert(
            "change_request",
            json!({"number": number, "cmdb_ci": "db-01", "state": 3, "work_start": start, "work_end": end}),
        );
    }
    for user in ["admin", "agent", "agent.sydney"] {
        let found = world
            .user(user)
            .call("correlate_changes_to_incident", json!({"number": "INC0077004", "window_hours": 2}))
            .await
            .ok();
        assert_eq!(column(&found["records"], "number"), ["CHG0077001"]);
        let ended: Timestamp = found["records"][0]["work_end"].as_str().unwrap().parse().unwrap();
        assert_eq!(ended.to_string(), "2026-02-10T22:00:00Z");
    }
}
