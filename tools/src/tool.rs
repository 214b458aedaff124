//! A tool is one value: name, toolset, description, typed arguments, effect and handler.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use servicenow::error::{Error, Result};
use servicenow::schema::Site;
use servicenow::session::Session;
use servicenow::write::job::Progress;

use super::site::Definition;
use super::{Audience, Class, Local, Signature, Step, Toolset};
use crate::Object;
use crate::present::{Cursor, Ends, Page};

/// What a handler is given. It can read the instance, and nothing more.
#[derive(Clone)]
pub struct Context {
    pub session: Session,
    /// Where the answer is to start. Dispatch has checked it against the arguments.
    pub cursor: Arc<Cursor>,
    pub progress: Option<Progress>,
    /// Absent on a gateway.
    pub local: Option<Local>,
    /// The plan's part of the `preview_id` that came with the call.
    pub previewed: Option<String>,
    /// The caller has said `confirm: false`, so not even what needs no confirmation may be done.
    pub is_dry_run: bool,
}

impl Context {
    /// The same call in another session. A scout gets no way to the client or to the user's machine.
    pub fn in_session(&self, session: Session) -> Self {
        match session.is_scout() {
            true => Self { session, progress: None, local: None, ..self.clone() },
            false => Self { session, ..self.clone() },
        }
    }

    /// Hears progress, whether or not the client listens.
    pub fn reporter(&self) -> Progress {
        self.progress.clone().unwrap_or_else(|| Arc::new(|_, _| {}))
    }
}

impl Deref for Context {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

/// A tool's answer: one JSON object, and any pictures that go with it.
#[derive(Debug)]
pub struct Output {
    pub json: Value,
    pub images: Vec<Image>,
    /// Present if `json` holds a page, which dispatch has yet to cut and give a cursor.
    pub ends: Option<Ends>,
}

#[derive(Debug)]
pub struct Image {
    pub media_type: String,
    pub bytes: Bytes,
}

impl From<Value> for Output {
    fn from(json: Value) -> Self {
        Self { json, images: Vec::new(), ends: None }
    }
}

impl From<Page> for Output {
    fn from(page: Page) -> Self {
        let (json, ends) = page.into_parts();
        Self { ends: Some(ends), ..json.into() }
    }
}

impl From<Object> for Output {
    fn from(json: Object) -> Self {
        Value::Object(json).into()
    }
}

/// What a tool can do to an instance. Annotations, listing and the `confirm` argument all follow from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// Adds records or notes, in any one of these classes, and replaces nothing.
    Add(&'static [Class]),
    /// May overwrite or remove, in any one of these classes.
    Change(&'static [Class]),
    /// Reads or changes, depending on its arguments.
    ReadOrChange(&'static [Class]),
}

impl Effect {
    pub fn classes(self) -> &'static [Class] {
        match self {
            Self::Read => &[],
            Self::Add(classes) | Self::Change(classes) | Self::ReadOrChange(classes) => classes,
        }
    }

    pub fn is_read_only(self) -> bool {
        self == Self::Read
    }

    pub fn is_destructive(self) -> bool {
        matches!(self, Self::Change(_) | Self::ReadOrChange(_))
    }
}

type Handler = Box<dyn Fn(Context, &Value) -> Result<BoxFuture<'static, Result<Step>>> + Send + Sync>;
type Hints = Box<dyn Fn(Session, &Value) -> Result<BoxFuture<'static, Result<Value>>> + Send + Sync>;
type Sketch = Box<dyn Fn(&Value, &Site) -> Result<Object> + Send + Sync>;

pub struct Tool {
    pub name: &'static str,
    pub toolset: Toolset,
    pub description: &'static str,
    pub effect: Effect,
    /// False for a tool that works without an instance.
    pub connects: bool,
    /// It needs a second instance, which a gateway does not have.
    pub needs_two: bool,
    /// What it shows cannot be masked, so a site that masks anything does not get it.
    pub is_unmaskable: bool,
    /// The curated lists that a site's own tool joins.
    lists: &'static [Audience],
    /// The tables whose additions in the site file belong in the description.
    tables: &'static [&'static str],
    /// The description of `cursor`, for a tool that takes one.
    cursor: Option<&'static str>,
    has_format: bool,
    describe: Box<dyn Fn() -> Object + Send + Sync>,
    signature: OnceLock<Signature>,
    handler: Handler,
    sketch: Option<Sketch>,
    hints: Option<Hints>,
}

impl Tool {
    pub fn read<A, F, O>(name: &'static str, text: &'static str, run: fn(Context, A) -> F) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
        O: Into<Output> + 'static,
    {
        Self::new(name, text, Effect::Read, run, |output| Step::Answer(output.into()))
    }

    /// The handler returns a [`Plan`](super::Plan), or a [`Step`] where some calls only read.
    pub fn write<A, F, P>(name: &'static str, text: &'static str, effect: Effect, plan: fn(Context, A) -> F) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<P>> + Send + 'static,
        P: Into<Step> + 'static,
    {
        Self::new(name, text, effect, plan, Into::into)
    }

    /// Gives the tool a preview that asks the instance nothing. The caller gets the full one with `check`.
    pub fn sketched<A: DeserializeOwned + 'static>(self, sketch: fn(A, &Site) -> Result<Object>) -> Self {
        Self { sketch: Some(Box::new(move |arguments, site| sketch(typed(arguments)?, site))), ..self }
    }

