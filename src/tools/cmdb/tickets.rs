//! The tickets of a CI: those that name it as their CI or their service, or list it among their affected CIs.

use std::collections::HashSet;

use servicenow::error::Result;
use servicenow::query::{Op, Query, Term};
use servicenow::read::{self, IDS_PER_QUERY, Row, Rows, Select};
use servicenow::session::Session;

use super::relations::Ci;

/// Rows of `task_ci`, each of which says that a task affects a CI.
pub fn affected_cis(query: Query) -> Select {
    Select::new("task_ci", query, ["task", "ci_item", "ci_item.sys_class_name"])
}

/// The `tickets` of any of these CIs, at most `limit` from each request and in no one order, with the rows of `task_ci`
/// that list them. `recent` narrows those rows by a term on their `task`.
pub async fn tickets_on(
    session: &Session,
    tickets: Select,
    cis: &[&Ci],
    recent: Term,
    limit: usize,
) -> Result<(Rows, Vec<Row>)> {
    let ids: Vec<_> = cis.iter().map(|ci| ci.sys_id.as_str()).collect();
    let services: Vec<_> = cis.iter().filter(|ci| ci.is_service()).map(|ci| ci.sys_id.as_str()).collect();
    let tickets = tickets.also(["cmdb_ci", "business_service"]);
    let links = Query::from(of_class(&tickets.table)).and(recent).newest_first("sys_created_on");
    let (mut found, of_services, listed) = futures::try_join!(
        read::rows_for(session, tickets.clone(), "cmdb_ci", &ids, limit),
        read::rows_for(session, tickets.clone(), "business_service", &services, limit),
        read::rows_for(session, affected_cis(links), "ci_item", &ids, IDS_PER_QUERY),
    )?;
    found.extend(of_services);
    let mut seen: HashSet<_> = found.rows.iter().map(Row::sys_id).collect();
    let others: Vec<_> = listed.rows.iter().map(|row| row.value("task")).filter(|id| seen.insert(id)).collect();
    found.extend(read::rows_for(session, tickets, "sys_id", &others, limit).await?);
    found.capped |= listed.capped;
    let mut seen = HashSet::new();
    found.rows.retain(|row| seen.insert(row.sys_id().to_owned()));
    Ok((found, listed.rows))
}

/// For a row of `task_ci` whose task is in this table or one that extends it.
fn of_class(table: &str) -> Term {
    Term::new("task.sys_class_name", Op::Other("INSTANCEOF"), table)
}
