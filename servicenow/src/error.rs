//! The one error that a call can end in, sorted by what the caller should do next.

use serde_json::{Value, json};

use crate::Object;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident = $text:literal,)*) => {
        /// The public error codes.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
    /// An editor holds the write until the user lets it go. Dispatch reports that as `pending`, not as a failure.
    Staged = "E_STAGED",
    Internal = "E_INTERNAL",
}

impl Code {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into(), details: None, rests_on_schema: false }
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{}: {message}", code.as_str())]
pub struct Error {
    pub code: Code,
    /// Names the cause and the next step. It may quote ticket text, so it is never logged.
    pub message: String,
    details: Option<Box<Object>>,
    /// A newer schema might allow what was refused.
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
        self.details.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    pub fn detail(&self, key: &str) -> Option<&Value> {
        self.details.as_ref()?.get(key)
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

    pub fn to_json(&self) -> Value {
        let mut error = Object::new();
        error.insert("code".into(), self.code.as_str().into());
        error.insert("message".into(), self.message.as_str().into());
        error.extend(self.details.iter().flat_map(|details| (**details).clone()));
        json!({ "error": error })
    }
}
