//! Looking at update sets, and choosing one.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::{Error, Result};
use servicenow::query::{Op, Query, Term};
use servicenow::read::Row;

use super::choose::Choose;
use super::destination::destination;
use super::local::{CHANGES, LOCAL, RETRIEVED, local_batch, local_set, summary};
use super::retrieved::Retrieved;
use crate::present::identify;
use crate::present::{Gaps, Layout, lean};
use crate::tools::shared::{Filters, Paging};
use crate::tools::{Action, Class, Context, Plan, Target};

#[derive(Deserialize, JsonSchema)]
pub struct ListArgs {
    /// Part of the name
    name: Option<String>,
    /// Such as in progress or complete; for retrieved sets, previewed or committed
    state: Option<Vec<String>>,
    /// Its name or scope
    application: Option<String>,
    /// List retrieved sets instead of local ones
    retrieved: Option<bool>,
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
    /// next_cursor of the last page
    cursor: Option<String>,
}

pub async fn list_update_sets(cx: Context, args: ListArgs) -> Result<Value> {
    let paging = Paging::begin(&cx, args.cursor.as_deref(), args.limit.unwrap_or(20))?;
    let table = if args.retrieved == Some(true) { RETRIEVED } else { LOCAL };
    let filters = Filters::default()
        .compare("name", Op::Like, args.name)
        .any_of("state", args.state)
        .is("application", args.application);
    let (query, identity) = futures::try_join!(filters.checked(&cx, table, None, None), cx.identity())?;
    let layout =
        Layout::standard(table, &["name", "state", "application", "parent", "sys_created_by", "sys_created_on"]);
    let (select, mut gaps) =
        (layout.select(table, query.newest_first("sys_created_on")).also(["is_default"]), Gaps::default());
    let show = |row: &Row| {
        let mut record = layout.listed(row, &identity.clock, &mut gaps);
        record.extend((row.value("is_default") == "true").then(|| ("is_default".into(), true.into())));
        identify(&cx, &mut record, table, row);
        record
    };
    let (page, current) = futures::join!(paging.read(&cx, &select, "records", show), destination(&cx, None));
    let mut page = page?;
    if let Some(current) = gaps.part("current", current)? {
        let set = current.update_set.as_ref();
        let shown = json!({"name": set.map_or("Default", |set| set.value("name")), "sys_id": set.map(Row::sys_id), "application": current.application.label});
        page.insert("current".into(), lean(shown).into());
    }
    Ok(gaps.close(page))
}

#[derive(Deserialize, JsonSchema)]
pub struct ChangesArgs {
    /// The set's name or sys_id
    name: String,
    /// It is a retrieved set, not a local one
    retrieved: Option<bool>,
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
    /// next_cursor of the last page
    cursor: Option<String>,
}

pub async fn get_update_set_changes(cx: Context, args: ChangesArgs) -> Result<Value> {
    // A retrieved set's problems take part of the result's room.
    let most = if args.retrieved == Some(true) { 50 } else { usize::MAX };
    let paging = Paging::begin(&cx, args.cursor.as_deref(), args.limit.unwrap_or(50).min(most))?;
    let (table, field, sets, mut result) = if args.retrieved == Some(true) {
        let set = Retrieved::find(&cx, &args.name).await?;
        let mut result = summary(&set.sets, &set.changes);
        result.extend(set.problem_report());
        (RETRIEVED, "remote_update_set", set.sets, result)
    } else {
        // A default set can hold more changes than could be summed up.
        let sets = local_batch(&cx, local_set(&cx, &args.name).await?).await?;
        let children: Vec<_> = sets[1..].iter().map(|set| set.value("name")).collect();
        let result = lean(json!({"update_set": sets[0].value("name"), "children": children}));
        (LOCAL, "update_set", sets, result)
    };
    result.extend(lean(json!({"state": sets[0].value("state"), "application": sets[0].label("application"), "url": cx.instance().record(table, sets[0].sys_id())})));

    let shown = ["type", "target_name", "action", "table", "name", "sys_updated_by", "sys_updated_on", field];
    let layout = Layout::standard(CHANGES, &shown[..shown.len() - usize::from(sets.len() == 1)]);
    let select = layout
        .select(CHANGES, Query::from(Term::one_of(field, sets.iter().map(Row::sys_id))).newest_first("sys_updated_on"));
    let (identity, mut gaps) = (cx.identity().await?, Gaps::default());
    result.extend(paging.read(&cx, &select, "records", |row| layout.listed(row, &identity.clock, &mut gaps)).await?);
    Ok(gaps.close(result))
}

#[derive(Deserialize, JsonSchema)]
pub struct ChooseArgs {
    /// The set's name or sys_id
    name: String,
}

pub async fn set_current_update_set(cx: Context, args: ChooseArgs) -> Result<Plan> {
    let set = local_set(&cx, &args.name).await?;
    if set.value("state") != "in progress" {
        return Err(Error::invalid(format!(
            "{} is '{}', and only a set that is in progress can be current.",
            set.value("name"),
            set.value("state")
        )));
    }
    let url = cx.instance().record(LOCAL, set.sys_id());
    let shown = lean(json!({"update_set": set.value("name"), "application": set.label("application"), "url": url}));
    Ok(Plan {
        classes: vec![Class::Code],
        target: Target { table: LOCAL.into(), record: set.sys_id().into(), fields: Vec::new() },
        preview: shown.clone(),
        basis: Value::Null,
        action: Action::new(Choose::prepare(&cx, set).await?, |_, _| shown),
    })
}
