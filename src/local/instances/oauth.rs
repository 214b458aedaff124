//! The instance's token endpoint. It refuses everything alike, with a 401 and no standard error code.

use std::time::Duration;

use futures::future::BoxFuture;
use http::{HeaderMap, Method};
use oauth2::basic::{BasicRequestTokenError, BasicTokenResponse};
use oauth2::{
    AsyncHttpClient, HttpRequest, HttpResponse, RefreshToken, RequestTokenError, ResourceOwnerPassword,
    ResourceOwnerUsername, TokenResponse,
};
use servicenow::error::{Code, Error, Result};
use servicenow::session::reply;
use servicenow::upstream::{Body, Request, Transport};

use super::file::Entry;
use super::secrets::Secrets;
use crate::oauth::{self, OauthClient};
use crate::telemetry::Trace;

/// The instance's default, for a reply that does not say.
const ACCESS_LIFE: Duration = Duration::from_secs(1800);

pub(super) fn client(entry: &Entry, secrets: &Secrets) -> Result<OauthClient> {
    let secret = Some(secrets.client_secret.as_str()).filter(|secret| !secret.is_empty());
    oauth::at_instance(&entry.url, &entry.client_id, secret).map_err(|cause| Error::invalid(cause.to_string()))
}

/// Carries a token request to the instance. A refusal is [`Code::Unauthorized`].
pub(super) struct TokenEndpoint<'a> {
    pub transport: &'a Transport,
    pub entry: &'a Entry,
}

impl<'c> AsyncHttpClient<'c> for TokenEndpoint<'_> {
    type Error = Error;
    type Future = BoxFuture<'c, Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let body = Body { content_type: "application/x-www-form-urlencoded".into(), bytes: request.into_body().into() };
        let request = Request { body: Some(body), ..Request::new(Method::POST, "/oauth_token.do") };
        Box::pin(async move {
            let reply = match self.transport.send(&self.entry.url, request, HeaderMap::new(), &Trace::default()).await {
                Ok(reply) if matches!(reply.status.as_u16(), 400 | 401) => {
                    return Err(Code::Unauthorized.error("The instance refused the grant."));
                }
                sent => sent.and_then(reply::judge).map_err(|failure| failure.error)?,
            };
            Ok(HttpResponse::new(reply.body.into()))
        })
    }
}

/// Puts new tokens into `secrets`. False means that the instance refused, and an error that it gave no answer.
pub(super) fn keep(
    reply: Result<BasicTokenResponse, BasicRequestTokenError<Error>>,
    secrets: &mut Secrets,
) -> Result<bool> {
    let tokens = match reply {
        Ok(tokens) => tokens,
        Err(RequestTokenError::Request(error)) if error.code == Code::Unauthorized => return Ok(false),
        Err(RequestTokenError::Request(error)) => return Err(error),
        Err(_) => return Err(Code::Unavailable.error("The instance's token endpoint sent no token. Try again.")),
    };
    let life = tokens.expires_in().unwrap_or(ACCESS_LIFE);
    secrets.access_token = tokens.access_token().secret().clone();
    secrets.expires_at = jiff::Timestamp::now().as_second().saturating_add_unsigned(life.as_secs());
    if let Some(refresh_token) = tokens.refresh_token() {
        secrets.refresh_token = refresh_token.secret().clone();
    }
    Ok(true)
}

pub(super) async fn password_grant(transport: &Transport, entry: &Entry, secrets: &mut Secrets) -> Result<bool> {
    let user = ResourceOwnerUsername::new(entry.user.clone());
    let password = ResourceOwnerPassword::new(secrets.password.clone());
    let endpoint = TokenEndpoint { transport, entry };
    let reply = client(entry, secrets)?.exchange_password(&user, &password).request_async(&endpoint).await;
    keep(reply, secrets)
}

pub(super) async fn refresh(transport: &Transport, entry: &Entry, secrets: &mut Secrets) -> Result<bool> {
    if secrets.refresh_token.is_empty() {
        return Ok(false);
    }
    let token = RefreshToken::new(secrets.refresh_token.clone());
    let endpoint = TokenEndpoint { transport, entry };
    let reply = client(entry, secrets)?.exchange_refresh_token(&token).request_async(&endpoint).await;
    keep(reply, secrets)
}
