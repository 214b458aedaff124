//! A replaying front for the simulator, and the bare proxy that the gateway is compared with.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use snowgate_sim::Sim;
use tokio::net::TcpListener;

use crate::client::http;

type Canned = (StatusCode, HeaderMap, Bytes);

/// Answers a repeated GET from memory, so that the simulator's own work does not starve what is measured.
pub struct Replay {
    pub sim: Sim,
    pub url: String,
    replaying: AtomicBool,
    replies: Mutex<HashMap<String, Canned>>,
    /// The GETs that reached the simulator since the last [`Self::reset`].
    pub fetched: Mutex<Vec<String>>,
    http: reqwest::Client,
}

impl Replay {
    pub async fn start(sim: Sim) -> Arc<Self> {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.set_nodelay(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4_096).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let replay = Arc::new(Self {
            sim,
            url,
            replaying: false.into(),
            replies: Mutex::default(),
            fetched: Mutex::default(),
            http: http(),
        });
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(answer).with_state(replay.clone())).into_future(),
        );
        replay
    }

    pub fn reset(&self, replaying: bool) {
        self.replaying.store(replaying, Ordering::Relaxed);
        self.replies.lock().clear();
        self.fetched.lock().clear();
    }
}

async fn answer(State(replay): State<Arc<Replay>>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let (target, is_get) = (parts.uri.to_string(), parts.method == Method::GET);
    let replaying = is_get && replay.replaying.load(Ordering::Relaxed);
    if let Some(canned) = replay.replies.lock().get(&target).filter(|_| replaying) {
        return canned.clone().into_response();
    }
    parts.headers.remove("host");
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let reply = replay
        .http
        .request(parts.method, format!("{}{target}", replay.sim.url()))
        .headers(parts.headers)
        .body(body)
        .send()
        .await
        .unwrap();
    let (status, mut headers) = (reply.status(), reply.headers().clone());
    headers.remove("transfer-encoding");
    let canned = (status, headers, reply.bytes().await.unwrap());
    replay.fetched.lock().extend(is_get.then(|| target.clone()));
    replay.replies.lock().extend(replaying.then(|| (target, canned.clone())));
    canned.into_response()
}

/// The least that any gateway on axum and reqwest can do: pass on the token, and pass back the bytes.
pub async fn bare_proxy(port: u16, instance: &str) {
    let (client, instance) = (http(), instance.to_owned());
    let forward = async move |request: Request| {
        let outgoing = client
            .get(format!("{instance}{}", request.uri()))
            .header("authorization", &request.headers()["authorization"]);
        ([("content-type", "application/json")], outgoing.send().await.unwrap().bytes().await.unwrap())
    };
    let listener = axum::serve::ListenerExt::tap_io(TcpListener::bind(("127.0.0.1", port)).await.unwrap(), |stream| {
        stream.set_nodelay(true).unwrap()
    });
    axum::serve(listener, axum::Router::new().fallback(forward)).await.unwrap();
}

/// Sends these GETs to `server`, as one call would.
pub async fn fetch(client: &reqwest::Client, server: &str, user: &str, targets: &[String]) {
    for target in targets {
        client
            .get(format!("{server}{target}"))
            .bearer_auth(format!("demo-{user}"))
            .send()
            .await
            .unwrap()
            .bytes()
            .await
            .unwrap();
    }
}
