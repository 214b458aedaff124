//! A write to many records of any table: one preview, bound to exactly those records, and an outcome for each.
//!
//! Each record is an ordinary [`Plan`]. One that is already as asked is not written, so a repeat of the call finishes
//! what is left. See docs/reference/behaviour.md#many-records.

mod binding;
mod preview;
mod run;
mod select;
mod version;

use std::collections::BTreeSet;

use serde_json::Value;
use servicenow::error::{Code, Error, Result};
use servicenow::read::Row;
use servicenow::write::Update;

use self::binding::Binding;
pub use self::run::{Each, Ended};
pub use self::select::{Selection, matching, prepare_updates};
pub use self::version::Version;
use super::update_plan_in;
use crate::Object;
use crate::present::Layout;
use crate::update_sets::destination::Destinations;
use crate::{Action, Context, Plan, Target};

/// For one call of a tool.
pub const MOST_RECORDS: usize = 200;

/// The records that a caller names in `number` or `numbers`.
pub enum Named {
    One(String),
    Several(Vec<String>),
}

impl Named {
    /// Several may also stand in one text, as they do when pasted from a list or a mail.
    pub fn of(number: Option<String>, numbers: Option<Vec<String>>) -> Result<Option<Self>> {
        let is_list = numbers.is_some();
        let texts = number.into_iter().chain(numbers.into_iter().flatten());
        let mut all: Vec<String> = texts.flat_map(|text| split_numbers(&text)).collect();
        match all.len() {
            0 => Ok(None),
            1 if !is_list => Ok(all.pop().map(Self::One)),
            count if count > MOST_RECORDS => {
                Err(Code::TooLarge.error(format!("Write at most {MOST_RECORDS} records in one call, not {count}.")))
            }
            _ => Ok(Some(Self::Several(all))),
        }
    }
}

/// `INC 10001` and a link are one record each, so a text is split only where each word is a whole number or a sys_id.
fn split_numbers(text: &str) -> Vec<String> {
    let words = text.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';'));
    let words: Vec<_> = words.filter(|word| !matches!(*word, "" | "and")).collect();
    let is_whole = |word: &&str| {
        let word = word.trim_matches(|c: char| c.is_ascii_punctuation());
        let has = |test: fn(&char) -> bool| word.chars().any(|c| test(&c));
        word.chars().all(char::is_alphanumeric) && has(char::is_ascii_digit) && has(char::is_ascii_alphabetic)
    };
    if words.len() > 1 && words.iter().all(is_whole) {
        return words.into_iter().map(String::from).collect();
    }
    vec![text.trim().into()]
}

/// One record's part in the write.
pub struct Entry {
    /// How the preview and the result name it: its number, or a row of a file.
    pub name: String,
    /// The record as it was read. Absent for a new one.
    pub before: Option<Row>,
    /// An error leaves this record out, and the others are still written.
    pub plan: Result<Plan>,
}

impl Entry {
    pub fn new(name: impl Into<String>, plan: Result<Plan>) -> Self {
        Self { name: name.into(), before: None, plan }
    }

    /// The plain update of `row`.
    pub async fn of_update(destinations: &Destinations<'_>, row: Row, update: Result<Update>, layout: &Layout) -> Self {
        let name = row.name().into();
        match update {
            Ok(update) => {
                let before = Some(update.before.clone());
                Self { name, before, plan: update_plan_in(destinations, update, layout.clone()).await }
            }
            Err(error) => Self { name, before: Some(row), plan: Err(error) },
        }
    }

    /// The stored value that each field to be written has now. It leaves out journals, which no write replaces, and
    /// what the user may not read.
    pub fn earlier(&self) -> Vec<(&str, &str)> {
        let (Some(before), Ok(plan)) = (&self.before, &self.plan) else { return Vec::new() };
        let is_note = |field: &&String| plan.preview.get("changes").is_some_and(|all| all[*field].get("add").is_some());
        let replaced = plan.target.fields.iter().filter(|field| !is_note(field));
        replaced.filter_map(|field| Some((field.as_str(), before.get(field)?.value))).collect()
    }

