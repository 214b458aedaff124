//! The one path of every call: arguments, gates, preview, approval, audit.

mod access;
mod approval;
mod arguments;
mod audit;
mod call_log;
mod cautions;
mod claims;
mod instructions;
mod local;
mod masked_fields;
mod policy;
mod screen;
mod turn;
mod write;

use std::pin::pin;
use std::sync::Arc;

use serde_json::Value;
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::schema;
use servicenow::session::{Client, Session, User, with_scouts};
use servicenow::text::{quoted, suggestion};
use servicenow::upstream::Upstream;
use tokio_util::task::TaskTracker;

use self::access::Memberships;
pub use self::access::{Access, AccessEntry, Entries};
pub use self::approval::{Asker, Decision, Question};
pub use self::arguments::confirms;
use self::audit::Audit;
use self::call_log::Logging;
pub use self::claims::{ClaimStore, LocalClaims, ValkeyClaims};
pub use self::local::{Connection, Connector, LocalCall, LocalDispatcher};
use self::masked_fields::MaskedFields;
pub use self::policy::{Policy, View};
use self::screen::Screen;
use self::write::Attempt;
use crate::Object;
use crate::present::{self, Cursor, Finished, Format};
use crate::telemetry::CallLog;
use crate::tools::{Audience, Context, Image, Local, Output, Progress, Step, Tool, Toolset};

#[derive(Clone)]
pub struct Dispatcher {
    policy: Policy,
    client: Client,
    claims: Arc<dyn ClaimStore>,
    writes: TaskTracker,
    memberships: Memberships,
    masked_fields: MaskedFields,
    local: Option<Local>,
}

pub struct Call<'a> {
    pub tool: &'a str,
    pub arguments: Object,
    pub view: View,
    pub upstream: Arc<dyn Upstream>,
    pub asker: Option<&'a dyn Asker>,
    pub progress: Option<Progress>,
    pub log: CallLog,
}

/// A result that is ready to send.
#[derive(Debug)]
pub struct Answer {
    pub json: Value,
    /// `json`, serialised.
    pub text: String,
    pub images: Vec<Image>,
    /// For the log, the number of each record of a list that is not given as records.
    listed: Option<Vec<String>>,
}

impl Dispatcher {
    pub fn new(policy: Policy) -> Self {
        let client = Client::for_site(policy.site.clone());
        Self {
            policy,
            client,
            claims: Arc::new(LocalClaims::default()),
            writes: TaskTracker::new(),
            memberships: Memberships::new(),
            masked_fields: MaskedFields::default(),
            local: None,
        }
    }

    /// In place of claims that only this process knows of.
    pub fn with_claims(self, claims: Arc<dyn ClaimStore>) -> Self {
        Self { claims, ..self }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The tools that this view may call, always in the same order.
    pub fn tools(&self, view: View) -> impl Iterator<Item = &'static Tool> {
        self.policy.all_tools().filter(move |tool| self.policy.offers(tool, view).is_ok())
    }

    /// The `[access]` entries that fit a caller, as far as they matter to `call`, or else to a list of tools. The
    /// instance is asked only if its answer could make a difference, and is not remembered.
    pub async fn entries(
        &self,
        credential: Digest,
        claims: &Object,
        call: Option<(&str, &Object)>,
        upstream: impl FnOnce() -> Result<Arc<dyn Upstream>>,
    ) -> Result<Option<Entries>> {
        let access = &self.policy.access;
        if access.entries.is_empty() {
            return Ok(None);
        }
        let find = |name| self.policy.all_tools().find(|tool| tool.name == name);
        if !access.depends_on_instance(claims, call.and_then(|(name, arguments)| Some((find(name)?, arguments)))) {
            return Ok(Some(access.certain(claims)));
        }
        let open = || Ok(self.client.open(upstream()?, self.policy.call_timeout).0);
        Ok(Some(access.fitting(claims, self.memberships.of(credential, access, open).await?)))
    }

