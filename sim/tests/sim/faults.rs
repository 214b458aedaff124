use std::time::Duration;

use serde_json::{Value, json};
use snowgate_sim::Fault;

use crate::{get, request, start};

#[test]
fn a_fault_hits_only_the_requests_that_it_is_aimed_at() {
    let sim = start();
    sim.inject(Fault::Throttle { retry_after: Some(7) }.on("GET", "state=1").skip(1).times(2));
    let status = |query| get(&sim, "agent", "table/problem", &[("query", query)]).status;
    assert_eq!(["state=1", "state=2", "state=1", "state=1", "state=1"].map(status), [200, 200, 429, 429, 200]);
    sim.inject(Fault::DropTerm("state".into()));
    assert_eq!(get(&sim, "agent", "table/problem", &[("query", "state=1")]).column("number").len(), 2);
    sim.inject(Fault::ExpireToken);
    assert_eq!(["", ""].map(status), [401, 401]);
}

#[test]
fn a_failed_write_may_or_may_not_have_happened() {
    let sim = start();
    for (fault, status, stored) in [
        (Fault::DisconnectBefore, None, 0),
        (Fault::DisconnectAfter, None, 1),
        (Fault::CutReply, None, 1),
        (Fault::ErrorAfterCommit, Some(500), 1),
        (Fault::Discard, Some(202), 0),
        (Fault::Hibernate, Some(200), 0),
        (Fault::BadGateway, Some(502), 0),
    ] {
        let name = format!("{fault:?}");
        sim.inject(fault);
        let sent = request(&sim, "POST", "/api/now/table/incident")
            .bearer_auth("demo-agent")
            .json(&json!({"short_description": name}));
        let got = sent.send().and_then(|reply| Ok((reply.status().as_u16(), reply.text()?)));
        assert_eq!(
            (got.ok().map(|(status, _)| status), sim.query("incident", &format!("short_description={name}")).len()),
            (status, stored),
            "{name}"
        );
    }
}

#[test]
fn a_cancelled_list_is_a_200_that_does_not_parse() {
    let sim = start();
    sim.inject(Fault::Cancelled);
    let got = get(&sim, "agent", "table/problem", &[]);
    assert!(
        got.status == 200
            && got.text.contains(r#"}""],"error":{"#)
            && serde_json::from_str::<Value>(&got.text).is_err()
    );
}

#[test]
fn requests_that_overlap_are_one_round_trip() {
    let sim = start();
    sim.record();
    sim.inject(Fault::Latency(Duration::from_secs(1)));
    std::thread::scope(|scope| {
        scope.spawn(|| get(&sim, "agent", "table/problem", &[]));
        while sim.requests().is_empty() {
            std::thread::yield_now();
        }
        get(&sim, "employee", "table/incident", &[("limit", "1")]);
    });
    get(&sim, "agent", "table/problem", &[]);
    let log = sim.requests();
    assert_eq!((log.len(), sim.round_trips()), (3, 2));
    assert_eq!((log[1].user.as_deref(), log[1].param("sysparm_limit")), (Some("employee"), Some("1")));
}
