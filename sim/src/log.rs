//! The requests that the instance received, for tests and benchmarks to count and inspect.

use std::time::Instant;

use crate::http::{Pairs, Request, lookup};

#[derive(Debug, Clone)]
pub struct Logged {
    pub method: String,
    /// Decoded, like `query`.
    pub path: String,
    pub query: Pairs,
    /// Names are in lower case.
    pub headers: Pairs,
    pub body: String,
    /// The user name that the request ran as.
    pub user: Option<String>,
    /// 0 until there is a reply, and for good if the request was never handled.
    pub status: u16,
    pub start: Instant,
    pub end: Instant,
}

impl Logged {
    pub(crate) fn arrived(request: &Request) -> Self {
        let now = Instant::now();
        Self {
            method: request.method.clone(),
            path: request.path.clone(),
            query: request.params.clone(),
            headers: request.headers.clone(),
            body: String::from_utf8_lossy(&request.body).into_owned(),
            user: None,
            status: 0,
            start: now,
            end: now,
        }
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        lookup(&self.query, name)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        lookup(&self.headers, &name.to_ascii_lowercase())
    }

    /// The items of a batch run one after another, so each costs as much as a request.
    fn trips(&self) -> usize {
        let batch = self.path.ends_with("/batch").then(|| serde_json::from_str::<serde_json::Value>(&self.body).ok());
        batch.flatten().and_then(|batch| Some(batch["rest_requests"].as_array()?.len())).unwrap_or(1)
    }
}

/// The length of the longest chain of requests in which each starts after the one before has ended.
pub fn round_trips(mut requests: Vec<Logged>) -> usize {
    requests.sort_by_key(|request| request.end);
    // `longest[n]` is the answer for the first n requests to end.
    let mut longest = vec![0];
    for (n, request) in requests.iter().enumerate() {
        let before = requests[..n].partition_point(|earlier| earlier.end <= request.start);
        longest.push(longest[n].max(longest[before] + request.trips()));
    }
    longest[requests.len()]
}
