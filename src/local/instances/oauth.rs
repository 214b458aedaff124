//! The instance's token endpoint. It refuses everything alike, with a 401 and no standard error code.

use http::{HeaderMap, Method};
use oauth2::PkceCodeChallenge;
use serde::Deserialize;
use servicenow::error::{Code, Result};
use servicenow::session::reply;
use servicenow::upstream::{Body, Request, Transport};

use super::file::Entry;
use super::secrets::Secrets;
use crate::seal::random_text;
use crate::telemetry::Trace;

#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<i64>,
}

/// The start of an authorization code flow with PKCE.
pub struct CodeRequest {
    /// For the authorization endpoint.
    pub query: String,
    pub state: String,
    pub verifier: String,
}

impl CodeRequest {
    pub fn new(client_id: &str, more: &[(&str, &str)]) -> Self {
        let ((challenge, verifier), state) = (PkceCodeChallenge::new_random_sha256(), random_text());
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("response_type", "code"), ("client_id", client_id), ("state", &state)])
            .extend_pairs([("code_challenge", challenge.as_str()), ("code_challenge_method", "S256")])
            .extend_pairs(more)
            .finish();
        Self { query, state, verifier: verifier.into_secret() }
    }
}

/// Puts new tokens into `secrets`. False means that the instance refused the grant, and an error that it gave no answer.
pub(super) async fn grant(
    transport: &Transport,
    entry: &Entry,
    secrets: &mut Secrets,
    grant: &[(&str, &str)],
) -> Result<bool> {
    let client = [("client_id", entry.client_id.as_str()), ("client_secret", &secrets.client_secret)];
    let pairs = grant.iter().chain(client.iter().filter(|(_, value)| !value.is_empty()));
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let body = Some(Body { content_type: "application/x-www-form-urlencoded".into(), bytes: form.into() });
    let request = Request { body, ..Request::new(Method::POST, "/oauth_token.do") };
    let reply = match transport.send(&entry.url, request, HeaderMap::new(), &Trace::default()).await {
        Ok(reply) if matches!(reply.status.as_u16(), 400 | 401) => return Ok(false),
        sent => sent.and_then(reply::judge).map_err(|failure| failure.error)?,
    };
    let tokens: Tokens = serde_json::from_slice(&reply.body)
        .map_err(|_| Code::Unavailable.error("The instance's token endpoint sent no token. Try again."))?;
    secrets.access_token = tokens.access_token;
    secrets.expires_at = jiff::Timestamp::now().as_second().saturating_add(tokens.expires_in.unwrap_or(1800));
    if let Some(refresh_token) = tokens.refresh_token {
        secrets.refresh_token = refresh_token;
    }
    Ok(true)
}

pub(super) async fn password_grant(transport: &Transport, entry: &Entry, secrets: &mut Secrets) -> Result<bool> {
    let password = secrets.password.clone();
    let form = [("grant_type", "password"), ("username", &entry.user), ("password", &password)];
    grant(transport, entry, secrets, &form).await
}

pub(super) async fn refresh(transport: &Transport, entry: &Entry, secrets: &mut Secrets) -> Result<bool> {
    let token = secrets.refresh_token.clone();
    let form = [("grant_type", "refresh_token"), ("refresh_token", &token)];
    Ok(!token.is_empty() && grant(transport, entry, secrets, &form).await?)
}
