//! A write that has been worked out but not made. Dispatch shows it or carries it out.

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::Value;
use servicenow::error::{Code, Result};
use servicenow::write::{self, Claim, Outcome, Write, Writer};

use super::Output;
use super::shared::many::{Each, Version};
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

impl Plan {
    /// For a table that is known to hold only data, even where the instance does not describe it.
    pub fn of_data(self) -> Self {
        Self { classes: vec![Class::Write], ..self }
    }

    /// Changes what the result shows.
    pub fn showing(self, change: impl FnOnce(&mut Object) + Send + 'static) -> Self {
        let changed = |mut shown: Object| {
            change(&mut shown);
            shown
        };
        let action = match self.action {
            Action::AlreadyDone(earlier) => Action::AlreadyDone(earlier.map(changed)),
            action => Action::steps(action.claim(), async |writer| Ok(action.carry_out(writer).await?.map(changed))),
        };
        Self { action, ..self }
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        if let Value::Array(warnings) = self.preview.entry("warnings").or_insert(Value::Array(Vec::new())) {
            warnings.push(warning.into().into());
        }
    }
}

type Work = Box<dyn FnOnce(Writer) -> BoxFuture<'static, Result<Outcome<Object>>> + Send>;

/// What a plan does. Its outcome carries what the tool shows of the stored result.
pub enum Action {
    Run {
        claim: Claim,
        work: Work,
    },
    /// The instance is already as asked.
    AlreadyDone(Outcome<Object>),
    /// A write to many records, each of which takes its own claims when its time comes.
    Each(Box<Each>),
}

/// Carries out one record's write once no other write is under way there. Dispatch, which has the claims, does that.
#[async_trait]
pub trait Turns: Send + Sync {
    /// `version` is the record as the plan read it, and absent for a new one.
    async fn in_turn(&self, action: Action, version: Option<Version>, writer: Writer) -> Result<Outcome<Object>>;
}

impl Action {
    /// One write. `show` makes the tool's part of the result from what was stored.
    pub fn new<W: Write + 'static>(write: W, show: impl FnOnce(&W, W::Stored) -> Object + Send + 'static) -> Self {
        match write::repeat(&write) {
            Some(earlier) => Self::AlreadyDone(earlier.map(|stored| show(&write, stored))),
            None => Self::steps(write.claim(), async move |writer| {
                Ok(write::run(&writer, &write).await?.map(|stored| show(&write, stored)))
            }),
        }
    }

    /// Several writes, or one with reads around it.
    pub fn steps<F: Future<Output = Result<Outcome<Object>>> + Send + 'static>(
        claim: Claim,
        work: impl FnOnce(Writer) -> F + Send + 'static,
    ) -> Self {
        Self::Run { claim, work: Box::new(|writer| Box::pin(work(writer))) }
    }

    pub fn claim(&self) -> Claim {
        match self {
            Self::Run { claim, .. } => claim.clone(),
            Self::AlreadyDone(_) | Self::Each(_) => Claim::default(),
        }
    }

    pub async fn carry_out(self, writer: Writer) -> Result<Outcome<Object>> {
        match self {
            Self::Run { work, .. } => work(writer).await,
            Self::AlreadyDone(earlier) => Ok(earlier),
            Self::Each(_) => Err(Code::Internal.error("A write to many records cannot be a step of another write.")),
        }
    }

    /// Carries out the whole of a call.
    pub async fn carry_out_in(self, writer: Writer, turns: &dyn Turns) -> Result<Outcome<Object>> {
        match self {
            Self::Each(each) => each.carry_out(writer, turns).await,
            single => writer.carry_out(|writer| single.carry_out(writer)).await,
        }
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

/// The outcome of something that needs no gate, such as a job that an earlier call started.
impl From<Outcome<Object>> for Step {
    fn from(outcome: Outcome<Object>) -> Self {
        Self::Answer(crate::present::outcome(outcome).into())
    }
}
