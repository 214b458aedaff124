//! One issuer's signing keys, kept current through rotations and outages.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::outbound::{Outbound, OutboundError};
use crate::config::{KeySource, secure_url};

const REFRESH_AFTER: Duration = Duration::from_secs(3600);
/// Anyone can send an unknown key id, so that may not cause a fetch each time.
const UNKNOWN_KEY_PAUSE: Duration = Duration::from_secs(60);
const OUTAGE_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Keys {
    pub issuer: String,
    source: KeySource,
    outbound: Outbound,
    known: RwLock<Option<Known>>,
    /// Held during a fetch. It says how the last one ended, and until when that stands.
    last: Mutex<Option<(Instant, Result<(), OutboundError>)>>,
}

struct Known {
    keys: Vec<(Option<String>, DecodingKey)>,
    fetched: Instant,
}

impl Keys {
    pub fn new(issuer: String, source: KeySource, outbound: Outbound) -> Arc<Self> {
        Arc::new(Self { issuer, source, outbound, known: RwLock::default(), last: Mutex::default() })
    }

    /// `None` where the issuer, when asked, has no such key.
    pub async fn find(self: &Arc<Self>, id: Option<&str>) -> Result<Option<DecodingKey>, OutboundError> {
        let Some((key, fetched)) = self.known(id) else {
            self.refresh().await?;
            return Ok(self.known(id).map(|(key, _)| key));
        };
        if fetched.elapsed() > REFRESH_AFTER && self.last.try_lock().is_ok() {
            let keys = self.clone();
            tokio::spawn(async move { keys.refresh().await });
        }
        Ok(Some(key))
    }

    fn known(&self, id: Option<&str>) -> Option<(DecodingKey, Instant)> {
        let known = self.known.read();
        let Known { keys, fetched } = known.as_ref()?;
        let (_, key) = keys.iter().find(|(known, _)| known.as_deref() == id || (id.is_none() && keys.len() == 1))?;
        Some((key.clone(), *fetched))
    }

    /// Fetches the keys, unless that was just done. A failure leaves the old ones in use.
    pub async fn refresh(&self) -> Result<(), OutboundError> {
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(until, _)| asked <= *until) {
            return outcome.clone();
        }
        let fetched =
            self.fetch().await.map(|keys| self.known.write().replace(Known { keys, fetched: Instant::now() }));
        let pause = match &fetched {
            Ok(None) => Duration::ZERO,
            Ok(Some(_)) => UNKNOWN_KEY_PAUSE,
            Err(_) => OUTAGE_PAUSE,
        };
        last.insert((Instant::now() + pause, fetched.map(drop))).1.clone()
    }

    async fn fetch(&self) -> Result<Vec<(Option<String>, DecodingKey)>, OutboundError> {
        let url = match &self.source {
            KeySource::KeySet(url) => url.clone(),
            KeySource::Metadata(url) => {
                let metadata: Value = self.outbound.get_json(url.as_str()).await?;
                if metadata["issuer"] != *self.issuer {
                    return Err(self.unusable(format!("its metadata names the issuer {}", metadata["issuer"])));
                }
                let url = secure_url(metadata["jwks_uri"].as_str().unwrap_or_default());
                url.map_err(|problem| self.unusable(format!("its jwks_uri: {problem}")))?
            }
        };
        let set: Value = self.outbound.get_json(url.as_str()).await?;
        // One key of a kind that we cannot read must not spoil the rest.
        let keys = set["keys"].as_array().into_iter().flatten().filter_map(|key| Jwk::deserialize(key).ok());
        let signing = keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
        let keys: Vec<_> =
            signing.filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))).collect();
        if keys.is_empty() { Err(self.unusable("it publishes no signing key".into())) } else { Ok(keys) }
    }

    fn unusable(&self, cause: String) -> OutboundError {
        tracing::error!(issuer = self.issuer, cause, "check SNOWGATE_JWT_ISSUER");
        OutboundError::Outage(cause)
    }
}
