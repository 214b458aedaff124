//! Who is asking: a preset client, one that registered itself, or one whose id is the address of its metadata.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use moka::future::Cache;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use servicenow::digest::Digest;
use servicenow::text::{brief, quoted};
use url::{Position, Url};

use super::protocol::{Parameters, Problem};
use super::{Broker, redirects};
use crate::auth::outbound::Outbound;
use crate::config::{BrokerConfig, PresetClient};
use crate::seal::{Sealer, random_text, same_secret};

pub(super) const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];
const REGISTRATION_LIFE: Duration = Duration::from_secs(10 * 365 * 86_400);
const DOCUMENT_LIFE: Duration = Duration::from_secs(3600);
const MAX_REDIRECTS: usize = 10;
const MAX_NAME_BYTES: usize = 80;

/// A registered client's id is this, sealed. Clients keep it for years, so a field may be added but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub name: String,
    pub uris: Vec<String>,
    /// The fingerprint of its secret.
    secret: Option<String>,
    /// Whether the operator registered it, and so vouches for its name.
    #[serde(skip)]
    pub preset: bool,
}

impl Client {
    /// A hand-made Power Platform connector sends no challenge. Its secret protects the code instead.
    pub fn needs_pkce(&self) -> bool {
        !(self.preset && self.secret.is_some())
    }
}

/// What a client says of itself, when it registers or in its metadata document.
#[derive(Deserialize)]
struct Metadata {
    client_id: Option<String>,
    client_name: Option<String>,
    redirect_uris: Vec<String>,
    token_endpoint_auth_method: Option<String>,
}

impl Metadata {
    fn client(&self, secret: Option<&str>) -> Client {
        // Direction marks and the like could make a name read as another.
        let shown = |c: &char| {
            !c.is_control() && !matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        };
        let name: String = self.client_name.as_deref().unwrap_or_default().trim().chars().filter(shown).collect();
        let name = if name.is_empty() { "An unnamed application".into() } else { brief(&name, MAX_NAME_BYTES) };
        Client { name, uris: self.redirect_uris.clone(), secret: secret.map(fingerprint), preset: false }
    }
}

pub(super) fn fingerprint(text: &str) -> String {
    Digest::of([text]).hex(16)
}

pub(super) struct Clients {
    presets: Vec<PresetClient>,
    ids: Sealer,
    redirect_uris: Vec<String>,
    metadata_hosts: Vec<String>,
    documents: Cache<String, Client>,
    outbound: Outbound,
}

impl Clients {
    pub fn new(config: BrokerConfig, outbound: Outbound) -> Self {
        Self {
            ids: config.client_keys.sealer("client", &config.public_url.base),
            presets: config.presets,
            redirect_uris: config.redirect_uris,
            metadata_hosts: config.metadata_hosts,
            documents: Cache::builder().max_capacity(256).time_to_live(DOCUMENT_LIFE).build(),
            outbound,
        }
    }

    pub fn reads_documents(&self) -> bool {
        !self.metadata_hosts.is_empty()
    }

    pub async fn find(&self, id: &str) -> Result<Client, Problem> {
        if let Some(client) = self.registered(id) {
            return Ok(client);
        }
        self.check_document_address(id)?;
        self.documents.try_get_with_by_ref(id, self.fetch_document(id)).await.map_err(|problem| (*problem).clone())
    }

    fn registered(&self, id: &str) -> Option<Client> {
        let preset = self.presets.iter().find(|preset| preset.client_id == id).map(|preset| Client {
            name: preset.client_name.clone().unwrap_or_else(|| id.into()),
            uris: preset.redirect_uris.clone(),
            secret: preset.client_secret.as_deref().map(fingerprint),
            preset: true,
        });
        preset.or_else(|| {
            let mut client: Client = self.ids.open(id)?;
            // The operator may have withdrawn an address since.
            client.uris.retain(|uri| redirects::allowed(uri, &self.redirect_uris));
            Some(client)
        })
    }

