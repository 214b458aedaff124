//! Requests to an identity provider or to the instance's OAuth endpoints.
//!
//! An outage must never look like a refusal, or it would sign everyone out.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse, RefreshToken, RequestTokenError};
use serde::de::DeserializeOwned;
use serde_json::Value;
use servicenow::upstream::Transport;
use servicenow::upstream::transport::{explain, read_body};
use tokio::sync::Semaphore;

use crate::oauth::OauthClient;

/// Claude gives up on an OAuth call after ten seconds.
const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_BYTES: usize = 1 << 20;
const REQUESTS_AT_ONCE: usize = 16;

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum OutboundError {
    /// The server understood, and said no with this OAuth error code.
    #[error("refused with {0}")]
    Refused(String),
    #[error("{0}")]
    Outage(String),
}

#[derive(Clone)]
pub(super) struct Outbound {
    transport: Transport,
    slots: Arc<Semaphore>,
}

impl Outbound {
    pub fn new(transport: Transport) -> Self {
        Self { transport, slots: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)) }
    }

    pub async fn get_json<T: DeserializeOwned>(&self, url: &str) -> Result<T, OutboundError> {
        let request = http::Request::get(url).header("accept", "application/json").body(Vec::new());
        let response = self.send(request.map_err(|error| OutboundError::Outage(error.to_string()))?).await?;
        serde_json::from_slice(response.body())
            .map_err(|_| OutboundError::Outage("the reply is not the JSON expected".into()))
    }

    /// Asks for a grant that cannot succeed, so that a refusal shows a working endpoint.
    pub async fn probe(&self, client: &OauthClient) -> Result<(), OutboundError> {
        let token = RefreshToken::new("none".into());
        match client.exchange_refresh_token(&token).request_async(self).await {
            Err(RequestTokenError::Request(error)) => Err(error),
            _ => Err(OutboundError::Outage("the reply is not an OAuth endpoint's".into())),
        }
    }

    /// Passes only a 200.
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, OutboundError> {
        let host = request.uri().host().unwrap_or_default().to_owned();
        let outcome = tokio::time::timeout(TIMEOUT, self.exchange(request)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(OutboundError::Outage("no answer in time".into())));
        outcome.inspect_err(|error| match error {
            OutboundError::Outage(cause) => tracing::warn!(host, cause, "a sign-in request failed"),
            OutboundError::Refused(code) => tracing::info!(host, code, "a sign-in request was refused"),
        })
    }

    async fn exchange(&self, mut request: HttpRequest) -> Result<HttpResponse, OutboundError> {
        let _slot = self.slots.acquire().await;
        let for_proxy = self.transport.headers_for(&request.uri().to_string());
        request.headers_mut().extend(for_proxy);
        let client =
            self.transport.client(&request.uri().to_string()).map_err(|error| OutboundError::Outage(error.message))?;
        let outage = |error: reqwest::Error| OutboundError::Outage(explain(&error));
        let mut response = client.execute(request.try_into().map_err(outage)?).await.map_err(outage)?;
        let body = read_body(&mut response, MAX_BYTES)
            .await
            .map_err(|failure| OutboundError::Outage(failure.error.message))?;
        match (response.status().as_u16(), error_code(&body)) {
            (200, _) => Ok(HttpResponse::new(body.into())),
            (400 | 401, Some(code)) if !is_our_fault(&code) => Err(OutboundError::Refused(code)),
            (status, code) => Err(OutboundError::Outage(format!("HTTP {status} {}", code.unwrap_or_default()))),
        }
    }
}

impl<'c> AsyncHttpClient<'c> for Outbound {
    type Error = OutboundError;
    type Future = BoxFuture<'c, Result<HttpResponse, OutboundError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}

/// ServiceNow says `server_error` for every refusal, with the real code as its description.
fn error_code(body: &[u8]) -> Option<String> {
    let reply: Value = serde_json::from_slice(body).ok()?;
    let code = if reply["error_description"] == "access_denied" { "access_denied" } else { reply["error"].as_str()? };
    Some(servicenow::text::brief(code, 40))
}

/// Whether the code blames the gateway's registration or the server itself, which no user can mend by signing in.
fn is_our_fault(code: &str) -> bool {
    !matches!(code, "invalid_grant" | "access_denied" | "interaction_required" | "consent_required" | "login_required")
}
