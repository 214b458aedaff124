//! Turns a request into a caller. Nothing past this module knows how.

mod discovery;

use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use http::HeaderMap;
use http::header::AUTHORIZATION;

use crate::config::{PublicUrl, ServeConfig};
use crate::digest::Digest;
use crate::upstream::{InstanceUrl, Token};

pub struct Caller {
    /// What the instance will be shown.
    pub token: Token,
    /// What rate limits and shares are counted by.
    pub key: Digest,
    pub read_only: bool,
}

/// Why a request has no caller.
#[derive(Debug, Clone)]
pub enum Denial {
    NoToken,
    /// Says what is wrong with the token. Signing in again may help.
    BadToken(&'static str),
}

pub struct Authenticator {
    instance: InstanceUrl,
    public_url: Option<PublicUrl>,
}

impl Authenticator {
    pub fn new(config: &ServeConfig) -> Arc<Self> {
        Arc::new(Self { instance: config.instance.clone(), public_url: config.public_url.clone() })
    }

    pub async fn caller(&self, headers: &HeaderMap) -> Result<Caller, Denial> {
        let token = Token::new(&self.instance, bearer(headers)?).ok_or(Denial::BadToken("The token is malformed."))?;
        Ok(Caller { key: token.digest(), token, read_only: false })
    }

    /// The answer to a request for `path` that has no caller.
    pub fn deny(&self, denial: &Denial, host: Option<&str>, path: &str) -> Response {
        discovery::challenge(self, denial, host, path)
    }

    /// The routes by which a client learns how to sign in.
    pub fn routes(self: &Arc<Self>) -> Router {
        discovery::routes().with_state(self.clone())
    }
}

fn bearer(headers: &HeaderMap) -> Result<&str, Denial> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let value = values.next().ok_or(Denial::NoToken)?;
    match value.to_str().ok().and_then(|value| value.trim().split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && values.next().is_none() => {
            Ok(token.trim_start())
        }
        _ => Err(Denial::BadToken("Send one header of the form Authorization: Bearer TOKEN.")),
    }
}
