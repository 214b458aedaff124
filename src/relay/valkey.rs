//! Between replicas: a key says which one holds a user's socket, and each listens on a channel of its own.
//!
//! Everything is sealed, so Valkey can neither read a form nor make up an action.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{AsyncTypedCommands, RedisResult};
use serde::{Deserialize, Serialize};
use servicenow::digest::Digest;
use servicenow::upstream::InstanceUrl;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::hub::{Hub, Rank};
use super::{Outcome, PageRequest, RelayError, off_thread};
use crate::seal::{KeyRing, Sealer, random_text};

const LIFE: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Holder {
    channel: String,
    rank: Rank,
}

#[derive(Serialize, Deserialize)]
enum Letter {
    Run {
        user: String,
        page_request: PageRequest,
        reply_to: String,
        ticket: String,
    },
    Done {
        ticket: String,
        outcome: Outcome,
    },
    Displaced {
        user: String,
        by: Rank,
    },
    /// Only the count of its listeners matters.
    Knock,
}

pub(super) struct Valkey {
    client: redis::Client,
    connection: ConnectionManager,
    channel: String,
    instance: InstanceUrl,
    sealer: Arc<Sealer>,
    waiting: Mutex<HashMap<String, oneshot::Sender<Outcome>>>,
}

impl Valkey {
    pub fn new(client: redis::Client, keys: &KeyRing, instance: &InstanceUrl) -> RedisResult<Self> {
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_response_timeout(Some(TIMEOUT))
            .set_connection_timeout(Some(TIMEOUT));
        Ok(Self {
            connection: client.get_connection_manager_lazy(config)?,
            client,
            channel: format!("snowgate:replica:{}", random_text()),
            instance: instance.clone(),
            sealer: Arc::new(keys.sealer("relay", instance.as_str())),
            waiting: Mutex::default(),
        })
    }

    fn key(&self, user: &str) -> String {
        format!("snowgate:relay:{}", Digest::of([self.instance.as_str(), user]).hex(16))
    }

    /// The first use of a connection that has broken fails, and sets about mending it.
    async fn holder(&self, user: &str) -> RedisResult<Option<Holder>> {
        let get = async || self.connection.clone().get(self.key(user)).await;
        let sealed = match get().await {
            Err(_) => get().await?,
            Ok(sealed) => sealed,
        };
        Ok(sealed.and_then(|sealed| self.sealer.open(&sealed)))
    }

    pub async fn rank(&self, user: &str) -> Option<Rank> {
        Some(self.holder(user).await.ok()??.rank)
    }

    /// Says that this replica holds the user's socket. False if a newer one is held elsewhere.
    pub async fn claim(&self, user: &str, rank: Rank) -> RedisResult<bool> {
        let other = self.holder(user).await?.filter(|holder| holder.rank != rank);
        if other.as_ref().is_some_and(|other| other.rank > rank) {
            return Ok(false);
        }
        let sealed = self.sealer.seal(&Holder { channel: self.channel.clone(), rank }, LIFE);
        self.connection.clone().set_ex(self.key(user), sealed, LIFE.as_secs()).await?;
        if let Some(other) = other {
            self.post(&other.channel, Letter::Displaced { user: user.into(), by: rank }).await?;
        }
        Ok(true)
    }

    /// Whether anyone was listening.
    async fn post(&self, channel: &str, letter: Letter) -> RedisResult<bool> {
        let sealer = self.sealer.clone();
        let sealed = off_thread(move || Some(sealer.seal(&letter, LIFE))).await.unwrap_or_default();
        Ok(self.connection.clone().publish(channel, sealed).await? > 0)
    }

    /// `None` unless another replica that is alive holds the user's socket. An error means that nothing was sent.
    pub async fn run_elsewhere(&self, user: &str, page_request: &PageRequest) -> RedisResult<Option<Outcome>> {
        let Some(holder) = self.holder(user).await?.filter(|holder| holder.channel != self.channel) else {
            return Ok(None);
        };
        let (ticket, (sender, mut outcome)) = (random_text(), oneshot::channel());
        {
            let mut waiting = self.waiting.lock();
            waiting.retain(|_, sender| !sender.is_closed());
            waiting.insert(ticket.clone(), sender);
        }
        let letter = Letter::Run {
            user: user.into(),
            page_request: page_request.clone(),
            reply_to: self.channel.clone(),
            ticket,
        };
        let mut heard = self.post(&holder.channel, letter).await;
        if heard.as_ref().is_ok_and(|heard| !heard) {
            return Ok(None);
        }
        // A review can take minutes, so only the holder's silence tells that it has died.
        while heard.unwrap_or(false) {
            match timeout(LOOK_EVERY, &mut outcome).await {
                Ok(Ok(outcome)) => return Ok(Some(outcome)),
                Ok(Err(_)) => break,
                Err(_) => heard = self.post(&holder.channel, Letter::Knock).await,
            }
        }
        Ok(Some(outcome.try_recv().unwrap_or_else(|_| Err(RelayError::cut_off()))))
    }

    /// Listens on this replica's channel for as long as the hub lives, through any outage.
    pub fn listen(&self, hub: Weak<Hub>) -> impl Future<Output = ()> + use<> {
        let (client, channel) = (self.client.clone(), self.channel.clone());
        async move {
            let mut warned = false;
            while let Some(alive) = hub.upgrade() {
                // Answers to whatever is waiting went to a channel that nobody heard.
                alive.valkey.iter().for_each(|valkey| valkey.waiting.lock().clear());
                drop(alive);
                let listened = subscription(&client, &channel, &hub).await.is_some();
                if listened || !warned {
                    tracing::warn!(
                        "Valkey is out of reach, so browser relays work only on the replica that holds them"
                    );
                }
                warned = true;
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }
}

/// `None` if it never began.
async fn subscription(client: &redis::Client, channel: &str, hub: &Weak<Hub>) -> Option<()> {
    let (mut sink, mut letters) = timeout(TIMEOUT, client.get_async_pubsub()).await.ok()?.ok()?.split();
    timeout(TIMEOUT, sink.subscribe(channel)).await.ok()?.ok()?;
    loop {
        match (timeout(LIFE / 3, letters.next()).await, hub.upgrade()) {
            (Ok(Some(letter)), Some(hub)) => drop(tokio::spawn(receive(hub, letter))),
            (Err(_), Some(_)) if matches!(timeout(TIMEOUT, sink.ping::<redis::Value>()).await, Ok(Ok(_))) => {}
            _ => return Some(()),
        }
    }
}

async fn receive(hub: Arc<Hub>, message: redis::Msg) -> Option<()> {
    let valkey = hub.valkey.as_ref()?;
    let sealer = valkey.sealer.clone();
    match off_thread(move || sealer.open(str::from_utf8(message.get_payload_bytes()).ok()?)).await? {
        Letter::Run { user, page_request, reply_to, ticket } => {
            let outcome = hub.run_here(&user, page_request).await;
            valkey.post(&reply_to, Letter::Done { ticket, outcome }).await.ok()?;
        }
        Letter::Done { ticket, outcome } => valkey.waiting.lock().remove(&ticket)?.send(outcome).ok()?,
        Letter::Displaced { user, by } => hub.displace(&user, by),
        Letter::Knock => {}
    }
    Some(())
}
