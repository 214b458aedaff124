//! How a client that has only our address finds where to sign in: the 401, then two metadata documents.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::header::{HOST, WWW_AUTHENTICATE};
use http::uri::Authority;
use http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

use super::{Authenticator, Denial};
use crate::config::is_loopback;
use crate::dispatch::View;
use crate::telemetry::{self, Refusal};

const RESOURCE: &str = "/.well-known/oauth-protected-resource";
const SERVER: &str = "/.well-known/oauth-authorization-server";

pub(super) fn routes() -> Router<Arc<Authenticator>> {
    Router::new()
        .route(RESOURCE, get(resource))
        .route(&format!("{RESOURCE}/{{*path}}"), get(resource))
        .route(SERVER, get(server))
        .route(&format!("{SERVER}/{{*path}}"), get(server))
}

pub(super) fn challenge(auth: &Authenticator, denial: &Denial, host: Option<&str>, path: &str) -> Response {
    telemetry::refused(Refusal::Unauthenticated);
    let (error, description) = match denial {
        Denial::NoToken => (None, "Sign in, and send the token in the header Authorization: Bearer TOKEN."),
        Denial::BadToken(why) => (Some("invalid_token"), *why),
    };
    let parameters = [
        ("realm", Some("snowgate".into())),
        ("error", error.map(String::from)),
        ("resource_metadata", base(auth, host).map(|base| format!("{base}{RESOURCE}{path}"))),
    ];
    let parameters: Vec<_> =
        parameters.into_iter().filter_map(|(name, value)| Some(format!("{name}=\"{}\"", value?))).collect();
    let body = json!({"error": error.unwrap_or("unauthorized"), "error_description": description});
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, format!("Bearer {}", parameters.join(", ")))], Json(body))
        .into_response()
}

/// Our own address. A request's word for it counts only where that is this machine.
fn base(auth: &Authenticator, host: Option<&str>) -> Option<String> {
    let local =
        || host?.parse::<Authority>().ok().filter(|host| is_loopback(host.host()) && !host.as_str().contains('@'));
    auth.public_url.as_ref().map(|url| url.base.clone()).or_else(|| Some(format!("http://{}", local()?)))
}

type Document = Result<Json<Value>, (StatusCode, &'static str)>;

fn base_of(auth: &Authenticator, headers: &HeaderMap) -> Result<String, (StatusCode, &'static str)> {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    base(auth, host).ok_or((StatusCode::NOT_FOUND, "Sign-in discovery needs SNOWGATE_PUBLIC_URL.\n"))
}

async fn resource(State(auth): State<Arc<Authenticator>>, uri: Uri, headers: HeaderMap) -> Document {
    let base = base_of(&auth, &headers)?;
    let path = uri.path().rfind("/mcp").map_or("/mcp", |at| &uri.path()[at..]);
    View::of_path(path).map_err(|_| (StatusCode::NOT_FOUND, "There is no such MCP address.\n"))?;
    Ok(Json(json!({
        "resource": format!("{base}{path}"),
        "resource_name": "ServiceNow through Snowgate",
        "authorization_servers": [base],
        "bearer_methods_supported": ["header"],
    })))
}

/// An instance publishes no such document, so we describe its endpoints for it.
async fn server(State(auth): State<Arc<Authenticator>>, headers: HeaderMap) -> Document {
    Ok(Json(json!({
        "issuer": base_of(&auth, &headers)?,
        "authorization_endpoint": format!("{}/oauth_auth.do", auth.instance),
        "token_endpoint": format!("{}/oauth_token.do", auth.instance),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["client_secret_post", "none"],
    })))
}
