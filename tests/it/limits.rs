//! Limits, and how callers share the instance.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use snowgate_sim::{Fault, Options, Sim};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::harness::{Outcome, Replica, User, World, eventually, http, mock};

const RECORDS: (&str, &str) = ("SNOWGATE_TOOLSETS", "itsm,records");

/// A simulator behind a door that holds every request but `demo-agent`'s until it is opened.
pub struct Door {
    pub url: String,
    pub open: CancellationToken,
    held: Arc<Mutex<HashMap<String, usize>>>,
    _sim: Sim,
}

impl Door {
    pub async fn start() -> Self {
        let (sim, open, held) = (Sim::start(Options::default()).unwrap(), CancellationToken::new(), Arc::default());
        let state: (_, _, Arc<Mutex<HashMap<_, _>>>, _) =
            (sim.url().to_owned(), open.clone(), Arc::clone(&held), http());
        let pass = move |request: Request| {
            let (behind, open, held, client) = state.clone();
            async move {
                let token = request.headers()["authorization"].to_str().unwrap().to_owned();
                if token != "Bearer demo-agent" {
                    *held.lock().entry(token.clone()).or_default() += 1;
                    open.cancelled().await;
                }
                let reply =
                    client.get(format!("{behind}{}", request.uri())).header("authorization", token).send().await;
                http::Response::from(reply.unwrap())
            }
        };
        Self { url: mock(axum::Router::new().fallback(pass)).await, open, held, _sim: sim }
    }

    pub fn holding(&self) -> usize {
        self.held.lock().values().sum()
    }
}

async fn list(user: &User) -> Outcome {
    user.call("list_incidents", json!({"limit": 1})).await
}

/// Starts a call for each user, and gives the outcomes as they come.
fn flood(users: impl Iterator<Item = User>) -> mpsc::UnboundedReceiver<Outcome> {
    let (sender, outcomes) = mpsc::unbounded_channel();
    for (user, sender) in users.zip(std::iter::repeat(sender)) {
        // Unlike a list, this sends a request of its own before the set-up that first calls share.
        tokio::spawn(async move {
            sender.send(user.call("rest_request", json!({"path": "/api/now/attachment"})).await).ok()
        });
    }
    outcomes
}

#[tokio::test]
async fn a_flood_waits_behind_itself_and_its_excess_is_refused_at_once() {
    let door = Door::start().await;
    let gateway = Replica::start(&door.url, &[RECORDS]).await;
    let mut outcomes = flood(std::iter::repeat_n(gateway.user("admin"), 128 + 5));
    for _ in 0..5 {
        let refused = outcomes.recv().await.unwrap();
        assert!(refused.error("E_RATE_LIMITED").contains("You have too many calls"));
        assert!(refused.json()["error"]["retry_after"].as_u64().unwrap() >= 2);
    }
    eventually("the flood has its share", async || door.holding() == 8).await;
    list(&gateway.user("agent")).await.ok();
    assert_eq!(door.holding(), 8);
    door.open.cancel();
    for _ in 0..128 {
        outcomes.recv().await.unwrap().ok();
    }
}

#[tokio::test]
async fn made_up_tokens_share_half_the_room() {
    let door = Door::start().await;
    let gateway = Replica::start(&door.url, &[RECORDS, ("SNOWGATE_UPSTREAM_CONCURRENCY", "16")]).await;
    list(&gateway.user("agent")).await.ok();
    let mut outcomes = flood((0..256 + 3).map(|n| gateway.bearer(&format!("made-up-{n}"))));
    for _ in 0..3 {
        assert!(outcomes.recv().await.unwrap().error("E_RATE_LIMITED").contains("The gateway has too many calls"));
    }
    eventually("the strangers have their share", async || door.holding() == 8).await;
    list(&gateway.user("agent")).await.ok();
    assert_eq!(door.holding(), 8);
}

#[tokio::test]
async fn the_instance_never_has_more_requests_open_than_allowed() {
    let world = World::with(&[("SNOWGATE_UPSTREAM_CONCURRENCY", "3")]).await;
    world.sim.switch(|switches| switches.latency = Duration::from_millis(10));
    world.sim.record();
    let users = ["agent", "admin", "employee"].map(|name| world.user(name));
    join_all(users.iter().cycle().take(30).map(list)).await.iter().for_each(|outcome| drop(outcome.ok()));
    let requests = world.sim.requests();
    let open_at = |moment| requests.iter().filter(|request| request.start <= moment && moment < request.end).count();
    assert!(requests.iter().all(|request| open_at(request.start) <= 3));
}

#[tokio::test]
async fn the_rate_limit_is_each_callers_own() {
    let world = World::with(&[("SNOWGATE_RATE_LIMIT", "1")]).await;
    let agent = world.user("agent");
    list(&agent).await.ok();
    let refused = list(&agent).await;
    assert!(refused.error("E_RATE_LIMITED").contains("SNOWGATE_RATE_LIMIT"));
    assert!((1..=61).contains(&refused.json()["error"]["retry_after"].as_u64().unwrap()));
    assert!(!agent.tools().await.is_empty());
    list(&world.user("employee")).await.ok();
}

#[tokio::test]
async fn a_call_ends_at_its_deadline() {
    let world = World::with(&[("SNOWGATE_CALL_TIMEOUT", "1")]).await;
    world.sim.inject(Fault::Latency(Duration::from_secs(600)).on("", "").always());
    list(&world.user("agent")).await.error("E_TIMEOUT");
}

#[tokio::test]
async fn a_body_just_under_the_limit_is_served_and_a_larger_one_is_not_read() {
    let world = World::start().await;
    let mut ping = br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#.to_vec();
    ping.resize(4 << 20, b' ');
    assert_eq!(Outcome::of(world.user("agent").post().body(ping)).await.body["result"], json!({}));

    let mut stream = tokio::net::TcpStream::connect(world.url.replace("http://", "")).await.unwrap();
    let head = "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer x\r\nContent-Length: 4194305\r\n\r\n";
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("4 MiB"), "{reply}");
}

#[tokio::test]
async fn headers_may_fill_64_kib() {
    let world = World::start().await;
    for (bytes, status) in [(65_000, 200), (66_000, 431)] {
        let request = http().get(format!("{}/health", world.url)).header("x-padding", "a".repeat(bytes));
        assert_eq!(Outcome::of(request).await.status, status);
    }
}
