//! Getting, listing and updating any kind of task.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::read::{self, Row};
use servicenow::schema;
use servicenow::session::Session;
use servicenow::write::{Given, Outcome, Writer};

use super::kinds::{Kind, TICKET_TABLES};
use super::parts::{APPROVALS, Attached, NumberArgs, TicketFilters};
use super::problem::Move;
use super::request::service_request;
use crate::Object;
use crate::present::{Layout, Page};
use crate::tools::catalog::answers;
use crate::tools::changes::api::next_states;
use crate::tools::shared::prepare_update;
use crate::tools::shared::{ListArgs, Listing, get, update_plan};
use crate::tools::{Action, Class, Context, Effect, Plan, Tool};

const INCIDENTS_OF_PROBLEM: Attached = Attached {
    name: "incidents",
    table: "incident",
    owner: "problem_id",
    fields: &["number", "short_description", "state"],
};

/// Tries the table that the number's prefix usually means, which saves a round trip, and then all tasks.
async fn in_its_table<T, F: Future<Output = Result<T>>>(
    number: &str,
    attempt: impl Fn(&'static str) -> F,
) -> Result<T> {
    const PREFIXES: [(&str, &str); 7] = [
        ("INC", "incident"),
        ("CHG", "change_request"),
        ("PRB", "problem"),
        ("REQ", "sc_request"),
        ("RITM", "sc_req_item"),
        ("SCTASK", "sc_task"),
        ("CTASK", "change_task"),
    ];
    let prefix = number.trim().trim_end_matches(|c: char| c.is_ascii_digit()).to_uppercase();
    let Some((_, table)) = PREFIXES.into_iter().find(|(known, _)| *known == prefix) else {
        return attempt("task").await;
    };
    match attempt(table).await {
        // The candidate is a task of another kind with this very number.
        Err(error)
            if error.code == Code::NotFound
                && error.detail("candidates").is_some_and(|found| found[0]["number"].is_string()) =>
        {
            attempt("task").await
        }
        outcome => outcome,
    }
}

pub fn get_ticket() -> Tool {
    async fn run(cx: Context, args: NumberArgs) -> Result<Value> {
        in_its_table(&args.number, async |table| {
            let row = if table == "task" { read::find(&cx, table, &args.number, &[]).await? } else { Row::default() };
            let table = row.class().unwrap_or(table);
            if matches!(table, "sc_request" | "sc_req_item" | "sc_task") {
                return service_request(&cx, &args).await;
            }
            let mut got = get(&cx, table, &args.number, Kind::of(table).full(), &args.get).await?;
            if !args.get.wants_all(&cx) {
                return Ok(got.finish(Object::new()));
            }
            let row = got.row.clone();
            let parts = async {
                match table {
                    "incident" => Ok(Object::new()),
                    "change_request" => got.change_parts(&cx).await,
                    "problem" => got.attached(&cx, &[&INCIDENTS_OF_PROBLEM]).await,
                    _ => got.attached(&cx, &[&APPROVALS]).await,
                }
            };
            let ((mut beside, missing), parts) = futures::try_join!(answers::of_ticket(&cx, &row), parts)?;
            got.gaps.merge(missing);
            beside.extend(parts);
            Ok(got.finish(beside))
        })
        .await
    }
    Tool::read("get_ticket", "Any ticket or task by number, with its notes and what belongs to it.", run)
        .reads_on()
        .about(TICKET_TABLES)
}

pub fn list_tickets() -> Tool {
    #[derive(Deserialize, JsonSchema)]
    struct Args {
        /// e.g. problem, catalog task; default all kinds
        kind: Option<String>,
        #[serde(flatten)]
        ticket: TicketFilters,
        ci: Option<String>,
        #[serde(flatten)]
        list: ListArgs,
    }
    async fn run(cx: Context, args: Args) -> Result<Page> {
        let table = Kind::table_named(&cx, args.kind.as_deref().unwrap_or("task")).await?;
        if table == "task" && args.ticket.names_states() {
            return Err(Error::invalid("Each kind of ticket has its own states. Give kind, or use state open."));
        }
        let listing = Kind::of(&table).listing(args.ticket.filters(&table).of_ci(args.ci));
        Listing { table: &table, ..listing }.run(&cx, args.list).await
    }
    Tool::read("list_tickets", "Tickets and tasks of any kind, newest first.", run).paged().about(TICKET_TABLES)
}

#[derive(Deserialize, JsonSchema)]
struct Change {
    number: String,
    state: Option<String>,
    assignment_group: Option<String>,
    /// Name, e-mail or me
    assigned_to: Option<String>,
    /// An internal work note
    note: Option<String>,
    /// A comment that the requester sees
    comment: Option<String>,
    /// Other fields, e.g. close_code, close_notes
    values: Option<BTreeMap<String, String>>,
    /// Fields to empty
    clear: Option<Vec<String>>,
    /// sys_mod_count as last read
    expected_version: Option<u32>,
    allow_duplicate: Option<bool>,
}

pub fn update_ticket() -> Tool {
    async fn plan(cx: Context, args: Change) -> Result<Plan> {
        let mut given = Given::new(args.values.unwrap_or_default(), args.allow_duplicate);
        let named = [args.state, args.assignment_group, args.assigned_to, args.note, args.comment];
        ["state", "assignment_group", "assigned_to", "work_notes", "comments"]
            .into_iter()
            .zip(named)
            .for_each(|(field, value)| given.set(field, value));
        args.clear.iter().flatten().for_each(|field| given.set(field, Some("")));
        let layout = Layout::standard(
            "task",
            &["number", "short_description", "state", "assignment_group", "assigned_to", "sys_mod_count"],
        );
        let prepare = |table| prepare_update(&cx, table, &args.number, given.clone(), &layout);
        let update = in_its_table(&args.number, prepare).await?;
        update.expect_version(args.expected_version)?;
        let moves = update.assignments.iter().any(|one| one.field == "state");
        let (table, ticket) = (update.table.clone(), update.before.clone());
        let of_problem = (moves && table == "problem").then(|| Move::of(&cx, &update));
        let mut plan = update_plan(&cx, update, layout).await?;
        if let Some(of_problem) = of_problem {
            let action = plan.action;
            plan.action = Action::steps(action.claim(), async move |writer| of_problem.carry_out(action, writer).await);
        } else if moves {
            let claim = plan.action.claim();
            let action = plan.action;
            let work = async move |writer| moving(action, writer, &table, &ticket).await;
            plan.action = Action::steps(claim, work);
        }
        Ok(plan)
    }
    let text = "Assign, comment on or move any ticket or task. Previews until confirm is true.";
    Tool::write("update_ticket", text, Effect::Change(&[Class::Write]), plan)
}

/// Carries out a change of state. If the ticket does not move, the answer says where it can go.
async fn moving(action: Action, writer: Writer, table: &str, ticket: &Row) -> Result<Outcome<Object>> {
    match action.carry_out(writer.clone()).await {
        Err(error) if error.code == Code::Refused => Err(with_ways_on(&writer, table, ticket, error).await),
        Ok(outcome) if outcome.comparison().not_applied.contains_key("state") => {
            let ways = ways_on(&writer, table, ticket).await;
            Ok(outcome.map(|shown| shown.into_iter().chain(ways.map(|(key, ways)| (key.into(), ways))).collect()))
        }
        result => result,
    }
}

pub(super) async fn with_ways_on(session: &Session, table: &str, ticket: &Row, error: Error) -> Error {
    match ways_on(session, table, ticket).await {
        Some((key, ways)) => error.with(key, ways),
        None => error,
    }
}

/// Where a ticket can go from its state. Only a change's model can be asked; for other kinds the states' order must do.
async fn ways_on(session: &Session, table: &str, ticket: &Row) -> Option<(&'static str, Value)> {
    if table == "change_request"
        && let Ok(states) = next_states(session, ticket).await
    {
        let describe =
            |(state, unmet): (String, Vec<String>)| crate::present::lean(json!({"state": state, "needs": unmet}));
        return Some(("open_states", states.into_iter().map(describe).collect()));
    }
    let schema = schema::of(session, table).await.ok()?;
    let states: Vec<_> = schema.get("state")?.choices.iter().map(|choice| choice.label.as_str()).collect();
    Some(("states", json!({"now": ticket.label("state"), "in_order": states})))
}
