//! A user's own machine: an empty home folder, the binary, and no keyring on Linux.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use snowgate_sim::Sim;
use tempfile::TempDir;

use super::snowgate;

pub struct Machine {
    home: TempDir,
    variables: Vec<(String, String)>,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Default for Machine {
    fn default() -> Self {
        Self::new()
    }
}

impl Machine {
    pub fn new() -> Self {
        Self { home: TempDir::new().unwrap(), variables: Vec::new() }
    }

    /// With the instance and a user's token in the environment.
    pub fn with_token(sim: &Sim, user: &str) -> Self {
        Self::new().env("SERVICENOW_INSTANCE_URL", sim.url()).env("SERVICENOW_TOKEN", &format!("demo-{user}"))
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.home.path().join(file)
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        std::fs::write(self.path(file), content).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    /// Sets `command` to run in the home folder, with nothing of the developer's own in reach.
    pub fn prepare(&self, mut command: Command) -> Command {
        let home = self.home.path();
        command
            .current_dir(home)
            .env("HOME", home)
            .env("USERPROFILE", home)
            .env("SNOWGATE_HOME", self.path("snowgate"));
        for name in ["XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"] {
            command.env_remove(name);
        }
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", self.path("no-bus").display()));
        command.env("BROWSER", "true").envs(self.variables.iter().cloned());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.prepare(snowgate());
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.feed(arguments, "")
    }

    pub fn feed(&self, arguments: &[&str], input: &str) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
        child.wait_with_output().unwrap().into()
    }

    /// The result of a command that must succeed.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["--json"]].concat()).ok()).unwrap()
    }

    /// `snowgate stdio`, initialized by a client that cannot be asked anything.
    pub fn stdio(&self) -> Editor {
        let mut child = self.command(&["stdio"]).stderr(Stdio::inherit()).spawn().unwrap();
        let mut editor = Editor { replies: BufReader::new(child.stdout.take().unwrap()), child };
        let client = json!({"name": "test", "version": "1"});
        editor
            .request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}));
        editor.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        editor
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn fails(self, with: &str) -> Self {
        assert!(self.code != 0 && self.stderr.contains(with), "exit {}: {}{}", self.code, self.stdout, self.stderr);
        self
    }
}

pub struct Editor {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Editor {
    fn send(&mut self, message: Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params}));
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        let reply: Value = serde_json::from_str(&line).unwrap();
        assert!(reply["result"].is_object(), "{reply}");
        reply["result"].clone()
    }

    /// The tool's result, or its `{"error": …}`.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))["structuredContent"].clone()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
