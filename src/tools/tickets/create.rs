//! Creating a problem with its incidents, or a change.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::read::{self, Row};
use servicenow::session::Session;
use servicenow::text::same;
use servicenow::write::Writer;

use super::kinds::{CHANGE, PROBLEM};
use crate::present::Layout;
use crate::tools::changes::api;
use crate::tools::shared::{classes_of, insert_plan};
use crate::tools::writing::{Given, Insert, Update};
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
    let text = "Create a problem, linked to its incidents, or a change, also from a standard template. Previews until confirm is true.";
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
    let Some(typed) = template else {
        if given.values.iter().any(|(field, value)| same(field, "type") && same(value, "standard")) {
            return Err(Error::invalid(
                "A standard change is pre-approved, so it must come from a template. Give template.",
            ));
        }
        return insert_plan(session, Insert::prepare(session, CHANGE.table, given, CHANGE.written()).await?).await;
    };
    let template = read::find(session, "std_change_record_producer", typed, &["name".into()])
        .await
        .map_err(|error| error.about("template"))?;
    given.set("type", Some("standard"));
    given.route = Some(api::from_template(template.sys_id()));
    let mut plan = insert_plan(session, Insert::prepare(session, CHANGE.table, given, CHANGE.written()).await?).await?;
    plan.preview.insert("template".into(), template.name().into());
    Ok(plan)
}

async fn problem(session: &Session, given: Given, numbers: &[String]) -> Result<Plan> {
    if numbers.len() > MOST_INCIDENTS {
        return Err(Code::TooLarge.error(format!("Link at most {MOST_INCIDENTS} incidents in one call.")));
    }
    let fields = ["problem_id".to_owned()];
    let incidents = try_join_all(numbers.iter().map(|number| read::find(session, "incident", number, &fields)));
    let (insert, mut incidents) =
        futures::try_join!(Insert::prepare(session, PROBLEM.table, given, PROBLEM.written()), incidents)?;
    incidents.sort_by(|a, b| a.name().cmp(b.name()));
    incidents.dedup_by(|a, b| a.sys_id() == b.sys_id());
    // A repeat still links whatever the first call could not.
    incidents.retain(|incident| {
        insert.earlier.as_ref().is_none_or(|earlier| incident.value("problem_id") != earlier.sys_id())
    });
    let mut plan = insert_plan(session, insert).await?;
    if incidents.is_empty() {
        return Ok(plan);
    }
    let describe = |incident: &Row| match incident.label("problem_id") {
        "" => incident.name().into(),
        other => format!("{} (moves from {other})", incident.name()),
    };
    plan.preview.insert("link_incidents".into(), incidents.iter().map(describe).collect());
    plan.classes.extend(classes_of(session, "incident").await?);
    plan.target.fields.push("incident.problem_id".into());
    let create = plan.action;
    plan.action = Action::run(async move |writer| {
        let mut result = match create {
            Action::Run(work) => work(writer.clone()).await?,
            Action::AlreadyDone(earlier) => json!({"status": "done", "record": earlier["record"]}),
        };
        let problem = result["record"]["sys_id"].as_str().unwrap_or_default().to_owned();
        let (mut linked, outcomes) =
            (Vec::new(), join_all(incidents.iter().map(|incident| link(&writer, incident, &problem))).await);
        for (incident, outcome) in incidents.iter().zip(outcomes) {
            match outcome
                .map_err(|error| error.message.into())
                .and_then(|result| result.get("not_applied").cloned().map_or(Ok(()), Err))
            {
                Ok(()) => linked.push(incident.name()),
                Err(why) => (result["status"], result["not_applied"][incident.name()]) = ("partial".into(), why),
            }
        }
        result["linked_incidents"] = linked.into();
        Ok(result)
    });
    Ok(plan)
}

async fn link(writer: &Writer, incident: &Row, problem: &str) -> Result<Value> {
    let given = Given::new([("problem_id".into(), problem.into())], None);
    let update = Update::prepare(writer, "incident", incident.sys_id(), given, Layout::default()).await?;
    if update.assignments.is_empty() { Ok(Value::Null) } else { update.run(writer.clone()).await }
}
