//! The Batch API: each item runs in turn, with its own status, and nothing is rolled back.

use base64::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Call;
use crate::{
    http::{Answer, Reply, Request},
    write::input::text_of,
};

#[derive(Deserialize)]
struct Batch {
    #[serde(default)]
    batch_request_id: Value,
    rest_requests: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    id: Value,
    method: String,
    url: String,
    #[serde(default)]
    headers: Vec<Header>,
    body: Option<String>,
    #[serde(default)]
    exclude_response_headers: bool,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: String,
}

pub fn run(call: &Call) -> Answer {
    let batch: Batch = serde_json::from_value(call.request.json()?).map_err(|_| Reply::unreadable_body())?;
    let replies: Vec<_> = batch.rest_requests.into_iter().map(|item| service(call, item)).collect();
    let id = text_of(&batch.batch_request_id);
    let body = json!({"batch_request_id": id, "serviced_requests": replies, "unserviced_requests": []});
    Ok(Reply::json(200, &body))
}

fn service(call: &Call, item: Item) -> Value {
    let host = call.request.headers.iter().filter(|(name, _)| name == "host").cloned();
    let headers = item.headers.into_iter().map(|header| (header.name.to_ascii_lowercase(), header.value)).chain(host);
    let target = format!("/{}", item.url.trim_start_matches('/'));
    let reply = match BASE64_STANDARD.decode(item.body.unwrap_or_default()) {
        Err(_) => Reply::unreadable_body(),
        Ok(body) => match Request::new(&item.method, &target, headers.collect(), body.into()) {
            request if !request.path.starts_with("/api/") || request.path.ends_with("/batch") => Reply::no_resource(),
            request => super::rest(&Call { request: &request, ..*call }),
        },
    };
    let headers = reply.headers.iter().filter(|_| !item.exclude_response_headers);
    json!({
        "id": text_of(&item.id),
        "status_code": reply.status,
        "status_text": axum::http::StatusCode::from_u16(reply.status).ok().and_then(|status| status.canonical_reason()),
        "headers": headers.map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>(),
        "body": BASE64_STANDARD.encode(&reply.body),
        "execution_time": 1,
    })
}
