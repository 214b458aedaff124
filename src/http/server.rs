//! Accepts connections, and lets go of them without dropping a request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use http::header::CONNECTION;
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

const MAX_HEADER_BYTES: usize = 64 << 10;
/// hyper also closes an idle connection after this long. Proxies reuse theirs for 60 seconds, and a POST sent just as we
/// close would fail.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// At shutdown, the time that a connection gets to send the rest of its headers or to take the rest of its reply.
const LAST_CHANCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Serving {
    pub most_connections: usize,
    pub drain_delay: Duration,
}

/// Serves until the delay after `draining` is cancelled, then finishes the requests in flight.
pub async fn serve(mut listener: TcpListener, router: Router, draining: CancellationToken, serving: Serving) {
    let (connections, closing) = (TaskTracker::new(), CancellationToken::new());
    let room = Arc::new(Semaphore::new(serving.most_connections));
    let idle = Arc::new(Mutex::new(Idle::default()));
    let accept = async {
        loop {
            let (stream, _) = Listener::accept(&mut listener).await;
            let place = make_room(&room, &idle).await;
            let connection = Connection::new(idle.clone());
            let served = connection.serve(stream, router.clone(), draining.clone(), closing.child_token());
            connections.spawn(async move {
                served.await;
                drop(place);
            });
        }
    };
    tokio::select! {
        () = accept => {}
        () = async { draining.cancelled().await; sleep(serving.drain_delay).await } => {}
    }
    drop(listener);
    closing.cancel();
    connections.close();
    connections.wait().await;
}

/// When all places are taken, the connection that has been idle for longest gives up its own. Idle ones could
/// otherwise keep out everyone, probes included.
async fn make_room(room: &Arc<Semaphore>, idle: &Mutex<Idle>) -> Option<OwnedSemaphorePermit> {
    loop {
        if let Ok(place) = room.clone().try_acquire_owned() {
            return Some(place);
        }
        if let Some((_, evict)) = idle.lock().by_age.pop_first() {
            evict.cancel();
        }
        if let Ok(place) = timeout(Duration::from_millis(50), room.clone().acquire_owned()).await {
            return place.ok();
        }
    }
}

/// The connections that have no request being answered.
#[derive(Default)]
struct Idle {
    by_age: BTreeMap<u64, CancellationToken>,
    next_key: u64,
}

struct Connection {
    idle: Arc<Mutex<Idle>>,
    /// Its key among the idle ones, if it is one.
    key: Mutex<Option<u64>>,
    evicted: CancellationToken,
}

impl Connection {
    fn new(idle: Arc<Mutex<Idle>>) -> Arc<Self> {
        let connection = Arc::new(Self { idle, key: Mutex::default(), evicted: CancellationToken::new() });
        connection.set_idle(true);
        connection
    }

    fn set_idle(&self, is_idle: bool) {
        let (mut idle, mut key) = (self.idle.lock(), self.key.lock());
        if let Some(old) = key.take() {
            idle.by_age.remove(&old);
        }
        if is_idle {
            idle.next_key += 1;
            let new = *key.insert(idle.next_key);
            idle.by_age.insert(new, self.evicted.clone());
        }
    }

    async fn serve(
        self: Arc<Self>,
        stream: TcpStream,
        router: Router,
        draining: CancellationToken,
        closing: CancellationToken,
    ) {
        stream.set_nodelay(true).ok();
        let this = self.clone();
        let service = hyper::service::service_fn(move |request| {
            let (router, draining) = (router.clone(), draining.clone());
            let busy = Busy::begin(this.clone());
            async move {
                let mut response = router.oneshot(request).await?;
                // Clients that are told to hang up now hold no idle connection when the port closes.
                if draining.is_cancelled() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                // A reply may be a stream, so the connection is busy for as long as its body lives.
                let holding = move |error| {
                    let _ = &busy;
                    error
                };
                Ok::<_, std::convert::Infallible>(response.map(|body| body.map_err(holding)))
            }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_header_size(MAX_HEADER_BYTES);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        tokio::select! {
            _ = connection.as_mut() => return,
            () = self.evicted.cancelled() => if self.is_idle() { return },
            () = closing.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        while timeout(LAST_CHANCE, connection.as_mut()).await.is_err() && !self.is_idle() {}
    }

    fn is_idle(&self) -> bool {
        self.key.lock().is_some()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.set_idle(false);
    }
}

/// A request that is being answered.
struct Busy(Arc<Connection>);

impl Busy {
    fn begin(connection: Arc<Connection>) -> Self {
        connection.set_idle(false);
        Self(connection)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.set_idle(true);
    }
}
