//! Lets calls that need the same thing at the same moment share one fetch of it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::digest::Digest;
use crate::error::Result;

type Flight<T> = Arc<OnceCell<Result<T>>>;

pub(crate) struct Flights<T>(Mutex<HashMap<Digest, Flight<T>>>);

impl<T> Default for Flights<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Flights<T> {
    /// Runs `fetch`, unless one with this key is under way. If that one's call gives up, a waiting one takes over.
    pub async fn share(&self, key: Digest, fetch: impl Future<Output = Result<T>>) -> Result<T> {
        let flight = self.0.lock().entry(key).or_default().clone();
        let seat = Seat { flights: self, key, flight };
        seat.flight.get_or_init(|| fetch).await.clone()
    }
}

struct Seat<'a, T> {
    flights: &'a Flights<T>,
    key: Digest,
    flight: Flight<T>,
}

impl<T> Drop for Seat<'_, T> {
    /// A flight is forgotten once it has ended, or once nobody waits for it.
    fn drop(&mut self) {
        let mut flights = self.flights.0.lock();
        let flight = std::mem::take(&mut self.flight);
        let is_listed = flights.get(&self.key).is_some_and(|listed| Arc::ptr_eq(listed, &flight));
        if is_listed && (flight.initialized() || Arc::strong_count(&flight) == 2) {
            flights.remove(&self.key);
        }
        drop(flight);
    }
}
