//! A write's turn: the claims that it takes, and what it leaves on them for the next.
//!
//! The claim on the call is taken before planning, so that a resent call waits and gets the first one's result. The
//! claims on content and record are known only after planning. If another write has used them since, the plan is
//! made again, and then finds that write.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::session::Session;
use servicenow::write::{Claim, Outcome, Writer};
use tokio::time::Instant;

use super::Policy;
use super::claims::{ClaimStore, Held};
use crate::Object;
use crate::tools::shared::many::Version;
use crate::tools::{Action, Turns};

/// Long enough for a twin that is already waiting to pick up a result.
const HANDOVER: Duration = Duration::from_secs(2);
const UNSETTLED: &str = "unsettled";
const SETTLED: &str = "settled";

#[derive(Serialize, Deserialize)]
struct Finished {
    result: Result<Value>,
    /// Whether its caller was still there to get the result.
    delivered: bool,
}

pub(super) struct Turn {
    began: Instant,
    /// When the plan that is carried out began to be made.
    planned: Instant,
    /// Absent for one record of a write to many.
    call: Option<Box<dyn Held>>,
    content: Option<Box<dyn Held>>,
    record: Option<Box<dyn Held>>,
    call_timeout: Duration,
    landing_time: Duration,
}

impl Turn {
    /// `call` stands for the caller, the tool and its arguments.
    pub async fn begin(store: &dyn ClaimStore, session: &Session, policy: &Policy, call: Digest) -> Result<Self> {
        let began = Instant::now();
        let call = store.take(call, session.time_left()).await.ok_or_else(twin_under_way)?;
        session.restart_deadline();
        let Policy { call_timeout, landing_time, .. } = *policy;
        Ok(Self { began, planned: began, call: Some(call), content: None, record: None, call_timeout, landing_time })
    }

    /// The result of the equal call that this one waited for. A caller who allows duplicates wants a write of its own,
    /// unless the first call was given up and this is its resend.
    pub fn result_of_twin(&self, allows_duplicate: bool) -> Option<Result<Value>> {
        let (note, _) = self.call.as_ref()?.left().filter(|(_, age)| *age <= self.began.elapsed())?;
        let Finished { result, delivered } = serde_json::from_str(note).ok()?;
        let wrote = result.as_ref().err().is_none_or(|error| error.code.may_have_written());
        (wrote && !(allows_duplicate && delivered)).then(|| result.map(crate::present::as_repeat))
    }

    /// Takes a plan's claims, and says whether another write may have used them since `planned`.
    pub async fn claim(
        &mut self,
        store: &dyn ClaimStore,
        session: &Session,
        claim: Claim,
        planned: Instant,
    ) -> Result<bool> {
        self.planned = planned;
        if let Some(content) = claim.content {
            let key = Digest::of([session.identity().await?.key.0, content.0]);
            self.content = Some(store.take(key, session.time_left()).await.ok_or_else(twin_under_way)?);
        }
        if let Some(record) = claim.record {
            let busy = || Code::Conflict.error("Another write to this record is still under way. Nothing was written.");
            let key = Digest::of([session.instance().as_str(), &record]);
            self.record = Some(store.take(key, session.time_left()).await.ok_or_else(busy)?);
        }
        let mut notes = self.content.iter().chain(&self.record).filter_map(|held| held.left());
        Ok(notes.any(|(_, age)| age <= planned.elapsed()))
    }

    /// Refuses to send what an equal write, whose outcome is unknown and which was not found, may yet store.
    pub fn require_landed(&self) -> Result<()> {
        let Some((UNSETTLED, age)) = self.content.as_ref().and_then(|held| held.left()) else { return Ok(()) };
        if age >= self.landing_time {
            return Ok(());
        }
        let wait = (self.landing_time - age).as_secs() + 1;
        let why = format!(
            "An equal write was sent {} seconds ago. It has not appeared, but the instance may still store it, so it \
             was not sent again. Repeat this call in {wait} seconds.",
            age.as_secs()
        );
        Err(Code::OutcomeUnknown.error(why).with("retry_after", wait))
    }

    /// Call this before sending, so that a write which never reports back counts as unknown.
    pub async fn start(&mut self) {
        if let Some(held) = &mut self.content {
            held.leave(UNSETTLED.into(), self.call_timeout + self.landing_time).await;
        }
    }

    pub async fn finish(mut self, result: &Result<Value>, delivered: bool) {
        let is_unknown = result.as_ref().is_err_and(|error| error.code == Code::OutcomeUnknown);
        if let Some(held) = &mut self.content {
            let note = if is_unknown { UNSETTLED } else { SETTLED };
            held.leave(note.into(), self.call_timeout.max(self.landing_time)).await;
        }
        if let Some(held) = &mut self.record {
            held.leave(SETTLED.into(), self.call_timeout).await;
        }
        if let Some(held) = &mut self.call {
            let finished = Finished { result: result.clone(), delivered };
            held.leave(serde_json::to_string(&finished).unwrap_or_default(), HANDOVER).await;
        }
    }

    pub fn for_records(&self, store: Arc<dyn ClaimStore>) -> RecordTurns {
        RecordTurns { store, planned: self.planned, call_timeout: self.call_timeout, landing_time: self.landing_time }
    }
}

/// The turns of the records of a write to many. Each holds its claims only while it is written, so two such writes
/// cannot wait for each other.
pub(super) struct RecordTurns {
    store: Arc<dyn ClaimStore>,
    planned: Instant,
    call_timeout: Duration,
    landing_time: Duration,
}

#[async_trait]
impl Turns for RecordTurns {
    async fn in_turn(&self, action: Action, version: Option<Version>, writer: Writer) -> Result<Outcome<Object>> {
        let Self { planned, call_timeout, landing_time, .. } = *self;
        let began = Instant::now();
        let mut turn = Turn { began, planned, call: None, content: None, record: None, call_timeout, landing_time };
        if turn.claim(&*self.store, &writer, action.claim(), planned).await? {
            // That other write may have failed, or have ended just before the plan was made.
            writer.restart_deadline();
            let reached_first =
                || Code::Conflict.error("Another write reached this record first, so it was left as it is.");
            if !version.ok_or_else(reached_first)?.is_current(&writer).await? {
                return Err(reached_first());
            }
        }
        turn.require_landed()?;
        turn.start().await;
        writer.restart_deadline();
        let result = writer.carry_out(|writer| action.carry_out(writer)).await;
        turn.finish(&result.as_ref().map(|_| Value::Null).map_err(Error::clone), true).await;
        result
    }
}

fn twin_under_way() -> Error {
    Code::OutcomeUnknown
        .error("An equal call is still under way, so this one sent nothing. Repeat it to learn the outcome.")
}
