//! The upstream of one call that has been admitted.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use servicenow::digest::Digest;
use servicenow::error::Code;
use servicenow::upstream::{CallMemory, Failure, InstanceUrl, Reply, Request, Upstream, transport};
use tokio::time::{Instant, timeout, timeout_at};

use super::pool::{Place, Slot};
use super::{Caller, Sharing, blend};
use crate::telemetry;

/// An instance works on a request whose sender has left until its quota for REST ends it, usually at 60 seconds.
const LONGEST_WORK: Duration = Duration::from_secs(65);
/// A longer `Retry-After` is reported instead of waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

pub(super) struct Admitted {
    pub upstream: Arc<dyn Upstream>,
    pub sharing: Arc<Sharing>,
    pub caller: Arc<Caller>,
    pub own: Place,
    pub stranger: Option<Place>,
    pub common: Place,
    pub memory: Arc<CallMemory>,
}

impl Admitted {
    /// Waits until one more request may be sent. The turn lasts as long as the result is held.
    async fn turn(&self) -> Result<[Option<Slot>; 3], Failure> {
        let queued = Instant::now();
        // A request that waits for memory holds a slot, so whoever waits for a slot must hold no memory.
        let release = || self.memory.release();
        let own = self.own.slot(release).await;
        self.keep_pause().await?;
        let stranger = match self.stranger.as_ref().filter(|_| !self.caller.is_known()) {
            Some(place) => place.slot(release).await,
            None => None,
        };
        let common = self.common.slot(release).await;
        telemetry::waited_for_slot(queued.elapsed());
        Ok([own, stranger, common])
    }

    async fn keep_pause(&self) -> Result<(), Failure> {
        let Some(pause) = *self.caller.pause.lock() else { return Ok(()) };
        let now = Instant::now();
        if pause.kept_until <= now {
            return Ok(());
        }
        if pause.asked_until <= now + LONGEST_WAIT {
            Box::pin(tokio::time::sleep_until(pause.asked_until)).await;
            return Ok(());
        }
        let wait = (pause.asked_until - now).as_secs() + 1;
        let why = format!("The instance is limiting requests. Try again in {wait} seconds.");
        Err(Failure::not_run(Code::RateLimited.error(why).with("retry_after", wait)))
    }
}

#[async_trait]
impl Upstream for Admitted {
    fn instance(&self) -> &InstanceUrl {
        self.upstream.instance()
    }

    fn credential(&self) -> Digest {
        self.upstream.credential()
    }

    async fn send(&self, mut request: Request) -> Result<Reply, Failure> {
        let deadline = Instant::now() + request.time_allowed();
        let busy = "The instance is too busy to be reached in time. Try again in 5 seconds.";
        let busy = |_| Failure::not_run(Code::RateLimited.error(busy).with("retry_after", 5));
        // A request that got its turn with no time left would be sent only to be abandoned.
        let slots = timeout(request.timeout * 3 / 4, self.turn()).await.map_err(busy)??;

        request.timeout = request.timeout.max(LONGEST_WORK);
        request.memory = Some(Arc::downgrade(&self.memory));
        let is_transfer = request.transfer.is_some();
        let (upstream, sharing, caller) = (self.upstream.clone(), self.sharing.clone(), self.caller.clone());
        let exchange = async move {
            let sent = Instant::now();
            let outcome = upstream.send(request).await;
            sharing.observe(&caller, sent, &outcome);
            drop(slots);
            outcome
        };
        let exchange = Exchange { future: Some(exchange.boxed()), outlives_call: !is_transfer };
        timeout_at(deadline, exchange).await.unwrap_or_else(|_| Err(transport::late()))
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        if self.own.requests() > 0 {
            blend(&mut self.sharing.learned.lock().pace.requests_per_call, self.own.requests() as f64);
        }
    }
}

/// A request under way. The instance goes on with it whoever gives up, so when dropped it keeps its slots to its end.
struct Exchange {
    future: Option<BoxFuture<'static, Result<Reply, Failure>>>,
    /// A file's transfer does end when its connection closes.
    outlives_call: bool,
}

impl Future for Exchange {
    type Output = Result<Reply, Failure>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = self.future.as_mut().map_or(Poll::Pending, |future| future.poll_unpin(context));
        if outcome.is_ready() {
            self.future = None;
        }
        outcome
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some(future) = self.future.take().filter(|_| self.outlives_call && !std::thread::panicking())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(future);
        }
    }
}
