//! The WebSocket that the helper tab connects to. The newest tab wins.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade};
use axum::extract::{RawQuery, State};
use axum::response::Response;
use axum::routing::get;
use futures::{SinkExt, StreamExt};
use http::HeaderMap;
use serde_json::json;

use super::tab::Tab;
use super::{Host, random_hex};
use crate::local::bridge::MAX_FRAME_BYTES;

const HEARTBEAT: Duration = Duration::from_secs(30);

pub(super) fn routes() -> Router<Arc<Host>> {
    Router::new().fallback(get(upgrade))
}

async fn upgrade(
    State(host): State<Arc<Host>>,
    headers: HeaderMap,
    RawQuery(query): RawQuery,
    socket: WebSocketUpgrade,
) -> Response {
    // Any web page may open a WebSocket to loopback, but it cannot hide its origin.
    let allowed = headers.get("origin").is_none_or(|origin| {
        let (scheme, id) = origin.to_str().unwrap_or_default().split_once("://").unwrap_or_default();
        ["chrome-extension", "moz-extension", "safari-web-extension"].contains(&scheme)
            && !id.is_empty()
            && !id.contains('/')
    });
    let resumes = query.is_some_and(|query| query.split('&').any(|pair| pair == "resume=1"));
    socket.max_message_size(MAX_FRAME_BYTES).max_frame_size(MAX_FRAME_BYTES).on_upgrade(async move |mut socket| {
        if !allowed {
            socket.send(close(1008, "Not allowed")).await.ok();
        } else if resumes && host.live_tab().is_some() {
            socket.send(close(4002, "Another helper tab is connected")).await.ok();
        } else {
            serve(&host, socket).await;
        }
    })
}

fn close(code: u16, reason: &'static str) -> Message {
    Message::Close(Some(CloseFrame { code, reason: reason.into() }))
}

async fn serve(host: &Host, socket: WebSocket) {
    let (tab, mut queue) = Tab::new(host.stopping.child_token());
    if let Some(old) = host.tab.lock().replace(tab.clone()) {
        old.close();
    }
    let features = json!({"sessionRefresh": 1, "commandReview": 1, "rejectionFeedback": 1, "instanceSecurityGates": 1});
    let epoch = [4, 2, 2, 2, 6].map(random_hex).join("-");
    tab.tell(&json!({
        "action": "hostHello",
        "protocolVersion": 1,
        "hostKind": "standalone",
        "sessionEpoch": epoch,
        "bridgeId": host.bridge_id,
        "features": features,
    }));

    let (mut sink, mut frames) = socket.split();
    let write = async {
        while let Some(message) = queue.recv().await {
            sink.send(message).await.ok()?;
        }
        Some(())
    };
    let read = async {
        let mut silent = false;
        loop {
            match tokio::time::timeout(HEARTBEAT, frames.next()).await {
                Ok(Some(Ok(Message::Text(text)))) => tab.hear(host, serde_json::from_str(&text).unwrap_or_default()),
                Ok(Some(Ok(_))) => {}
                Err(_) if !silent => {
                    tab.ping();
                    silent = true;
                    continue;
                }
                _ => return,
            }
            silent = false;
        }
    };
    let replaced = tokio::select! {
        biased;
        () = tab.closed.cancelled() => !host.stopping.is_cancelled(),
        _ = write => false,
        () = read => false,
    };
    tab.close();
    let farewell = if replaced { close(4001, "Replaced by a newer helper tab") } else { close(1001, "Going away") };
    tokio::time::timeout(Duration::from_secs(2), sink.send(farewell)).await.ok();
}
