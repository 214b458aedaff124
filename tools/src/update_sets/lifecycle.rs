//! Starting an update set, and completing it.

use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::query::{Query, Term};
use servicenow::read::{self, Row, Select};
use servicenow::session::Session;
use servicenow::upstream::{Failure, Request, Route};
use servicenow::write::{self, Claim, Comparison, Earlier, Given, Sender, Steps, Update, Verdict, Write};

use super::choose::Choose;
use super::destination::Destinations;
use super::local::{LOCAL, SET_FIELDS, all_changes, local_batch, local_set, summary};
use super::review::{left_in_default, listed};
use crate::Object;
use crate::present::lean;
use crate::{Action, Class, Context, Plan, Target};

const LONGEST_NAME: usize = 80;

#[derive(Deserialize, JsonSchema)]
pub struct CreateArgs {
    name: String,
    /// Its name or scope. Default: the current one
    application: Option<String>,
    description: Option<String>,
    /// Default: true
    make_current: Option<bool>,
}

pub async fn create_update_set(cx: Context, args: CreateArgs) -> Result<Plan> {
    let name = args.name.trim().to_owned();
    if name.chars().count() > LONGEST_NAME || servicenow::text::same(&name, "default") {
        return Err(Error::invalid(format!("A set's name has at most {LONGEST_NAME} characters, and is not Default.")));
    }
    let destinations = Destinations::new(&cx);
    let namesakes = read::rows(&cx, Select::new(LOCAL, Term::eq("name", &name), SET_FIELDS), 100);
    let (application, namesakes) =
        futures::try_join!(destinations.application(args.application.as_deref()), namesakes)?;
    let is_ours = |set: &Row| set.value("application") == application.sys_id() && set.value("state") == "in progress";
    // Every later command finds the set by its name.
    if let Some(other) = namesakes.rows.first().filter(|_| !namesakes.rows.iter().any(is_ours)) {
        let (state, application) = (other.value("state"), other.label("application"));
        return Err(Code::Conflict.error(format!("{application} has a set of this name, which is {state}.")));
    }
    let make_current = args.make_current.unwrap_or(true);
    let preview = lean(json!({
        "create": format!("update set {name}"),
        "application": application.value("name"),
        "description": args.description,
        "make_current": make_current,
    }));
    let create = Create {
        name,
        application: application.sys_id().into(),
        description: args.description.unwrap_or_default(),
        existing: namesakes.rows.iter().find(|set| is_ours(set)).cloned(),
    };
    let action = Action::steps(create.claim(), async move |writer| {
        let mut steps = Steps::default();
        let set = steps.main(write::run(&writer, &create).await?);
        let shown = shown(&writer, &set);
        if make_current {
            let chosen = async { write::run(&writer, &Choose::prepare(&writer, set).await?).await };
            steps.add("current", chosen.await);
        }
        steps.finish(shown)
    });
    let target = Target { table: LOCAL.into(), ..Target::default() };
    Ok(Plan { classes: vec![Class::Code], target, preview, basis: Value::Null, action })
}

fn shown(session: &Session, set: &Row) -> Object {
    lean(json!({
        "update_set": set.value("name"),
        "state": set.value("state"),
        "application": set.label("application"),
        "url": session.instance().record(LOCAL, set.sys_id()),
    }))
}

/// The Table API would put the set in the user's current application, whatever it was told.
struct Create {
    name: String,
    application: String,
    description: String,
    existing: Option<Row>,
}

impl Write for Create {
    type Answer = ();
    type Stored = Row;

    const IF_UNKNOWN: &'static str = "list_update_sets shows whether the set exists.";

    fn claim(&self) -> Claim {
        Claim { content: Some(Digest::of([LOCAL, &self.name])), record: None }
    }

    fn earlier(&self) -> Earlier<Row> {
        let why = "This update set exists and is in progress, so it was not made again.";
        self.existing.clone().map_or(Earlier::None, |stored| Earlier::Found { stored, why })
    }

    async fn send(&self, sender: &Sender) -> Result<(), Failure> {
        let route = Route::from("/api/sn_cicd/update_set/create")
            .with("update_set_name", &self.name)
            .with("sys_id", &self.application)
            .with("description", &self.description);
        sender.send(Request::new(Method::POST, route).json(&json!({}))).await.map(drop)
    }

    async fn read_back(&self, session: &Session, _: Option<()>) -> Result<Option<Row>> {
        let query = Query::from(Term::eq("name", &self.name)).and(Term::eq("application", &self.application));
        let open = Select::new(LOCAL, query.and(Term::eq("state", "in progress")), SET_FIELDS);
        Ok(read::rows(session, open, 1).await?.rows.pop())
    }

    fn compare(&self, _: &Row) -> Verdict {
        Verdict::Applied(Comparison::default())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CompleteArgs {
    /// The set's name or sys_id
    name: String,
}

pub async fn complete_update_set(cx: Context, args: CompleteArgs) -> Result<Plan> {
    let set = local_set(&cx, &args.name).await?;
    if set.value("is_default") == "true" {
        return Err(Error::invalid("A default update set is not meant to be completed or moved."));
    }
    let sets = local_batch(&cx, set).await?;
    if let Some(open) = sets[1..].iter().find(|child| child.value("state") == "in progress") {
        return Err(Error::invalid(format!("Its child {} is in progress. Complete that first.", open.value("name"))));
    }
    let (given, fields) = (Given::new([("state".into(), "complete".into())], None), SET_FIELDS.map(String::from));
    let (update, changes) = futures::try_join!(
        Update::prepare(&cx, LOCAL, sets[0].sys_id(), given, &fields),
        all_changes(&cx, "update_set", &sets)
    )?;
    let left = listed("left_in_default", left_in_default(&cx, &sets, &changes).await?);
    let mut preview = summary(&sets, &changes);
    preview.extend(left.clone());
    let target = Target { table: LOCAL.into(), record: sets[0].sys_id().into(), fields: vec!["state".into()] };
    let action = Action::new(update, move |_, set| {
        let mut shown = shown(&cx, &set);
        shown.insert("changes".into(), changes.len().into());
        shown.extend(left);
        shown.insert("next".into(), "Further changes go into Default, until another set is made current.".into());
        shown
    });
    Ok(Plan { classes: vec![Class::Code], target, preview, basis: Value::Null, action })
}
