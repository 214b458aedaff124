//! OAuth's parameters and errors.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use serde_json::json;

/// A query or a form.
pub(super) struct Parameters(Vec<(String, String)>);

impl Parameters {
    /// Only `resource` may have several values, since two parties could otherwise each act on another.
    pub fn parse(text: &[u8]) -> Result<Self, Problem> {
        let mut pairs: Vec<_> =
            url::form_urlencoded::parse(text).into_owned().filter(|(_, value)| !value.is_empty()).collect();
        pairs.sort();
        pairs.dedup();
        match pairs.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].0 != "resource") {
            true => Err(Problem::new("invalid_request", "A parameter is given twice.")),
            false => Ok(Self(pairs)),
        }
    }

    pub fn all<'a>(&'a self, name: &'static str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &'static str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn require(&self, name: &'static str) -> Result<&str, Problem> {
        self.get(name).ok_or_else(|| Problem::new("invalid_request", format!("The parameter {name} is missing.")))
    }
}

#[derive(Debug, Clone)]
pub(super) struct Problem {
    pub code: &'static str,
    pub description: String,
}

impl Problem {
    pub fn new(code: &'static str, description: impl Into<String>) -> Self {
        Self { code, description: description.into() }
    }

    pub fn outage() -> Self {
        Self::new("temporarily_unavailable", "A server that the sign-in needs is not answering. Try again shortly.")
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = Json(json!({"error": self.code, "error_description": self.description}));
        match self.code {
            "invalid_client" => {
                (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"snowgate\"")], body).into_response()
            }
            "temporarily_unavailable" => (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "5")], body).into_response(),
            _ => (StatusCode::BAD_REQUEST, body).into_response(),
        }
    }
}
