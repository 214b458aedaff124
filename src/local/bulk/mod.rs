//! Writes to thousands of records from the command line: by a query, from a spreadsheet, and back from an undo file.
//!
//! The records are planned a batch at a time, once for the preview and again just before they are written, so that only
//! a line for each stays in memory. A record is written only if its plan is still the one that was previewed.

mod by_query;
mod columns;
mod import;
mod report;
mod run;
pub mod sheet;
mod undo;
pub mod undo_file;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::read::Row;
use servicenow::schema::{Schema, Type};
use servicenow::session::Session;
use servicenow::value::secrets::is_secret;
use servicenow::write::{self, Assignment, Claim, Comparison, Given, Update};

pub use self::by_query::UPDATE_MATCHING;
pub use self::import::IMPORT;
use self::report::{Line, Remarks, Verb};
pub use self::undo::UNDO;
use crate::Object;
use crate::gates::Class;
use crate::present::Layout;
use crate::tools::records::change::checked_updates;
use crate::tools::records::fetch::summary;
use crate::tools::shared::many::Entry;
use crate::tools::update_sets::destination::Destinations;
use crate::tools::{Action, Context, Plan, Target};

/// One request reads this many records.
const BATCH: usize = 50;
const BATCHES_AT_ONCE: usize = 3;

/// Where the records of a write come from.
#[async_trait]
trait Source: Send + Sync + 'static {
    fn len(&self) -> usize;

    /// One for each place in the range, planned against the instance as it is now.
    async fn items(&self, session: &Session, range: Range<usize>) -> Result<Vec<Item>>;
}

struct Item {
    entry: Entry,
    verb: Verb,
    /// Its row in a spreadsheet.
    row: Option<usize>,
    sys_id: String,
    written: Vec<Assignment>,
}

impl Item {
    fn refused(name: &str, error: Error) -> Self {
        let entry = Entry::new(name, Err(error));
        Self { entry, verb: Verb::Refuse, row: None, sys_id: String::new(), written: Vec::new() }
    }

    async fn of_update(destinations: &Destinations<'_>, row: Row, update: Result<Update>, layout: &Layout) -> Self {
        let written = update.as_ref().map(|update| update.assignments.clone()).unwrap_or_default();
        let sys_id = row.sys_id().into();
        let entry = Entry::of_update(destinations, row, update, layout).await;
        Self { entry, verb: Verb::Change, row: None, sys_id, written }
    }

    /// The plan, if there is something to write.
    fn plan(&self) -> Option<&Plan> {
        self.entry.plan.as_ref().ok().filter(|plan| !matches!(plan.action, Action::AlreadyDone(_)))
    }

    /// Stands for what the preview has said of it.
    fn digest(&self) -> Option<Digest> {
        let plan = self.plan()?;
        Some(Digest::of_json(json!([self.sys_id, plan.preview, format!("{:?}", plan.classes)])))
    }
}

/// Every field that a rule could change and an undo put back.
fn restorable(schema: &Schema) -> Layout {
    let fields = schema.columns.iter().filter(|(name, column)| {
        let is_own = !name.starts_with("sys_") || *name == "sys_mod_count";
        is_own && column.kind != Type::Journal && !column.internal_type.contains("journal") && !is_secret(name, column)
    });
    summary(schema).with(fields.map(|(name, column)| (name.as_str(), column)))
}

/// A note that a record already has is not added again, since a run may be repeated days later.
async fn updates(session: &Session, table: &str, rows: Vec<(Row, Given)>, layout: &Layout) -> Result<Vec<Item>> {
    let prepared = checked_updates(session, table, &rows, layout).await?;
    let destinations = Destinations::new(session);
    let mut items = Vec::new();
    for ((row, given), mut update) in rows.into_iter().zip(prepared) {
        if let Ok(Update { assignments, before, .. }) = &mut update {
            assignments.retain(|one| given.allow_duplicate || !one.is_journal() || !one.is_in(before));
        }
        items.push(Item::of_update(&destinations, row, update, layout).await);
    }
    Ok(items)
}

/// The items of one batch. A fault of the instance's is no record's own.
async fn batch(session: &Session, source: &dyn Source, start: usize) -> Result<Vec<Item>> {
    // The allocator would keep each batch's memory for a second, in which many more are read.
    mimalloc::collect(true);
    session.restart_deadline();
    let items = source.items(session, start..source.len().min(start + BATCH)).await?;
    let is_fault = |error: &&Error| {
        matches!(error.code, Code::Unauthorized | Code::Unavailable | Code::RateLimited | Code::Timeout)
    };
    match items.iter().filter_map(|item| item.entry.plan.as_ref().err()).find(is_fault) {
        Some(fault) => Err(fault.clone()),
        None => Ok(items),
    }
}

/// The files that a write leaves behind.
#[derive(Default)]
struct Files {
    undo: Option<PathBuf>,
    /// Gets a line for every record.
    report: Option<PathBuf>,
}

/// `preview` says what is asked, and gains what would become of the records.
async fn plan(cx: Context, source: impl Source, mut preview: Object, files: Files) -> Result<Plan> {
    let (mut lines, mut remarks) = (Vec::with_capacity(source.len()), Remarks::default());
    let (mut classes, mut tables, mut fields) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let progress = cx.reporter();
    let starts = stream::iter((0..source.len()).step_by(BATCH));
    let mut batches = starts.map(|start| batch(&cx, &source, start)).buffered(BATCHES_AT_ONCE).boxed();
    while let Some(items) = batches.try_next().await? {
        for item in &items {
            if let Some(plan) = item.plan() {
                classes.extend(plan.classes.iter().copied());
                tables.insert(plan.target.table.clone());
                fields.extend(plan.target.fields.iter().cloned());
                remarks.add(item, plan, files.undo.is_some());
            }
            lines.push(Line::of(item));
        }
        let (checked, all) = (lines.len(), source.len());
        progress(100.0 * checked as f64 / all as f64, &format!("checked {checked} of {all}"));
    }
    drop(batches);

    preview.extend(report::summary(&lines, Verb::planned));
    remarks.show(&mut preview);
    report::save(files.report.as_deref(), &lines, Verb::planned)?;
    let basis = Digest::of(lines.iter().filter_map(|line| Some(line.planned?.0))).hex(16).into();
    let action = if lines.iter().all(|line| line.verb == Verb::Leave) {
        files.undo.as_deref().map(undo_file::finish_if_begun).transpose()?;
        let why = "Every record is already as asked, so nothing was written.";
        Action::AlreadyDone(write::found_earlier(Comparison::default(), report::summary(&lines, Verb::done), why))
    } else {
        Action::steps(Claim::default(), move |writer| run::run(cx, writer, source, lines, files))
    };
    if classes.is_empty() {
        classes.insert(Class::Write);
    }
    let table = Vec::from_iter(tables).join(",");
    let target = Target { table, record: String::new(), fields: fields.into_iter().collect() };
    Ok(Plan { classes: classes.into_iter().collect(), target, preview, basis, action })
}
