//! Room for the calls of some callers, and for the requests that they have open at the instance.
//!
//! Requests go in the order in which their calls first asked, so a call that has begun is finished before a later one
//! starts. A call is refused at once if the work ahead of it would take too long.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// What recent calls have cost.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// For one request.
    pub seconds: f64,
    pub requests_per_call: f64,
}

pub struct Pool(Mutex<State>);

struct State {
    slots: usize,
    most_calls: usize,
    calls: usize,
    /// The requests that the calls in flight have had a slot for.
    served: u64,
    open: usize,
    /// By the call's rank, and then the request's.
    waiting: BTreeMap<(u64, u64), oneshot::Sender<Slot>>,
    next_rank: u64,
    /// When a slot was last given out.
    moved: Instant,
}

impl Pool {
    pub fn new(slots: usize, most_calls: usize) -> Arc<Self> {
        let waiting = BTreeMap::new();
        let state =
            State { slots, most_calls, calls: 0, served: 0, open: 0, waiting, next_rank: 1, moved: Instant::now() };
        Arc::new(Self(Mutex::new(state)))
    }

    /// Lets a call in, unless it would wait for longer than `patience`. The error is the wait that it is spared.
    pub fn enter(self: &Arc<Self>, pace: Pace, patience: Duration) -> Result<Place, Duration> {
        let mut state = self.0.lock();
        let wait = state.backlog(pace);
        if state.calls >= state.most_calls || wait > patience {
            return Err(wait);
        }
        state.calls += 1;
        Ok(Place { pool: self.clone(), rank: AtomicU64::new(0), served: AtomicU64::new(0) })
    }

    pub fn resize(self: &Arc<Self>, slots: usize) {
        self.0.lock().slots = slots;
        self.hand_out();
    }

    pub fn is_full(&self) -> bool {
        let state = self.0.lock();
        state.open >= state.slots
    }

    fn hand_out(self: &Arc<Self>) {
        let mut state = self.0.lock();
        while state.open < state.slots
            && let Some((_, waiter)) = state.waiting.pop_first()
        {
            match waiter.send(Slot(Some(self.clone()))) {
                Ok(()) => state.take_slot(),
                // Nobody holds this slot, so dropping it must not give it back.
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }
}

impl State {
    fn take_slot(&mut self) {
        self.open += 1;
        self.moved = Instant::now();
    }

    /// How long the work that has been let in will keep every slot busy.
    fn backlog(&self, pace: Pace) -> Duration {
        if self.open < self.slots {
            return Duration::ZERO;
        }
        let still_to_come = self.calls as f64 * pace.requests_per_call - self.served as f64;
        let requests = self.open as f64 + still_to_come.max(self.waiting.len() as f64);
        // An instance that has stopped answering is at least as slow as its silence.
        let seconds = pace.seconds.max(self.moved.elapsed().as_secs_f64());
        Duration::from_secs_f64(requests * seconds / self.slots as f64)
    }
}

/// One call's place in a pool.
pub struct Place {
    pool: Arc<Pool>,
    /// Zero until its first request. Ranking it on entry would put a flood's whole backlog ahead of other callers.
    rank: AtomicU64,
    served: AtomicU64,
}

impl Place {
    /// `before_waiting` is called if no slot is free.
    pub async fn slot(&self, before_waiting: impl FnOnce()) -> Option<Slot> {
        let (key, turn) = {
            let mut state = self.pool.0.lock();
            let serial = state.next_rank;
            state.next_rank += 1;
            if self.rank.load(Ordering::Relaxed) == 0 {
                self.rank.store(serial, Ordering::Relaxed);
            }
            if state.open < state.slots && state.waiting.is_empty() {
                state.take_slot();
                self.count_served(&mut state);
                return Some(Slot(Some(self.pool.clone())));
            }
            let (waiter, turn) = oneshot::channel();
            let key = (self.rank.load(Ordering::Relaxed), serial);
            state.waiting.insert(key, waiter);
            (key, turn)
        };
        let _waiting = Waiting { pool: &self.pool, key };
        before_waiting();
        let slot = turn.await.ok()?;
        self.count_served(&mut self.pool.0.lock());
        Some(slot)
    }

    pub fn requests(&self) -> u64 {
        self.served.load(Ordering::Relaxed)
    }

    fn count_served(&self, state: &mut State) {
        state.served += 1;
        self.served.fetch_add(1, Ordering::Relaxed);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = self.pool.0.lock();
        state.calls -= 1;
        state.served -= self.requests();
    }
}

/// Takes a request that has given up out of the queue.
struct Waiting<'a> {
    pool: &'a Pool,
    key: (u64, u64),
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.pool.0.lock().waiting.remove(&self.key);
    }
}

/// The right to have one request open.
pub struct Slot(Option<Arc<Pool>>);

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(pool) = self.0.take() {
            pool.0.lock().open -= 1;
            pool.hand_out();
        }
    }
}
