//! Creating a problem with its incidents, or a change.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use schemars::JsonSchema;
use serde::Deserialize;
use servicenow::error::{Code, Error, Result};
use servicenow::read::{self, Row};
use servicenow::session::Session;
use servicenow::text::same;
use servicenow::write::{self, Given, Outcome, Steps, Update, Writer};
use servicenow::{schema, value};

use super::kinds::{CHANGE, PROBLEM};
use crate::Object;
use crate::present::Layout;
use crate::tools::changes::api;
use crate::tools::shared::{Touched, classes_of, insert_plan};
use crate::tools::{Action, Class, Context, Effect, Plan, Tool};

const MOST_INCIDENTS: usize = 25;

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Problem,
    Change,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// problem or change
    kind: Kind,
    short_description: String,
    description: Option<String>,
    ci: Option<String>,
    assignment_group: Option<String>,
    /// Problem: incident numbers to link
    incidents: Option<Vec<String>>,
    /// Change: a standard template's name
    template: Option<String>,
    /// Other fields, e.g. type, start_date, end_date, backout_plan
    values: Option<BTreeMap<String, String>>,
    allow_duplicate: Option<bool>,
}

pub fn create_ticket() -> Tool {
    let text = "Create a problem, linked to its incidents, or a change, also from a standard template. Previews until \
        confirm is true.";
    Tool::write("create_ticket", text, Effect::Add(&[Class::Write]), plan).about(&["problem", "change_request"])
}

async fn plan(cx: Context, args: Args) -> Result<Plan> {
    let mut given =
        Given::new([("short_description".into(), args.short_description.trim().into())], args.allow_duplicate);
    for (field, value) in
        [("description", args.description), ("cmdb_ci", args.ci), ("assignment_group", args.assignment_group)]
    {
        given.set(field, value);
    }
    given.values.extend(args.values.into_iter().flatten());
    match (args.kind, args.incidents, args.template) {
        (Kind::Problem, incidents, None) => problem(&cx, given, &incidents.unwrap_or_default()).await,
        (Kind::Change, None, template) => change(&cx, given, template.as_deref()).await,
        _ => Err(Error::invalid("incidents is for a problem, and template for a change.")),
    }
}

async fn change(session: &Session, mut given: Given, template: Option<&str>) -> Result<Plan> {
    let Some(typed) = template else { return without_template(session, given).await };
    let template = read::find(session, "std_change_record_producer", typed, &["name".into()])
        .await
        .map_err(|error| error.about("template"))?;
    given.set("type", Some("standard"));
    given.route = Some(api::from_template(template.sys_id())?);
    let mut plan = insert_plan(session, CHANGE.table, given, CHANGE.written()).await?;
    plan.preview.insert("template".into(), template.name().into());
    Ok(plan)
}

async fn without_template(session: &Session, mut given: Given) -> Result<Plan> {
    let mut kind = String::new();
    if let Some((_, typed)) = given.values.iter().find(|(field, _)| same(field, "type")) {
        let (field, column) = schema::column(session, CHANGE.table, "type").await?;
        let stored = value::stored_value(session, &field, &column, typed).await;
        kind = stored.map_err(|error| error.about("type"))?.value;
    }
    let names_model = given.values.iter().any(|(field, _)| same(field, "chg_model") || same(field, "model"));
    let mut layout = CHANGE.written();
    match kind.as_str() {
        "standard" => {
            let why = "A standard change is pre-approved, so it must come from a template. Give template.";
            return Err(Error::invalid(why));
        }
        // The Table API would give it the default model, which is Normal. See docs/servicenow.md#tickets.
        "emergency" if !names_model => given.route = Some(api::emergency()),
        _ => {}
    }
    if (kind == "emergency" || names_model) && schema::of(session, CHANGE.table).await?.has("chg_model") {
        layout = layout.and(Layout::standard(CHANGE.table, &["chg_model"]));
    }
    insert_plan(session, CHANGE.table, given, layout).await
}

async fn problem(session: &Session, given: Given, numbers: &[String]) -> Result<Plan> {
    if numbers.len() > MOST_INCIDENTS {
        return Err(Code::TooLarge.error(format!("Link at most {MOST_INCIDENTS} incidents in one call.")));
    }
    let fields = ["problem_id".to_owned()];
    let incidents = try_join_all(numbers.iter().map(|number| read::find(session, "incident", number, &fields)));
    let (mut plan, mut incidents) =
        futures::try_join!(insert_plan(session, PROBLEM.table, given, PROBLEM.written()), incidents)?;
    incidents.sort_by(|a, b| a.name().cmp(b.name()));
    incidents.dedup_by(|a, b| a.sys_id() == b.sys_id());
    // A repeat still links whatever the first call could not.
    if let Action::AlreadyDone(earlier) = &plan.action {
        incidents.retain(|incident| incident.value("problem_id") != sys_id_in(earlier.stored()));
    }
    if incidents.is_empty() {
        return Ok(plan);
    }
    let describe = |incident: &Row| match incident.label("problem_id") {
        "" => incident.name().into(),
        other => format!("{} (moves from {other})", incident.name()),
    };
    plan.preview.insert("link_incidents".into(), incidents.iter().map(describe).collect());
    plan.classes.extend(classes_of(session, "incident", Touched::default()).await?);
    plan.target.fields.push("incident.problem_id".into());
    let create = plan.action;
    plan.action = Action::steps(create.claim(), async move |writer| {
        let mut steps = Steps::default();
        let mut shown = steps.main(create.carry_out(writer.clone()).await?);
        let links = join_all(incidents.iter().map(|incident| link(&writer, incident, sys_id_in(&shown)))).await;
        let mut linked = Vec::new();
        for (incident, link) in incidents.iter().zip(links) {
            if steps.add(incident.name(), link).is_some_and(|now| now.value("problem_id") == sys_id_in(&shown)) {
                linked.push(incident.name());
            }
        }
        shown.insert("linked_incidents".into(), linked.into());
        steps.finish(shown)
    });
    Ok(plan)
}

fn sys_id_in(shown: &Object) -> &str {
    shown.get("record").and_then(|record| record["sys_id"].as_str()).unwrap_or_default()
}

async fn link(writer: &Writer, incident: &Row, problem: &str) -> Result<Outcome<Row>> {
    let given = Given::new([("problem_id".into(), problem.into())], None);
    write::run(writer, &Update::prepare(writer, "incident", incident.sys_id(), given, &[]).await?).await
}
