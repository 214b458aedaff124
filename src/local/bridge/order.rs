//! The words of SN Utils' Agent API, which we use whether the host is this process or another.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use servicenow::error::Code;
use servicenow::text::brief;
use servicenow::upstream::Failure;

/// A 50 MiB attachment is one frame of base64.
pub const MAX_FRAME_BYTES: usize = 100 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub command: String,
    #[serde(default)]
    pub params: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// Our addition, which only our own hosts are sent.
    #[serde(default, rename = "snowgate", skip_serializing_if = "Option::is_none")]
    pub own: Option<Own>,
}

/// Marks an order that has passed Snowgate's gates in the process that sent it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Own {
    /// Those gates want a person's yes.
    pub review: bool,
    pub timeout: Duration,
}

impl Order {
    pub fn new(command: &str, params: Value) -> Self {
        Self { command: command.into(), params, instance: None, own: None }
    }

    /// Not counting a review.
    pub fn timeout(&self) -> Duration {
        self.own.map_or(Duration::from_secs(70), |own| own.timeout)
    }
}

/// A failure, by the Agent API's open set of codes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BridgeError {
    pub code: String,
    #[serde(rename = "error")]
    pub message: String,
    /// May hold `status`, `detail`, `notStarted` and `reviewed`.
    #[serde(default)]
    pub details: Box<Value>,
}

/// Codes that prove by themselves that nothing ran.
const REFUSALS: [&str; 16] = [
    "E_CONFIRM_REQUIRED",
    "E_DISABLED",
    "E_INSTANCE_NOT_FOUND",
    "E_INSTANCE_REQUIRED",
    "E_INVALID_PARAMS",
    "E_INVALID_REQUEST",
    "E_NO_FORM",
    "E_NO_TAB",
    "E_NOT_FOUND",
    "E_PAUSED",
    "E_PRO_REQUIRED",
    "E_REVIEW_UNAVAILABLE",
    "E_SCREENSHOT_PERMISSION",
    "E_UNAUTHORIZED",
    "E_UNKNOWN_COMMAND",
    "E_USER_REJECTED",
];

impl BridgeError {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), details: Box::new(json!({})) }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("E_INVALID_PARAMS", message)
    }

    /// Reads a tab's frame or a host's reply. `fallback` is for one without a code.
    pub fn of(reply: &Value, fallback: &str) -> Self {
        let error = &reply["error"];
        let message = error.as_str().or(error["message"].as_str()).unwrap_or("The helper tab gave no reason.");
        let mut fault = Self::new(reply["code"].as_str().unwrap_or(fallback), message);
        for key in ["status", "detail", "notStarted", "reviewed", "reviewId", "userFeedback", "tabId"] {
            let places = [&reply["details"][key], &error[key], &reply[key]];
            if let Some(value) =
                places.into_iter().find(|value| !value.is_null() && (key != "status" || value.is_u64()))
            {
                fault.details[key] = value.clone();
            }
        }
        fault
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.details[key] = value.into();
        self
    }

    pub fn not_started(self) -> Self {
        self.with("notStarted", true)
    }

    /// The instance's HTTP status.
    pub fn status(&self) -> Option<u16> {
        self.details["status"].as_u64().and_then(|status| status.try_into().ok())
    }

    pub fn may_have_run(&self) -> bool {
        let refused =
            REFUSALS.contains(&self.code.as_str()) || self.status().is_some_and(|it| (400..500).contains(&it));
        !self.details["notStarted"].as_bool().unwrap_or(refused)
    }

    /// Whether the tab or the host went away, and may be back in a moment.
    pub fn is_outage(&self) -> bool {
        let codes = ["E_BROWSER_DISCONNECTED", "E_SERVER_STOPPED", "E_SERVER_NOT_RUNNING", "E_BRIDGE_UNREACHABLE"];
        codes.contains(&self.code.as_str())
    }
}

impl From<BridgeError> for Failure {
    fn from(fault: BridgeError) -> Self {
        let said = brief(&fault.message, 600);
        let detail =
            |key: &str| fault.details[key].as_str().map(|text| format!(" {}", brief(text, 1000))).unwrap_or_default();
        let (code, advice) = match fault.code.as_str() {
            _ if fault.is_outage() => {
                (Code::BrowserDisconnected, " Open the instance in the browser and type /token.".into())
            }
            "E_INSTANCE_NOT_FOUND" | "E_INSTANCE_REQUIRED" | "E_UNAUTHORIZED" | "E_TOKEN_EXPIRED" => {
                (Code::BrowserDisconnected, " Sign in to the instance in the browser and type /token.".into())
            }
            "E_USER_REJECTED" => (Code::UserRejected, format!("{} Do not try again unasked.", detail("userFeedback"))),
            "E_PAUSED" => (Code::Disabled, " Only the user can resume agents, in the helper tab.".into()),
            "E_DISABLED" | "E_PRO_REQUIRED" | "E_REVIEW_UNAVAILABLE" | "E_UNKNOWN_COMMAND" => {
                (Code::Disabled, String::new())
            }
            "E_SCREENSHOT_PERMISSION" => {
                (Code::Disabled, " Ask the user to click the SN Utils icon on that page, then try again.".into())
            }
            "E_NO_FORM" | "E_NO_TAB" => (Code::NotFound, " Open the record's form with navigate first.".into()),
            "E_STAGED" => (Code::Staged, String::new()),
            "E_TIMEOUT" => (Code::Timeout, String::new()),
            "E_NOT_FOUND" if fault.details["reviewed"] != true => (Code::NotFound, String::new()),
            "E_INVALID_PARAMS" => (Code::InvalidParams, String::new()),
            _ => (Code::CommandFailed, detail("detail")),
        };
        let error = code.error(format!("{}.{advice}", said.trim_end_matches('.')));
        let error = fault.status().into_iter().fold(error, |error, status| error.with("status", status));
        Self { error, may_have_run: fault.may_have_run() }
    }
}
