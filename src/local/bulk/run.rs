//! Writing the batches one after another, each after its earlier values are safe in the undo file.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use parking_lot::Mutex;
use servicenow::error::{Code, Error, Result};
use servicenow::read::Row;
use servicenow::write::{self, Comparison, Outcome, Status, Tally, Writer};

use super::report::{self, Line, Verb};
use super::undo_file::{Journal, Step};
use super::{BATCH, Files, Item, Source, batch};
use crate::Object;
use crate::tools::shared::many::Version;
use crate::tools::shared::many::{Entry, Many};
use crate::tools::{Action, Context, Plan, Progress, Turns};

const AGAIN: &str = "Run the same command again to finish. What is done is not written again.";

/// What the writes under way share.
struct Ledger {
    lines: Vec<Line>,
    journal: Option<Journal>,
    tally: Tally,
    /// The first of the failures, which stands for them all.
    failure: Option<Error>,
    /// Why no further write may start.
    fault: Option<Error>,
    progress: Progress,
    ended: usize,
    to_write: usize,
}

pub(super) async fn run(
    cx: Context,
    writer: Writer,
    source: impl Source,
    lines: Vec<Line>,
    files: Files,
) -> Result<Outcome<Object>> {
    let to_write = lines.iter().filter(|line| line.planned.is_some()).count();
    let undo = files.undo.as_deref().filter(|_| to_write > 0);
    let journal = undo.map(|path| Journal::open(path, cx.instance())).transpose()?;
    let (progress, tally) = (cx.reporter(), Tally::default());
    let ledger = Ledger { lines, journal, tally, failure: None, fault: None, progress, ended: 0, to_write };
    let ledger = Arc::new(Mutex::new(ledger));
    let cx = Context { progress: None, previewed: None, ..cx };
    let mut interrupt = Box::pin(tokio::signal::ctrl_c().fuse());
    for start in (0..source.len()).step_by(BATCH) {
        let outcome = match (&mut interrupt).now_or_never() {
            Some(Ok(())) => Err(Code::UserRejected.error("The command was interrupted.")),
            _ => write_batch(&cx, &writer, &source, start, &ledger).await,
        };
        if let Err(error) = outcome {
            ledger.lock().fault.get_or_insert(error);
            break;
        }
    }
    ledger.lock().finish(&files)
}

async fn write_batch(
    cx: &Context,
    writer: &Writer,
    source: &dyn Source,
    start: usize,
    ledger: &Arc<Mutex<Ledger>>,
) -> Result<()> {
    let is_open = || ledger.lock().lines[start..].iter().take(BATCH).any(|line| line.planned.is_some());
    if !is_open() {
        return Ok(());
    }
    let items = batch(cx, source, start).await?;
    let due = ledger.lock().admit(start, items)?;
    if !due.is_empty() {
        let entries = due.into_iter().map(|(place, item)| recorded(place, item, ledger.clone()));
        let plan = Many::new(entries.collect()).unhurried().plan(cx).await?;
        // Each record's end is in the ledger.
        plan.action.carry_out_in(writer.clone(), &Alone).await.ok();
    }
    let stopped = is_open().then(|| Code::Unavailable.error("The instance has stopped taking writes."));
    ledger.lock().fault.clone().or(stopped).map_or(Ok(()), Err)
}

/// The item's entry, whose write leaves its end in the ledger.
fn recorded(place: usize, Item { entry, sys_id, .. }: Item, ledger: Arc<Mutex<Ledger>>) -> Entry {
    let before = entry.before.clone();
    let record = |plan: Plan| {
        let Plan { action, .. } = plan;
        let action = Action::steps(action.claim(), async move |writer| {
            let result = action.carry_out(writer).await;
            ledger.lock().end(place, &sys_id, before.as_ref(), &result);
            result
        });
        Plan { action, ..plan }
    };
    Entry { plan: entry.plan.map(record), ..entry }
}

/// A command makes no other write meanwhile, so no record need wait for its turn.
struct Alone;

#[async_trait]
impl Turns for Alone {
    async fn in_turn(&self, action: Action, _: Option<Version>, writer: Writer) -> Result<Outcome<Object>> {
        writer.restart_deadline();
        writer.carry_out(|writer| action.carry_out(writer)).await
    }
}

