//! Writing the records a few at a time, and saying what became of each.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use servicenow::error::{Code, Result};
use servicenow::read::Row;
use servicenow::write::{Fate, Outcome, Tally, Writer};
use tokio::time::Instant;

use super::{Entry, Report, Version};
use crate::Object;
use crate::present::object;
use crate::{Action, Progress, Turns};

/// Each write holds one of the instance's few threads for as long as its business rules run.
const AT_ONCE: usize = 4;
/// After this many writes in a row that the instance could not take, the rest are not sent.
const LONGEST_OUTAGE: usize = 8;
const REPEAT: &str = "Repeat this call to finish what is left. What is done is not written again.";

/// What became of one record.
pub struct Ended {
    pub name: String,
    /// Empty for a record that was to be created and was not.
    pub sys_id: String,
    pub fate: Fate,
    /// The result that a write to it alone would have had, with `record` and `changes`.
    pub shown: Object,
}

enum State {
    Waiting(Action, Option<Version>),
    Finished(Result<Outcome<Object>>),
    Untried,
}

pub struct Each {
    /// The plan's part of the `preview_id`.
    pub binding: String,
    pub needs_preview: bool,
    pub(super) is_timed: bool,
    records: Vec<Ended>,
    states: Vec<State>,
    report: Report,
    progress: Progress,
}

impl Each {
    pub(super) fn new(entries: Vec<Entry>, binding: String, report: Report, progress: Progress) -> Self {
        let start = |entry: Entry| {
            let version = Version::of(&entry);
            let record = Ended {
                sys_id: entry.before.as_ref().map_or("", Row::sys_id).into(),
                name: entry.name,
                fate: Fate::NotTried,
                shown: Object::new(),
            };
            let state = match entry.plan.map(|plan| plan.action) {
                Ok(Action::AlreadyDone(earlier)) => State::Finished(Ok(earlier)),
                Ok(action) => State::Waiting(action, version),
                Err(error) => State::Finished(Err(error)),
            };
            (record, state)
        };
        let (records, states) = entries.into_iter().map(start).unzip();
        Self { binding, needs_preview: false, is_timed: true, records, states, report, progress }
    }

    pub(super) fn into_action(self) -> Result<Action> {
        if self.states.iter().any(|state| matches!(state, State::Waiting(..))) {
            return Ok(Action::Each(Box::new(self)));
        }
        self.outcome("").map(Action::AlreadyDone)
    }

    /// No write starts after the call's time, and each that has started has its full time.
    pub async fn carry_out(mut self, writer: Writer, turns: &dyn Turns) -> Result<Outcome<Object>> {
        let last_start = Instant::now() + writer.time_left();
        let mut waiting = Vec::new();
        for (place, state) in self.states.iter_mut().enumerate() {
            match std::mem::replace(state, State::Untried) {
                State::Waiting(action, version) => waiting.push((place, action, version)),
                other => *state = other,
            }
        }
        let total = waiting.len();
        let mut waiting = waiting.into_iter();
        let mut running = FuturesUnordered::new();
        let mut finished = 0;
        let mut outage = 0;
        let mut stopped = None;
        loop {
            while stopped.is_none() && running.len() < AT_ONCE {
                let Some((place, action, version)) = waiting.next() else { break };
                let write = turns.in_turn(action, version, writer.apart());
                running.push(async move { (place, write.await) });
            }
            let Some((place, result)) = running.next().await else { break };
            let code = result.as_ref().err().map(|error| error.code);
            outage = if code.is_some_and(is_outage) { outage + 1 } else { 0 };
            if code == Some(Code::Unauthorized) {
                stopped = Some("the sign-in ended before their turn");
            } else if outage >= LONGEST_OUTAGE {
                stopped = Some("the instance had stopped taking writes before their turn");
            } else if self.is_timed && Instant::now() >= last_start {
                stopped = Some("the call's time was up before their turn");
            }
            self.states[place] = State::Finished(result);
            finished += 1;
            (self.progress)(100.0 * f64::from(finished) / total as f64, &format!("{finished} of {total} records"));
        }
        self.outcome(stopped.unwrap_or_default())
    }

    fn outcome(mut self, why_untried: &str) -> Result<Outcome<Object>> {
        let mut tally = Tally::default();
        let mut is_worth_repeating = false;
        for (record, state) in self.records.iter_mut().zip(self.states) {
            let State::Finished(result) = state else {
                record.fate = tally.skip(why_untried);
                is_worth_repeating = true;
                continue;
            };
            let code = result.as_ref().err().map(|error| error.code);
            is_worth_repeating |= code.is_some_and(|code| is_outage(code) || code == Code::Unauthorized);
            let (fate, shown) = tally.add(&record.name, result);
            record.fate = fate;
            record.shown = shown.unwrap_or_default();
            if let Some(sys_id) = record.shown.get("record").and_then(|stored| stored["sys_id"].as_str()) {
                record.sys_id = sys_id.into();
            }
        }
        let mut fates: BTreeMap<Fate, Vec<&str>> = BTreeMap::new();
        for record in &self.records {
            fates.entry(record.fate).or_default().push(&record.name);
        }
        let counts: Value = fates.iter().map(|(fate, names)| (fate.name(), names.len())).collect();
        let outcomes: Value = fates.into_iter().map(|(fate, names)| (fate.name(), names)).collect();
        let mut shown = object([("counts", counts), ("outcomes", outcomes.clone())]);
        shown.extend((self.report)(&self.records));
        shown.extend(object([("next", is_worth_repeating.then_some(REPEAT).into())]));
        tally.finish(shown).map_err(|error| error.with("outcomes", outcomes))
    }
}

/// Whether the instance, and not the record, is the trouble.
fn is_outage(code: Code) -> bool {
    matches!(code, Code::Unavailable | Code::RateLimited | Code::Timeout | Code::OutcomeUnknown)
}
