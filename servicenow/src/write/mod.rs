//! The right to change an instance. Dispatch gives it only to a plan that has passed its gates.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::DeserializeOwned;

use crate::error::{Code, Error, Result};
use crate::session::{Session, reply};
use crate::upstream::{Failure, Reply, Request};

#[derive(Clone)]
pub struct Writer {
    session: Session,
    wrote: Arc<AtomicBool>,
}

impl Deref for Writer {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Writer {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, wrote: Arc::default() }
    }

    /// Runs a plan's work. Clients repeat a call that got a 401, so none is reported once something may be written.
    pub async fn carry_out<T, F: Future<Output = Result<T>>>(self, work: impl FnOnce(Self) -> F) -> Result<T> {
        let wrote = self.wrote.clone();
        work(self).await.map_err(|error| match error.code {
            Code::Unauthorized if wrote.load(Ordering::Relaxed) => outcome_unknown(&error),
            _ => error,
        })
    }

    /// Sends a write, once, and returns whatever came back.
    pub async fn send_unjudged(&self, request: Request) -> Result<Reply, Failure> {
        let sent = self.session.send(request).await;
        let refused =
            sent.as_ref().map_or_else(|failure| !failure.may_have_run, |reply| reply.status.is_client_error());
        self.wrote.fetch_or(!refused, Ordering::Relaxed);
        sent
    }

    /// Sends a write, once. After a failure that `may_have_run`, there is time left to read what happened.
    pub async fn send(&self, request: Request) -> Result<Reply, Failure> {
        self.settle(self.send_unjudged(request).await.and_then(reply::judge)).await
    }

    /// Takes note of how a write ended, however it was sent.
    pub async fn settle<T>(&self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        self.wrote.fetch_or(outcome.as_ref().err().is_none_or(|failure| failure.may_have_run), Ordering::Relaxed);
        match outcome {
            Err(failure) if failure.may_have_run => {
                self.allow_one_more_read();
                Err(failure)
            }
            Err(failure) => Err(Failure::not_run(self.explain(failure.error).await)),
            reply => reply,
        }
    }

    /// Sends a write, once, and parses its `result`.
    pub async fn submit<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        reply::result(&self.send(request).await?).map_err(Failure::lost)
    }
}

/// For a write whose reply was lost and whose effect could not be found.
pub fn outcome_unknown(cause: &Error) -> Error {
    Code::OutcomeUnknown.error(format!(
        "The write was sent, but whether it took effect is unknown. Read the record before trying again. Cause: {}",
        cause.message
    ))
}
