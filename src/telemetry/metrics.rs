//! Every metric's name and meaning.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram, Meter, UpDownCounter};

use super::METRICS;

pub(super) struct Metrics {
    pub operations: Histogram<f64>,
    pub upstream: Histogram<f64>,
    pub active: UpDownCounter<i64>,
    waits: Histogram<f64>,
    refusals: Counter<u64>,
}

impl Metrics {
    pub(super) fn new(meter: &Meter) -> Self {
        let seconds = |name: &'static str, description: &'static str| {
            let bounds = vec![0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
            meter.f64_histogram(name).with_description(description).with_unit("s").with_boundaries(bounds).build()
        };
        let refusals = meter.u64_counter("snowgate.refusals").with_description("Requests turned away").build();
        // A series that starts at its first event hides that event from `rate()`.
        Refusal::ALL.iter().for_each(|reason| refusals.add(0, &[reason.attribute()]));
        let active = meter.i64_up_down_counter("snowgate.calls.active").with_description("Calls in flight").build();
        active.add(0, &[]);
        Self {
            operations: seconds("mcp.server.operation.duration", "Time to answer an MCP request"),
            upstream: seconds("snowgate.upstream.request.duration", "Time of one request to the instance"),
            waits: seconds("snowgate.upstream.wait.duration", "Time that a request waited for its turn"),
            active,
            refusals,
        }
    }
}

/// Why a request was turned away before any tool ran.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    RateLimit,
    CallerBusy,
    Overload,
    Unauthenticated,
    Host,
    Origin,
    Body,
}

impl Refusal {
    const ALL: [Self; 7] = [
        Self::RateLimit,
        Self::CallerBusy,
        Self::Overload,
        Self::Unauthenticated,
        Self::Host,
        Self::Origin,
        Self::Body,
    ];

    fn attribute(self) -> KeyValue {
        let reason = match self {
            Self::RateLimit => "rate_limit",
            Self::CallerBusy => "caller_busy",
            Self::Overload => "overload",
            Self::Unauthenticated => "unauthenticated",
            Self::Host => "host",
            Self::Origin => "origin",
            Self::Body => "body",
        };
        KeyValue::new("reason", reason)
    }
}

pub fn refused(reason: Refusal) {
    tracing::debug!(?reason, "refused a request");
    if let Some(metrics) = METRICS.get() {
        metrics.refusals.add(1, &[reason.attribute()]);
    }
}

pub fn waited_for_slot(time: Duration) {
    if let Some(metrics) = METRICS.get() {
        metrics.waits.record(time.as_secs_f64(), &[]);
    }
}
