//! Accepts connections, and lets go of them without dropping a request.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use http::header::CONNECTION;
use http::{HeaderValue, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

const MAX_CONNECTIONS: usize = 10_000;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// hyper also closes an idle connection after this long. Proxies reuse theirs for 60 seconds, and a POST sent just as we
/// close would fail.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);

/// Serves until `delay` after `draining` is cancelled, then finishes the requests in flight.
pub async fn serve(mut listener: TcpListener, router: Router, draining: CancellationToken, delay: Duration) {
    let (connections, closing) = (TaskTracker::new(), CancellationToken::new());
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accept = async {
        while let Ok(place) = room.clone().acquire_owned().await {
            let (stream, _) = Listener::accept(&mut listener).await;
            stream.set_nodelay(true).ok();
            let (router, draining, closing) = (router.clone(), draining.child_token(), closing.child_token());
            let service = hyper::service::service_fn(move |request| {
                let (router, draining) = (router.clone(), draining.clone());
                async move {
                    let mut response = router.oneshot(request).await?;
                    // Clients that are told to hang up now hold no idle connection when the port closes.
                    if draining.is_cancelled() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    Ok::<_, std::convert::Infallible>(response)
                }
            });
            connections.spawn(async move {
                let mut builder = http1::Builder::new();
                builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_header_size(MAX_HEADER_BYTES);
                let mut connection =
                    std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
                if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                    connection.as_mut().graceful_shutdown();
                    connection.await.ok();
                }
                drop(place);
            });
        }
    };
    tokio::select! {
        () = accept => {}
        () = async { draining.cancelled().await; tokio::time::sleep(delay).await } => {}
    }
    drop(listener);
    closing.cancel();
    connections.close();
    connections.wait().await;
}