impl Ledger {
    /// The items that are still as they were previewed, once the undo file has them.
    fn admit(&mut self, start: usize, items: Vec<Item>) -> Result<Vec<(usize, Item)>> {
        let mut due = Vec::new();
        for (place, item) in (start..).zip(items) {
            let line = &mut self.lines[place];
            match (&item.entry.plan, item.digest()) {
                _ if line.planned.is_none() => continue,
                (_, digest) if digest == line.planned => {
                    due.push((place, item));
                    continue;
                }
                (Ok(_), None) => line.end(Verb::Leave, Some(String::new())),
                (Err(error), _) => line.fail(error),
                _ => line.fail(&Code::Conflict.error("It has changed since the preview, so it was left as it is.")),
            }
            self.ended += 1;
        }
        if let Some(journal) = &mut self.journal {
            journal.add_safely(due.iter().map(|(_, item)| Step::before(item)))?;
        }
        Ok(due)
    }

    fn end(&mut self, place: usize, sys_id: &str, before: Option<&Row>, result: &Result<Outcome<Object>>) {
        let line = &mut self.lines[place];
        match result {
            Ok(outcome) => {
                let missed = outcome.comparison().not_applied.iter();
                let missed: Vec<_> = missed.map(|(field, shortfall)| format!("{field}: {}", shortfall.why)).collect();
                match outcome.status() {
                    Status::Pending => line.end(Verb::Unknown, outcome.remark().map(String::from)),
                    _ if missed.is_empty() => line.end(line.verb, None),
                    _ => line.end(Verb::Partial, Some(missed.join("; "))),
                }
                if line.verb < Verb::Leave {
                    self.tally.add("", Ok(outcome.clone()));
                }
                if let Some(Err(error)) =
                    self.journal.as_mut().map(|file| file.add(Step::after(sys_id, before, outcome)))
                {
                    self.fault = Some(error);
                }
            }
            Err(error) => {
                line.fail(error);
                self.failure.get_or_insert_with(|| error.clone().about(&line.name()));
            }
        }
        self.ended += 1;
        let (ended, all) = (self.ended, self.to_write);
        (self.progress)(100.0 * ended as f64 / all as f64, &format!("written {ended} of {all}"));
    }

    fn finish(&mut self, files: &Files) -> Result<Outcome<Object>> {
        self.lines.iter_mut().filter(|line| line.planned.is_some()).for_each(|line| line.end(Verb::NotTried, None));
        let count = |wanted: &[Verb]| self.lines.iter().filter(|line| wanted.contains(&line.verb)).count();
        let is_whole = self.fault.is_none() && count(&[Verb::Unknown, Verb::Fail]) == 0;
        let ended = self.journal.as_mut().filter(|_| is_whole).map(|journal| journal.add(Step::Finished));
        let saved = report::save(files.report.as_deref(), &self.lines, Verb::done);

        let mut shown = report::summary(&self.lines, Verb::done);
        shown.extend(self.journal.as_ref().map(|journal| ("undo_file".into(), journal.path().into())));
        let troubles = ended.into_iter().chain([saved]).filter_map(|outcome| Some(outcome.err()?.message));
        shown.extend(crate::present::lean(serde_json::json!({
            "warnings": troubles.collect::<Vec<_>>(),
            "next": (count(&[Verb::Unknown, Verb::NotTried]) > 0).then_some(AGAIN),
        })));
        let short = count(&[Verb::Refuse, Verb::Partial, Verb::Fail, Verb::Unknown, Verb::NotTried]);
        let stands = count(&[Verb::Create, Verb::Change, Verb::Delete, Verb::Leave, Verb::Partial]);
        if stands == 0 {
            let first = self.lines.first().map(|line| Error::invalid(line.detail.clone()).about(&line.name()));
            let mut error = self.fault.take().or(self.failure.take()).or(first).unwrap_or(Error::invalid(""));
            if count(&[Verb::Unknown]) > 0 {
                error.code = Code::OutcomeUnknown;
            }
            return Err(shown.into_iter().fold(error, |error, (key, value)| error.with(&key, value)));
        }
        let mut tally = std::mem::take(&mut self.tally);
        tally.add("", Ok(write::found_earlier(Comparison::default(), (), "")));
        if short > 0 {
            let why = self.fault.as_ref().map_or("", |fault| &fault.message);
            let why = format!("{short} of {} are not as asked. {why}", self.lines.len());
            tally.add::<()>("records", Err(Code::Refused.error(why.trim_end())));
        }
        tally.finish(shown)
    }
}
