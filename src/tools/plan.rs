//! A write that has been worked out but not made. Dispatch shows it or carries it out.

use futures::future::BoxFuture;
use serde_json::Value;
use servicenow::error::Result;
use servicenow::write::Writer;

use super::Output;
use crate::Object;
use crate::gates::Class;

/// What the audit event says was written. It holds names only, never values.
#[derive(Debug, Clone, Default)]
pub struct Target {
    pub table: String,
    pub record: String,
    pub fields: Vec<String>,
}

pub struct Plan {
    /// The call must pass the gate of each.
    pub classes: Vec<Class>,
    pub target: Target,
    /// Shown to the caller and to an approver. It is part of the `preview_id`, so it must not hold the time of day.
    pub preview: Object,
    /// Whatever else was read that must be unchanged when a `preview_id` comes back.
    pub basis: Value,
    pub action: Action,
}

pub enum Action {
    /// The result has a `status` of `done`, `partial`, `pending` or `already_done`.
    Run(Box<dyn FnOnce(Writer) -> BoxFuture<'static, Result<Value>> + Send>),
    /// The instance is already as asked, and this is the result.
    AlreadyDone(Value),
}

impl Action {
    pub fn run<F: Future<Output = Result<Value>> + Send + 'static>(
        work: impl FnOnce(Writer) -> F + Send + 'static,
    ) -> Self {
        Self::Run(Box::new(|writer| Box::pin(work(writer))))
    }
}

/// What a handler comes back with.
pub enum Step {
    Answer(Output),
    Plan(Box<Plan>),
}

impl From<Plan> for Step {
    fn from(plan: Plan) -> Self {
        Self::Plan(Box::new(plan))
    }
}
