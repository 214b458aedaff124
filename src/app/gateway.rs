//! One replica of the gateway.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use servicenow::upstream::Transport;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::auth::Authenticator;
use crate::config::ServeConfig;
use crate::dispatch::Dispatcher;
use crate::http::{self, Endpoint};
use crate::relay::Hub;
use crate::tools::Toolset;

pub struct Gateway {
    router: Router,
    dispatcher: Arc<Dispatcher>,
    draining: CancellationToken,
    drain_delay: Duration,
}

impl Gateway {
    pub fn new(config: &ServeConfig) -> anyhow::Result<Self> {
        let transport = Transport::new(config.network.clone());
        transport.client(config.instance.as_str())?;
        let dispatcher = Arc::new(Dispatcher::new(config.policy.clone()));
        let auth = Authenticator::new(config, transport.clone())?;
        let draining = CancellationToken::new();
        let hub = || Hub::new(config.valkey.clone().zip(config.keys.as_ref()), &config.instance, draining.clone());
        let hub = config.policy.toolsets.contains(&Toolset::Browser).then(hub).transpose()?;
        let endpoint = Endpoint::new(config, auth, dispatcher.clone(), transport, hub);
        let router = http::router(config, Arc::new(endpoint), draining.clone());
        Ok(Self { router, dispatcher, draining, drain_delay: config.drain_delay })
    }

    /// Serves until `stop` ends. Then it fails readiness, and finishes calls in flight and every write that has started.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let drain = async {
            stop.await;
            tracing::info!("draining");
            self.draining.cancel();
        };
        tokio::join!(drain, http::serve(listener, self.router, self.draining.clone(), self.drain_delay));
        self.dispatcher.finish_writes().await;
    }
}
