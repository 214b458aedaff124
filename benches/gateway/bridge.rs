//! What the browser bridge adds to a call, and what a large screenshot costs other callers.

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;
use snowgate_sim::{Options, Sim, Tab, TabSwitches};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::client::{self, Client};
use crate::process::{self, Server, free_port, median};

const CALLS: usize = 300;
const SCREENSHOTS: usize = 10;

/// A machine whose browser is signed in as `agent`.
struct Desk {
    home: tempfile::TempDir,
    port: u16,
    sim: Sim,
    tab: Tab,
}

impl Desk {
    fn new(sim: &Sim) -> Self {
        let port = free_port();
        let tab = Tab::connect(port, TabSwitches { screenshot_bytes: 10_000_000, ..TabSwitches::default() }).unwrap();
        tab.sign_in("dev", sim, "agent");
        Self { home: tempfile::tempdir().unwrap(), port, sim: sim.clone(), tab }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = process::snowgate(self.sim.url());
        command.args(arguments).env("HOME", self.home.path()).current_dir(&self.home).env("SNOWGATE_BRIDGE", "auto");
        command.env("SNOWGATE_BRIDGE_PORT", "0").env("SNOWGATE_BRIDGE_WS", self.port.to_string());
        command
    }
}

/// The median milliseconds of a list call over stdio.
async fn list_time(command: &mut Command) -> f64 {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut ask = async |message: String| {
        let started = Instant::now();
        input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
        (output.next_line().await.unwrap().unwrap(), started.elapsed().as_secs_f64() * 1e3)
    };
    ask(client::initialize().to_string()).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let mut times = Vec::new();
    for _ in 0..CALLS {
        let (reply, time) = ask(client::tool_call("list_incidents", &json!({}))).await;
        client::require_success(reply.as_bytes());
        times.push(time);
    }
    median(times)
}

/// The median and the slowest milliseconds of another user's calls, for as long as `work` takes.
async fn meanwhile(client: &Client, work: impl Future<Output = ()>) -> (f64, f64) {
    let (mut times, nothing) = (Vec::new(), json!({}));
    let calls = async {
        loop {
            let started = Instant::now();
            client.call("admin", "list_incidents", &nothing).await;
            times.push(started.elapsed().as_secs_f64() * 1e3);
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::select! {
        () = calls => {}
        () = work => {}
    }
    (median(times.clone()), times.into_iter().fold(0.0, f64::max))
}

pub async fn run() {
    let sim = Sim::start(Options::default()).unwrap();
    let direct = list_time(process::snowgate(sim.url()).arg("stdio").env("SERVICENOW_TOKEN", "demo-agent")).await;
    let desk = Desk::new(&sim);
    let standalone = list_time(&mut desk.command(&["stdio"])).await;

    let gateway = Server::gateway(sim.url()).await;
    let mut relay = desk.command(&["bridge", "connect", &gateway.url]);
    let _host = relay.env("SNOWGATE_GATEWAY_TOKEN", "demo-agent").spawn().unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    let attached = list_time(&mut desk.command(&["stdio"])).await;
    println!("\n## The browser bridge\n\n| list_incidents over stdio | Median ms | Added |\n|---|--:|--:|");
    for (way, time) in [("With a token", direct), ("Hosting the bridge", standalone), ("Attached to a host", attached)]
    {
        println!("| {way} | {time:.2} | {:.2} |", time - direct);
    }

    desk.tab.open(&format!("{}/home.do", sim.url()));
    let client = Client::connect(&gateway.url).await;
    client.call("admin", "list_incidents", &json!({})).await;
    let (started, viewer) = (Instant::now(), client.clone());
    let screenshots = tokio::spawn(async move {
        for _ in 0..SCREENSHOTS {
            viewer.call("agent", "take_screenshot", &json!({})).await;
        }
    });
    let busy = meanwhile(&client, async { screenshots.await.unwrap() }).await;
    let each = started.elapsed() / SCREENSHOTS as u32;
    let quiet = meanwhile(&client, tokio::time::sleep(started.elapsed())).await;
    println!("\n| Another user's calls to the gateway | Median ms | Slowest ms |\n|---|--:|--:|");
    println!("| Alone | {:.1} | {:.1} |", quiet.0, quiet.1);
    println!("| During 10 MB screenshots of {} ms each | {:.1} | {:.1} |", each.as_millis(), busy.0, busy.1);
}
