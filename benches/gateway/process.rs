//! Programs under test, and what the kernel says they have used.

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::process::{Child, Command};

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The gateway's binary with every toolset and gate open. `SNOWGATE_BIN` names another build.
pub fn snowgate(instance: &str) -> Command {
    let mut command = Command::new(std::env::var("SNOWGATE_BIN").unwrap_or(env!("CARGO_BIN_EXE_snowgate").into()));
    command
        .env_clear()
        .env("SERVICENOW_INSTANCE_URL", instance)
        .env("SNOWGATE_TOOLSETS", "all")
        .env("SNOWGATE_BRIDGE", "off");
    command.env("HOME", env!("CARGO_TARGET_TMPDIR")).current_dir(env!("CARGO_TARGET_TMPDIR"));
    for class in ["CODE", "RIGHTS", "DELETE", "SCRIPT", "RAW", "DEPLOY"] {
        command.env(format!("SNOWGATE_GATE_{class}"), "auto");
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    command
}

pub struct Server {
    pub child: Child,
    pub url: String,
    pub started: Instant,
}

impl Server {
    pub async fn gateway(instance: &str) -> Self {
        Self::gateway_with(instance, &[]).await
    }

    pub async fn gateway_with(instance: &str, settings: &[(&str, &str)]) -> Self {
        let (mut command, port) = (snowgate(instance), free_port());
        command
            .envs(settings.iter().copied())
            .arg("serve")
            .env("PORT", port.to_string())
            .env("SNOWGATE_METRICS_PORT", free_port().to_string());
        Self::start(command.env("SNOWGATE_RATE_LIMIT", "100000000").env("SNOWGATE_UPSTREAM_CONCURRENCY", "2048"), port)
            .await
    }

    pub async fn proxy(instance: &str) -> Self {
        let port = free_port();
        Self::start(Command::new(std::env::current_exe().unwrap()).args(["proxy", &port.to_string(), instance]), port)
            .await
    }

    pub async fn start(command: &mut Command, port: u16) -> Self {
        let started = Instant::now();
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        while tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_err() {
            assert!(
                child.try_wait().unwrap().is_none() && started.elapsed().as_secs() < 60,
                "{command:?} did not start"
            );
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Self { child, url: format!("http://127.0.0.1:{port}"), started }
    }
}

/// Time on a CPU, user and system, over all threads, including those that have ended.
pub fn cpu(child: &Child) -> Duration {
    let process = nix::unistd::Pid::from_raw(child.id().unwrap().cast_signed());
    nix::time::ClockId::pid_cpu_clock_id(process).unwrap().now().unwrap().into()
}

/// `VmRSS` for resident memory now, or `VmHWM` for its peak.
pub fn mebibytes(child: &Child, which: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id().unwrap())).unwrap();
    let line = status.lines().find(|line| line.starts_with(which)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// The CPU microseconds that `child` spends on each call, with `at_once` calls in flight for about `time`.
pub async fn cpu_per_call<F: Future>(child: &Child, at_once: usize, time: Duration, call: impl Fn() -> F) -> f64 {
    let (before, end) = (cpu(child), Instant::now() + time);
    let worker = async |_| {
        let mut calls = 0;
        while calls == 0 || Instant::now() < end {
            call().await;
            calls += 1;
        }
        calls
    };
    let calls: u32 = futures::future::join_all((0..at_once).map(worker)).await.into_iter().sum();
    cpu(child).saturating_sub(before).as_secs_f64() * 1e6 / f64::from(calls)
}

/// The milliseconds that `work` takes.
pub async fn milliseconds(work: impl Future) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64() * 1e3
}

/// The milliseconds of `snowgate call`, whose process starts with nothing cached.
pub async fn call_in_a_shell(command: &mut Command, tool: &str, arguments: &Value) -> f64 {
    let pair =
        |(name, value): (&String, &Value)| format!("{name}={}", value.as_str().map_or(value.to_string(), String::from));
    command.args(["call", tool, "--json"]).args(arguments.as_object().unwrap().iter().map(pair));
    let started = Instant::now();
    let ran = command.output().await.unwrap();
    let said = [ran.stdout, ran.stderr].concat();
    assert!(ran.status.success(), "{tool} failed: {}", String::from_utf8_lossy(&said));
    started.elapsed().as_secs_f64() * 1e3
}
