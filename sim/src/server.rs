//! The network side: accepts requests, applies faults, and keeps the log.

use std::{io, net::TcpListener, sync::Arc, time::Duration, time::Instant};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::State,
    response::Response,
    serve::ListenerExt,
};
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{
    api, auth,
    faults::{self, Fault},
    http::{Reply, Request},
    instance::Instance,
    log::Logged,
};

const LONGEST_URL: usize = 8_220;
const LARGEST_BODY: usize = 1 << 30;

/// Serves until the returned sender is dropped. The thread is the simulator's own, so that it keeps answering while a
/// test blocks or pauses its clock.
pub fn spawn(listener: TcpListener, instance: Arc<Instance>) -> io::Result<oneshot::Sender<()>> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(16).build()?;
    let listener = {
        let _inside = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?.tap_io(|socket| drop(socket.set_nodelay(true)))
    };
    let (stop, stopped) = oneshot::channel();
    std::thread::Builder::new().name("simulator".into()).spawn(move || {
        runtime.spawn(axum::serve(listener, Router::new().fallback(receive).with_state(instance)).into_future());
        let _ = runtime.block_on(stopped);
    })?;
    Ok(stop)
}

async fn receive(State(instance): State<Arc<Instance>>, request: axum::extract::Request) -> Response {
    let (head, body) = request.into_parts();
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    if instance.url.len() + target.len() > LONGEST_URL {
        return deliver(Reply::html(414, "<html><body><h1>414 Request-URI Too Large</h1></body></html>"), &[]);
    }
    let Ok(body) = to_bytes(body, LARGEST_BODY).await else { return deliver(Reply::empty(413), &[]) };
    let headers = head.headers.iter();
    let headers = headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    let request = Request::new(head.method.as_str(), target, headers.collect(), body);
    // A task of its own, because an instance finishes a request whose client has gone away.
    let handled = tokio::spawn(handle(instance, request)).await;
    handled.unwrap_or_else(|_| deliver(Reply::empty(500), &[]))
}

pub async fn handle(instance: Arc<Instance>, mut request: Request) -> Response {
    let entry = instance.log.lock().as_mut().map(|log| {
        let entry = Arc::new(Mutex::new(Logged::arrived(&request)));
        log.push(entry.clone());
        entry
    });
    let faults = faults::due(&mut instance.faults.lock(), &request);
    let (mut before, mut after) = (instance.switches.lock().latency, Duration::ZERO);
    for fault in &faults {
        match fault {
            Fault::Latency(wait) => before += *wait,
            Fault::SlowReply(wait) => after += *wait,
            Fault::ExpireToken => instance.tokens.lock().expire(auth::bearer(&request).unwrap_or_default()),
            Fault::DropTerm(field) => request.dropped_field = Some(field.clone()),
            _ => {}
        }
    }
    pause(before).await;
    let (reply, user) = match faults.iter().find_map(Fault::instead) {
        Some(reply) => (reply, None),
        None => {
            let served = tokio::task::spawn_blocking(move || api::serve(&instance, &request)).await;
            let (reply, user) = served.unwrap_or_else(|error| (Reply::error(500, &error.to_string(), None), None));
            (faults.iter().fold(reply, |reply, fault| fault.spoil(reply)), user)
        }
    };
    pause(after).await;
    if let Some(entry) = entry {
        let mut entry = entry.lock();
        (entry.user, entry.status, entry.end) = (user, reply.status, Instant::now());
    }
    deliver(reply, &faults)
}

/// Even a sleep of no length waits for the timer's next millisecond.
async fn pause(wait: Duration) {
    if !wait.is_zero() {
        tokio::time::sleep(wait).await;
    }
}

fn deliver(reply: Reply, faults: &[Fault]) -> Response {
    // A body that fails makes the server close the connection, along with whatever it has not yet flushed.
    let broken = |wait| {
        stream::once(async move {
            pause(wait).await;
            Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionAborted))
        })
    };
    if faults.iter().any(|fault| matches!(fault, Fault::DisconnectBefore | Fault::DisconnectAfter)) {
        return Response::new(Body::from_stream(broken(Duration::ZERO)));
    }
    let body = if faults.iter().any(|fault| matches!(fault, Fault::CutReply)) {
        let half = reply.body.slice(..reply.body.len() / 2);
        Body::from_stream(stream::iter([Ok(half)]).chain(broken(Duration::from_millis(5))))
    } else {
        Body::from(reply.body)
    };
    let head = Response::builder().status(reply.status);
    let head = reply.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    head.body(body).unwrap_or_else(|error| deliver(Reply::error(500, &error.to_string(), None), &[]))
}
