//! Shares an instance's few threads between the callers of one process.
//!
//! A call is admitted or refused as a whole and at once, so none is refused halfway through a write. Its requests then
//! wait for a slot of their caller's before they join the common queue, so a flood waits behind itself.

mod adaptive;
mod admitted;
mod pool;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::upstream::{Allowance, Failure, Reply, Upstream};
use tokio::time::Instant;

use self::adaptive::Limit;
use self::admitted::Admitted;
use self::pool::{Pace, Pool};
use crate::telemetry::{self, Refusal};

const CALLERS_KEPT: u64 = 20_000;
/// One call sends up to this many requests at once, and should not wait for itself.
const LEAST_SHARE: usize = 8;
const CALLS_PER_SLOT: usize = 32;
const CALLS_PER_OWN_SLOT: usize = 16;
/// The weight of the latest value in each running mean.
const WEIGHT: f64 = 0.1;
/// A `Retry-After` above this comes from a quota of one user's, and says nothing about the instance's load.
const LONGEST_OVERLOAD: Duration = Duration::from_secs(5);
/// A quota may be for one API alone, so the user's calls are tried again after this long at most.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most requests open at the instance at once.
    pub concurrency: usize,
    pub calls_a_minute: Option<NonZeroU32>,
    pub call_timeout: Duration,
    /// One person has the process to themselves, and need leave no room for others.
    pub is_personal: bool,
}

impl Limits {
    pub fn most_calls(self) -> usize {
        self.concurrency * CALLS_PER_SLOT
    }

    fn share(self, parts: usize) -> usize {
        if self.is_personal { self.concurrency } else { (self.concurrency / parts).max(LEAST_SHARE) }
    }
}

struct Caller {
    pool: Arc<Pool>,
    rate: Option<DefaultDirectRateLimiter>,
    /// Whether the instance has accepted this caller's token.
    known: AtomicBool,
    pause: Mutex<Option<Pause>>,
}

/// A wait that the instance has asked for.
#[derive(Clone, Copy)]
struct Pause {
    asked_until: Instant,
    kept_until: Instant,
}

pub struct Sharing {
    limits: Limits,
    everyone: Arc<Pool>,
    /// Made-up tokens each look like a new caller, so those that the instance has yet to accept share half the room.
    /// While it accepts most of them, as when everybody comes to work, they may use all of it.
    strangers: Arc<Pool>,
    callers: Cache<Digest, Arc<Caller>>,
    learned: Mutex<Learned>,
    memory: Allowance,
}

struct Learned {
    limit: Limit,
    pace: Pace,
    /// The share of strangers whose token the instance accepted.
    accepted: f64,
}

impl Sharing {
    pub fn new(limits: Limits) -> Arc<Self> {
        let callers = Cache::builder().max_capacity(CALLERS_KEPT).eviction_policy(EvictionPolicy::lru());
        let limit = Limit::new(limits.concurrency, Instant::now());
        telemetry::upstream_limit(limit.slots);
        Arc::new(Self {
            limits,
            everyone: Pool::new(limits.concurrency, limits.most_calls()),
            strangers: Pool::new(limits.share(2), limits.share(2) * CALLS_PER_SLOT),
            callers: callers.time_to_idle(Duration::from_secs(1800)).build(),
            learned: Mutex::new(Learned { limit, pace: Pace::default(), accepted: 0.0 }),
            memory: Allowance::default(),
        })
    }