    /// The tool of this name, on offer or not. For a wrong name, the error suggests some of those in `view`.
    pub fn find(&self, name: &str, view: View) -> Result<&'static Tool> {
        let found = self.policy.all_tools().find(|tool| tool.name == name);
        found.map_or_else(|| find_tool(name, self.tools(view)), Ok)
    }

    /// Short advice to the assistant on which tool to choose.
    pub fn instructions(&self, view: View) -> String {
        let is_off = |toolset: &Toolset| view.audience.is_some() && !self.policy.toolsets.contains(toolset);
        let off: Vec<_> = Audience::TOOLSETS.into_iter().filter(is_off).collect();
        instructions::write(&self.tools(view).collect::<Vec<_>>(), &off)
    }

    /// Who holds this credential, if that is remembered.
    pub fn known_user(&self, credential: Digest) -> Option<User> {
        self.client.known_identity(credential)?.user.clone()
    }

    /// Waits for every write that has started. Call it before the process ends.
    pub async fn finish_writes(&self) {
        self.writes.close();
        self.writes.wait().await;
    }

    pub async fn call(&self, call: Call<'_>) -> Result<Answer> {
        let tool =
            self.find(call.tool, call.view).map_err(|error| Screen::plain(&self.policy.site.masks).error(error))?;
        self.call_tool(tool, call).await
    }

    async fn call_tool(&self, tool: &'static Tool, call: Call<'_>) -> Result<Answer> {
        let outcome =
            if tool.effect.is_read_only() { self.read(tool, call).await } else { self.write(tool, call).await };
        outcome.map_err(|error| Screen::plain(&self.policy.site.masks).error(error))
    }

    async fn write(&self, tool: &'static Tool, call: Call<'_>) -> Result<Answer> {
        let (session, writer) = self.client.open(call.upstream.clone(), self.policy.call_timeout);
        self.limit_tables(&session, tool, call.view, &call.arguments);
        let is_dry_run = arguments::confirmation(&call.arguments) == Some(false);
        let context = Context { is_dry_run, ..self.context(session, Cursor::none(), call.progress) };
        let logging = Logging::begin(&call.log, &context, tool, call.arguments.get("table"));
        let attempt = Attempt {
            dispatcher: self,
            tool,
            context: context.clone(),
            upstream: call.upstream,
            view: call.view,
            asker: call.asker,
            log: &call.log,
        };
        let size = present::json_len(&call.arguments);
        let output = drive(tool, &context, size, Box::pin(attempt.make(call.arguments, writer))).await?;
        Ok(logging.answered(answer(output, tool, &context, Format::Json)))
    }

    /// The session opens at the cursor's moment, so that relative times mean the same on every page.
    async fn read(&self, tool: &Tool, call: Call<'_>) -> Result<Answer> {
        self.policy.offers(tool, call.view)?;
        let mut arguments = arguments::read(tool.signature(), call.arguments)?;
        let given = arguments.shift_remove("cursor");
        let format = match tool.has_format().then(|| arguments.shift_remove("format")).flatten() {
            Some(typed) => {
                typed.as_str().unwrap_or_default().parse().map_err(|why| Error::invalid(format!("format: {why}.")))?
            }
            None => self.policy.list_format,
        };
        let arguments = Arc::new(Value::Object(arguments));
        let cursor = if tool.takes_cursor() {
            let given = given.as_ref().and_then(Value::as_str);
            Cursor::read(call.upstream.instance().as_str(), tool.name, arguments.clone(), given)?
        } else {
            Cursor::none()
        };
        let (session, _) = self.client.open_at(call.upstream, self.policy.call_timeout, cursor.moment());
        if let Some(arguments) = arguments.as_object() {
            self.limit_tables(&session, tool, call.view, arguments);
        }
        let context = self.context(session, cursor, call.progress);
        let logging = Logging::begin(&call.log, &context, tool, arguments.get("table"));
        let work = pin!(async {
            match self.run(tool, &context, &arguments).await? {
                Step::Answer(output) => Ok(answer(output, tool, &context, format)),
                Step::Plan(_) => Err(Code::Internal.error("A reading tool planned a write.")),
            }
        });
        Ok(logging.answered(drive(tool, &context, present::json_len(&*arguments), work).await?))
    }

    fn limit_tables(&self, session: &Session, tool: &Tool, view: View, arguments: &Object) {
        if let Some(tables) = view.entries.and_then(|entries| self.policy.access.tables(entries, tool, arguments)) {
            session.allow_only(tables);
        }
    }

    /// Runs a handler, unless the site's masks do not fit the instance.
    async fn run(&self, tool: &Tool, context: &Context, arguments: &Value) -> Result<Step> {
        let shows_records = tool.connects && tool.toolset != Toolset::Instances;
        let check = async { if shows_records { self.masked_fields.check(context).await } else { Ok(Vec::new()) } };
        let mut step = pin!(run_with_fresh_schema(tool, context, arguments));
        let (unconfirmed, step) = if tool.effect.is_read_only() {
            // Not even an error is shown before the check has passed.
            futures::try_join!(check, async { Ok(step.as_mut().await) })?
        } else {
            (check.await?, step.await)
        };
        let step = step?;
        masked_fields::note_unconfirmed(context, &unconfirmed);
        Ok(step)
    }

    fn context(&self, session: Session, cursor: Cursor, progress: Option<Progress>) -> Context {
        Context {
            session,
            cursor: Arc::new(cursor),
            progress,
            local: self.local.clone(),
            previewed: None,
            is_dry_run: false,
        }
    }
}

