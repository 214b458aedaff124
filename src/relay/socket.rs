//! One relay's socket at the gateway, for as long as its token lives and no newer relay has come.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use futures::stream::SplitSink;
use futures::{SinkExt, StreamExt};
use serde_json::json;
use servicenow::session::User;
use servicenow::upstream::InstanceUrl;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};
use tokio_util::sync::CancellationToken;

use super::hub::{Hub, Rank, Socket};
use super::{Hello, Outcome, PING_EVERY, REPLACED, RelayError, SILENCE_LIMIT, off_thread};

const TOKEN_CHECK_EVERY: Duration = Duration::from_secs(60);
const CLAIM_EVERY: Duration = Duration::from_secs(3);
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

/// A relay that has signed in.
pub struct Arrival {
    pub instance: InstanceUrl,
    pub user: User,
    /// Given when it has been connected before.
    pub since: Option<i64>,
}

impl Hub {
    /// `token_lives` is asked every minute.
    pub async fn serve<F: Future<Output = bool>>(
        self: Arc<Self>,
        socket: WebSocket,
        arrival: Arrival,
        token_lives: impl Fn() -> F,
    ) {
        let (Arrival { instance, user, since }, (mut sink, mut messages)) = (arrival, socket.split());
        let rank = self.rank(&user.sys_id, since).await;
        let (page_requests, mut queue) = mpsc::channel(16);
        let replaced = CancellationToken::new();
        self.displace(&user.sys_id, rank);
        let newer_here = {
            let mut sockets = self.sockets.lock();
            let newer = sockets.get(&user.sys_id).is_some_and(|other| other.rank > rank);
            sockets.extend(
                (!newer).then(|| (user.sys_id.clone(), Socket { rank, page_requests, replaced: replaced.clone() })),
            );
            newer
        };
        let claim = async || match &self.valkey {
            Some(valkey) => valkey.claim(&user.sys_id, rank).await.unwrap_or(true),
            None => true,
        };
        let hello = Hello {
            instance: instance.to_string(),
            user_id: user.sys_id.clone(),
            user_name: user.user_name.clone(),
            since: rank.0,
        };

        let converse = async {
            if newer_here || !claim().await {
                return Some(REPLACED);
            }
            send(&mut sink, Message::text(json!(hello).to_string())).await?;
            tracing::info!(user = user.user_name, "a browser relay connected");
            let (mut waiting, mut last_id, mut heard) = (HashMap::new(), 0_u64, Instant::now());
            let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
            loop {
                tokio::select! {
                    Some((page_request, answer)) = queue.recv() => {
                        last_id += 1;
                        waiting.insert(last_id, answer);
                        send(&mut sink, Message::text(json!([last_id, page_request]).to_string())).await?;
                    }
                    message = messages.next() => {
                        heard = Instant::now();
                        if let Message::Text(text) = message?.ok()? {
                            let (id, outcome): (u64, Outcome) = off_thread(move || serde_json::from_str(&text).ok()).await?;
                            waiting.remove(&id).map(|answer| answer.send(outcome));
                        }
                    }
                    _ = pings.tick() => {
                        waiting.retain(|_, answer| !answer.is_closed());
                        (heard.elapsed() < SILENCE_LIMIT).then_some(())?;
                        send(&mut sink, Message::Ping(bytes::Bytes::new())).await?;
                    }
                    // The relay then finds a replica that is staying.
                    () = self.draining.cancelled(), if waiting.is_empty() => return Some(1012),
                }
            }
        };
        let code = tokio::select! {
            code = converse => code,
            () = replaced.cancelled() => Some(REPLACED),
            () = until_not(CLAIM_EVERY, claim) => Some(REPLACED),
            () = until_not(TOKEN_CHECK_EVERY, token_lives) => Some(4401),
        };
        self.sockets.lock().retain(|id, socket| *id != user.sys_id || socket.rank != rank);
        queue.close();
        while let Ok((_, answer)) = queue.try_recv() {
            answer.send(Err(RelayError::absent())).ok();
        }
        send(&mut sink, Message::Close(code.map(|code| CloseFrame { code, reason: "".into() }))).await;
    }

    /// A new relay ranks above the present one even where the replicas' clocks differ.
    async fn rank(&self, user: &str, since: Option<i64>) -> Rank {
        let elsewhere = match &self.valkey {
            Some(valkey) => valkey.rank(user).await,
            None => None,
        };
        let (first, last) = self.sockets.lock().get(user).map(|socket| socket.rank).max(elsewhere).unwrap_or_default();
        let now = jiff::Timestamp::now().as_microsecond().max(first.max(last) + 1);
        (since.map_or(now, |since| since.min(now)), now)
    }
}

async fn send(sink: &mut SplitSink<WebSocket, Message>, message: Message) -> Option<()> {
    timeout(SEND_TIMEOUT, sink.send(message)).await.ok()?.ok()
}

async fn until_not<F: Future<Output = bool>>(pause: Duration, holds: impl Fn() -> F) {
    loop {
        tokio::time::sleep(pause).await;
        if !holds().await {
            return;
        }
    }
}