    /// Adds an object's entries to the checked preview. They are advice: no `preview_id` or approval rests on them, and
    /// a confirmed call does not ask for them.
    pub fn hinted<A, F>(self, hints: fn(Session, A) -> F) -> Self
    where
        A: DeserializeOwned + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        let hints: Hints = Box::new(move |session, arguments| Ok(Box::pin(hints(session, typed(arguments)?))));
        Self { hints: Some(hints), ..self }
    }

    pub fn listed_in(self, toolset: Toolset) -> Self {
        Self { toolset, ..self }
    }

    pub fn about(self, tables: &'static [&'static str]) -> Self {
        Self { tables, ..self }
    }

    pub fn tables(&self) -> &[&str] {
        self.tables
    }

    /// The description, with what this site adds.
    pub fn description_for(&self, site: &Site) -> Cow<'static, str> {
        match site.describe(self.tables, !self.effect.is_read_only()) {
            added if added.is_empty() => self.description.into(),
            added => format!("{}{added}", self.description).into(),
        }
    }

    /// For a tool that gives a [`Page`]. It gains the arguments `cursor` and `format`, which dispatch reads.
    pub fn paged(self) -> Self {
        Self { has_format: true, ..self.paged_text() }
    }

    /// Like [`Self::paged`], for a page of one text, which has no `format`.
    pub fn paged_text(self) -> Self {
        Self { cursor: Some("The last next_cursor"), ..self }
    }

    pub fn has_format(&self) -> bool {
        self.has_format
    }

    /// Whether its handler reaches nothing but one instance's APIs, so that a [scout](servicenow::session::with_scouts)
    /// may run it too.
    pub fn may_have_scouts(&self) -> bool {
        self.connects && !self.needs_two && !matches!(self.toolset, Toolset::Instances | Toolset::Browser)
    }

    /// Like [`Self::paged`], for a tool that gives one record and reads on in its long fields.
    pub fn reads_on(self) -> Self {
        Self { cursor: Some("From incomplete, to read on"), ..self }
    }

    pub fn takes_cursor(&self) -> bool {
        self.cursor.is_some()
    }

    pub fn unconnected(self) -> Self {
        Self { connects: false, ..self }
    }

    pub fn unmaskable(self) -> Self {
        Self { is_unmaskable: true, ..self }
    }

    /// Whether it is in this curated list.
    pub fn is_for(&self, audience: Audience, has_desk: bool) -> bool {
        audience.includes(self.name, has_desk) || self.lists.contains(&audience)
    }

    pub fn between_instances(self) -> Self {
        Self { needs_two: true, ..self }
    }

    fn new<A, F, T>(
        name: &'static str,
        description: &'static str,
        effect: Effect,
        handler: fn(Context, A) -> F,
        into_step: fn(T) -> Step,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
        T: 'static,
    {
        let handler: Handler = Box::new(move |context, arguments| {
            let arguments = typed(arguments)?;
            Ok(Box::pin(async move { handler(context, arguments).await.map(into_step) }))
        });
        Self::of_parts(name, description, effect, Box::new(super::parameters::describe::<A>), handler)
    }

    /// `schema` describes the arguments, which `run` gets as they were read.
    pub(super) fn of_site(
        definition: &'static Definition,
        effect: Effect,
        schema: Object,
        run: impl Fn(Context, &Value) -> BoxFuture<'static, Result<Step>> + Send + Sync + 'static,
    ) -> Self {
        let handler: Handler = Box::new(move |context, arguments| Ok(run(context, arguments)));
        let describe = Box::new(move || schema.clone());
        let tool = Self::of_parts(&definition.name, &definition.description, effect, describe, handler);
        Self { toolset: Toolset::Site, lists: &definition.lists, ..tool }
    }

    fn of_parts(
        name: &'static str,
        description: &'static str,
        effect: Effect,
        describe: Box<dyn Fn() -> Object + Send + Sync>,
        handler: Handler,
    ) -> Self {
        Self {
            name,
            toolset: Toolset::default(),
            description,
            effect,
            connects: true,
            needs_two: false,
            is_unmaskable: false,
            lists: &[],
            tables: &[],
            cursor: None,
            has_format: false,
            describe,
            signature: OnceLock::new(),
            handler,
            sketch: None,
            hints: None,
        }
    }

    /// The tool's own arguments and those that dispatch adds. Built on first use, to keep start-up short.
    pub fn signature(&self) -> &Signature {
        // What adds nothing to an instance has nothing to preview.
        let previews = !matches!(self.effect, Effect::Read | Effect::Add([]));
        self.signature.get_or_init(|| {
            Signature::new((self.describe)(), self.cursor, self.has_format, previews, self.sketch.is_some())
        })
    }

    pub async fn run(&self, context: Context, arguments: &Value) -> Result<Step> {
        (self.handler)(context, arguments)?.await
    }

    pub async fn hints(&self, session: &Session, arguments: &Value) -> Result<Object> {
        let Some(hints) = &self.hints else { return Ok(Object::new()) };
        Ok(crate::present::lean(hints(session.clone(), arguments)?.await?))
    }

    pub fn sketch(&self, arguments: &Value, site: &Site) -> Option<Result<Object>> {
        self.sketch.as_ref().map(|sketch| sketch(arguments, site))
    }
}

fn typed<A: DeserializeOwned>(arguments: &Value) -> Result<A> {
    A::deserialize(arguments).map_err(|cause| Error::invalid(format!("The arguments do not fit: {cause}.")))
}
