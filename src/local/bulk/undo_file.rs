//! The undo file: JSON Lines, which stay readable wherever a crash cuts them off.
//! See docs/developer/bulk-changes.md#the-undo-file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::read::Row;
use servicenow::text::is_marked;
use servicenow::upstream::InstanceUrl;
use servicenow::write::Outcome;

use super::Item;
use crate::Object;
use crate::local::files::cannot;

const VERSION: u64 = 1;

/// Stored values, by field.
pub type Values = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Header {
    snowgate_undo: u64,
    instance: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub(super) enum Step {
    /// A write is about to be sent.
    Before(Change),
    /// It has been stored. `earlier` has the fields that the instance's rules changed with it.
    After {
        sys_id: String,
        version: Option<u64>,
        earlier: Values,
    },
    Finished,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub table: String,
    pub sys_id: String,
    pub name: String,
    pub created: bool,
    /// Its `sys_mod_count` before the write.
    version: Option<u64>,
    pub earlier: Values,
    pub written: Values,
    /// Its `sys_mod_count` after the write.
    #[serde(skip)]
    pub version_after: Option<u64>,
    /// Whether the instance's answer to the write is in the file.
    #[serde(skip)]
    pub is_confirmed: bool,
}

/// The instance counts in these what has happened to a ticket, and an undo is one more such event.
const COUNTERS: [&str; 2] = ["reassignment_count", "reopen_count"];

impl Step {
    pub fn before(item: &Item) -> Self {
        let Item { entry, sys_id, written, .. } = item;
        let written = written.iter().filter(|one| !one.is_journal());
        Self::Before(Change {
            table: item.plan().map(|plan| plan.target.table.clone()).unwrap_or_default(),
            sys_id: sys_id.clone(),
            name: entry.name.clone(),
            created: entry.before.is_none(),
            version: entry.before.as_ref().and_then(version),
            earlier: known(entry.earlier()),
            written: written.map(|one| (one.field.clone(), one.to.value.clone())).collect(),
            version_after: None,
            is_confirmed: false,
        })
    }

    pub fn after(sys_id: &str, before: Option<&Row>, outcome: &Outcome<Object>) -> Self {
        let count = outcome.stored().get("record").map(|record| &record["sys_mod_count"]);
        let also = outcome.comparison().also_changed.keys().filter(|field| !COUNTERS.contains(&field.as_str()));
        Self::After {
            sys_id: sys_id.into(),
            version: count.and_then(|count| count.as_u64().or_else(|| count.as_str()?.parse().ok())),
            earlier: known(also.filter_map(|field| Some((field.as_str(), before?.get(field)?.value)))),
        }
    }
}

pub(super) fn version(row: &Row) -> Option<u64> {
    row.value("sys_mod_count").parse().ok()
}

/// A mask must never be written back in place of the value.
fn known<'a>(values: impl IntoIterator<Item = (&'a str, &'a str)>) -> Values {
    values
        .into_iter()
        .filter(|(_, value)| !is_marked(value))
        .map(|(field, value)| (field.into(), value.into()))
        .collect()
}

/// What a file says.
pub struct History {
    pub instance: String,
    /// By sys_id, in the order of their writes.
    pub(super) changes: IndexMap<String, Change>,
    pub has_created: bool,
    is_finished: bool,
}

impl History {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_with(path, Self::take)
    }

    /// Without the changes, which can fill megabytes.
    pub fn outline(path: &Path) -> Result<Self> {
        Self::read_with(path, |_, _| {})
    }

    fn read_with(path: &Path, take: fn(&mut Self, Step)) -> Result<Self> {
        let refuse = |why: &str| Error::invalid(format!("{} {why}.", path.display()));
        let mut lines = BufReader::new(File::open(path).map_err(|cause| cannot("read", path, cause))?).split(b'\n');
        let mut next = || lines.next().transpose().map_err(|cause| cannot("read", path, cause));
        let header = next()?.and_then(|line| serde_json::from_slice::<Value>(&line).ok()).unwrap_or_default();
        if header["snowgate_undo"].as_u64().is_some_and(|version| version > VERSION) {
            return Err(refuse("was written by a newer Snowgate. Update this one"));
        }
        let Header { instance, .. } = Header::deserialize(header).map_err(|_| refuse("is not an undo file"))?;
        let mut history = Self { instance, changes: IndexMap::new(), has_created: false, is_finished: false };
        for number in 2.. {
            match next()?.map(|line| serde_json::from_slice(&line)) {
                None => break,
                Some(Ok(step)) => {
                    history.is_finished = matches!(step, Step::Finished);
                    history.has_created |= matches!(step, Step::Before(Change { created: true, .. }));
                    take(&mut history, step);
                }
                // A crash has cut the line short.
                Some(Err(cause)) if cause.is_eof() => {}
                Some(Err(_)) => return Err(refuse(&format!("is damaged in line {number}"))),
            }
        }
        Ok(history)
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Before(mut change) => {
                change.version_after = if change.created { Some(0) } else { change.version.map(|count| count + 1) };
                // A second run has gone on from where the first left the record, so both are undone together.
                let is_sequel = |first: &Change| first.version_after.is_some() && first.version_after == change.version;
                if let Some(first) = self.changes.get(&change.sys_id).filter(|first| is_sequel(first)).cloned() {
                    change.earlier.retain(|field, _| !first.written.contains_key(field));
                    change.earlier.extend(first.earlier);
                    change.written = first.written.into_iter().chain(change.written).collect();
                    change.created = first.created;
                }
                self.changes.insert(change.sys_id.clone(), change);
            }
            Step::After { sys_id, version, earlier } => {
                let Some(change) = self.changes.get_mut(&sys_id) else { return };
                (change.version_after, change.is_confirmed) = (version, true);
                change.earlier = earlier.into_iter().chain(std::mem::take(&mut change.earlier)).collect();
            }
            Step::Finished => {}
        }
    }
}

