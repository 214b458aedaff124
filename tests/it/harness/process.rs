//! The real binary, for what only a process of its own can show: signals, logs and exporters.

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::{NamedTempFile, TempDir};

use super::{Pairs, User, eventually, http};

/// The binary, with none of the developer's own settings. `TESTED_BINARY` names another build, such as a release.
pub fn snowgate() -> Command {
    let mut command = Command::new(std::env::var("TESTED_BINARY").unwrap_or(env!("CARGO_BIN_EXE_snowgate").into()));
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        let ours = ["SNOWGATE_", "SERVICENOW_", "OTEL_", "SNU_"].iter().any(|start| upper.starts_with(start));
        if ours || upper.ends_with("_PROXY") || upper == "HOST" || upper == "PORT" {
            command.env_remove(name);
        }
    }
    // The usual ports may belong to the developer's own bridge.
    command.env("SNOWGATE_BRIDGE", "off");
    command
}

/// From below the range that the system hands out, so that no other test is given it before it is bound.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(15_000..30_000)));
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// `snowgate serve`, killed when dropped.
pub struct Process {
    pub url: String,
    child: Child,
    log: NamedTempFile,
    _folder: TempDir,
}

impl Process {
    pub async fn serve(instance: &str, settings: Pairs<'_>) -> Self {
        let (log, folder) = (NamedTempFile::new().unwrap(), TempDir::new().unwrap());
        let mut command = snowgate();
        command.args(["serve", "--instance-url", instance]).env("PORT", "0").envs(settings.iter().copied());
        let child = command.current_dir(&folder).stdin(Stdio::null()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut process = Self { url: String::new(), child, log, _folder: folder };
        eventually("the gateway listens", async || {
            assert!(process.child.try_wait().unwrap().is_none(), "{}", process.log());
            let address = process.lines().into_iter().find_map(|line| line["address"].as_str().map(String::from));
            address.map(|address| process.url = format!("http://{address}")).is_some()
        })
        .await;
        http().get(format!("{}/health", process.url)).send().await.unwrap();
        process
    }

    pub fn user(&self, name: &str) -> User {
        User::new(&self.url, &format!("demo-{name}"))
    }

    pub fn log(&self) -> String {
        let mut text = String::new();
        self.log.reopen().unwrap().read_to_string(&mut text).unwrap();
        text
    }

    pub fn lines(&self) -> Vec<serde_json::Value> {
        self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    #[cfg(unix)]
    pub fn terminate(&self) {
        assert!(Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status().unwrap().success());
    }

    /// Waits for a clean exit.
    pub async fn exited(&mut self) {
        eventually("the gateway exits", async || self.child.try_wait().unwrap().is_some()).await;
        assert!(self.child.wait().unwrap().success(), "{}", self.log());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
