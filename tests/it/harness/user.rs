//! An MCP client with one token.

use std::sync::Arc;

use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::bridged::Detour;

/// A client that follows no redirect and uses no proxy.
pub fn http() -> Client {
    Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

#[derive(Clone)]
pub struct User {
    client: Client,
    base: String,
    path: String,
    token: String,
    detour: Option<Arc<Detour>>,
}

impl User {
    pub fn new(base: &str, token: &str) -> Self {
        Self { client: http(), base: base.into(), path: "/mcp".into(), token: token.into(), detour: None }
    }

    pub(super) fn by_way_of(self, detour: Option<Arc<Detour>>) -> Self {
        Self { detour, ..self }
    }

    /// The same user at a narrowed path, such as `/mcp/itsm/readonly`.
    pub fn at(self, path: &str) -> Self {
        Self { path: path.into(), ..self }
    }

    /// A POST with the token and nothing else.
    pub fn post(&self) -> RequestBuilder {
        self.client.post(format!("{}{}", self.base, self.path)).bearer_auth(&self.token)
    }

    pub async fn rpc(&self, method: &str, params: Value) -> Outcome {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        Outcome::of(self.post().header("mcp-protocol-version", "2025-11-25").json(&message)).await
    }

    /// A request in the form of MCP 2026-07-28, from a client that offers elicitation.
    pub async fn modern(&self, method: &str, mut params: Value) -> Outcome {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {"form": {}}});
        let mut request = self.post().header("mcp-protocol-version", "2026-07-28").header("mcp-method", method);
        if let Some(name) = params["name"].as_str() {
            request = request.header("mcp-name", name);
        }
        Outcome::of(request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))).await
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Outcome {
        match &self.detour {
            Some(detour) => Box::pin(detour.call(&self.path, tool, arguments)).await,
            None => self.rpc("tools/call", json!({"name": tool, "arguments": arguments})).await,
        }
    }

    /// Calls with `confirm: true`.
    pub async fn confirm(&self, tool: &str, mut arguments: Value) -> Outcome {
        arguments["confirm"] = true.into();
        self.call(tool, arguments).await
    }

    pub async fn tools(&self) -> Vec<Value> {
        let list = self.rpc("tools/list", json!({})).await;
        list.body["result"]["tools"].as_array().unwrap_or_else(|| panic!("{list:?}")).clone()
    }

    pub async fn tool_names(&self) -> Vec<String> {
        self.tools().await.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }
}

/// What came back over HTTP.
#[derive(Debug)]
pub struct Outcome {
    pub status: u16,
    pub headers: HeaderMap,
    /// The JSON body, the last message of an event stream, or else the body as a string.
    pub body: Value,
    /// The earlier messages of an event stream.
    pub notifications: Vec<Value>,
}

impl Outcome {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        let events = text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok());
        let mut notifications: Vec<Value> = events.collect();
        let body = notifications.pop().or_else(|| serde_json::from_str(&text).ok()).unwrap_or(Value::String(text));
        Self { status, headers, body, notifications }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The text that the model reads.
    #[track_caller]
    pub fn text(&self) -> &str {
        let Some(text) = self.body["result"]["content"][0]["text"].as_str() else {
            panic!("no tool result: HTTP {} {}", self.status, self.body)
        };
        text
    }

    /// The tool's result or its `{"error": ..}`.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }

    pub fn is_error(&self) -> bool {
        self.status != 200 || self.body["result"]["isError"] == true || self.body.get("error").is_some()
    }

    /// The result of a call that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(!self.is_error(), "the call failed: {}", self.text());
        self.json()
    }

    /// The message of a call that must have failed with `code`.
    #[track_caller]
    pub fn error(&self, code: &str) -> String {
        let json = self.json();
        assert!(self.is_error() && json["error"]["code"] == code, "expected {code}, got {json}");
        json["error"]["message"].as_str().unwrap().into()
    }
}
