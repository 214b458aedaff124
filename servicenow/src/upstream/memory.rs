//! The memory that large replies share.
//!
//! A reply's size is often unknown until it has been read, so room is reserved in two steps and what is not used is
//! given back. Each step has a pool of its own, and a call gives up what its earlier replies hold before it waits. So no
//! two calls wait for each other.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::transport::MAX_REPLY_BYTES;

/// Smaller replies are bounded by the number of open requests.
const SMALL: usize = 256 << 10;
const MEDIUM: usize = 2 << 20;
const MEDIUM_POOL: usize = 16 << 20;

/// One for the process.
pub struct Allowance {
    medium: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { medium: Arc::new(Semaphore::new(MEDIUM_POOL)), large: Arc::new(Semaphore::new(MAX_REPLY_BYTES)) }
    }
}

impl Allowance {
    pub fn for_call(&self) -> Arc<CallMemory> {
        Arc::new(CallMemory { medium: self.medium.clone(), large: self.large.clone(), held: Mutex::default() })
    }
}

/// What one call's replies hold. It is kept until the call ends, since their rows are.
#[derive(Debug)]
pub struct CallMemory {
    medium: Arc<Semaphore>,
    large: Arc<Semaphore>,
    held: Mutex<Vec<OwnedSemaphorePermit>>,
}

impl CallMemory {
    pub fn release(&self) {
        self.held.lock().clear();
    }
}

/// The room for one reply that is being read.
pub(super) struct Room {
    /// `None` where nothing limits the reply.
    call: Option<Weak<CallMemory>>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Room {
    pub fn new(call: Option<Weak<CallMemory>>) -> Self {
        Self { call, permit: None }
    }

    /// Waits until the reply may hold `bytes`. `whole` is its size, if known. False means that its call has ended.
    pub async fn grow(&mut self, bytes: usize, whole: Option<usize>) -> bool {
        let room = self.permit.as_ref().map_or(SMALL, OwnedSemaphorePermit::num_permits);
        let Some(call) = self.call.as_ref().filter(|_| bytes > room) else { return true };
        let Some(call) = call.upgrade() else { return false };
        let (pool, most) = match whole.unwrap_or(bytes) {
            ..=MEDIUM => (call.medium.clone(), MEDIUM),
            _ => (call.large.clone(), MAX_REPLY_BYTES),
        };
        let wanted = whole.unwrap_or(most).min(most) as u32;
        self.permit = match pool.clone().try_acquire_many_owned(wanted) {
            Ok(permit) => Some(permit),
            Err(_) => {
                call.release();
                let waiting = Arc::downgrade(&call);
                drop(call);
                wait(pool, wanted, waiting).await
            }
        };
        self.permit.is_some()
    }

    pub fn reserved(&self) -> usize {
        self.permit.as_ref().map_or(0, OwnedSemaphorePermit::num_permits)
    }

    /// Hands the room for `bytes` to the call, and gives the rest back.
    pub fn keep(self, bytes: usize) {
        if let Some((mut permit, call)) = self.permit.zip(self.call.and_then(|call| call.upgrade())) {
            call.held.lock().extend(permit.split(bytes.min(permit.num_permits())));
        }
    }
}

/// Another reply of the same call may arrive meanwhile and keep its room, so that is given up again and again.
async fn wait(pool: Arc<Semaphore>, wanted: u32, call: Weak<CallMemory>) -> Option<OwnedSemaphorePermit> {
    let mut permit = std::pin::pin!(pool.acquire_many_owned(wanted));
    loop {
        match tokio::time::timeout(std::time::Duration::from_millis(100), &mut permit).await {
            Ok(permit) => return permit.ok(),
            Err(_) => call.upgrade()?.release(),
        }
    }
}
