//! The one way to write: look for an earlier one, send, read back, compare.
//!
//! Once a request may have been accepted, the only ends are an [`Outcome`], `E_OUTCOME_UNKNOWN` and
//! `E_COMMAND_FAILED`. Every other error promises that nothing was written.

use super::{Comparison, Outcome, Sender, Status, Writer};
use crate::digest::Digest;
use crate::error::{Cause, Code, Error, Result};
use crate::session::Session;
use crate::upstream::Failure;

/// One change to an instance, worked out but not made.
pub trait Write: Send + Sync {
    /// What the instance answers.
    type Answer: Send;
    /// The evidence that the write stands: the record, or the job's result.
    type Stored: Send;

    /// What to tell a caller whose write may or may not stand.
    const IF_UNKNOWN: &'static str = "Read the record before trying again.";

    fn claim(&self) -> Claim;

    /// What preparing the write found of an equal one. Equal means exactly equal.
    fn earlier(&self) -> Earlier<Self::Stored>;

    /// Sends the write, once.
    fn send(&self, sender: &Sender) -> impl Future<Output = Result<Self::Answer, Failure>> + Send;

    /// Finds the evidence, which may be in the answer. Without an `answer`, it must show that this very write arrived.
    fn read_back(
        &self,
        session: &Session,
        answer: Option<Self::Answer>,
    ) -> impl Future<Output = Result<Option<Self::Stored>>> + Send;

    /// Only this step may allow for how the instance stores a value.
    fn compare(&self, stored: &Self::Stored) -> Verdict;
}

/// What a write must have to itself while it runs.
#[derive(Debug, Clone, Default)]
pub struct Claim {
    /// Equal for writes that would double each other. Absent where a second one is harmless or wanted.
    pub content: Option<Digest>,
    /// The sys_id of the record that it changes.
    pub record: Option<String>,
}

pub enum Earlier<T> {
    None,
    /// The search could not run.
    Unknown,
    Found {
        stored: T,
        /// Tells the caller why nothing is written.
        why: &'static str,
    },
}

pub enum Verdict {
    Applied(Comparison),
    /// It is under way, and this says how to learn the end.
    Pending(String),
    /// The script or job ran, and failed.
    Failed(Error),
    /// The instance is as it was.
    NotApplied(Error),
}

/// The outcome of a write that need not be sent, since an equal one stands.
pub fn repeat<W: Write>(write: &W) -> Option<Outcome<W::Stored>> {
    let Earlier::Found { stored, why } = write.earlier() else { return None };
    Some(repeated(write, stored, why))
}

fn repeated<W: Write>(write: &W, stored: W::Stored, why: &str) -> Outcome<W::Stored> {
    let comparison = match write.compare(&stored) {
        Verdict::Applied(comparison) => comparison,
        _ => Comparison::default(),
    };
    found_earlier(comparison, stored, why)
}

/// The outcome of work of several steps whose end is already reached.
pub fn found_earlier<T>(mut comparison: Comparison, stored: T, why: &str) -> Outcome<T> {
    comparison.also_changed.clear();
    Outcome { status: Status::AlreadyDone, comparison, remark: Some(why.into()), stored }
}

pub async fn run<W: Write>(writer: &Writer, write: &W) -> Result<Outcome<W::Stored>> {
    let searched = match write.earlier() {
        Earlier::Found { stored, why } => return Ok(repeated(write, stored, why)),
        Earlier::None => true,
        Earlier::Unknown => false,
    };
    let result = send_and_check(writer, write).await;
    if result.as_ref().err().is_none_or(|error| error.code.may_have_written()) {
        writer.mark_written();
    }
    let mut outcome = result?;
    if !searched {
        outcome.comparison.unchecked.push("whether an equal write was made shortly before".into());
    }
    Ok(outcome)
}

async fn send_and_check<W: Write>(writer: &Writer, write: &W) -> Result<Outcome<W::Stored>> {
    let sender = Sender::new(writer);
    let (answer, lost) = match write.send(&sender).await {
        Ok(answer) => (Some(answer), None),
        Err(failure) if failure.error.code == Code::Staged => return Err(failure.error),
        Err(failure) if failure.may_have_run || sender.has_written() => (None, Some(failure.error)),
        // A twin that got there first looks like any other failed insert.
        Err(failure) if failure.error.cause == Cause::InsertFailed => {
            let twin = write.read_back(writer, None).await.ok().flatten().ok_or(failure.error)?;
            return Ok(repeated(write, twin, "An equal call has just written this, so nothing was written again."));
        }
        Err(failure) => return Err(failure.error),
    };
    writer.allow_one_more_read();
    let unknown = |cause: &Error| outcome_unknown(W::IF_UNKNOWN, cause);
    let stored = match (write.read_back(writer, answer).await, &lost) {
        (Ok(Some(stored)), _) => stored,
        (_, Some(cause)) => return Err(unknown(cause)),
        (Err(cause), None) => return Err(unknown(&cause)),
        (Ok(None), None) => {
            return Err(unknown(
                &Code::NotFound.error("The instance accepted it, but shows you nothing that it stored."),
            ));
        }
    };
    match (write.compare(&stored), lost) {
        // A request whose reply was lost may still land.
        (Verdict::NotApplied(_), Some(cause)) => Err(unknown(&cause)),
        (verdict, _) => conclude(verdict, stored),
    }
}

/// Reads back and compares an action that changes no record, and so was taken without a gate.
pub async fn observe<W: Write>(session: &Session, write: &W, answer: W::Answer) -> Result<Outcome<W::Stored>> {
    let stored = write.read_back(session, Some(answer)).await?;
    let stored = stored.ok_or_else(|| Code::NotFound.error("The instance shows you no result of it."))?;
    conclude(write.compare(&stored), stored)
}

/// The outcome of a call that only asks the user to do something.
pub fn left_to_user<T>(next: &str, stored: T) -> Outcome<T> {
    Outcome::pending(next.into(), stored)
}

pub(super) fn conclude<T>(verdict: Verdict, stored: T) -> Result<Outcome<T>> {
    match verdict {
        Verdict::Applied(comparison) => Ok(Outcome::applied(comparison, stored)),
        Verdict::Pending(next) => Ok(Outcome::pending(next, stored)),
        Verdict::Failed(mut error) => {
            error.code = Code::CommandFailed;
            Err(error)
        }
        Verdict::NotApplied(error) => Err(error),
    }
}

pub(super) fn outcome_unknown(advice: &str, cause: &Error) -> Error {
    let why = format!("The write was sent, but whether it took effect is unknown. {advice} Cause: {}", cause.message);
    Code::OutcomeUnknown.error(why)
}
