//! A call to a tool that can write: preview it, or pass its gates and carry it out.

use std::sync::Arc;

use serde_json::{Value, json};
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::upstream::Upstream;
use servicenow::write::Writer;
use tracing::Instrument;

use super::{Asker, Audit, Dispatcher, Question, View, approval, arguments, run};
use crate::Object;
use crate::gates::{Class, Gate};
use crate::present::visible;
use crate::tools::{Action, Context, Output, Plan, Step, Tool};

/// An answer this quick came with the call, so the plan that it is bound to was read just now.
const ANSWER_AT_HAND: std::time::Duration = std::time::Duration::from_millis(50);

/// The arguments that dispatch keeps from the tool.
struct Controls {
    confirm: bool,
    check: bool,
    preview_id: Option<String>,
}

impl Controls {
    fn take(arguments: &mut Object) -> Self {
        let mut flag = |name: &str| arguments.shift_remove(name).is_some_and(|value| value == true);
        let (confirm, check) = (flag("confirm"), flag("check"));
        let preview_id = arguments.shift_remove("preview_id").and_then(|id| id.as_str().map(|id| id.trim().into()));
        Self { confirm, check, preview_id }
    }
}

pub(super) struct Attempt<'a> {
    pub dispatcher: &'a Dispatcher,
    pub tool: &'static Tool,
    pub context: Context,
    pub upstream: Arc<dyn Upstream>,
    pub view: View,
    pub asker: Option<&'a dyn Asker>,
}

enum Prepared {
    Finished(Output),
    Cleared(Action),
}

