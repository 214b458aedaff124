//! Wires the parts together. Only this module may use the simulator.

#[cfg(feature = "demo")]
mod demo;
mod gateway;
#[cfg(feature = "local")]
mod local;
mod target;

use anyhow::Context;
use servicenow::upstream::Transport;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

#[cfg(feature = "demo")]
pub use self::demo::{demo, sim};
pub use self::gateway::Gateway;
#[cfg(feature = "local")]
pub use self::local::{Workstation, stdio};
pub use self::target::Target;
use crate::config::{ServeConfig, Settings};
use crate::http;
use crate::telemetry::Telemetry;

/// Runs the gateway until it is told to stop.
pub async fn serve(settings: &Settings) -> anyhow::Result<()> {
    let config = ServeConfig::read(settings)?;
    let listener = bind(config.listen.address, "PORT").await?;
    run(config, listener).await
}

async fn run(config: ServeConfig, listener: TcpListener) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    config.logs.install();
    // The exporters' HTTP client is a blocking one, which must not be made on the runtime's threads.
    let telemetry =
        tokio::task::block_in_place(|| Telemetry::start(config.exports)).context("cannot start telemetry")?;
    if let Some(port) = config.listen.metrics_port {
        let listener = bind((config.listen.address.ip(), port).into(), "SNOWGATE_METRICS_PORT").await?;
        let router = http::metrics_router(telemetry.scraper());
        let serving = http::Serving { most_connections: 32, drain_delay: config.drain_delay };
        tokio::spawn(http::serve(listener, router, CancellationToken::new(), serving));
    }
    let gateway = Gateway::new(&config)?;
    let toolsets: Vec<_> = config.policy.toolsets.iter().map(|toolset| toolset.name()).collect();
    tracing::info!(
        address = %listener.local_addr()?,
        instance = config.instance.as_str(),
        version = env!("CARGO_PKG_VERSION"),
        auth = config.auth.name(),
        toolsets = toolsets.join(","),
        gates = config.policy.gates.summary(),
        "serving /mcp"
    );
    gateway.serve(listener, stop).await;
    tracing::info!("stopped");
    tokio::task::block_in_place(|| drop(telemetry));
    Ok(())
}

async fn bind(address: std::net::SocketAddr, setting: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}; choose another {setting}"))
}

/// Ends at SIGTERM or Ctrl-C. The signals are caught from this call on.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut terminate, mut interrupt) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    #[cfg(windows)]
    let (mut terminate, mut interrupt) = (tokio::signal::windows::ctrl_close()?, tokio::signal::windows::ctrl_c()?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Asks the gateway on this machine whether it is alive, for images that have no shell or curl.
pub async fn health(settings: &Settings) -> anyhow::Result<()> {
    let mut address = settings.read(|reader| reader.listen())?.address;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { [127, 0, 0, 1].into() } else { std::net::Ipv6Addr::LOCALHOST.into() });
    }
    let url = format!("http://{address}/health");
    let request = Transport::default().client(&url)?.get(&url).timeout(std::time::Duration::from_secs(3));
    request
        .send()
        .await
        .and_then(reqwest::Response::error_for_status)
        .with_context(|| format!("{url} is not healthy"))?;
    Ok(())
}
