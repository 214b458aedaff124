//! Asks a person through the client, by elicitation.
//!
//! Older revisions ask in the middle of the call, which needs a lasting connection. From 2026-07-28 the call ends with
//! the question and a sealed state, and the client repeats it with the answer, to any replica.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema, InputRequest,
    InputRequiredResult, InputResponses, ProtocolVersion,
};
use serde::Deserialize;
use servicenow::digest::Digest;

use super::handler::{Context, speaks};
use crate::dispatch::{Asker, ClaimStore, Decision, Question};
use crate::seal::{KeyRing, Sealer};

const LIFE: Duration = Duration::from_secs(120);
const FIELD: &str = "approve";

pub(super) struct Approvals {
    states: Sealer,
    /// Holds a note for each state that has been honoured.
    claims: Arc<dyn ClaimStore>,
}

impl Approvals {
    pub fn new(keys: &KeyRing, claims: Arc<dyn ClaimStore>) -> Self {
        Self { states: keys.sealer("approval", ""), claims }
    }

    /// Whether `state` was issued for this very question, is still fresh and is used for the first time.
    async fn spend(&self, state: &str, binding: &str) -> bool {
        if self.states.open::<String>(state).is_none_or(|sealed| sealed != binding) {
            return false;
        }
        let claim = self.claims.take(Digest::of(["approval", state]), Duration::ZERO).await;
        let Some(mut claim) = claim.filter(|claim| claim.left().is_none()) else { return false };
        claim.leave("used".into(), LIFE).await;
        true
    }
}

/// The [`Asker`] of one call.
pub(super) struct Elicitation<'a> {
    context: &'a Context,
    approvals: Option<&'a Approvals>,
    connected: bool,
    answer: Option<(String, InputResponses)>,
    question: Mutex<Option<InputRequiredResult>>,
}

impl<'a> Elicitation<'a> {
    pub fn new(
        context: &'a Context,
        approvals: Option<&'a Approvals>,
        connected: bool,
        answer: Option<(String, InputResponses)>,
    ) -> Self {
        Self { context, approvals, connected, answer, question: Mutex::default() }
    }

    /// The question that the call must end with, if there is one.
    pub fn into_question(self) -> Option<InputRequiredResult> {
        self.question.into_inner()
    }

    async fn ask_by_repeat(&self, approvals: &Approvals, question: Question) -> Decision {
        let binding = question.binding.hex(32);
        if let Some((state, responses)) = &self.answer
            && let Some(Ok(answer)) = responses.get(FIELD).map(ElicitResult::deserialize)
            && (decision(&answer) == Decision::No || approvals.spend(state, &binding).await)
        {
            return if decision(&answer) == Decision::Yes { Decision::YesAlready } else { Decision::No };
        }
        let requests = [(FIELD.into(), InputRequest::Elicitation(ElicitRequest::new(form(question.text))))];
        let state = approvals.states.seal(&binding, LIFE);
        *self.question.lock() = Some(InputRequiredResult::new(Some(requests.into()), Some(state)));
        Decision::Pending
    }
}

#[async_trait]
impl Asker for Elicitation<'_> {
    async fn ask(&self, question: Question) -> Decision {
        let cannot = |why: &str| Decision::CannotAsk(why.into());
        let repeats = speaks(self.context, &ProtocolVersion::V_2026_07_28);
        if !repeats && !self.connected {
            return cannot("over HTTP only a client that speaks MCP 2026-07-28 can be asked");
        }
        let elicitation = self.context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        if !elicitation.is_some_and(|elicitation| elicitation.supports_form()) {
            return cannot("this client does not offer elicitation");
        }
        match self.approvals {
            None => cannot("the gateway has no SNOWGATE_KEYS"),
            Some(approvals) if repeats => self.ask_by_repeat(approvals, question).await,
            Some(_) => match self.context.peer.create_elicitation(form(question.text)).await {
                Ok(answer) => decision(&answer),
                Err(_) => cannot("the client failed to show the question"),
            },
        }
    }
}

/// The form has a box to tick, since a client may accept an empty one without showing it.
fn form(message: String) -> ElicitRequestParams {
    let schema =
        ElicitationSchema::builder().required_bool_property(FIELD, |field| field.title("Approve and run this"));
    ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema: schema.build_unchecked() }
}

fn decision(answer: &ElicitResult) -> Decision {
    let ticked = answer.content.as_ref().is_some_and(|content| content[FIELD] == true);
    if answer.action == ElicitationAction::Accept && ticked { Decision::Yes } else { Decision::No }
}