impl Attempt<'_> {
    pub async fn make(self, given: Object, writer: Writer) -> Result<Output> {
        let mut audit = Audit::new(self.tool.name, &self.context, !arguments::confirms(&given));
        let work = match self.prepare(given, &mut audit).await {
            Ok(Prepared::Cleared(Action::Run(work))) => work,
            Ok(Prepared::Cleared(Action::AlreadyDone(json))) => {
                audit.finish(Ok(&json));
                return Ok(json.into());
            }
            Ok(Prepared::Finished(output)) => {
                audit.void = true;
                return Ok(output);
            }
            Err(error) => {
                audit.void |= error.code == Code::ApprovalPending;
                audit.finish(Err(&error));
                return Err(error);
            }
        };
        self.context.restart_deadline();
        // A task of its own, so that the write finishes and is audited even if the client goes away.
        let task = async move {
            let result = writer.carry_out(work).await.or_else(|error| match error.code {
                Code::Staged => Ok(json!({"status": "pending", "next": error.message})),
                _ => Err(error),
            });
            audit.finish(result.as_ref());
            result
        };
        let stopped =
            |_| Code::OutcomeUnknown.error("The write stopped unexpectedly. Read the record before trying again.");
        self.dispatcher.writes.spawn(task.in_current_span()).await.map_err(stopped)?.map(Output::from)
    }

    async fn prepare(&self, given: Object, audit: &mut Audit) -> Result<Prepared> {
        let policy = &self.dispatcher.policy;
        policy.offers(self.tool, self.view).inspect_err(|_| audit.gate = "off")?;
        let mut arguments = arguments::read(self.tool.signature(), given)?;
        let controls = Controls::take(&mut arguments);
        let arguments = Value::Object(arguments);
        let call_id = Digest::of_json(json!([self.context.instance().as_str(), self.tool.name, arguments])).hex(6);

        if !controls.confirm
            && !controls.check
            && let Some(sketch) = self.tool.sketch(&arguments, self.context.site())
        {
            return Ok(Prepared::Finished(preview(sketch?, call_id)));
        }
        let seen = controls.preview_id.as_deref().filter(|_| controls.confirm);
        if seen.is_some_and(|id| id.split('-').next() != Some(&call_id)) {
            return Err(conflict("The arguments or the instance differ from those of the preview"));
        }

        let plan = match run(self.tool, &self.context, &arguments).await? {
            Step::Answer(output) => return Ok(Prepared::Finished(output)),
            Step::Plan(plan) => *plan,
        };
        audit.target = plan.target.clone();
        let gate = policy.gate(&plan.classes, self.view).inspect_err(|_| audit.gate = "off")?;
        let plan_id = format!("{call_id}-{}", digest(&plan).hex(6));
        if !controls.confirm {
            let mut shown = plan.preview;
            if let Action::AlreadyDone(earlier) = plan.action {
                shown.insert("already_done".into(), earlier["record"].clone());
            }
            return Ok(Prepared::Finished(preview(shown, plan_id)));
        }
        audit.gate = gate.name();
        // A repeat of a confirmed call finds its own earlier write, which is no conflict.
        if matches!(plan.action, Action::AlreadyDone(_)) {
            return Ok(Prepared::Cleared(plan.action));
        }
        if seen.is_some_and(|id| id != plan_id && id != call_id) {
            return Err(conflict("What the preview read has changed since"));
        }
        if plan.classes.contains(&Class::Deploy) && seen != Some(&plan_id) {
            return Err(Error::invalid(
                "This call needs the preview_id of its preview. Call it without confirm first.",
            ));
        }
        let reviewed = self.upstream.clear(gate.clearance(&plan.classes)).await;
        if gate == Gate::Auto || reviewed {
            return Ok(Prepared::Cleared(plan.action));
        }
        audit.gate = "not_approved";
        let approved = self.approve(plan, &arguments, &call_id).await?;
        audit.gate = "approved";
        Ok(Prepared::Cleared(approved))
    }

    async fn approve(&self, plan: Plan, arguments: &Value, call_id: &str) -> Result<Action> {
        let (shown, instance) = (digest(&plan), self.context.instance());
        let identity = self.context.identity().await?;
        let user = identity.user.as_ref().map_or("you", |user| &user.user_name);
        let text = format!("Run {} on {instance} as {user}?\n\n{}", self.tool.name, describe(&plan.preview, 0));
        let call = Digest::of_json(json!([call_id, arguments]));
        let asked = std::time::Instant::now();
        approval::obtain(self.asker, Question { text, binding: Digest::of([identity.key.0, call.0, shown.0]) }).await?;
        if asked.elapsed() < ANSWER_AT_HAND {
            return Ok(plan.action);
        }
        // The instance may have moved on while the person was reading.
        self.context.restart_deadline();
        match run(self.tool, &self.context, arguments).await? {
            Step::Plan(again) if digest(&again) == shown => Ok(again.action),
            _ => Err(conflict("What was approved has changed since")),
        }
    }
}

fn digest(plan: &Plan) -> Digest {
    Digest::of_json(json!([plan.preview, plan.basis]))
}

fn conflict(why: &str) -> Error {
    Code::Conflict.error(format!("{why}, so nothing was written. Preview the call again."))
}

fn preview(shown: Object, id: String) -> Output {
    let mut json = Object::from_iter([("status".into(), "preview".into())]);
    json.extend(shown);
    json.insert("preview_id".into(), id.into());
    json.insert("next".into(), "Nothing was written. To write, repeat the call with confirm: true.".into());
    json.into()
}

/// A preview as indented lines.
fn describe(preview: &Object, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let entry = |(key, value): (&String, &Value)| {
        let key = visible(key);
        match value {
            Value::Object(inner) => format!("{indent}{key}:\n{}", describe(inner, depth + 1)),
            Value::String(text) if text.contains('\n') => {
                let lines: String = text.lines().map(|line| format!("{indent}  | {}\n", visible(line))).collect();
                format!("{indent}{key}:\n{lines}")
            }
            Value::String(text) => format!("{indent}{key}: {}\n", visible(text)),
            other => format!("{indent}{key}: {}\n", visible(&other.to_string())),
        }
    };
    preview.iter().map(entry).collect()
}
