//! The upstream that carries a caller's own token.

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use servicenow::digest::Digest;
use servicenow::upstream::{Failure, InstanceUrl, Reply, Request, Transport, Upstream};

use crate::telemetry::Trace;

/// An `Authorization` value for one instance. It prints as `Sensitive`.
#[derive(Clone, Debug)]
pub struct Token {
    header: HeaderValue,
    digest: Digest,
}

impl Token {
    /// `None` for text that cannot be a bearer token.
    pub fn new(instance: &InstanceUrl, token: &str) -> Option<Self> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return None;
        }
        let mut header = HeaderValue::try_from(["Bearer ", token].concat()).ok()?;
        header.set_sensitive(true);
        Some(Self { header, digest: Digest::of([instance.as_str(), token]) })
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn size(&self) -> usize {
        self.header.len()
    }

    pub fn headers(&self) -> HeaderMap {
        HeaderMap::from_iter([(AUTHORIZATION, self.header.clone())])
    }
}

pub struct Bearer {
    transport: Transport,
    instance: InstanceUrl,
    token: Token,
    trace: Trace,
}

impl Bearer {
    pub fn new(transport: Transport, instance: InstanceUrl, token: Token) -> Self {
        Self { transport, instance, token, trace: Trace::default() }
    }

    /// Its requests join the trace of a call.
    pub fn within(self, trace: Trace) -> Self {
        Self { trace, ..self }
    }
}

#[async_trait]
impl Upstream for Bearer {
    fn instance(&self) -> &InstanceUrl {
        &self.instance
    }

    fn credential(&self) -> Digest {
        self.token.digest
    }

    async fn send(&self, request: Request) -> Result<Reply, Failure> {
        self.transport.send(&self.instance, request, self.token.headers(), &self.trace).await
    }
}
