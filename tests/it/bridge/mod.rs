//! The browser bridge, through the binary and a simulated helper tab.

mod gates;
mod hosts;
mod pages;
mod relay;

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::{Value, json};
use snowgate_sim::{Options, Sim, Tab, TabSwitches};

use crate::harness::{Editor, Machine, Pairs, free_port};

/// A developer's machine, an instance, and a browser that is signed in to it as `dev`.
struct Desk {
    machine: Machine,
    sim: Sim,
    tab: Tab,
    tab_port: u16,
}

impl Desk {
    fn new(settings: Pairs) -> Self {
        Self::with(TabSwitches::default(), settings)
    }

    fn with(switches: TabSwitches, settings: Pairs) -> Self {
        Self::on(Sim::start(Options::default()).unwrap(), "admin", switches, settings)
    }

    fn on(sim: Sim, user: &str, switches: TabSwitches, settings: Pairs) -> Self {
        let tab_port = free_port();
        let machine = Machine::new().env("SNOWGATE_BRIDGE", "auto").env("SNOWGATE_BRIDGE_PORT", "0");
        let machine = machine.env("SNOWGATE_BRIDGE_WS", &tab_port.to_string()).env("SNOWGATE_TOOLSETS", "all");
        let tab = Tab::connect(tab_port, switches).unwrap();
        tab.sign_in("dev", &sim, user);
        Self {
            machine: settings.iter().fold(machine, |machine, (name, value)| machine.env(name, value)),
            sim,
            tab,
            tab_port,
        }
    }

    /// `snowgate stdio`, once it can see the browser's instance.
    fn editor(&self) -> Editor {
        let mut editor = self.machine.stdio();
        wait("the tab shares its session", || {
            editor.call("list_instances", json!({})).to_string().contains("browser session")
        });
        editor
    }

    /// `snowgate bridge serve`, once the tab has reached it.
    fn daemon(&self) -> Running {
        let mut daemon = Running(self.machine.command(&["bridge", "serve", "--json"]).spawn().unwrap());
        BufReader::new(daemon.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        wait("the tab shares its session", || self.machine.json(&["bridge", "status"])["records"] != json!([]));
        daemon
    }

    fn incident(&self, text: &str) -> String {
        self.sim.insert("incident", json!({"short_description": text, "caller_id": "employee"}))
    }

    fn open_form(&self, table: &str, sys_id: &str) {
        self.tab.open(&format!("{}/{table}.do?sys_id={sys_id}", self.sim.url()));
    }
}

/// A process that is killed when dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[track_caller]
fn wait(what: &str, mut happened: impl FnMut() -> bool) {
    let in_time = (0..3000).any(|_| happened() || (std::thread::sleep(std::time::Duration::from_millis(20)), false).1);
    assert!(in_time, "waited in vain until {what}");
}

/// The result's `status`, or its error's code.
fn outcome(result: &Value) -> &str {
    result["error"]["code"].as_str().or(result["status"].as_str()).unwrap_or("ok")
}

fn delete(editor: &mut Editor, sys_id: &str) -> Value {
    editor.call("delete_record", json!({"table": "incident", "id": sys_id, "confirm": true}))
}

fn rename(editor: &mut Editor, sys_id: &str, text: &str) -> Value {
    editor.call(
        "update_record",
        json!({"table": "incident", "id": sys_id, "values": {"short_description": text}, "confirm": true}),
    )
}

/// Changes a gate in the tab, and waits until the host has heard.
fn set_gate(desk: &Desk, editor: &mut Editor, gate: &str, mode: &str) {
    desk.tab.set_gate(gate, mode);
    wait("the host hears of the gate", || tab_gate(editor, gate)["instance"] == mode);
}

fn tab_gate(editor: &mut Editor, gate: &str) -> Value {
    let context = editor.call("get_context", json!({}));
    context["bridge"]["gates"]
        .as_array()
        .unwrap_or_else(|| panic!("{context}"))
        .iter()
        .find(|row| row["gate"] == gate)
        .unwrap()
        .clone()
}
