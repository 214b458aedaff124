//! The gateway's end: finds the one socket that is a user's, on this replica or another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use servicenow::digest::Digest;
use servicenow::error::{Code, Result};
use servicenow::session::{Client, User};
use servicenow::upstream::{Failure, InstanceUrl, PageAction, Reply, Request, Upstream};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::REVIEW_TIME;
use super::valkey::Valkey;
use super::{Outcome, PageRequest, RelayError};
use crate::seal::KeyRing;

/// Which of a user's sockets is the newest: when its relay first connected, and when it did this time.
pub(super) type Rank = (i64, i64);

#[derive(Clone)]
pub(super) struct Socket {
    pub rank: Rank,
    pub page_requests: mpsc::Sender<(PageRequest, oneshot::Sender<Outcome>)>,
    pub replaced: CancellationToken,
}

pub struct Hub {
    /// By the user's sys_id.
    pub(super) sockets: Mutex<HashMap<String, Socket>>,
    pub(super) valkey: Option<Valkey>,
    pub(super) draining: CancellationToken,
}

/// Whom the instance says a token belongs to, now. A cached answer could outlive the token.
pub async fn who(upstream: Arc<dyn Upstream>, timeout: Duration) -> Result<User> {
    Client::default().open(upstream, timeout).0.identity().await?.me().cloned()
}

impl Hub {
    pub fn new(
        valkey: Option<(redis::Client, KeyRing)>,
        instance: &InstanceUrl,
        draining: CancellationToken,
    ) -> anyhow::Result<Arc<Self>> {
        let valkey = valkey.map(|(client, keys)| Valkey::new(client, &keys, instance)).transpose()?;
        let hub = Arc::new(Self { sockets: Mutex::default(), valkey, draining });
        if let Some(valkey) = &hub.valkey {
            tokio::spawn(valkey.listen(Arc::downgrade(&hub)));
        }
        Ok(hub)
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    async fn run(&self, user: &str, page_request: PageRequest) -> Outcome {
        // The user's machine may want a review of any action that the gateway let through.
        let patience = page_request.timeout + REVIEW_TIME;
        let run = async {
            match &self.valkey {
                Some(valkey) => match valkey.run_elsewhere(user, &page_request).await {
                    Ok(Some(outcome)) => outcome,
                    Ok(None) => self.run_here(user, page_request).await,
                    Err(_) if self.sockets.lock().contains_key(user) => self.run_here(user, page_request).await,
                    Err(_) => {
                        let message = "The gateway cannot reach its Valkey, through which it finds your browser. Try again later.";
                        Err(RelayError { code: Code::Unavailable, message: message.into(), may_have_run: false })
                    }
                },
                None => self.run_here(user, page_request).await,
            }
        };
        tokio::time::timeout(patience, run).await.unwrap_or_else(|_| Err(RelayError::cut_off()))
    }

    pub(super) async fn run_here(&self, user: &str, page_request: PageRequest) -> Outcome {
        let socket = self.sockets.lock().get(user).cloned().ok_or_else(RelayError::absent)?;
        let (sender, outcome) = oneshot::channel();
        socket.page_requests.send((page_request, sender)).await.map_err(|_| RelayError::absent())?;
        outcome.await.unwrap_or_else(|_| Err(RelayError::cut_off()))
    }

    /// Ends this replica's socket for `user`, if it is older than `rank`.
    pub(super) fn displace(&self, user: &str, rank: Rank) {
        self.sockets.lock().get(user).filter(|socket| socket.rank < rank).inspect(|socket| socket.replaced.cancel());
    }
}

/// A caller's own upstream, whose page actions go to that caller's relay.
pub struct Relayed {
    pub inner: Arc<dyn Upstream>,
    pub hub: Arc<Hub>,
}

#[async_trait]
impl Upstream for Relayed {
    fn instance(&self) -> &InstanceUrl {
        self.inner.instance()
    }

    fn credential(&self) -> Digest {
        self.inner.credential()
    }

    async fn send(&self, request: Request) -> Result<Reply, Failure> {
        self.inner.send(request).await
    }

    async fn page(&self, action: PageAction, _: bool, timeout: Duration) -> Result<Value, Failure> {
        let user = who(self.inner.clone(), timeout).await.map_err(Failure::not_run)?;
        Ok(self.hub.run(&user.sys_id, PageRequest { action, timeout }).await?)
    }
}
