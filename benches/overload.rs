//! Two replicas before an instance with 16 threads, at twice its capacity, where every call is another user's first:
//! `cargo bench --bench overload [-- SECONDS]`.

#![allow(clippy::panic, clippy::unwrap_used, reason = "a broken rule should stop the run")]

#[allow(dead_code, reason = "shared with the other benchmarks")]
#[path = "gateway/process.rs"]
mod process;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use parking_lot::Mutex;
use serde_json::json;
use snowgate_sim::{Options, Sim};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use self::process::{Server, free_port, snowgate};

const THREADS: usize = 16;
const QUEUE: usize = 50;
const REQUEST_TIME: Duration = Duration::from_millis(700);
/// The chart's default, for the whole deployment.
const LIMIT: usize = 48;
/// Not measured, since the queues are still filling.
const WARM_UP: Duration = Duration::from_secs(10);

/// The simulator behind a pool of threads. Like a real instance, it finishes a request whose sender has left.
struct Instance {
    sim: Sim,
    http: reqwest::Client,
    threads: Semaphore,
    load: Mutex<Load>,
}

#[derive(Default)]
struct Load {
    open: usize,
    most_open: usize,
    /// When each request ended, and its token.
    served: Vec<(Instant, String)>,
}

impl Instance {
    async fn answer(self: Arc<Self>, request: Request) -> http::Response<reqwest::Body> {
        {
            let mut load = self.load.lock();
            if load.open >= THREADS + QUEUE {
                return http::Response::builder().status(429).body("".into()).unwrap();
            }
            load.open += 1;
            load.most_open = load.most_open.max(load.open);
        }
        let token = request.headers()["authorization"].to_str().unwrap().replace("Bearer ", "");
        let onward = self.http.get(format!("{}{}", self.sim.url(), request.uri())).bearer_auth(&token);
        let _thread = self.threads.acquire().await;
        let (reply, ()) = tokio::join!(onward.send(), tokio::time::sleep(REQUEST_TIME));
        let mut load = self.load.lock();
        load.open -= 1;
        load.served.push((Instant::now(), token));
        reply.unwrap().into()
    }
}

struct Call {
    token: String,
    began: Instant,
    seconds: f64,
    reply: String,
}

impl Call {
    async fn make(http: reqwest::Client, url: String, token: String) -> Self {
        let params = json!({"name": "list_incidents", "arguments": {"state": "open", "limit": 3}});
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let began = Instant::now();
        let reply = http.post(format!("{url}/mcp")).bearer_auth(&token).json(&message).send().await.unwrap();
        let reply = reply.text().await.unwrap();
        Self { token, began, seconds: began.elapsed().as_secs_f64(), reply }
    }

    fn succeeded(&self) -> bool {
        self.reply.contains("INC00")
    }
}

/// The median and the 99th percentile.
fn percentiles(calls: &[&Call]) -> [f64; 2] {
    let mut seconds: Vec<_> = calls.iter().map(|call| call.seconds).collect();
    seconds.sort_by(f64::total_cmp);
    [50, 99].map(|percent| seconds[seconds.len() * percent / 100])
}

async fn replica(instance: &str) -> Server {
    let (mut command, port) = (snowgate(instance), free_port());
    command.args(["serve", "--port", &port.to_string(), "--upstream-concurrency", &(LIMIT / 2).to_string()]);
    Server::start(&mut command, port).await
}

#[tokio::main]
async fn main() {
    let measured = Duration::from_secs(std::env::args().find_map(|word| word.parse().ok()).unwrap_or(60));
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let sim = Sim::start(Options::default()).unwrap();
    let instance = Instance { sim, http: http.clone(), threads: Semaphore::new(THREADS), load: Mutex::default() };
    let instance = Arc::new(instance);
    let answer =
        async |State(instance): State<Arc<Instance>>, request| tokio::spawn(instance.answer(request)).await.unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().fallback(answer).with_state(instance.clone())).into_future(),
    );
    let token_of = |index: usize| {
        instance.sim.add_user(&format!("user{index}"), &["itil"], json!({}));
        instance.sim.mint_token(&format!("user{index}"))
    };

    // On a replica of its own, so that the two start cold.
    let lone = replica(&url).await;
    assert!(Call::make(http.clone(), lone.url.clone(), token_of(0)).await.succeeded());
    let requests_per_call = instance.load.lock().served.len() as f64;
    let capacity = THREADS as f64 / REQUEST_TIME.as_secs_f64();
    let calls_a_second = 2.0 * capacity / requests_per_call;
    let count = (calls_a_second * (WARM_UP + measured).as_secs_f64()) as usize;
    let tokens: Vec<_> = (1..=count).map(token_of).collect();

    let replicas = [replica(&url).await, replica(&url).await];
    let mut ticks = tokio::time::interval(Duration::from_secs_f64(1.0 / calls_a_second));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut calls = JoinSet::new();
    let window = Instant::now() + WARM_UP..Instant::now() + WARM_UP + measured;
    for token in tokens {
        ticks.tick().await;
        calls.spawn(Call::make(http.clone(), replicas[rng.usize(..2)].url.clone(), token));
    }
    let calls = calls.join_all().await;

    let winners: HashSet<_> = calls.iter().filter(|call| call.succeeded()).map(|call| &call.token).collect();
    let load = instance.load.lock();
    let useful = load.served.iter().filter(|(at, token)| window.contains(at) && winners.contains(token)).count();
    let share = useful as f64 / (capacity * measured.as_secs_f64());
    let served: Vec<_> = calls.iter().filter(|call| call.succeeded() && window.contains(&call.began)).collect();
    let refused: Vec<_> = calls.iter().filter(|call| !call.succeeded()).collect();
    println!("{count} first calls, {calls_a_second:.1} a second, of {requests_per_call} requests each.");
    println!("Capacity that went to calls which succeeded: {:.1}%", share * 100.0);
    println!("Seconds for a success, p50 and p99: {:.2?}", percentiles(&served));
    println!("Seconds for each of {} refusals, p50 and p99: {:.3?}", refused.len(), percentiles(&refused));
    println!("Most requests open at the instance: {} of {LIMIT}", load.most_open);
    assert!(refused.iter().all(|call| call.reply.contains("E_RATE_LIMITED")));
    assert!(share >= 0.9 && percentiles(&refused)[1] < 1.0 && load.most_open <= LIMIT);
}
