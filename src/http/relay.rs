//! `/bridge`, where a user's machine offers its browser.

use std::sync::Arc;

use axum::extract::{Query, State, WebSocketUpgrade};
use axum::response::Response;
use http::header::HOST;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use servicenow::error::Code;
use servicenow::session::User;

use super::Endpoint;
use super::body::rejection;
use crate::auth::Denial;
use crate::relay::{self, Arrival, Hub, MAX_MESSAGE_BYTES};
use crate::telemetry::Trace;

#[derive(Deserialize)]
pub(super) struct Resumed {
    since: Option<i64>,
}

pub(super) async fn accept(
    State((endpoint, hub)): State<(Arc<Endpoint>, Arc<Hub>)>,
    Query(Resumed { since }): Query<Resumed>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    if hub.is_draining() {
        return rejection(StatusCode::SERVICE_UNAVAILABLE, "This replica is stopping.");
    }
    let user = match identify(&endpoint, &headers).await {
        Ok(user) => user,
        Err(denial) => {
            return endpoint.auth.deny(denial, headers.get(HOST).and_then(|host| host.to_str().ok()), "/mcp");
        }
    };
    let (arrival, headers) = (Arrival { instance: endpoint.instance.clone(), user, since }, Arc::new(headers));
    let token_lives = move || {
        let (endpoint, headers) = (endpoint.clone(), headers.clone());
        async move { matches!(identify(&endpoint, &headers).await, Ok(_) | Err(Denial::Outage)) }
    };
    let upgrade =
        upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES).read_buffer_size(16 << 10);
    upgrade.on_upgrade(|socket| hub.serve(socket, arrival, token_lives))
}

async fn identify(endpoint: &Endpoint, headers: &HeaderMap) -> Result<User, Denial> {
    let caller = endpoint.auth.caller(headers).await?;
    let upstream = endpoint.upstream(&caller, Trace::default()).map_err(|_| Denial::Outage)?;
    match relay::who(upstream, endpoint.dispatcher.policy().call_timeout).await {
        Ok(user) => Ok(user),
        Err(error) if error.code == Code::Unauthorized => Err(endpoint.auth.refused_upstream(&caller).await),
        Err(error) if error.code == Code::Acl => {
            Err(Denial::Forbidden("The instance does not say whose token this is."))
        }
        Err(_) => Err(Denial::Outage),
    }
}
