//! A real Valkey on loopback, from `valkey-server` on PATH.

use std::process::{Command, Stdio};

use super::{eventually, free_port};

/// Killed when dropped.
pub struct Valkey {
    pub url: String,
    _server: tokio::process::Child,
}

impl Valkey {
    pub async fn start() -> Self {
        let port = free_port().to_string();
        let mut command = Command::new("valkey-server");
        command.args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--requirepass", "password"]);
        let server = tokio::process::Command::from(command).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        let address = format!("127.0.0.1:{port}");
        eventually("Valkey listens", async || tokio::net::TcpStream::connect(&address).await.is_ok()).await;
        Self { url: format!("redis://:password@{address}"), _server: server }
    }

    pub fn setting(&self) -> (&str, &str) {
        ("SNOWGATE_VALKEY_URL", &self.url)
    }
}
