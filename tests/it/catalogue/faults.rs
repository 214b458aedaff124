//! The ways in which a request can fail, and the requests of a sample to aim them at.

use serde_json::Value;
use snowgate_sim::{Fault, Logged, Reply, Sim};

use super::stage::{Prepared, Stage};

/// How many cases run at once, so that their pauses before a retry overlap.
pub const AT_ONCE: usize = 12;

/// One request of a call.
pub struct Aim {
    on_other: bool,
    /// How many requests reach the same instance before it.
    pub place: usize,
    pub request: Logged,
}

impl Aim {
    pub fn sim<'a>(&self, stage: &'a Stage) -> &'a Sim {
        if self.on_other { &stage.other } else { &stage.sim }
    }

    pub fn reads(&self) -> bool {
        self.request.method == "GET"
    }

    /// Fails the request, and any retry of it if it is a read.
    pub fn fail(&self, stage: &Stage, fault: Fault) {
        self.sim(stage).inject(fault.on("", "").skip(self.place).and_retries());
    }
}

impl std::fmt::Display for Aim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "request {} ({} {})", self.place, self.request.method, self.request.path)
    }
}

/// Plays the sample with no fault, and gives its result and its requests.
pub async fn rehearse(prepared: &Prepared<'_>) -> (Value, Vec<Aim>) {
    let stage = prepared.stage().await;
    let arguments = prepared.final_arguments(&stage).await;
    stage.sim.record();
    stage.other.record();
    let result = stage.call(prepared.sample.tool, arguments).await;
    let aims = |sim: &Sim, on_other| {
        sim.requests().into_iter().enumerate().map(move |(place, request)| Aim { on_other, place, request })
    };
    (result, aims(&stage.sim, false).chain(aims(&stage.other, true)).collect())
}

pub fn balancer_page(status: u16) -> Reply {
    Reply::new(status, "text/html", format!("<html><body><h1>{status}</h1><hr>nginx</body></html>"))
}

/// The ways to fail that keep the request from taking effect.
pub fn before_it_runs() -> Vec<(String, Fault)> {
    let busy = Reply::new(503, "application/json", r#"{"error":{"message":"Service unavailable"},"status":"failure"}"#);
    let mut ways = vec![("a reset".into(), Fault::DisconnectBefore), ("503".into(), Fault::Canned(busy))];
    for status in [403, 404, 502, 200] {
        ways.push((format!("a balancer's {status}"), Fault::Canned(balancer_page(status))));
    }
    ways
}

/// The ways to fail after the request took effect.
pub fn after_it_ran() -> Vec<(String, Fault)> {
    let mut ways = vec![("a reset afterwards".into(), Fault::DisconnectAfter)];
    for status in [408, 503, 502, 200] {
        ways.push((format!("a balancer's {status} afterwards"), Fault::Replaced(balancer_page(status))));
    }
    ways
}

#[track_caller]
pub fn assert_none(violations: &[String]) {
    assert!(violations.is_empty(), "{} violations:\n{}", violations.len(), violations.join("\n"));
}
