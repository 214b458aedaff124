//! The upstream that carries a caller's own token.

mod sharing;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use servicenow::digest::Digest;
use servicenow::error::Code;
use servicenow::upstream::{Failure, InstanceUrl, Reply, Request, Transport, Upstream};
use tokio::time::Instant;

pub use self::sharing::{Admission, Limits, Sharing};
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
    admission: Option<Admission>,
}

impl Bearer {
    pub fn new(transport: Transport, instance: InstanceUrl, token: Token) -> Self {
        Self { transport, instance, token, trace: Trace::default(), admission: None }
    }

    /// For one call to a shared gateway: its requests take turns with other callers', and join its trace.
    pub fn within(self, admission: Admission, trace: Trace) -> Self {
        Self { admission: Some(admission), trace, ..self }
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

    async fn send(&self, mut request: Request) -> Result<Reply, Failure> {
        let _turn = match &self.admission {
            Some(admission) => {
                let queued = Instant::now();
                // A request that got its turn with no time left would be sent only to be abandoned.
                let turn = tokio::time::timeout(request.timeout * 3 / 4, admission.turn()).await;
                let busy = "The gateway is too busy to reach the instance in time. Try again in 5 seconds.";
                let busy = |_| Failure::not_run(Code::RateLimited.error(busy).with("retry_after", 5));
                request.timeout = request.timeout.saturating_sub(queued.elapsed());
                Some(turn.map_err(busy)?)
            }
            None => None,
        };
        let reply = self.transport.send(&self.instance, request, self.token.headers(), &self.trace).await?;
        if let Some(admission) = self.admission.as_ref().filter(|_| reply.status.is_success()) {
            admission.vouch();
        }
        Ok(reply)
    }
}
