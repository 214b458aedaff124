//! Looking at update sets, and choosing one.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::{Error, Result};
use servicenow::query::{Op, Query, Term};
use servicenow::read::Row;

use super::choose::Choose;
use super::destination::current_destination;
use super::local::{CHANGES, LOCAL, RETRIEVED, local_batch, local_set, summary};
use super::retrieved::Retrieved;
use crate::present::{Gaps, Layout, Page, identify, lean};
use crate::shared::{Filters, confirmed_page_of, page_of};
use crate::{Action, Class, Context, Plan, Target};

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
}

pub async fn list_update_sets(cx: Context, args: ListArgs) -> Result<Page> {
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
    let listed = confirmed_page_of(&cx, &select, args.limit.unwrap_or(20));
    let (found, current) = futures::join!(listed, current_destination(&cx));
    let found = found?;
    let show = |row: &Row| {
        let mut record = layout.listed(row, &identity.clock, &mut gaps);
        if row.value("is_default") == "true" {
            record.insert("is_default".into(), true.into());
        }
        identify(&cx, &mut record, table, row);
        Value::Object(record)
    };
    let records = found.rows.iter().map(show).collect();
    let mut page = Page::of_rows("records", found, records);
    if let Some(current) = gaps.part("current", current)? {
        let set = current.update_set.as_ref();
        let shown = json!({
            "name": set.map_or("Default", |set| set.value("name")),
            "sys_id": set.map(Row::sys_id),
            "application": current.application.label,
        });
        page = page.followed_by(lean(json!({"current": lean(shown)})));
    }
    Ok(page.missing(gaps))
}

#[derive(Deserialize, JsonSchema)]
pub struct ChangesArgs {
    /// The set's name or sys_id
    name: String,
    /// It is a retrieved set, not a local one
    retrieved: Option<bool>,
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
}

pub async fn get_update_set_changes(cx: Context, args: ChangesArgs) -> Result<Page> {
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
    result.extend(lean(json!({
        "state": sets[0].value("state"),
        "application": sets[0].label("application"),
        "url": cx.instance().record(table, sets[0].sys_id()),
    })));

    let shown = ["type", "target_name", "action", "table", "name", "sys_updated_by", "sys_updated_on", field];
    let layout = Layout::standard(CHANGES, &shown[..shown.len() - usize::from(sets.len() == 1)]);
    let select = layout
        .select(CHANGES, Query::from(Term::one_of(field, sets.iter().map(Row::sys_id))).newest_first("sys_updated_on"));
    let (identity, mut gaps) = (cx.identity().await?, Gaps::default());
    let found = page_of(&cx, &select, args.limit.unwrap_or(50)).await?;
    let records = layout.list(&found.rows, &identity.clock, &mut gaps);
    Ok(Page::of_rows("records", found, records).preceded_by(result).missing(gaps))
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
