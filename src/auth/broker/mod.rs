//! The gateway as its clients' authorization server, and as one confidential client of the instance.
//!
//! Every artefact is a sealed value that the client or the browser holds, so each step may reach another replica.

mod authorize;
mod clients;
mod page;
mod protocol;
mod redirects;
mod token;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use http::HeaderValue;
use http::header::CACHE_CONTROL;
use oauth2::RedirectUrl;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use servicenow::upstream::InstanceUrl;

use self::clients::Clients;
use self::protocol::Problem;
use super::outbound::Outbound;
use crate::config::{BrokerConfig, Registration};
use crate::dispatch::{ClaimStore, View};
use crate::oauth::{self, OauthClient};
use crate::seal::Sealer;

const MAX_FORM_BYTES: usize = 32 << 10;

pub(super) fn scope_name(read_only: bool) -> &'static str {
    if read_only { "mcp:read" } else { "mcp" }
}

pub(super) struct Broker {
    /// The issuer: our public address.
    base: String,
    instance: InstanceUrl,
    upstream: OauthClient,
    outbound: Outbound,
    clients: Clients,
    consents: Sealer,
    logins: Sealer,
    codes: Sealer,
    access_tokens: Sealer,
    refresh_tokens: Sealer,
    refresh_lifetime: Duration,
    /// Holds, for each sign-in, which of its refresh tokens was used last.
    claims: Arc<dyn ClaimStore>,
}

/// What an access token or a refresh token holds. Clients store these, so a field may be added but not changed.
#[derive(Serialize, Deserialize)]
pub(super) struct Held {
    /// The instance's token of the same kind.
    pub token: String,
    pub read_only: bool,
    /// The fingerprint of the client that it was issued to.
    client: String,
    /// When the sign-in ends however often it is refreshed, in Unix seconds.
    until: u64,
    /// Names the sign-in. It is empty in a token of the first release.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    family: String,
    /// How many refreshes lie between the sign-in and this token.
    #[serde(default)]
    generation: u64,
}

pub(super) fn routes() -> Router<Arc<Broker>> {
    let uncached = async |mut response: Response| {
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    };
    Router::new()
        .route("/oauth/register", post(clients::register))
        .route("/oauth/authorize", get(authorize::ask).post(authorize::decide))
        .route("/oauth/callback", get(authorize::callback))
        .route("/oauth/token", post(token::issue))
        .route("/oauth/revoke", post(token::revoke))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(map_response(uncached))
}

impl Broker {
    pub fn new(
        config: BrokerConfig,
        instance: &InstanceUrl,
        outbound: Outbound,
        claims: Arc<dyn ClaimStore>,
    ) -> anyhow::Result<Self> {
        let base = config.public_url.base.clone();
        let Registration { client_id, client_secret } = &config.registration;
        let upstream = oauth::at_instance(instance, client_id, Some(client_secret.expose_secret()))?
            .set_redirect_uri(RedirectUrl::new(format!("{base}/oauth/callback"))?);
        // Naming the instance keeps its tokens from being shown to another, should the setting change.
        let sealer = |kind| config.keys.sealer(kind, &format!("{base} {instance}"));
        Ok(Self {
            consents: sealer("consent"),
            logins: sealer("login"),
            codes: sealer("code"),
            access_tokens: sealer("access"),
            refresh_tokens: sealer("refresh"),
            refresh_lifetime: config.refresh_lifetime,
            claims,
            clients: Clients::new(config, outbound.clone()),
            base,
            instance: instance.clone(),
            upstream,
            outbound,
        })
    }

    pub fn access(&self, token: &str) -> Option<Held> {
        self.access_tokens.open(token)
    }

    /// Our part of the authorization server's metadata.
    pub fn metadata(&self) -> Value {
        let at = |name: &str| format!("{}/oauth/{name}", self.base);
        json!({
            "authorization_endpoint": at("authorize"),
            "token_endpoint": at("token"),
            "registration_endpoint": at("register"),
            "revocation_endpoint": at("revoke"),
            "scopes_supported": [scope_name(false), scope_name(true), "offline_access"],
            "token_endpoint_auth_methods_supported": clients::AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": clients::AUTH_METHODS,
            "authorization_response_iss_parameter_supported": true,
            "client_id_metadata_document_supported": self.clients.reads_documents(),
        })
    }

    /// Whether a request's `scope` and `resource` ask for reading alone. No resource means us, and another's is refused.
    fn asks_read_only(&self, parameters: &protocol::Parameters) -> Result<bool, Problem> {
        let mut read_only = false;
        for resource in parameters.all("resource") {
            let path = resource.strip_prefix(&self.base).filter(|path| path.is_empty() || path.starts_with('/'));
            let view = path.and_then(|path| View::of_path(if path.len() > 1 { path } else { "/mcp" }).ok());
            let foreign = || Problem::new("invalid_target", format!("The resource must be {}/mcp.", self.base));
            read_only |= view.ok_or_else(foreign)?.read_only;
        }
        // Clients add scopes that mean nothing here, such as `openid`. A misspelling of ours must not grant everything.
        let scopes = parameters.get("scope").unwrap_or_default().split([' ', ',']);
        let ours: Vec<_> = scopes.filter(|scope| scope.to_ascii_lowercase().starts_with("mcp")).collect();
        if ours.iter().any(|scope| ![scope_name(false), scope_name(true)].contains(scope)) {
            return Err(Problem::new("invalid_scope", "The scopes are mcp and mcp:read."));
        }
        Ok(read_only || (!ours.is_empty() && !ours.contains(&scope_name(false))))
    }
}
