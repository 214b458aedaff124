//! Claims, so that twin writes and writes to one record go in turn, and an approval or refresh token is used once.

mod valkey;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use servicenow::digest::Digest;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

pub use self::valkey::ValkeyClaims;

#[async_trait]
pub trait ClaimStore: Send + Sync {
    /// Waits up to `wait` until nobody else holds `key`.
    async fn take(&self, key: Digest, wait: Duration) -> Option<Box<dyn Held>>;
}

/// A claim, which is given up when this is dropped.
#[async_trait]
pub trait Held: Send + Sync {
    /// What an earlier holder left, and how long ago.
    fn left(&self) -> Option<(&str, Duration)>;

    /// Leaves a note for whoever takes the claim within `keep`. It may hold a result, and so a record's text.
    async fn leave(&mut self, note: String, keep: Duration);
}

struct Note {
    text: String,
    written: Instant,
    expires: Instant,
}

type Slot = Arc<Mutex<Option<Note>>>;

/// The claims of one process.
#[derive(Default)]
pub struct LocalClaims(parking_lot::Mutex<Slots>);

#[derive(Default)]
struct Slots {
    by_key: HashMap<Digest, Slot>,
    /// Dead slots are cleared out when there are this many, which keeps the cost of a claim constant.
    sweep_at: usize,
}

impl LocalClaims {
    fn slot(&self, key: Digest) -> Slot {
        let mut slots = self.0.lock();
        if slots.by_key.len() >= slots.sweep_at {
            let now = Instant::now();
            let has_note =
                |slot: &Slot| slot.try_lock().is_ok_and(|note| note.as_ref().is_some_and(|it| it.expires > now));
            slots.by_key.retain(|_, slot| Arc::strong_count(slot) > 1 || has_note(slot));
            slots.sweep_at = 64 + slots.by_key.len() * 3 / 2;
        }
        slots.by_key.entry(key).or_default().clone()
    }
}

#[async_trait]
impl ClaimStore for LocalClaims {
    async fn take(&self, key: Digest, wait: Duration) -> Option<Box<dyn Held>> {
        let held = tokio::time::timeout(wait, self.slot(key).lock_owned()).await.ok()?;
        Some(Box::new(held))
    }
}

#[async_trait]
impl Held for OwnedMutexGuard<Option<Note>> {
    fn left(&self) -> Option<(&str, Duration)> {
        let note = self.as_ref().filter(|note| note.expires > Instant::now())?;
        Some((&note.text, note.written.elapsed()))
    }

    async fn leave(&mut self, text: String, keep: Duration) {
        let written = Instant::now();
        **self = Some(Note { text, written, expires: written + keep });
    }
}
