//! The tools of a user's own machine, what the browser bridge adds to a call, and what a large screenshot costs other callers.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use snowgate_sim::{Options, Sim, Tab, TabSwitches};
use tokio::process::Command;

use crate::client::Client;
use crate::editor::Editor;
use crate::process::{self, Server, call_in_a_shell, free_port, milliseconds};
use crate::spread::Spread;

const CALLS: usize = 300;
const LATER_CALLS: usize = 5;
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
        let tab = Tab::connect(port, TabSwitches::default()).unwrap();
        tab.sign_in("dev", sim, "agent");
        Self { home: tempfile::tempdir().unwrap(), port, sim: sim.clone(), tab }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = process::snowgate(self.sim.url());
        command.args(arguments).env("HOME", self.home.path()).current_dir(&self.home).env("SNOWGATE_BRIDGE", "auto");
        command.env("SNOWGATE_BRIDGE_PORT", "0").env("SNOWGATE_BRIDGE_WS", self.port.to_string());
        command.env("SNOWGATE_HOME", self.home.path()).env("BROWSER", "/bin/true");
        command
    }
}

/// The median milliseconds of a list call over stdio.
async fn list_time(command: &mut Command) -> f64 {
    let editor = Editor::start(command).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let mut times = Vec::new();
    for _ in 0..CALLS {
        times.push(milliseconds(editor.call("list_incidents", &json!({}))).await);
    }
    Spread::of(&times).median
}

/// Each tool of `instances` and `browser`, with the bridge hosted by another process.
async fn each_local_tool(desk: &Desk, gateway: &Client) {
    println!("\n| Tool | stdio, first ms | stdio, later ms | CLI ms | HTTP, first ms | HTTP, later ms |");
    println!("|---{}|", "|--:".repeat(5));
    let form = format!("{}/incident.do?sys_id={}", desk.sim.url(), desk.sim.id("incident", "INC0010002"));
    let stored =
        format!("version = 1\n[instances.old]\nurl = \"{}\"\nuser = \"admin\"\nauth = \"basic\"\n", desk.sim.url());
    desk.tab.open(&form);
    let edit = json!({"field": "description", "value": "{n}", "confirm": true});
    let calls: [(&str, bool, Value); 11] = [
        ("get_form_state", true, json!({})),
        ("set_form_field", true, edit.clone()),
        ("run_ui_action", true, json!({"name": "save", "confirm": true})),
        ("navigate", true, json!({"url": form})),
        ("take_screenshot", true, json!({})),
        ("get_context", false, json!({})),
        ("list_instances", false, json!({})),
        ("use_instance", false, json!({"name": "dev"})),
        ("add_instance", false, json!({"name": "new{n}", "url": desk.sim.url()})),
        ("keepalive_status", false, json!({})),
        ("remove_instance", false, json!({"name": "old", "confirm": true})),
    ];
    for (tool, is_relayed, arguments) in calls {
        let editor = Editor::start(&mut desk.command(&[])).await;
        let fresh = |arguments: &Value| -> Value {
            serde_json::from_str(&arguments.to_string().replace("{n}", &fastrand::u32(..).to_string())).unwrap()
        };
        let prepared = async || {
            match tool {
                "keepalive_status" | "remove_instance" => {
                    std::fs::write(desk.home.path().join("instances.toml"), &stored).unwrap()
                }
                "run_ui_action" => drop(editor.call("set_form_field", &fresh(&edit)).await),
                _ => {}
            }
            fresh(&arguments)
        };
        let (mut over_stdio, mut in_a_shell, mut over_http) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..=LATER_CALLS {
            over_stdio.push(milliseconds(editor.call(tool, &prepared().await)).await);
            // There it waits for a person to fill in the form.
            if tool != "add_instance" {
                in_a_shell.push(call_in_a_shell(&mut desk.command(&[]), tool, &prepared().await).await);
            }
            if is_relayed {
                over_http.push(milliseconds(gateway.call("agent", tool, &prepared().await)).await);
            }
        }
        let first_and_later = |times: &[f64]| match times {
            [first, later @ ..] => format!("{first:.1} | {:.1}", Spread::of(later)),
            [] => "|".into(),
        };
        let in_a_shell = if in_a_shell.is_empty() { String::new() } else { Spread::of(&in_a_shell).to_string() };
        println!("| {tool} | {} | {in_a_shell} | {} |", first_and_later(&over_stdio), first_and_later(&over_http));
    }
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
    let times = Spread::of(&times);
    (times.median, times.most)
}

pub async fn run() {
    let sim = Sim::start(Options::default()).unwrap();
    let direct = list_time(process::snowgate(sim.url()).env("SERVICENOW_TOKEN", "demo-agent")).await;
    let desk = Desk::new(&sim);
    let standalone = list_time(&mut desk.command(&[])).await;

    let gateway = Server::gateway(sim.url()).await;
    let mut relay = desk.command(&["bridge", "connect", &gateway.url]);
    let _host = relay.env("SNOWGATE_GATEWAY_TOKEN", "demo-agent").spawn().unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    let attached = list_time(&mut desk.command(&[])).await;
    println!("\n## The browser bridge\n\n| list_incidents over stdio | Median ms | Added |\n|---|--:|--:|");
    for (way, time) in [("With a token", direct), ("Hosting the bridge", standalone), ("Attached to a host", attached)]
    {
        println!("| {way} | {time:.2} | {:.2} |", time - direct);
    }

    let client = Client::connect(&gateway.url).await;
    each_local_tool(&desk, &client).await;

    desk.tab.switch(|switches| switches.screenshot_bytes = 10_000_000);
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
