//! Requests and replies as plain values, so that routes need no runtime and can call each other.

use bytes::Bytes;
use serde_json::{Value, json};

pub type Pairs = Vec<(String, String)>;

pub fn lookup<'a>(pairs: &'a Pairs, name: &str) -> Option<&'a str> {
    pairs.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

pub fn decode_form(text: &[u8]) -> Pairs {
    url::form_urlencoded::parse(text).into_owned().collect()
}

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// Decoded.
    pub path: String,
    /// The query string as it was sent.
    pub raw_query: String,
    pub params: Pairs,
    /// Names are in lower case.
    pub headers: Pairs,
    pub body: Bytes,
    /// A field whose query terms a fault makes the instance ignore.
    pub dropped_field: Option<String>,
}

impl Request {
    pub fn new(method: &str, target: &str, headers: Pairs, body: Bytes) -> Self {
        let (path, raw_query) = target.split_once('?').unwrap_or((target, ""));
        Self {
            method: method.to_ascii_uppercase(),
            path: percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned(),
            raw_query: raw_query.to_owned(),
            params: decode_form(raw_query.as_bytes()),
            headers,
            body,
            dropped_field: None,
        }
    }

    /// A query parameter, unless it is absent or empty.
    pub fn param(&self, name: &str) -> Option<&str> {
        lookup(&self.params, name).filter(|value| !value.is_empty())
    }

    pub fn flag(&self, name: &str) -> bool {
        self.param(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn count(&self, name: &str) -> Option<usize> {
        self.param(name)?.parse().ok()
    }

    /// The items of a comma-separated parameter.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.param(name).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        lookup(&self.headers, name)
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        self.header("cookie")?.split(';').find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
    }

    /// The fields of a posted form. A body of any other type has none.
    pub fn form(&self) -> Pairs {
        let is_form =
            self.header("content-type").is_some_and(|kind| kind.starts_with("application/x-www-form-urlencoded"));
        if is_form && self.method == "POST" { decode_form(&self.body) } else { Pairs::new() }
    }

    pub fn json(&self) -> Result<Value, Reply> {
        if !self.header("content-type").is_some_and(|kind| kind.starts_with("application/json")) {
            return Err(Reply::error(
                415,
                "Invalid content-type. Supported request media types: application/json",
                None,
            ));
        }
        serde_json::from_slice(&self.body).map_err(|_| Reply::unreadable_body())
    }
}

/// An HTTP reply.
#[derive(Debug, Clone)]
pub struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Pairs,
    pub(crate) body: Bytes,
}

/// A refusal is a reply too; `Err` only lets a route leave early.
pub type Answer = Result<Reply, Reply>;

impl Reply {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into().into(), ..Self::empty(status) }.header("Content-Type", content_type)
    }

    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Bytes::new() }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, "application/json;charset=UTF-8", serde_json::to_vec(body).unwrap_or_default())
    }

    pub fn html(status: u16, page: impl Into<Vec<u8>>) -> Self {
        Self::new(status, "text/html;charset=UTF-8", page)
    }

    /// A failure in the REST API's envelope.
    pub fn error(status: u16, message: &str, detail: Option<&str>) -> Self {
        Self::json(status, &json!({"error": {"message": message, "detail": detail}, "status": "failure"}))
    }

    #[must_use]
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    pub(crate) fn result(status: u16, result: impl Into<Value>) -> Self {
        Self::json(status, &Value::from_iter([("result", result.into())]))
    }

    pub(crate) fn unauthenticated() -> Self {
        Self::error(401, "User is not authenticated", Some("Required to provide Auth information"))
            .header("WWW-Authenticate", "BASIC realm=\"Service-now\"")
    }

    pub(crate) fn unauthorized() -> Self {
        Self::error(403, "User Not Authorized", Some("Failed API level ACL Validation"))
    }

    pub(crate) fn operation_failed(detail: &str) -> Self {
        Self::error(403, "Operation Failed", Some(detail))
    }

    pub(crate) fn no_record() -> Self {
        Self::error(404, "No Record found", Some("Record doesn't exist or ACL restricts the record retrieval"))
    }

    pub(crate) fn no_resource() -> Self {
        Self::error(400, "Requested URI does not represent any resource", None)
    }

    pub(crate) fn unreadable_body() -> Self {
        Self::error(400, "Exception while reading request", Some("The payload is not valid JSON."))
    }
}
