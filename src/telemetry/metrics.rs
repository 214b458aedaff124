//! Every metric's name and meaning.

use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram, Meter, UpDownCounter};

use super::METRICS;

const REFUSAL_BURST: NonZeroU32 = NonZeroU32::new(10).expect("it is not zero");

pub(super) struct Metrics {
    pub operations: Histogram<f64>,
    pub upstream: Histogram<f64>,
    pub active: UpDownCounter<i64>,
    waits: Histogram<f64>,
    refusals: Counter<u64>,
    dropped_lines: Counter<u64>,
    upstream_limit: Gauge<u64>,
    valkey_up: Gauge<u64>,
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
        let dropped_lines =
            meter.u64_counter("snowgate.log.dropped").with_description("Log lines that found no room").build();
        dropped_lines.add(0, &[]);
        Self {
            dropped_lines,
            upstream_limit: meter
                .u64_gauge("snowgate.upstream.limit")
                .with_description("Requests allowed at once")
                .build(),
            valkey_up: meter.u64_gauge("snowgate.valkey.up").with_description("Whether claims are shared").build(),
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
    Address,
    NoAudit,
}

impl Refusal {
    const ALL: [Self; 9] = [
        Self::RateLimit,
        Self::CallerBusy,
        Self::Overload,
        Self::Unauthenticated,
        Self::Host,
        Self::Origin,
        Self::Body,
        Self::Address,
        Self::NoAudit,
    ];

    fn attribute(self) -> KeyValue {
        KeyValue::new("reason", self.name())
    }

    fn name(self) -> &'static str {
        match self {
            Self::RateLimit => "rate_limit",
            Self::CallerBusy => "caller_busy",
            Self::Overload => "overload",
            Self::Unauthenticated => "unauthenticated",
            Self::Host => "host",
            Self::Origin => "origin",
            Self::Body => "body",
            Self::Address => "address",
            Self::NoAudit => "no_audit",
        }
    }
}

/// For each reason, so that a flood of one kind hides no other.
struct RefusalLines {
    rate: DefaultDirectRateLimiter,
    unlogged: AtomicU64,
}

static REFUSAL_LINES: LazyLock<[RefusalLines; Refusal::ALL.len()]> = LazyLock::new(|| {
    let quota = Quota::per_second(NonZeroU32::MIN).allow_burst(REFUSAL_BURST);
    Refusal::ALL.map(|_| RefusalLines { rate: RateLimiter::direct(quota), unlogged: AtomicU64::new(0) })
});

/// `why` is what the client is told.
pub fn refused(reason: Refusal, why: &str) {
    if let Some(metrics) = METRICS.get() {
        metrics.refusals.add(1, &[reason.attribute()]);
    }
    let lines = &REFUSAL_LINES[reason as usize];
    if lines.rate.check().is_err() {
        lines.unlogged.fetch_add(1, Ordering::Relaxed);
        return;
    }
    let unlogged = Some(lines.unlogged.swap(0, Ordering::Relaxed)).filter(|count| *count > 0);
    tracing::info!(reason = reason.name(), why, unlogged, "refused a request");
}

pub(super) fn dropped_log_line() {
    if let Some(metrics) = METRICS.get() {
        metrics.dropped_lines.add(1, &[]);
    }
}

pub fn waited_for_slot(time: Duration) {
    if let Some(metrics) = METRICS.get() {
        metrics.waits.record(time.as_secs_f64(), &[]);
    }
}

pub fn upstream_limit(slots: usize) {
    if let Some(metrics) = METRICS.get() {
        metrics.upstream_limit.record(slots as u64, &[]);
    }
}

pub fn valkey_is_up(is_up: bool) {
    if let Some(metrics) = METRICS.get() {
        metrics.valkey_up.record(is_up.into(), &[]);
    }
}
