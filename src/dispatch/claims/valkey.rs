//! Claims that several replicas share through Valkey.
//!
//! Each is taken in the replica first and then in Valkey, so that the replica's own remain while Valkey is down. A
//! claim is a short lease that its holder renews, so a replica that dies frees its claims, and leaves its notes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{Cmd, FromRedisValue, RedisResult};
use servicenow::digest::{Digest, random_id};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{ClaimStore, Held, LocalClaims};
use crate::seal::{KeyRing, Sealer};
use crate::telemetry;

const LEASE: Duration = Duration::from_secs(4);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const ASK_EVERY: Duration = Duration::from_millis(25);
const TIMEOUT: Duration = Duration::from_secs(1);
const PING_EVERY: Duration = Duration::from_secs(1);

/// Gives whether the claim was taken, the note on it, and the milliseconds that the note has left.
const TAKE: &str = "if redis.call('set', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) or redis.call('get', KEYS[1]) == ARGV[1] \
    then return {1, redis.call('get', KEYS[2]) or '', redis.call('pttl', KEYS[2])} end return {0, '', 0}";
/// A lease of no time ends the claim.
const RENEW: &str =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('pexpire', KEYS[1], ARGV[2]) end return 0";

pub struct ValkeyClaims {
    local: LocalClaims,
    server: Arc<Server>,
    _watch: AbortOnDropHandle<()>,
}

struct Server {
    connection: ConnectionManager,
    /// A note may hold a record's text.
    sealer: Sealer,
    /// While it is down, only the watch asks it, so that no call waits for it.
    is_up: Mutex<bool>,
}

impl ValkeyClaims {
    /// `instance` keeps the notes of two deployments apart.
    pub fn new(client: &redis::Client, keys: &KeyRing, instance: &str) -> RedisResult<Self> {
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_response_timeout(Some(TIMEOUT))
            .set_connection_timeout(Some(TIMEOUT));
        let connection = client.get_connection_manager_lazy(config)?;
        let server = Arc::new(Server { connection, sealer: keys.sealer("claim", instance), is_up: Mutex::new(true) });
        let watch = AbortOnDropHandle::new(tokio::spawn(server.clone().watch()));
        Ok(Self { local: LocalClaims::default(), server, _watch: watch })
    }
}

impl Server {
    async fn watch(self: Arc<Self>) {
        loop {
            // A write, since a server that is full or read-only still answers a ping.
            self.send::<()>(redis::cmd("SET").arg("snowgate:alive").arg(1).arg("EX").arg(5)).await;
            sleep(PING_EVERY).await;
        }
    }

    /// `None` while Valkey is down.
    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Option<T> {
        let is_up = *self.is_up.lock();
        if is_up { self.send(command).await } else { None }
    }

    /// The first use of a connection that has broken fails, and sets about mending it. Each command may be repeated.
    async fn send<T: FromRedisValue>(&self, command: &Cmd) -> Option<T> {
        let outcome = match command.query_async(&mut self.connection.clone()).await {
            Err(error) if !error.is_timeout() => command.query_async(&mut self.connection.clone()).await,
            outcome => outcome,
        };
        let was_up = std::mem::replace(&mut *self.is_up.lock(), outcome.is_ok());
        match &outcome {
            Err(cause) if was_up => {
                tracing::warn!(%cause, "Valkey is out of reach, so this replica uses its own claims")
            }
            Ok(_) if !was_up => tracing::info!("Valkey is back"),
            _ => {}
        }
        telemetry::valkey_is_up(outcome.is_ok());
        outcome.ok()
    }
}

#[derive(Clone)]
struct Lease {
    server: Arc<Server>,
    /// The braces keep both keys of a claim on one node of a cluster.
    name: String,
    holder: String,
}

impl Lease {
    fn key(&self, kind: &str) -> String {
        format!("snowgate:{kind}:{{{}}}", self.name)
    }

    async fn try_take(&self) -> Option<(bool, String, i64)> {
        let mut take = redis::cmd("EVAL");
        take.arg(TAKE).arg(2).arg(self.key("claim")).arg(self.key("note")).arg(&self.holder).arg(millis(LEASE));
        self.server.ask(&take).await
    }

    async fn renew(&self, lease: Duration) {
        let mut renew = redis::cmd("EVAL");
        renew.arg(RENEW).arg(1).arg(self.key("claim")).arg(&self.holder).arg(millis(lease));
        self.server.ask::<()>(&renew).await;
    }

    async fn keep_renewing(self) {
        loop {
            sleep(RENEW_EVERY).await;
            self.renew(LEASE).await;
        }
    }

    /// A note's age follows from the time that it has left, so the replicas' clocks need not agree.
    fn open(&self, sealed: &str, millis_left: i64) -> Option<Note> {
        let (name, text, kept): (String, String, u64) = self.server.sealer.open(sealed)?;
        let age = Duration::from_millis(kept.saturating_sub(millis_left.try_into().ok()?));
        (name == self.name).then(|| Note { text, age, read: Instant::now() })
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

struct Note {
    text: String,
    /// When it was read.
    age: Duration,
    read: Instant,
}

#[async_trait]
impl ClaimStore for ValkeyClaims {
    async fn take(&self, key: Digest, wait: Duration) -> Option<Box<dyn Held>> {
        let deadline = Instant::now() + wait;
        let local = self.local.take(key, wait).await?;
        let lease = Lease { server: self.server.clone(), name: key.hex(32), holder: random_id() };
        // Made first, so that a call which is cancelled while it asks still gives the claim back.
        let mut held = Shared { local: Some(local), lease, note: None, renewal: None };
        loop {
            match held.lease.try_take().await {
                Some((true, sealed, millis_left)) => {
                    held.note = held.lease.open(&sealed, millis_left);
                    held.renewal = Some(AbortOnDropHandle::new(tokio::spawn(held.lease.clone().keep_renewing())));
                    return Some(Box::new(held));
                }
                None => return Some(Box::new(held)),
                Some(_) if Instant::now() >= deadline => return None,
                Some(_) => sleep(ASK_EVERY).await,
            }
        }
    }
}

struct Shared {
    /// Taken out when the claim is given up.
    local: Option<Box<dyn Held>>,
    lease: Lease,
    note: Option<Note>,
    renewal: Option<AbortOnDropHandle<()>>,
}

#[async_trait]
impl Held for Shared {
    fn left(&self) -> Option<(&str, Duration)> {
        let shared = self.note.as_ref().map(|note| (note.text.as_str(), note.age + note.read.elapsed()));
        let own = self.local.as_ref().and_then(|local| local.left());
        shared.into_iter().chain(own).min_by_key(|(_, age)| *age)
    }

    async fn leave(&mut self, note: String, keep: Duration) {
        let Lease { server, name, .. } = &self.lease;
        // A seal's end is counted in whole seconds, and by a clock.
        let sealed = server.sealer.seal(&(name, &note, millis(keep)), keep + Duration::from_secs(60));
        server
            .ask::<()>(redis::cmd("SET").arg(self.lease.key("note")).arg(sealed).arg("PX").arg(millis(keep).max(1)))
            .await;
        self.note = None;
        if let Some(local) = &mut self.local {
            local.leave(note, keep).await;
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (lease, local) = (self.lease.clone(), self.local.take());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                lease.renew(Duration::ZERO).await;
                drop(local);
            });
        }
    }
}
