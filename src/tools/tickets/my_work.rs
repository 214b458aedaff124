//! All that waits for the signed-in user, most urgent first.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use servicenow::error::Result;
use servicenow::query::{Op, Query, Scale, Term};
use servicenow::read::{self, Row, Select};

use crate::present::{Gaps, Layout, object};
use crate::tools::shared::Nothing;
use crate::tools::{Context, Tool};

const MOST_OF_EACH: usize = 20;
const ABOUT_TO_BREACH: SignedDuration = SignedDuration::from_hours(4);
const MORE: &str = "use list_tickets for the rest";

pub fn my_work() -> Tool {
    let text = "What waits for me, most urgent first: tickets assigned to me and my groups, my approvals, my own open \
        tickets, and SLAs that breach within 4 hours.";
    Tool::read("my_work", text, run)
}

async fn run(cx: Context, _: Nothing) -> Result<Value> {
    let identity = cx.identity().await?;
    let (me, clock, mut gaps) = (identity.me()?.sys_id.as_str(), &identity.clock, Gaps::default());
    let ticket = Layout::standard(
        "task",
        &["number", "short_description", "state", "priority", "assignment_group", "assigned_to", "due_date"],
    );
    let own = Layout::standard("task", &["number", "short_description", "state", "assignment_group", "opened_at"]);
    let approval =
        Layout::standard("sysapproval_approver", &["sysapproval", "sysapproval.short_description", "sys_created_on"]);
    let sla = Layout::standard("task_sla", &["task", "task.short_description", "sla", "planned_end_time"]);

    let urgent_first = || Query::open("task").sorted("priority", false, Scale::Number).oldest_first("opened_at");
    let raised = |table: &str, field: &str| {
        let mine = Query::open(table).and_any([Term::eq(field, me), Term::eq("opened_by", me)]);
        read::rows(&cx, own.select(table, mine.newest_first("opened_at")), MOST_OF_EACH)
    };
    let waiting =
        Query::from(Term::eq("approver", me)).and(Term::eq("state", "requested")).oldest_first("sys_created_on");
    let (groups, assigned, approvals, incidents, items) = futures::join!(
        read::rows(&cx, Select::new("sys_user_grmember", Term::eq("user", me), ["group"]), 100),
        read::rows(&cx, ticket.select("task", urgent_first().and(Term::eq("assigned_to", me))), MOST_OF_EACH),
        read::rows(&cx, approval.select("sysapproval_approver", waiting), MOST_OF_EACH),
        raised("incident", "caller_id"),
        raised("sc_req_item", "requested_for"),
    );
    let groups = gaps.rows("my_groups", groups, "only 100 groups were looked at")?;
    gaps.withheld("my_groups", &groups, &["group"]);
    let mut assigned = gaps.rows("assigned_to_me", assigned, MORE)?;
    let approvals = gaps.rows("approvals", approvals, "use list_approvals for the rest")?;
    let mut raised = [gaps.rows("my_tickets", incidents, MORE)?, gaps.rows("my_tickets", items, MORE)?].concat();
    raised.sort_by_key(|row| std::cmp::Reverse(row.time("opened_at")));

    // Somebody with no group and no assigned ticket has no SLAs to keep, and may not read them.
    let (mut queued, mut slas) = (Vec::new(), Vec::new());
    if !groups.is_empty() || !assigned.is_empty() {
        let ids = || groups.iter().map(|row| row.value("group")).filter(|id| !id.is_empty());
        let not_mine = [Term::empty("assigned_to"), Term::new("assigned_to", Op::Ne, me)];
        let in_queue = urgent_first().and(Term::one_of("assignment_group", ids())).and_any(not_mine);
        let running = Query::from(Term::eq("stage", "in_progress")).and(Term::eq("has_breached", "false"));
        let soon = running
            .and(Term::time("planned_end_time", Op::Le, cx.now() + ABOUT_TO_BREACH))
            .oldest_first("planned_end_time");
        let ours = soon.and_any([Term::eq("task.assigned_to", me), Term::one_of("task.assignment_group", ids())]);
        let (in_queue, ours) = futures::join!(
            read::rows(&cx, ticket.select("task", in_queue), MOST_OF_EACH),
            read::rows(&cx, sla.select("task_sla", ours), MOST_OF_EACH)
        );
        (queued, slas) =
            (gaps.rows("in_my_groups", in_queue, MORE)?, gaps.rows("slas", ours, "only the soonest are shown")?);
    }
    let breach = |task: &Row| {
        slas.iter().find(|sla| sla.value("task") == task.sys_id()).and_then(|sla| sla.time("planned_end_time"))
    };
    // A ticket without a priority sorts first on the instance, and belongs last.
    let urgency =
        |task: &Row| (breach(task).unwrap_or(Timestamp::MAX), task.value("priority").parse().unwrap_or(u8::MAX));
    assigned.sort_by_key(urgency);
    queued.sort_by_key(urgency);

    let mut result = object([("slas_about_to_breach", sla.list(&slas, clock, &mut gaps).into())]);
    for (name, layout, rows) in [
        ("assigned_to_me", &ticket, assigned),
        ("approvals", &approval, approvals),
        ("in_my_groups", &ticket, queued),
        ("my_tickets", &own, raised),
    ] {
        result.insert(name.into(), layout.list(&rows, clock, &mut gaps).into());
    }
    Ok(gaps.close(result))
}
