//! How the user's end of a relay signs in to the gateway. Nothing that it obtains is stored.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use http::{HeaderValue, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::upstream::Transport;
use servicenow::upstream::transport::explain;

use crate::dispatch::Connection;
use crate::local::instances::{CodeRequest, Directory, page};

const SIGN_IN_TIME: Duration = Duration::from_secs(600);

pub struct Credential {
    /// Without `/mcp`.
    pub(super) gateway: String,
    pub(super) transport: Transport,
    kind: TokenKind,
}

enum TokenKind {
    Given(SecretString),
    /// The gateway forwards the instance's own tokens, and this connection has one.
    Instance {
        directory: Arc<Directory>,
        name: String,
        last: Option<HeaderValue>,
    },
    Broker {
        client_id: String,
        tokens: Value,
    },
}

impl Credential {
    pub fn given(transport: Transport, gateway: String, token: SecretString) -> Self {
        Self { gateway, transport, kind: TokenKind::Given(token) }
    }

    /// `say` is told the address at which the user must sign in, if they must.
    pub async fn obtain(
        directory: &Arc<Directory>,
        connection: &Connection,
        gateway: String,
        given: Option<SecretString>,
        say: impl Fn(&str),
    ) -> Result<Self> {
        let transport = directory.bridge()?.options.transport.clone();
        let kind = match given {
            Some(token) => TokenKind::Given(token),
            None => {
                let url = format!("{gateway}/.well-known/oauth-authorization-server");
                let (_, metadata) = fetch(transport.client(&url)?.get(&url)).await?;
                let at_instance = format!("{}/oauth_auth.do", connection.upstream.instance());
                if metadata["registration_endpoint"].is_string() {
                    sign_in(&transport, &gateway, say).await?
                } else if metadata["authorization_endpoint"] == at_instance {
                    TokenKind::Instance { directory: directory.clone(), name: connection.name.clone(), last: None }
                } else {
                    let instance = connection.upstream.instance();
                    return Err(Error::invalid(format!(
                        "The gateway does not say that it takes tokens of {instance}. Set SNOWGATE_GATEWAY_TOKEN to one that it takes."
                    )));
                }
            }
        };
        Ok(Self { gateway, transport, kind })
    }

    /// With `renew`, the gateway has refused the last one.
    pub(super) async fn header(&mut self, renew: bool) -> Result<HeaderValue> {
        let token = match &mut self.kind {
            TokenKind::Given(token) => token.expose_secret().trim_start_matches("Bearer "),
            TokenKind::Instance { directory, name, last } => {
                let header = directory.bearer(name, last.as_ref().filter(|_| renew)).await?;
                return Ok(last.insert(header).clone());
            }
            TokenKind::Broker { client_id, tokens } => {
                if renew {
                    let refresh_token = tokens["refresh_token"].as_str().unwrap_or_default();
                    let form =
                        [("grant_type", "refresh_token"), ("client_id", client_id), ("refresh_token", refresh_token)];
                    *tokens = grant(&self.transport, &self.gateway, &form).await?;
                }
                tokens["access_token"].as_str().unwrap_or_default()
            }
        };
        let mut header =
            HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| Error::invalid("The token is malformed."))?;
        header.set_sensitive(true);
        Ok(header)
    }
}

async fn fetch(request: reqwest::RequestBuilder) -> Result<(StatusCode, Value)> {
    let response = request.timeout(Duration::from_secs(30)).send().await;
    let response =
        response.map_err(|error| Code::Unavailable.error(format!("Cannot reach the gateway: {}", explain(&error))))?;
    Ok((response.status(), response.json().await.unwrap_or_default()))
}

async fn grant(transport: &Transport, gateway: &str, form: &[(&str, &str)]) -> Result<Value> {
    match fetch(transport.client(gateway)?.post(format!("{gateway}/oauth/token")).form(form)).await? {
        (StatusCode::OK, tokens) => Ok(tokens),
        (status, _) if status.is_client_error() => {
            Err(Code::Unauthorized.error("The sign-in to the gateway has ended. Connect again."))
        }
        (status, _) => Err(Code::Unavailable.error(format!("The gateway answered HTTP {status}."))),
    }
}

/// The relay only receives, so it asks for the scope that cannot write.
async fn sign_in(transport: &Transport, gateway: &str, say: impl Fn(&str)) -> Result<TokenKind> {
    let (listener, redirect) = page::listen(0).await?;
    let client = json!({"client_name": "Snowgate browser relay", "redirect_uris": [redirect], "token_endpoint_auth_method": "none"});
    let (_, registered) =
        fetch(transport.client(gateway)?.post(format!("{gateway}/oauth/register")).json(&client)).await?;
    let client_id = registered["client_id"]
        .as_str()
        .ok_or_else(|| Code::CommandFailed.error("The gateway refused to register the relay."))?;
    let CodeRequest { query, state, verifier } = CodeRequest::new(client_id, &[("scope", "mcp:read")]);
    let url = format!("{gateway}/oauth/authorize?{query}");
    say(&format!("Sign in in your browser. If it did not open, go to {url}"));
    page::open_browser(&url);

    let (sender, mut codes) = tokio::sync::mpsc::unbounded_channel();
    let callback = async move |Query(mut answer): Query<HashMap<String, String>>| {
        if answer.get("state") == Some(&state) {
            sender.send(answer.remove("code")).ok();
        }
        page::page(StatusCode::OK, "Back to the terminal", "<p>You can close this tab.")
    };
    let server = tokio::spawn(axum::serve(listener, axum::Router::new().fallback(callback)).into_future());
    let code = tokio::time::timeout(SIGN_IN_TIME, codes.recv()).await.ok().flatten().flatten();
    server.abort();
    let code =
        code.ok_or_else(|| Code::UserRejected.error("The sign-in was cancelled, or not finished within ten minutes."))?;
    let form =
        [("grant_type", "authorization_code"), ("client_id", client_id), ("code", &code), ("code_verifier", &verifier)];
    Ok(TokenKind::Broker { tokens: grant(transport, gateway, &form).await?, client_id: client_id.into() })
}