    /// What tells it from every other record.
    fn key(&self) -> &str {
        self.before.as_ref().map_or(&self.name, Row::sys_id)
    }

    fn is_to_write(&self) -> bool {
        self.plan.as_ref().is_ok_and(|plan| !matches!(plan.action, Action::AlreadyDone(_)))
    }

    fn is_done(&self) -> bool {
        self.plan.is_ok() && !self.is_to_write()
    }
}

type Report = Box<dyn FnOnce(&[Ended]) -> Object + Send>;

pub struct Many {
    entries: Vec<Entry>,
    selection: Option<Selection>,
    report: Report,
    is_timed: bool,
}

impl Many {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self { entries, selection: None, report: Box::new(|_| Object::new()), is_timed: true }
    }

    /// For entries that were made from the rows of [`matching`]. The caller has not named those records, so the write
    /// needs its `preview_id`.
    pub fn selected_by(self, selection: Selection) -> Self {
        Self { selection: Some(selection), ..self }
    }

    /// Goes on past the call's time, for a command that a person can watch and interrupt.
    pub fn unhurried(self) -> Self {
        Self { is_timed: false, ..self }
    }

    /// Hears what became of each record, and adds to the result.
    pub fn reporting(self, report: impl FnOnce(&[Ended]) -> Object + Send + 'static) -> Self {
        Self { report: Box::new(report), ..self }
    }

    pub async fn plan(self, cx: &Context) -> Result<Plan> {
        let Self { mut entries, selection, report, is_timed } = self;
        let previewed = cx.previewed.as_deref().and_then(Binding::read);
        if let Some(selection) = &selection {
            entries = selection.as_previewed(entries, previewed.as_ref());
        }
        require_one_plan(&entries)?;
        let binding = Binding::of(cx, &mut entries, previewed).await?;

        let plans = || entries.iter().filter_map(|entry| entry.plan.as_ref().ok());
        let mut classes = Vec::new();
        for class in plans().flat_map(|plan| &plan.classes) {
            if !classes.contains(class) {
                classes.push(*class);
            }
        }
        let target = target(&entries);
        let preview = preview::of(&entries);
        let basis: Value = plans().map(|plan| plan.basis.clone()).collect();
        let mut each = Each::new(entries, binding.to_string(), report, cx.reporter());
        each.needs_preview = selection.is_some();
        each.is_timed = is_timed;
        Ok(Plan { classes, target, preview, basis, action: each.into_action()? })
    }
}

/// A mistake that every record shares, such as an unknown group, is the call's own error.
fn require_one_plan(entries: &[Entry]) -> Result<()> {
    if entries.iter().any(|entry| entry.plan.is_ok()) {
        return Ok(());
    }
    let errors: Vec<(&str, &Error)> =
        entries.iter().filter_map(|entry| Some((entry.name.as_str(), entry.plan.as_ref().err()?))).collect();
    match errors.first() {
        None => Err(Code::NotFound.error("No record that you can read matches, so there is nothing to write.")),
        Some((_, first)) if errors.iter().all(|(_, error)| error.message == first.message) => Err((*first).clone()),
        Some((name, first)) => Err((*first).clone().about(name).with("cannot", preview::left_out(entries))),
    }
}

fn target(entries: &[Entry]) -> Target {
    let written = entries.iter().filter(|entry| entry.is_to_write()).filter_map(|entry| entry.plan.as_ref().ok());
    let targets: Vec<_> = written.map(|plan| &plan.target).collect();
    let joined = |part: fn(&Target) -> &str| {
        let parts: BTreeSet<_> = targets.iter().map(|target| part(target)).filter(|part| !part.is_empty()).collect();
        Vec::from_iter(parts).join(",")
    };
    let fields: BTreeSet<_> = targets.iter().flat_map(|target| target.fields.iter().cloned()).collect();
    Target {
        table: joined(|target| &target.table),
        record: joined(|target| &target.record),
        fields: fields.into_iter().collect(),
    }
}
