//! Reads a request's body within limits, and mends what real clients send that rmcp would refuse.

use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::telemetry::{self, Refusal};

pub(super) const MAX_BYTES: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// Bodies above this size draw on a common allowance, so that many large ones cannot exhaust memory.
const SMALL_BYTES: usize = 16 << 10;
const ALLOWANCE_BYTES: usize = 32 << 20;
/// A value takes far more memory when parsed than as text.
const MOST_VALUES: usize = 20_000;
const LONGEST_COMPLAINT: u64 = 400;

pub(super) const EXAMPLE: &str =
    r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list_incidents","arguments":{"limit":3}}}"#;

/// An HTTP error whose body an MCP client can show.
pub(super) fn rejection(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({"jsonrpc": "2.0", "error": {"code": -32600, "message": message}}))).into_response()
}

pub(super) struct Bodies(Semaphore);

impl Bodies {
    pub fn new() -> Self {
        Self(Semaphore::new(ALLOWANCE_BYTES))
    }

    /// The message, and its part of the allowance, to be held until it is answered.
    pub async fn read(&self, body: Body) -> Result<(Bytes, Vec<SemaphorePermit<'_>>), Box<Response>> {
        let late = (StatusCode::REQUEST_TIMEOUT, "The body did not arrive within 30 seconds.");
        let read = tokio::time::timeout(TIMEOUT, self.collect(body)).await.unwrap_or(Err(late));
        read.and_then(|(bytes, held)| Ok((mend(bytes)?, held))).map_err(|(status, message)| {
            telemetry::refused(Refusal::Body, message);
            let mut response = rejection(status, message);
            if status == StatusCode::SERVICE_UNAVAILABLE {
                response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(2));
            }
            Box::new(response)
        })
    }

    async fn collect(&self, mut body: Body) -> Result<(Bytes, Vec<SemaphorePermit<'_>>), Rejection> {
        let (mut bytes, mut held) = (Vec::new(), Vec::new());
        while bytes.len() as u64 + body.size_hint().lower() <= MAX_BYTES as u64 {
            let Some(frame) = body.frame().await else { return Ok((bytes.into(), held)) };
            let chunk = frame.map_err(|_| (StatusCode::BAD_REQUEST, "The body was cut short."))?.into_data();
            let chunk = chunk.unwrap_or_default();
            bytes.extend_from_slice(&chunk);
            if bytes.len() > SMALL_BYTES {
                let busy =
                    (StatusCode::SERVICE_UNAVAILABLE, "Too many large requests at once. Try again in 2 seconds.");
                let permit = self.0.try_acquire_many(chunk.len() as u32).map_err(|_| busy)?;
                match held.first_mut() {
                    Some(first) => SemaphorePermit::merge(first, permit),
                    None => held.push(permit),
                }
            }
        }
        Err((StatusCode::PAYLOAD_TOO_LARGE, "The body is larger than 4 MiB."))
    }
}

type Rejection = (StatusCode, &'static str);

fn mend(bytes: Bytes) -> Result<Bytes, Rejection> {
    // PowerShell writes files with a byte order mark.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).map_or_else(|| bytes.clone(), |rest| bytes.slice_ref(rest));
    if bytes.trim_ascii_start().starts_with(b"[") {
        return Err((StatusCode::BAD_REQUEST, "Batches are not supported. Send one JSON-RPC message in each POST."));
    }
    if bytes.len() > MOST_VALUES && count_values(&bytes) > MOST_VALUES {
        return Err((StatusCode::PAYLOAD_TOO_LARGE, "The message has more than 20,000 values."));
    }
    if !bytes.windows(4).any(|window| window == b"null") {
        return Ok(bytes);
    }
    let Ok(Value::Object(mut message)) = serde_json::from_slice(&bytes) else { return Ok(bytes) };
    // Copilot Studio sends `"id": null` with a notification, and others `"arguments": null` with a call.
    let notification = message.get("method").and_then(Value::as_str).is_some_and(|it| it.starts_with("notifications/"));
    message.retain(|key, value| !value.is_null() || (key == "id" && !notification));
    if let Some(Value::Object(params)) = message.get_mut("params") {
        params.retain(|_, value| !value.is_null());
    }
    Ok(Value::Object(message).to_string().into())
}

/// Near enough: the commas outside strings.
fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b',' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// Adds an example to rmcp's complaint about a message that it could not read.
pub(super) async fn with_example(response: Response) -> Response {
    if response.body().size_hint().exact().is_none_or(|size| size > LONGEST_COMPLAINT) {
        return response;
    }
    let unread =
        |error: &Value| matches!(error["code"].as_i64(), Some(-32700 | -32600)) || error["data"]["detail"].is_string();
    let (parts, body) = response.into_parts();
    let bytes = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    match serde_json::from_slice::<Value>(&bytes) {
        Ok(mut reply) if unread(&reply["error"]) => {
            let said = reply["error"]["message"].as_str().unwrap_or_default();
            reply["error"]["message"] = format!("{said}. Send one JSON-RPC message, such as {EXAMPLE}").into();
            (parts.status, Json(reply)).into_response()
        }
        _ => Response::from_parts(parts, bytes.into()),
    }
}