    /// Admits one call of `caller`'s. Its requests go to `upstream` in their turn, for as long as the result is held.
    pub fn admit(self: &Arc<Self>, caller: Digest, upstream: Arc<dyn Upstream>) -> Result<Arc<dyn Upstream>> {
        let caller = self.callers.get_with(caller, || Arc::new(Caller::new(self.limits)));
        let pace = self.learned.lock().pace;
        // The rest of its time is for its own requests, and for an estimate that was too low.
        let patience = self.limits.call_timeout / 3;
        let enter = |pool: &Arc<Pool>, reason: Refusal, why: &str| {
            pool.enter(pace, patience).map_err(|wait| refuse(reason, why, (wait.as_secs() / 2).clamp(2, 30)))
        };
        let own = enter(&caller.pool, Refusal::CallerBusy, "You have too many calls in flight.")?;
        let overloaded = "The gateway has too many calls in flight.";
        let common = enter(&self.everyone, Refusal::Overload, overloaded)?;
        let stranger =
            (!caller.is_known()).then(|| enter(&self.strangers, Refusal::Overload, overloaded)).transpose()?;
        if let Some((rate, calls)) = caller.rate.as_ref().zip(self.limits.calls_a_minute)
            && let Err(early) = rate.check()
        {
            let why = format!("You are over the limit of {calls} calls a minute (SNOWGATE_RATE_LIMIT).");
            return Err(refuse(Refusal::RateLimit, &why, early.wait_time_from(rate.clock().now()).as_secs() + 1));
        }
        let memory = self.memory.for_call();
        Ok(Arc::new(Admitted { upstream, sharing: self.clone(), caller, own, stranger, common, memory }))
    }

    /// Learns from a request that has ended, whether or not its call is still there.
    fn observe(&self, caller: &Caller, sent: Instant, outcome: &Result<Reply, Failure>) {
        let now = Instant::now();
        let mut learned = self.learned.lock();
        let slots = learned.limit.slots;
        match outcome {
            Ok(reply) if reply.status == 429 || (reply.status == 503 && reply.retry_after.is_some()) => {
                let asked = reply.retry_after.map(|seconds| Duration::from_secs(seconds.min(86_400)));
                if let Some(asked) = asked {
                    let pause = Pause { asked_until: now + asked, kept_until: now + asked.min(LONGEST_PAUSE) };
                    *caller.pause.lock() = Some(pause);
                }
                if asked.is_none_or(|asked| asked <= LONGEST_OVERLOAD) {
                    learned.limit.turned_away(sent, now);
                }
            }
            Ok(reply) if reply.status == 401 && !caller.is_known() => self.note_stranger(&mut learned, false),
            Ok(reply) if reply.status.is_success() => {
                if !caller.known.swap(true, Ordering::Relaxed) {
                    self.note_stranger(&mut learned, true);
                }
                let took = now - sent;
                blend(&mut learned.pace.seconds, took.as_secs_f64());
                learned.limit.answered(sent, took, self.everyone.is_full());
            }
            _ => {}
        }
        if learned.limit.slots != slots {
            self.everyone.resize(learned.limit.slots);
            telemetry::upstream_limit(learned.limit.slots);
        }
    }

    fn note_stranger(&self, learned: &mut Learned, is_accepted: bool) {
        learned.accepted += WEIGHT * (f64::from(u8::from(is_accepted)) - learned.accepted);
        self.strangers.resize(self.limits.share(if learned.accepted > 0.5 { 1 } else { 2 }));
    }
}

/// Moves a running mean towards `value`. The first value stands for itself.
fn blend(mean: &mut f64, value: f64) {
    *mean += if *mean == 0.0 { value } else { WEIGHT * (value - *mean) };
}

impl Caller {
    fn new(limits: Limits) -> Self {
        Self {
            pool: Pool::new(limits.share(4), limits.share(4) * CALLS_PER_OWN_SLOT),
            rate: limits.calls_a_minute.map(|calls| RateLimiter::direct(Quota::per_minute(calls))),
            known: AtomicBool::new(false),
            pause: Mutex::default(),
        }
    }

    fn is_known(&self) -> bool {
        self.known.load(Ordering::Relaxed)
    }
}

fn refuse(reason: Refusal, why: &str, seconds: u64) -> Error {
    telemetry::refused(reason, why);
    let message = format!("{why} Nothing was done. Try again in {seconds} seconds.");
    Code::RateLimited.error(message).with("retry_after", seconds)
}
