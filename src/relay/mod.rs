//! Lets a user's calls to a gateway reach that user's own browser.
//!
//! The helper tab reaches only its own machine, so that machine dials out to the gateway. Only page actions travel, and
//! never a session token. The [`Hub`] is the gateway's end, and `local::relay` the user's.

mod hub;
mod socket;
mod valkey;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use servicenow::error::Code;
use servicenow::upstream::{Failure, PageAction};

pub use self::hub::{Hub, Relayed, who};
pub use self::socket::Arrival;

/// Room for a 15 MB screenshot, and within what Valkey lets a subscriber fall behind.
pub const MAX_MESSAGE_BYTES: usize = 20 << 20;
/// The longest that the helper tab takes over a review: the person's decision and the command's run.
pub const REVIEW_TIME: Duration = Duration::from_secs(300);
const PING_EVERY: Duration = Duration::from_secs(25);
pub(crate) const SILENCE_LIMIT: Duration = Duration::from_secs(80);
pub(crate) const REPLACED: u16 = 4001;

/// The gateway's first message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub instance: String,
    pub user_id: String,
    pub user_name: String,
    /// When this relay first connected. It says so again at each reconnection, and so never displaces a newer one.
    pub since: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PageRequest {
    pub action: PageAction,
    pub timeout: Duration,
}

pub(crate) type Outcome = Result<Value, RelayError>;

/// A [`Failure`] on the wire.
#[derive(Serialize, Deserialize)]
pub(crate) struct RelayError {
    code: Code,
    message: String,
    may_have_run: bool,
}

impl RelayError {
    fn absent() -> Self {
        let message = "Your browser is not connected to this gateway. On its machine, run `snowgate bridge connect` with the \
                       gateway's address.";
        Self { code: Code::BrowserDisconnected, message: message.into(), may_have_run: false }
    }

    fn cut_off() -> Self {
        Self {
            code: Code::BrowserDisconnected,
            message: "The connection to your browser was lost.".into(),
            may_have_run: true,
        }
    }
}

impl From<Failure> for RelayError {
    fn from(Failure { error, may_have_run }: Failure) -> Self {
        Self { code: error.code, message: error.message, may_have_run }
    }
}

impl From<RelayError> for Failure {
    fn from(RelayError { code, message, may_have_run }: RelayError) -> Self {
        // It is the browser's session that has ended, and not the caller's token.
        let code = if code == Code::Unauthorized { Code::BrowserDisconnected } else { code };
        Self { error: code.error(message), may_have_run }
    }
}

/// Runs work on what may be a screenshot's worth of text, without holding up other callers.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Option<T> + Send + 'static) -> Option<T> {
    tokio::task::spawn_blocking(work).await.ok()?
}
