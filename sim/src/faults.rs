//! Failures that a test aims at chosen requests.

use std::time::Duration;

use crate::http::{Reply, Request};

#[derive(Debug, Clone)]
pub enum Fault {
    /// Waits, then handles the request.
    Latency(Duration),
    /// Handles the request, then waits.
    SlowReply(Duration),
    /// 429. Without a time to wait it has no body either, like a full semaphore queue.
    Throttle { retry_after: Option<u32> },
    /// 202, with the request thrown away.
    Discard,
    /// The request's bearer token expires, for good.
    ExpireToken,
    /// 200 with the hibernation page.
    Hibernate,
    /// 502 with an HTML page.
    BadGateway,
    /// The connection closes half way through the body.
    CutReply,
    /// 200 with rows that break off into an error, which is not valid JSON.
    Cancelled,
    /// The request takes effect and is answered with 500.
    ErrorAfterCommit,
    /// The connection closes before the request takes effect.
    DisconnectBefore,
    /// The request takes effect and the connection closes with no reply.
    DisconnectAfter,
    /// Query terms on this field are ignored.
    DropTerm(String),
    /// This reply, with the request thrown away.
    Canned(Reply),
    /// The request takes effect, and this reply takes the place of its own, as when a proxy gives up on it.
    Replaced(Reply),
}

/// A fault and the requests that it hits.
#[derive(Debug, Clone)]
pub struct Injection {
    fault: Fault,
    method: String,
    target: String,
    skip: usize,
    times: usize,
    hits_retries: bool,
}

impl Fault {
    /// Hits the next request with this method (any, if empty) whose decoded `path?query` contains `target`.
    pub fn on(self, method: &str, target: &str) -> Injection {
        let method = method.to_ascii_uppercase();
        Injection { fault: self, method, target: target.to_owned(), skip: 0, times: 1, hits_retries: false }
    }

    /// The reply of a fault that keeps the request from being handled.
    pub(crate) fn instead(&self) -> Option<Reply> {
        Some(match self {
            Self::Throttle { retry_after: None } => Reply::empty(429),
            Self::Throttle { retry_after: Some(seconds) } => {
                let detail = "Rate limit of 100 requests per hour for Table API exceeded";
                let reset = jiff::Timestamp::now().as_second() + i64::from(*seconds);
                Reply::error(429, "Rate limit exceeded", Some(detail))
                    .header("Retry-After", seconds.to_string())
                    .header("X-RateLimit-Limit", "100")
                    .header("X-RateLimit-Reset", reset.to_string())
            }
            Self::Discard => Reply::empty(202),
            Self::Hibernate => Reply::new(200, "text/html", include_str!("../data/pages/hibernating.html")),
            Self::BadGateway => Reply::new(502, "text/html", include_str!("../data/pages/bad-gateway.html")),
            Self::DisconnectBefore => Reply::empty(0),
            Self::Canned(reply) => reply.clone(),
            _ => return None,
        })
    }

    /// What becomes of the reply to a request that was handled.
    pub(crate) fn spoil(&self, mut reply: Reply) -> Reply {
        const CANCELLED: &str = "Transaction cancelled: maximum execution time exceeded";
        let failure = || Reply::error(500, CANCELLED, Some(&format!("{CANCELLED}. Check logs for error trace.")));
        match self {
            Self::ErrorAfterCommit => failure(),
            Self::Replaced(other) => other.clone(),
            Self::Cancelled => {
                let rows = reply.body.strip_suffix(b"]}").unwrap_or(b"{\"result\":[{}");
                reply.body = [rows, b"\"\"],", &failure().body[1..]].concat().into();
                Reply { status: 200, ..reply }
            }
            _ => reply,
        }
    }
}

impl Injection {
    /// Lets this many matching requests pass first.
    #[must_use]
    pub fn skip(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    #[must_use]
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    #[must_use]
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    /// If the request that it hits is a GET, it goes on to hit every repeat of that request.
    #[must_use]
    pub fn and_retries(self) -> Self {
        Self { hits_retries: true, ..self }
    }

    fn hits(&mut self, method: &str, target: &str) -> bool {
        if self.times == 0 || !(self.method.is_empty() || self.method == method) || !target.contains(&self.target) {
            return false;
        }
        let hit = self.skip == 0;
        *(if hit { &mut self.times } else { &mut self.skip }) -= 1;
        if hit && self.hits_retries && method == "GET" {
            *self = self.fault.clone().on(method, target).always();
        }
        hit
    }
}

impl From<Fault> for Injection {
    fn from(fault: Fault) -> Self {
        fault.on("", "")
    }
}

/// Takes the faults that are due for this request.
pub fn due(injections: &mut Vec<Injection>, request: &Request) -> Vec<Fault> {
    if injections.is_empty() {
        return Vec::new();
    }
    let query: Vec<_> = request.params.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let target = format!("{}?{}", request.path, query.join("&"));
    let due = injections.iter_mut().filter_map(|each| each.hits(&request.method, &target).then(|| each.fault.clone()));
    let due = due.collect();
    injections.retain(|each| each.times > 0);
    due
}
