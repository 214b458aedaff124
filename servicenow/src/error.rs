//! The one error that a call can end in, sorted by what the caller should do next.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Object;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident = $text:literal,)*) => {
        /// The public error codes.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Code { $($(#[$doc])* #[serde(rename = $text)] $name,)* }

        impl Code {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }
        }
    };
}

codes! {
    InvalidParams = "E_INVALID_PARAMS",
    NotFound = "E_NOT_FOUND",
    MultipleMatches = "E_MULTIPLE_MATCHES",
    Acl = "E_ACL",
    /// A data policy or business rule of the instance stopped the write.
    Refused = "E_REFUSED",
    Conflict = "E_CONFLICT",
    /// The instance answered, but had dropped part of the query.
    QueryIgnored = "E_QUERY_IGNORED",
    TooLarge = "E_TOO_LARGE",
    RateLimited = "E_RATE_LIMITED",
    Unavailable = "E_UNAVAILABLE",
    Timeout = "E_TIMEOUT",
    OutcomeUnknown = "E_OUTCOME_UNKNOWN",
    Disabled = "E_DISABLED",
    UserRejected = "E_USER_REJECTED",
    CommandFailed = "E_COMMAND_FAILED",
    BrowserDisconnected = "E_BROWSER_DISCONNECTED",
    /// The token is dead. Over HTTP this becomes a 401, so it is never returned once a write was accepted.
    Unauthorized = "E_UNAUTHORIZED",
    /// Over MCP this is a protocol error, not a tool error.
    UnknownTool = "E_UNKNOWN_TOOL",
    /// A person was asked, and the answer comes with a repeat of the call.
    ApprovalPending = "E_APPROVAL_PENDING",
    /// An editor holds the write until the user lets it go. The write driver reports that as `pending`, not as a
    /// failure.
    Staged = "E_STAGED",
    Internal = "E_INTERNAL",
}

impl Code {
    /// Every other code promises that nothing was written.
    pub fn may_have_written(self) -> bool {
        matches!(self, Self::OutcomeUnknown | Self::CommandFailed)
    }

    pub fn error(self, message: impl Into<String>) -> Error {
        Error {
            code: self,
            message: message.into(),
            details: Box::default(),
            cause: Cause::Other,
            rests_on_schema: false,
        }
    }
}

/// What code may act on beyond the public [`Code`], so that nothing depends on a message's words.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Cause {
    #[default]
    Other,
    Hibernating,
    /// The reply came from something in front of the instance, such as a load balancer.
    Intermediary,
    /// The database refused an insert, as it does when the sys_id is taken.
    InsertFailed,
    /// A data policy wants the fields with these labels.
    MandatoryFields(Vec<String>),
}

#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
#[error("{}: {message}", code.as_str())]
pub struct Error {
    pub code: Code,
    /// Names the cause and the next step. It may quote ticket text, so it is never logged.
    pub message: String,
    #[serde(flatten)]
    details: Box<Object>,
    #[serde(skip)]
    pub cause: Cause,
    /// A newer schema might allow what was refused.
    #[serde(skip)]
    pub rests_on_schema: bool,
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Code::InvalidParams.error(message)
    }

    /// Refuses a field or choice that the schema lacks. Dispatch tries again if that schema came from the cache.
    pub fn not_in_schema(message: impl Into<String>) -> Self {
        Self { rests_on_schema: true, ..Self::invalid(message) }
    }

    /// Adds a machine-readable key beside `code` and `message`.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.details.insert(key.into(), value.into());
        self
    }

    pub fn detail(&self, key: &str) -> Option<&Value> {
        self.details.get(key)
    }

    pub fn details_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.details.values_mut()
    }

    /// Says which argument or field the error is about.
    pub fn about(mut self, subject: &str) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// Whether the instance closed this table or API to the caller, or does not have it.
    pub fn is_denial(&self) -> bool {
        matches!(self.code, Code::Acl | Code::NotFound | Code::InvalidParams)
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }
}

/// For what a call can do without: where the instance denies it to this user, there is none of it.
pub fn none_if_denied<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.is_denial() => Ok(T::default()),
        outcome => outcome,
    }
}
