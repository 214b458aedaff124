//! The `instances` toolset: choosing among, and keeping, the instances of one person's machine.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use servicenow::error::{Code, Result};
use servicenow::session::Session;
use servicenow::upstream::Failure;
use servicenow::upstream::Upstream;
use servicenow::write::{self, Claim, Comparison, Earlier, Sender, Verdict, Write};

use super::shared::Nothing;
use super::update_sets::destination::{Destination, current_destination};
use super::{Action, Context, Effect, Plan, Step, Target, Tool};
use crate::Object;
use crate::present::{Gaps, Page, lean, object};

/// The instances of a local process, as tools see them. A name is matched in any case.
#[async_trait]
pub trait Instances: Send + Sync {
    async fn upstream(&self, name: &str) -> Result<Arc<dyn Upstream>>;

    async fn list(&self) -> Result<Vec<Value>>;

    /// As in the list, with its kind of upstream and its gates.
    async fn describe(&self, name: &str) -> Result<Value>;

    /// Makes it current for this process, and gives its name.
    async fn select(&self, name: &str) -> Result<String>;

    /// Opens the form for a new instance in the user's browser, and gives its address.
    async fn offer_form(&self, known: NewInstance) -> Result<String>;

    async fn remove(&self, name: &str) -> Result<()>;

    async fn keepalive(&self, name: Option<&str>) -> Result<Value>;
}

/// What a call on a user's own machine has beside its session.
#[derive(Clone)]
pub struct Local {
    pub instances: Arc<dyn Instances>,
    /// The instance of the session.
    pub name: String,
    /// A file that the user named on the command line.
    pub file: Option<std::path::PathBuf>,
}

impl Context {
    pub fn local(&self) -> Result<&Local> {
        let remote = "A gateway serves one instance. This call works only over `snowgate stdio` or the command line.";
        self.local.as_ref().ok_or_else(|| Code::Disabled.error(remote))
    }

    /// Reading access to a second instance.
    pub async fn other(&self, name: &str) -> Result<Session> {
        let other = self.on_instance(self.local()?.instances.upstream(name).await?);
        if other.instance().as_str() == self.instance().as_str() {
            return Err(servicenow::error::Error::invalid(format!("{name} is this same instance. Name a second one.")));
        }
        Ok(other)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
pub struct NewInstance {
    /// Its address, or just dev123456
    pub url: Option<String>,
    /// A short name for it
    pub name: Option<String>,
    pub description: Option<String>,
    /// Start it read-only
    pub production: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    /// From list_instances
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct PerhapsNamed {
    /// Only this instance
    name: Option<String>,
}

pub fn tools() -> Vec<Tool> {
    let add = "Opens a form in the user's browser, where they add an instance and sign in. Never ask for a password.";
    let remove = "Forgets a stored instance and its login. Nothing changes on the instance.";
    let keepalive = "Whether each developer instance is awake or hibernating, and how its keep-alive is going.";
    vec![
        Tool::read(
            "get_context",
            "The current instance, user, application and update set, and which writes are allowed.",
            get_context,
        ),
        Tool::read("list_instances", "The instances on this machine.", list_instances).unconnected(),
        Tool::read("use_instance", "Makes an instance current for this session's later calls.", use_instance)
            .unconnected(),
        Tool::write("add_instance", add, Effect::Add(&[]), add_instance).unconnected(),
        Tool::write("remove_instance", remove, Effect::Change(&[]), remove_instance).unconnected(),
        Tool::read("keepalive_status", keepalive, keepalive_status).unconnected(),
    ]
}

async fn get_context(cx: Context, _: Nothing) -> Result<Value> {
    let Local { instances, name, .. } = cx.local()?;
    let mut context = lean(named(instances.describe(name).await?));
    let mut gaps = Gaps::default();
    // The rest is most wanted when the instance does not answer.
    match cx.identity().await.and_then(|identity| identity.me().cloned()) {
        Ok(user) => {
            context.insert("user".into(), user.user_name.into());
            match current_destination(&cx).await {
                Ok(Destination { application, update_set }) => context.extend(object([
                    ("application", application.label.into()),
                    ("update_set", update_set.as_ref().map_or("Default", |set| set.value("name")).into()),
                ])),
                // Only a developer has an update set.
                Err(error) if error.is_denial() => {}
                Err(error) => gaps.add("update_set", error.message),
            }
        }
        Err(error) => gaps.add("user", error.message),
    }
    // The long list reads best at the end.
    let gates = context.shift_remove("gates");
    context.extend(gates.map(|gates| ("gates".into(), gates)));
    Ok(gaps.close(context))
}

async fn list_instances(cx: Context, _: Nothing) -> Result<Page> {
    Ok(Page::whole("records", cx.local()?.instances.list().await?))
}

async fn use_instance(cx: Context, Named { name }: Named) -> Result<Value> {
    let instances = &cx.local()?.instances;
    Ok(named(instances.describe(&instances.select(&name).await?).await?))
}

async fn add_instance(cx: Context, known: NewInstance) -> Result<Step> {
    let url = cx.local()?.instances.offer_form(known).await?;
    let next = "The user has 15 minutes to fill in the form in their browser. Then list_instances shows the instance.";
    Ok(write::left_to_user(next, object([("form_url", url.into())])).into())
}

async fn remove_instance(cx: Context, Named { name }: Named) -> Result<Plan> {
    let instances = cx.local()?.instances.clone();
    let known = instances.describe(&name).await?;
    let name = known["name"].as_str().unwrap_or_default().to_owned();
    // Removing and adding it again would be a way to drop its gates.
    let guarded = |gate: &Value| gate["gate"] != "auto" && gate["set_by"] != "default";
    if known["production"] == true || known["gates"].as_array().is_some_and(|gates| gates.iter().any(guarded)) {
        return Err(Code::Disabled.error(format!(
            "Writes to {name} are restricted, so only the user can remove it, with `snowgate instance remove {name}`."
        )));
    }
    let preview =
        Object::from_iter([("instance".into(), name.as_str().into()), ("forget".into(), known["url"].clone())]);
    let target = Target { record: name.clone(), ..Target::default() };
    let action =
        Action::new(Removal { instances, name }, |removal, ()| object([("instance", removal.name.as_str().into())]));
    Ok(Plan { classes: Vec::new(), target, preview, basis: Value::Null, action })
}

struct Removal {
    instances: Arc<dyn Instances>,
    name: String,
}

impl Write for Removal {
    type Answer = ();
    type Stored = ();

    fn claim(&self) -> Claim {
        Claim::default()
    }

    fn earlier(&self) -> Earlier<()> {
        Earlier::None
    }

    async fn send(&self, _: &Sender) -> Result<(), Failure> {
        self.instances.remove(&self.name).await.map_err(Failure::not_run)
    }

    async fn read_back(&self, _: &Session, removed: Option<()>) -> Result<Option<()>> {
        Ok(removed)
    }

    fn compare(&self, (): &()) -> Verdict {
        Verdict::Applied(Comparison::default())
    }
}

async fn keepalive_status(cx: Context, PerhapsNamed { name }: PerhapsNamed) -> Result<Value> {
    cx.local()?.instances.keepalive(name.as_deref()).await
}

/// Every local result gives the instance's name as `instance`.
fn named(mut description: Value) -> Value {
    if let Some(fields) = description.as_object_mut()
        && let Some(name) = fields.shift_remove("name")
    {
        fields.shift_insert(0, "instance".into(), name);
    }
    description
}
