//! Shares an instance's few threads between the callers of one gateway.
//!
//! A call is admitted or refused as a whole and at once, so none is refused halfway through a write. Its requests then
//! wait for a slot of their caller's before they join the common queue, so a flood waits behind itself.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::telemetry::{self, Refusal};

const CALLERS_KEPT: u64 = 20_000;
/// One call sends up to this many requests at once, and should not wait for itself.
const LEAST_SHARE: usize = 8;
/// A queue this deep takes about ten seconds to clear at a real instance's pace.
const CALLS_PER_SLOT: usize = 32;
const CALLS_PER_OWN_SLOT: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Requests open at the instance at once.
    pub concurrency: usize,
    pub calls_a_minute: Option<NonZeroU32>,
}

/// Room for calls in flight, and for the requests that they have open.
struct Pool {
    calls: Arc<Semaphore>,
    slots: Semaphore,
}

impl Pool {
    fn new(slots: usize, calls_per_slot: usize) -> Self {
        Self { calls: Arc::new(Semaphore::new(slots * calls_per_slot)), slots: Semaphore::new(slots) }
    }

    fn enter(&self, reason: Refusal, why: &str) -> Result<OwnedSemaphorePermit> {
        self.calls.clone().try_acquire_owned().map_err(|_| refuse(reason, why, 2))
    }
}

struct Caller {
    pool: Pool,
    rate: Option<DefaultDirectRateLimiter>,
    /// Whether the instance has accepted this caller's token.
    known: AtomicBool,
}

pub struct Sharing {
    limits: Limits,
    everyone: Pool,
    /// Made-up tokens each look like a new caller, so all that the instance has yet to accept share half the room.
    strangers: Pool,
    callers: Cache<Digest, Arc<Caller>>,
}

impl Sharing {
    pub fn new(limits: Limits) -> Arc<Self> {
        let callers = Cache::builder().max_capacity(CALLERS_KEPT).eviction_policy(EvictionPolicy::lru());
        Arc::new(Self {
            limits,
            everyone: Pool::new(limits.concurrency, CALLS_PER_SLOT),
            strangers: Pool::new(share(limits, 2), CALLS_PER_SLOT),
            callers: callers.time_to_idle(Duration::from_secs(1800)).build(),
        })
    }

    pub fn admit(self: &Arc<Self>, caller: Digest) -> Result<Admission> {
        let caller = self.callers.get_with(caller, || {
            let rate = self.limits.calls_a_minute.map(|calls| RateLimiter::direct(Quota::per_minute(calls)));
            let pool = Pool::new(share(self.limits, 4), CALLS_PER_OWN_SLOT);
            Arc::new(Caller { pool, rate, known: AtomicBool::new(false) })
        });
        let own = caller.pool.enter(Refusal::CallerBusy, "You have too many calls in flight.")?;
        let overloaded = "The gateway has too many calls in flight.";
        let common = self.everyone.enter(Refusal::Overload, overloaded)?;
        let stranger = (!caller.is_known()).then(|| self.strangers.enter(Refusal::Overload, overloaded)).transpose()?;
        if let Some((rate, calls)) = caller.rate.as_ref().zip(self.limits.calls_a_minute)
            && let Err(early) = rate.check()
        {
            let why = format!("You are over the limit of {calls} calls a minute (SNOWGATE_RATE_LIMIT).");
            return Err(refuse(Refusal::RateLimit, &why, early.wait_time_from(rate.clock().now()).as_secs() + 1));
        }
        Ok(Admission { sharing: self.clone(), caller, _room: [Some(own), Some(common), stranger] })
    }
}

impl Caller {
    fn is_known(&self) -> bool {
        self.known.load(Ordering::Relaxed)
    }
}

fn share(limits: Limits, parts: usize) -> usize {
    (limits.concurrency / parts).max(LEAST_SHARE)
}

fn refuse(reason: Refusal, why: &str, seconds: u64) -> Error {
    telemetry::refused(reason, why);
    let message = format!("{why} Nothing was done. Try again in {seconds} seconds.");
    Code::RateLimited.error(message).with("retry_after", seconds)
}

/// One call's place in the gateway, held until its last request ends.
pub struct Admission {
    sharing: Arc<Sharing>,
    caller: Arc<Caller>,
    _room: [Option<OwnedSemaphorePermit>; 3],
}

impl Admission {
    /// Waits until one more request may be sent. The turn lasts as long as the result is held.
    pub(super) async fn turn(&self) -> [Option<SemaphorePermit<'_>>; 3] {
        let queued = Instant::now();
        let own = self.caller.pool.slots.acquire().await.ok();
        let stranger = if self.caller.is_known() { None } else { self.sharing.strangers.slots.acquire().await.ok() };
        let common = self.sharing.everyone.slots.acquire().await.ok();
        telemetry::waited_for_slot(queued.elapsed());
        [own, stranger, common]
    }

    /// Notes that the caller is real.
    pub fn vouch(&self) {
        self.caller.known.store(true, Ordering::Relaxed);
    }
}