/// Runs a call's work. Nearly every tool needs the user's identity sooner or later, and a gateway's log always does.
async fn drive<T>(
    tool: &Tool,
    context: &Context,
    input_bytes: usize,
    work: impl Future<Output = Result<T>> + Unpin,
) -> Result<T> {
    match context.local {
        Some(_) if !tool.may_have_scouts() => context.run(input_bytes, work).await,
        _ => context.run(input_bytes, context.with_identity(context.local.is_none(), work)).await,
    }
}

/// Screens a tool's output and adds what dispatch knows, and only then cuts it to size.
fn answer(Output { mut json, images, ends }: Output, tool: &Tool, context: &Context, format: Format) -> Answer {
    let mut screen = Screen::of_result(context, tool, &json);
    let is_preview = json["status"] == "preview";
    // The cursor of a page of text counts its bytes, so that text is screened once the page has been cut.
    let paged_text = ends.as_ref().map(|ends| ends.key).filter(|key| json[key].is_string());
    let text = paged_text.map(|key| json[key].take());
    let mut notes = Value::from(context.take_notes());
    screen.value(&mut notes);
    screen.value(&mut json);
    notes.as_array().into_iter().flatten().cloned().for_each(|note| add_note(&mut json, note));
    if let Some(note) = screen.take_note(is_preview) {
        add_note(&mut json, note.into());
    }
    if let Some((key, text)) = paged_text.zip(text) {
        json[key] = text;
    }
    local::name_instance(&mut json, context.local.as_ref());
    let mut listed = (format != Format::Json).then(|| call_log::names_in(&json)).flatten();
    let Finished { mut text, entries } = present::finish(&mut json, ends, &context.cursor, format);
    listed.iter_mut().for_each(|names| names.truncate(entries));
    if let Some(key) = paged_text {
        screen.without_html().value(&mut json[key]);
        if let Some(note) = screen.take_note(false) {
            add_note(&mut json, note.into());
        }
        text = json.to_string();
    }
    Answer { text, json, images, listed }
}

fn add_note(result: &mut Value, note: Value) {
    match &mut result["notes"] {
        Value::Array(notes) => notes.push(note),
        none => *none = vec![note].into(),
    }
}

/// The tool of this name among `tools`. For a wrong name, the error suggests some of them.
pub fn find_tool(name: &str, tools: impl IntoIterator<Item = &'static Tool>) -> Result<&'static Tool> {
    let tools: Vec<_> = tools.into_iter().collect();
    tools.iter().copied().find(|tool| tool.name == name).ok_or_else(|| {
        let nearest = suggestion(name, tools.iter().map(|tool| tool.name));
        Code::UnknownTool.error(format!("There is no tool {}.{nearest}", quoted(name)))
    })
}

/// Runs a handler. If it refuses something because of a cached schema, it gets one more try with a fresh one.
async fn run_with_fresh_schema(tool: &Tool, context: &Context, arguments: &Value) -> Result<Step> {
    let outcome = match tool.may_have_scouts() {
        true => with_scouts(context, |session| tool.run(context.in_session(session), arguments)).await,
        false => tool.run(context.clone(), arguments).await,
    };
    match outcome {
        Err(error) if error.rests_on_schema && schema::forget_cached(context) => {
            tool.run(context.clone(), arguments).await
        }
        outcome => outcome,
    }
}