impl Change {
    /// The written fields whose earlier values were hidden. There are none if a record of this version never got the write.
    pub fn lost_at(&self, now: Option<u64>) -> Vec<String> {
        let is_untouched = now.is_some() && now == self.version;
        let lost = self.written.keys().filter(|field| !is_untouched && !self.earlier.contains_key(*field));
        lost.cloned().collect()
    }

    /// Whether a record of this version is as the write left it, or never got it.
    pub fn ends_at(&self, now: Option<u64>) -> bool {
        now == self.version_after || (!self.is_confirmed && now == self.version)
    }
}

/// The undo file for a command: the one that it left unfinished, or else a new one.
pub fn place(folder: &Path, table: &str, command: &Value) -> PathBuf {
    let ending = format!("-{}.jsonl", Digest::of_json(command.clone()).hex(4));
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
    let latest = files.filter(|path| path.to_string_lossy().ends_with(&ending)).max();
    latest.filter(|path| History::outline(path).is_ok_and(|history| !history.is_finished)).unwrap_or_else(|| {
        let table: String = table.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
        folder.join(format!("{}-{table}{ending}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%3f")))
    })
}

/// Ends the file of a run that was cut off after its last write.
pub(super) fn finish_if_begun(path: &Path) -> Result<()> {
    match History::outline(path) {
        Ok(history) if !history.is_finished => Journal::append(path)?.add(Step::Finished),
        _ => Ok(()),
    }
}

/// A file that is being written.
pub(super) struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Goes on with an unfinished file, and replaces none.
    pub fn open(path: &Path, instance: &InstanceUrl) -> Result<Self> {
        let is_new = path.metadata().map_or(true, |file| file.len() == 0);
        if !is_new && !History::outline(path).is_ok_and(|old| !old.is_finished && old.instance == instance.as_str()) {
            return Err(Error::invalid(format!("{} exists. Choose another undo file.", path.display())));
        }
        let mut journal = Self::append(path)?;
        if is_new {
            journal.write(&Header { snowgate_undo: VERSION, instance: instance.as_str().into() })?;
        }
        Ok(journal)
    }

    fn append(path: &Path) -> Result<Self> {
        let open = || {
            std::fs::create_dir_all(std::path::absolute(path)?.parent().unwrap_or(path))?;
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            options.create(true).read(true).append(true).open(path)
        };
        let mut file = open().map_err(|cause| cannot("write", path, cause))?;
        if matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            return Err(Code::Conflict.error("The same command is still running, so this one wrote nothing."));
        }
        // The last line of an earlier run may be cut short.
        if file.metadata().is_ok_and(|file| file.len() > 0) {
            file.write_all(b"\n").map_err(|cause| cannot("write", path, cause))?;
        }
        Ok(Self { file, path: path.into() })
    }

    pub fn path(&self) -> String {
        self.path.display().to_string()
    }

    pub fn add(&mut self, step: Step) -> Result<()> {
        self.write(&step)
    }

    /// Returns once the steps are on the disk.
    pub fn add_safely(&mut self, mut steps: impl Iterator<Item = Step>) -> Result<()> {
        steps.try_for_each(|step| self.add(step))?;
        self.file.sync_data().map_err(|cause| cannot("write", &self.path, cause))
    }

    fn write(&mut self, line: &impl Serialize) -> Result<()> {
        let line = format!("{}\n", serde_json::json!(line));
        self.file.write_all(line.as_bytes()).map_err(|cause| cannot("write", &self.path, cause))
    }
}
