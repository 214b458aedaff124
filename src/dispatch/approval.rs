//! Asking a person before a write. Each interface supplies its own way to ask.

use async_trait::async_trait;
use servicenow::digest::Digest;
use servicenow::error::{Code, Result};

#[derive(Debug, Clone)]
pub struct Question {
    /// Says what will run, where and as whom, in full.
    pub text: String,
    /// Covers instance, user, tool, arguments and plan. An answer holds for this digest alone.
    pub binding: Digest,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    Yes,
    /// The yes came with the call, so no time has passed since the plan was made.
    YesAlready,
    No,
    /// The question goes back to the client, which repeats the call with the answer.
    Pending,
    /// Says why nobody can be asked.
    CannotAsk(String),
}

#[async_trait]
pub trait Asker: Send + Sync {
    async fn ask(&self, question: Question) -> Decision;
}

/// Says whether the call had to wait for the answer.
pub(super) async fn obtain(asker: Option<&dyn Asker>, question: Question) -> Result<bool> {
    let decision = match asker {
        Some(asker) => asker.ask(question).await,
        None => Decision::CannotAsk("this client offers no way to ask".into()),
    };
    match decision {
        Decision::Yes => Ok(true),
        Decision::YesAlready => Ok(false),
        Decision::No => {
            Err(Code::UserRejected.error("The user declined, and nothing was written. Do not try again unasked."))
        }
        Decision::Pending => {
            Err(Code::ApprovalPending.error("The user must approve this call. Nothing was written yet."))
        }
        Decision::CannotAsk(why) => Err(Code::Disabled.error(format!(
            "This call needs a person's approval, but {why}. Nothing was written. Use a client that supports \
             elicitation, or the snowgate command at a terminal."
        ))),
    }
}
