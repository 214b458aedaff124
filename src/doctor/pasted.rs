//! What a filter by a tag assumes, and one whose link leaves it on the instance.

use servicenow::error::{Result, none_if_denied};
use servicenow::names::is_sys_id;
use servicenow::read::Row;

use super::check::{Check, REPORT, untested};
use super::probe::Probe;

/// These tables are closed to many users, and a tool then says so.
async fn some_rows(p: &Probe, table: &str, fields: &str, needs: &'static str) -> Result<Vec<Row>> {
    let (rows, _) = none_if_denied(p.list(table, "ORDERBYDESCsys_created_on", fields, 50).await)?;
    if rows.is_empty() { Err(untested(needs)) } else { Ok(rows) }
}

pub fn checks() -> Vec<Check> {
    let checks = [
        Check::new("tag_entries", "Each use of a tag names the tag and its record", REPORT, async |p: Probe| {
            let needs = "it needs a tag in use that this user can read";
            let entries = some_rows(&p, "label_entry", "sys_id,label,table_key", needs).await?;
            Ok(entries.iter().any(|entry| is_sys_id(entry.value("label")) && is_sys_id(entry.value("table_key"))))
        }),
        Check::new("short_links", "A shortened link keeps its parameters as text", REPORT, async |p: Probe| {
            let needs = "it needs a shortened link that this user can read";
            let links = some_rows(&p, "sys_tiny_url", "sys_id,tiny_url,data", needs).await?;
            Ok(links.iter().any(|link| !link.value("tiny_url").is_empty() && link.value("data").contains("sysparm_")))
        }),
        Check::new("workspace_lists", "A workspace's list keeps its table and filters", REPORT, async |p: Probe| {
            let needs = "it needs a workspace's list that this user can read";
            let lists = some_rows(&p, "sys_ux_list", "sys_id,table,condition,fixed_query", needs).await?;
            Ok(lists.iter().any(|list| ["table", "condition", "fixed_query"].iter().all(|it| list.get(it).is_some())))
        }),
    ];
    checks.into_iter().map(Check::optional).collect()
}
