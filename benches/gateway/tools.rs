//! Each tool through HTTP, stdio and the CLI.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use snowgate_sim::{Options, Scale, Sim};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::calls::{self, Call};
use crate::client::{self, Client};
use crate::process::{self, Server, cpu_per_call, median, snowgate};
use crate::upstream::{self, Replay};

const LATENCY: Duration = Duration::from_millis(200);
const TIME: Duration = Duration::from_millis(400);
const AT_ONCE: usize = 16;

struct Bench {
    replay: Arc<Replay>,
    gateway: Server,
    proxy: Server,
    client: Client,
}

struct Figures {
    http_us: f64,
    /// Absent for a tool that writes, whose requests cannot be replayed.
    proxy_us: Option<f64>,
    stdio_us: f64,
    cli_ms: f64,
    requests: usize,
    round_trips: usize,
    slow_ms: f64,
    bytes: usize,
}

fn chosen(tools: &[&str]) -> impl Iterator<Item = Call> {
    calls::all().into_iter().filter(|call| tools.is_empty() || tools.contains(&call.tool))
}

const HEADINGS: &str = "HTTP µs | Proxy µs | stdio µs | CLI ms | Requests | Round trips | ms at 200 ms | Bytes |";

pub async fn small(tools: &[&str]) {
    println!("\n## Each tool on the demo instance\n\n| Tool | {HEADINGS}\n|---{}|", "|--:".repeat(8));
    let bench = Bench::start(None).await;
    for call in chosen(tools) {
        println!("| {} | {}", call.tool, bench.measure(&call).await);
    }
}

pub async fn large(tools: &[&str], seed: u64) {
    println!(
        "\n## Each tool on 200,000 incidents\n\n| Tool | CPU over that on 20,000 | {HEADINGS}\n|---{}|",
        "|--:".repeat(9)
    );
    let tenth = Bench::start(Some(Scale { incidents: 20_000, seed })).await;
    let whole = Bench::start(Some(Scale { incidents: 200_000, seed })).await;
    for call in chosen(tools) {
        let (less, figures) = (tenth.over_http(&call).await.0, whole.measure(&call).await);
        println!("| {} | {:.1} | {figures}", call.tool, figures.http_us / less);
    }
    println!("\nPeak memory of the gateway: {:.0} MiB.", process::mebibytes(&whole.gateway.child, "VmHWM"));
}

impl Bench {
    async fn start(generate: Option<Scale>) -> Self {
        let replay = Replay::start(Sim::start(Options { generate, ..Options::default() }).unwrap()).await;
        let (gateway, proxy) = (Server::gateway(&replay.url).await, Server::proxy(&replay.url).await);
        Self { client: Client::connect(&gateway.url).await, replay, gateway, proxy }
    }

    fn arguments(&self, call: &Call) -> Value {
        (call.arguments)(&self.replay.sim, fastrand::u32(..))
    }

    async fn call(&self, call: &Call) -> bytes::Bytes {
        self.client.call(call.user, call.tool, &self.arguments(call)).await
    }

    async fn measure(&self, call: &Call) -> Figures {
        let (http_us, proxy_us) = self.over_http(call).await;
        let (stdio_us, cli_ms) = (self.over_stdio(call).await, self.in_a_shell(call).await);
        let (sim, arguments) = (&self.replay.sim, self.arguments(call));
        self.replay.reset(false);
        sim.switch(|switches| switches.latency = LATENCY);
        sim.record();
        let started = Instant::now();
        let bytes = client::text(&self.client.call(call.user, call.tool, &arguments).await).len();
        let slow_ms = started.elapsed().as_secs_f64() * 1e3;
        sim.switch(|switches| switches.latency = Duration::ZERO);
        Figures {
            http_us,
            proxy_us,
            stdio_us,
            cli_ms,
            requests: sim.requests().len(),
            round_trips: sim.round_trips(),
            slow_ms,
            bytes,
        }
    }

    /// The gateway's CPU, and the bare proxy's for the same upstream replies. Leaves replaying on if the tool only reads.
    async fn over_http(&self, call: &Call) -> (f64, Option<f64>) {
        self.replay.reset(false);
        self.replay.sim.record();
        self.call(call).await;
        let reads = self.replay.sim.requests().iter().all(|request| request.method == "GET");
        self.replay.reset(reads);
        self.call(call).await;
        let (targets, http) = (self.replay.fetched.lock().clone(), client::http());
        let ours = cpu_per_call(&self.gateway.child, if reads { AT_ONCE } else { 4 }, TIME, || self.call(call)).await;
        let bare = cpu_per_call(&self.proxy.child, AT_ONCE, TIME, || {
            upstream::fetch(&http, &self.proxy.url, call.user, &targets)
        });
        (ours, if reads { Some(bare.await) } else { None })
    }

    /// One call after another, as an editor sends them.
    async fn over_stdio(&self, call: &Call) -> f64 {
        let mut command = snowgate(&self.replay.url);
        command.arg("stdio").env("SERVICENOW_TOKEN", format!("demo-{}", call.user));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let pipes = tokio::sync::Mutex::new((
            child.stdin.take().unwrap(),
            BufReader::new(child.stdout.take().unwrap()).lines(),
        ));
        let exchange = async |message: String| {
            let (input, output) = &mut *pipes.lock().await;
            input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
            output.next_line().await.unwrap().unwrap()
        };
        exchange(format!("{}\n{{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}}", client::initialize()))
            .await;
        let once = async || {
            client::require_success(exchange(client::tool_call(call.tool, &self.arguments(call))).await.as_bytes())
        };
        once().await;
        cpu_per_call(&child, 1, TIME / 2, once).await
    }

    /// The whole process, which starts with nothing cached.
    async fn in_a_shell(&self, call: &Call) -> f64 {
        let mut times = Vec::new();
        for _ in 0..5 {
            let arguments = self.arguments(call);
            let pair = |(name, value): (&String, &Value)| {
                format!("{name}={}", value.as_str().map_or(value.to_string(), String::from))
            };
            let mut command = snowgate(&self.replay.url);
            command.args(["call", call.tool, "--json"]).args(arguments.as_object().unwrap().iter().map(pair));
            let started = Instant::now();
            let status = command.env("SERVICENOW_TOKEN", format!("demo-{}", call.user)).status().await.unwrap();
            assert!(status.success(), "{command:?} failed");
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
        median(times)
    }
}

impl std::fmt::Display for Figures {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { http_us, stdio_us, cli_ms, requests, round_trips, slow_ms, bytes, .. } = self;
        let proxy_us = self.proxy_us.map_or(String::new(), |proxy| format!("{proxy:.0}"));
        write!(
            f,
            "{http_us:.0} | {proxy_us} | {stdio_us:.0} | {cli_ms:.0} | {requests} | {round_trips} | {slow_ms:.0} | {bytes} |"
        )
    }
}
