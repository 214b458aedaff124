//! Obtains a ServiceNow token for the user whom a validated token names.

use std::time::{Duration, Instant};

use jsonwebtoken::{Algorithm, Header, get_current_timestamp};
use moka::future::Cache;
use oauth2::TokenResponse;
use oauth2::basic::BasicTokenResponse;
use secrecy::ExposeSecret;
use serde_json::json;
use servicenow::digest::Digest;
use servicenow::upstream::InstanceUrl;

use super::Denial;
use super::jwt::Subject;
use super::outbound::{Outbound, OutboundError};
use crate::bearer::Token;
use crate::config::{ExchangeConfig, Grant};
use crate::seal::random_text;

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
/// A token is not handed to a call that could outlast it.
const MARGIN: Duration = Duration::from_secs(60);
const ASSUMED_LIFE: Duration = Duration::from_secs(300);
/// A user whom the instance refuses would otherwise cost it a request for every one of theirs.
const REFUSAL_LIFE: Duration = Duration::from_secs(5);

/// A token or a refusal, and how long it stands.
type Entry = (Result<Token, Denial>, Duration);

pub(super) struct Exchange {
    config: ExchangeConfig,
    instance: InstanceUrl,
    outbound: Outbound,
    tokens: Cache<Digest, Entry>,
}

struct ByEntry;

impl moka::Expiry<Digest, Entry> for ByEntry {
    fn expire_after_create(&self, _: &Digest, (_, life): &Entry, _: Instant) -> Option<Duration> {
        Some(*life)
    }

    fn expire_after_update(&self, _: &Digest, (_, life): &Entry, _: Instant, _: Option<Duration>) -> Option<Duration> {
        Some(*life)
    }
}

impl Exchange {
    pub fn new(config: ExchangeConfig, instance: InstanceUrl, outbound: Outbound) -> Self {
        let size = |_: &Digest, (token, _): &Entry| 256 + token.as_ref().map_or(0, |token| token.size() as u32);
        let tokens = Cache::builder().weigher(size).max_capacity(48 << 20).expire_after(ByEntry).build();
        Self { config, instance, outbound, tokens }
    }

    /// Simultaneous calls by one user wait for one exchange.
    pub async fn token(&self, subject: &Subject, presented: &str) -> Result<Token, Denial> {
        let obtain = async {
            match Box::pin(self.obtain(subject, presented)).await {
                Ok((token, life)) => Ok((Ok(token), life.saturating_sub(MARGIN))),
                Err(denial @ Denial::Forbidden(_)) => Ok((Err(denial), REFUSAL_LIFE)),
                Err(denial) => Err(denial),
            }
        };
        self.tokens.try_get_with(subject.key, obtain).await.map_err(|denial| *denial)?.0
    }

    /// Asks for a grant that cannot succeed.
    pub async fn probe(&self) -> Result<(), OutboundError> {
        let ExchangeConfig { registration, grant } = &self.config;
        let url = match grant {
            Grant::OnBehalfOf { token_url, .. } => token_url.to_string(),
            Grant::JwtBearer { .. } => format!("{}/oauth_token.do", self.instance),
        };
        let client = [
            ("client_id", registration.client_id.as_str()),
            ("client_secret", registration.client_secret.expose_secret()),
        ];
        let form = [("grant_type", "refresh_token"), ("refresh_token", "none"), client[0], client[1]];
        self.outbound.post_form(&url, &form).await.map(drop::<serde_json::Value>)
    }

    pub async fn forget(&self, user: Digest) {
        self.tokens.invalidate(&user).await;
    }

    async fn obtain(&self, subject: &Subject, presented: &str) -> Result<(Token, Duration), Denial> {
        let ExchangeConfig { registration, grant } = &self.config;
        let id = registration.client_id.as_str();
        let mut form = vec![
            ("grant_type", JWT_BEARER),
            ("client_id", id),
            ("client_secret", registration.client_secret.expose_secret()),
        ];
        let (reply, refusal) = match grant {
            Grant::OnBehalfOf { token_url, scope } => {
                form.extend([("assertion", presented), ("requested_token_use", "on_behalf_of"), ("scope", scope)]);
                let refusal = Denial::BadToken("The identity provider wants you to sign in or consent again.");
                (self.outbound.post_form(token_url.as_str(), &form).await, refusal)
            }
            Grant::JwtBearer { key, key_id, audience, .. } => {
                let nameless = Denial::Forbidden("The token lacks the claim that SNOWGATE_EXCHANGE_USER_CLAIM names.");
                let (user, now) = (subject.name.as_deref().ok_or(nameless)?, get_current_timestamp());
                let audience = audience.as_deref().unwrap_or(id);
                let claims = json!({"iss": id, "sub": user, "aud": audience, "iat": now, "exp": now + 120, "jti": random_text()});
                let mut header = Header::new(Algorithm::RS256);
                header.kid = key_id.clone();
                let assertion = jsonwebtoken::encode(&header, &claims, key).map_err(|_| Denial::Outage)?;
                form.push(("assertion", &assertion));
                let refusal =
                    Denial::Forbidden("The instance has no active user for you, or does not trust the gateway's key.");
                (self.outbound.post_form(&format!("{}/oauth_token.do", self.instance), &form).await, refusal)
            }
        };
        let reply: BasicTokenResponse = reply.map_err(|error| match error {
            OutboundError::Refused(_) => refusal,
            OutboundError::Outage(_) => Denial::Outage,
        })?;
        let token = Token::new(&self.instance, reply.access_token().secret()).ok_or(Denial::Outage)?;
        Ok((token, reply.expires_in().unwrap_or(ASSUMED_LIFE)))
    }
}