    fn check_document_address(&self, id: &str) -> Result<(), Problem> {
        let is_document = |url: &Url| url.scheme() == "https" && url.as_str() == id && url.path() != "/";
        let Some(url) = redirects::parse(id).filter(is_document) else {
            return Err(Problem::new(
                "invalid_client",
                "The client is not registered. Remove the connection and add it again.",
            ));
        };
        let host = &url[Position::BeforeHost..Position::AfterPort];
        match self.metadata_hosts.iter().any(|allowed| allowed == host) {
            true => Ok(()),
            false => {
                Err(Problem::new("invalid_client", format!("{} is not in SNOWGATE_METADATA_HOSTS.", quoted(host))))
            }
        }
    }

    async fn fetch_document(&self, id: &str) -> Result<Client, Problem> {
        let unread = |_| Problem::new("temporarily_unavailable", "The client's metadata document could not be read.");
        let mut metadata: Metadata = self.outbound.get_json(id).await.map_err(unread)?;
        if metadata.client_id.as_deref() != Some(id) {
            return Err(Problem::new("invalid_client", "The metadata document's client_id is not its own address."));
        }
        let own_site =
            |uri: &str| redirects::parse(uri).map(|url| url.origin()) == Url::parse(id).ok().map(|url| url.origin());
        metadata.redirect_uris.retain(|uri| own_site(uri) || redirects::allowed(uri, &self.redirect_uris));
        metadata.redirect_uris.truncate(MAX_REDIRECTS);
        Ok(metadata.client(None))
    }

    /// The fingerprint of the client that sent this form, once it has proved itself.
    pub fn authenticate(&self, headers: &HeaderMap, form: &Parameters) -> Result<String, Problem> {
        let basic = basic(headers);
        let (id, secret) = match &basic {
            Some((id, secret)) => (id.as_str(), secret.as_str()),
            None => (form.get("client_id").unwrap_or_default(), form.get("client_secret").unwrap_or_default()),
        };
        // The standard has both parts of a Basic header form-encoded, and many clients skip that.
        let decoded = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
        let id = if self.registered(id).is_none() && basic.is_some() { decoded(id) } else { id.into() };
        match self.registered(&id).map(|client| client.secret) {
            // A client with a document is public, so an outage of its host need not stop a refresh.
            None => self.check_document_address(&id)?,
            Some(None) => {}
            Some(Some(known)) if [secret, &decoded(secret)].iter().any(|it| same_secret(&fingerprint(it), &known)) => {}
            Some(Some(_)) => return Err(Problem::new("invalid_client", "The client's secret is wrong or missing.")),
        }
        Ok(fingerprint(&id))
    }
}

fn basic(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?)
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    pair.split_once(':').map(|(id, secret)| (id.into(), secret.into()))
}

/// Dynamic registration, RFC 7591.
pub(super) async fn register(
    State(broker): State<Arc<Broker>>,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let invalid = |why: &str| Problem::new("invalid_client_metadata", why);
    let metadata: Metadata =
        serde_json::from_slice(&body).map_err(|_| invalid("Send a JSON object with redirect_uris."))?;
    if !(1..=MAX_REDIRECTS).contains(&metadata.redirect_uris.len()) {
        return Err(invalid(&format!("Send 1 to {MAX_REDIRECTS} redirect_uris.")));
    }
    if let Some(uri) = metadata.redirect_uris.iter().find(|uri| !redirects::allowed(uri, &broker.clients.redirect_uris))
    {
        let why =
            format!("{} is not allowed. The gateway's operator can add it to SNOWGATE_REDIRECT_URIS.", quoted(uri));
        return Err(Problem::new("invalid_redirect_uri", why));
    }
    let asked = AUTH_METHODS.into_iter().find(|method| Some(*method) == metadata.token_endpoint_auth_method.as_deref());
    let method = asked.unwrap_or("client_secret_basic");
    let secret = (method != "none").then(random_text);
    let client = metadata.client(secret.as_deref());
    let mut reply = json!({
        "client_id": broker.clients.ids.seal(&client, REGISTRATION_LIFE),
        "client_id_issued_at": jiff::Timestamp::now().as_second(),
        "client_name": client.name,
        "redirect_uris": client.uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    });
    if let Some(secret) = secret {
        (reply["client_secret"], reply["client_secret_expires_at"]) = (secret.into(), 0.into());
    }
    Ok((StatusCode::CREATED, Json(reply)))
}
