//! The approvals that wait for the user, and deciding them.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::query::{Op, Query, Term};
use servicenow::read::{self, Locator, Row, Select};
use servicenow::session::Session;
use servicenow::text::{brief, quoted};
use servicenow::value::clock::Clock;
use servicenow::write::Given;

use super::catalog::answers;
use super::shared::{Filters, confirmed_page_of, prepare_update, update_plan};
use super::{Class, Context, Effect, Plan, Tool};
use crate::Object;
use crate::present::{Gaps, Layout, Page, identify, lean};

const TABLE: &str = "sysapproval_approver";
const PENDING: &str = "requested";
/// What an approval is for: each key, and the way to it from `sysapproval`.
const ABOUT: [(&str, &str); 7] = [
    ("short_description", "short_description"),
    ("opened_by", "opened_by"),
    ("requested_for", "ref_sc_req_item.requested_for"),
    ("quantity", "ref_sc_req_item.quantity"),
    ("price", "ref_sc_req_item.price"),
    ("risk", "ref_change_request.risk"),
    ("start_date", "ref_change_request.start_date"),
];

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::read("list_approvals", "The user's approvals, oldest first, with what each is for.", list).paged(),
        Tool::write(
            "decide_approval",
            "Approve or reject one of the user's own approvals, only when they say so.",
            Effect::Change(&[Class::Write]),
            decide,
        ),
    ]
}

async fn mine(session: &Session, query: Query) -> Result<Select> {
    let query = query.and(Term::eq("approver", &session.identity().await?.me()?.sys_id));
    let own = ["state", "sysapproval", "document_id", "source_table", "due_date", "sys_created_on", "sys_updated_on"];
    Ok(Select::new(TABLE, query.oldest_first("sys_created_on"), own)
        .also(ABOUT.map(|(_, path)| format!("sysapproval.{path}"))))
}

/// The number of the task, or the name of whatever else is to be approved.
fn subject(approval: &Row) -> &str {
    approval.label(if approval.value("sysapproval").is_empty() { "document_id" } else { "sysapproval" })
}

fn about(approval: &Row, clock: &Clock) -> Object {
    let task = approval.through("sysapproval");
    let detail = |(key, path): &(&'static str, &str)| {
        (*key, task.time(path).map_or_else(|| brief(task.label(path), 200), |at| clock.iso(at)))
    };
    lean([("number", subject(approval).to_owned())].into_iter().chain(ABOUT.iter().map(detail)).collect())
}

#[derive(Deserialize, JsonSchema)]
struct ListArgs {
    /// Default: requested
    state: Option<Vec<String>>,
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
}

async fn list(cx: Context, args: ListArgs) -> Result<Page> {
    let query = match args.state {
        None => Term::eq("state", PENDING).into(),
        states => Filters::default().any_of("state", states).checked(&cx, TABLE, None, None).await?,
    };
    let found = confirmed_page_of(&cx, &mine(&cx, query).await?, args.limit.unwrap_or(10)).await?;
    let rows = &found.rows;
    let items =
        rows.iter().filter(|row| row.value("source_table") == "sc_req_item").map(|row| row.value("sysapproval"));
    let ((answers, mut gaps), identity) =
        (answers::of_items(&cx, &items.collect::<Vec<_>>()).await?, cx.identity().await?);
    let layout = Layout::standard(TABLE, &["state", "sys_created_on"]);
    let show = |row: &Row, gaps: &mut Gaps| {
        let task = row.through("sysapproval");
        let class = format!("ref_{}.", row.value("source_table"));
        let applies = |path: &str| !path.starts_with("ref_") || path.starts_with(&class);
        for (key, path) in ABOUT.into_iter().filter(|(_, path)| applies(path)) {
            if !row.value("sysapproval").is_empty() && task.is_withheld(path) {
                gaps.add(key, "withheld from this user in some of the records to approve");
            }
        }
        let mut record = about(row, &identity.clock);
        record.extend(layout.listed(row, &identity.clock, gaps));
        let due = row.time("due_date").map(|at| identity.clock.iso(at));
        record.extend(lean(json!({"due_date": due, "variables": answers.get(row.value("sysapproval"))})));
        identify(&cx, &mut record, TABLE, row);
        Value::from(record)
    };
    let records = rows.iter().map(|row| show(row, &mut gaps)).collect();
    Ok(Page::of_rows("records", found, records).missing(gaps))
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Decision {
    Approve,
    Reject,
}

#[derive(Deserialize, JsonSchema)]
struct DecideArgs {
    /// Of the record to approve, or the approval's sys_id
    number: String,
    /// approve or reject
    decision: Decision,
    /// Needed to reject
    comment: Option<String>,
}

async fn decide(cx: Context, args: DecideArgs) -> Result<Plan> {
    let state = if args.decision == Decision::Approve { "approved" } else { "rejected" };
    if args.decision == Decision::Reject && args.comment.is_none() {
        return Err(Error::invalid("A rejection needs a comment. Ask the user for the reason."));
    }
    let approval = find(&cx, &args.number).await?;
    let mut given = Given::default();
    given.set("state", Some(state));
    given.set("comments", args.comment);
    let layout = Layout::standard(TABLE, &["sysapproval", "state"]);
    let update = prepare_update(&cx, TABLE, approval.sys_id(), given, &layout).await?;
    // The instance would let a decision be overwritten, or a cancelled approval be decided.
    if ![PENDING, state].contains(&update.before.value("state")) {
        let now = update.before.label("state");
        return Err(
            Code::Conflict.error(format!("That approval is no longer open: it is '{now}'. Nothing was written."))
        );
    }
    let mut plan = update_plan(&cx, update, layout).await?;
    plan.preview.insert("for".into(), about(&approval, &cx.identity().await?.clock).into());
    Ok(plan)
}

/// Matched here among the user's own, since an approver need not have the right to search the record itself.
async fn find(session: &Session, typed: &str) -> Result<Row> {
    let lately = Term::time("sys_updated_on", Op::Ge, session.now() - SignedDuration::from_hours(7 * 24));
    let (query, locator) =
        (Query::default().and_any([Term::eq("state", PENDING), lately]), read::locator(session, typed)?);
    let (mut rows, _) = read::scan(session, &mine(session, query).await?, 2_000).await?;
    rows.retain(|row| match &locator {
        Locator::SysId(id) => ["sys_id", "sysapproval", "document_id"].iter().any(|field| row.value(field) == id),
        Locator::Name(_) => locator.is_number(subject(row)),
    });
    let pending: Vec<_> = rows.iter().filter(|row| row.value("state") == PENDING).collect();
    if pending.len() > 1 {
        let ids: Vec<_> = pending.iter().map(|row| json!({"sys_id": row.sys_id()})).collect();
        return Err(Code::MultipleMatches
            .error("You are asked several times for that record. Decide each by its sys_id.")
            .with("candidates", ids));
    }
    let found = pending.first().copied().or_else(|| rows.iter().max_by_key(|row| row.value("sys_updated_on")));
    found.cloned().ok_or_else(|| {
        Code::NotFound.error(format!(
            "No approval for {} is waiting for you. list_approvals shows those that are.",
            quoted(typed)
        ))
    })
}
