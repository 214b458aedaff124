//! What became of a write. Only the driver makes an [`Outcome`], so no feature can decide a status for itself.

use indexmap::IndexMap;

use crate::text::brief;

const VALUE_BYTES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Done,
    Partial,
    Pending,
    AlreadyDone,
}

/// One part of a write that the instance does not hold as it was sent.
#[derive(Debug, Clone)]
pub struct Shortfall {
    pub sent: Option<String>,
    /// Absent where the instance does not show it.
    pub stored: Option<String>,
    pub why: String,
}

impl Shortfall {
    pub fn new(why: impl Into<String>) -> Self {
        Self { sent: None, stored: None, why: why.into() }
    }

    pub fn of_value(sent: &str, stored: Option<&str>, why: &str) -> Self {
        let shorten = |text: &str| brief(text, VALUE_BYTES);
        Self { sent: Some(shorten(sent)), stored: stored.map(shorten), why: why.into() }
    }
}

/// A field that the instance changed by itself.
#[derive(Debug, Clone)]
pub struct SideEffect {
    /// Absent for a new record.
    pub before: Option<String>,
    pub after: String,
}

/// What is stored, held against what was sent.
#[derive(Debug, Clone, Default)]
pub struct Comparison {
    pub not_applied: IndexMap<String, Shortfall>,
    pub also_changed: IndexMap<String, SideEffect>,
    /// What could not be verified.
    pub unchecked: Vec<String>,
}

impl Comparison {
    pub fn missed(&mut self, name: &str, shortfall: Shortfall) {
        let numbered = (2..).map(|count| format!("{name} ({count})"));
        let mut keys = std::iter::once(name.to_owned()).chain(numbered);
        let key = keys.find(|key| !self.not_applied.contains_key(key)).unwrap_or_default();
        self.not_applied.insert(key, shortfall);
    }
}

#[derive(Debug, Clone)]
pub struct Outcome<T> {
    pub(super) status: Status,
    pub(super) comparison: Comparison,
    /// Why nothing was written again, or what to do about a pending write.
    pub(super) remark: Option<String>,
    pub(super) stored: T,
}

impl<T> Outcome<T> {
    pub(super) fn applied(comparison: Comparison, stored: T) -> Self {
        let status = if comparison.not_applied.is_empty() { Status::Done } else { Status::Partial };
        Self { status, comparison, remark: None, stored }
    }

    pub(super) fn pending(next: String, stored: T) -> Self {
        Self { status: Status::Pending, comparison: Comparison::default(), remark: Some(next), stored }
    }

    pub fn status(&self) -> Status {
        self.status
    }

    pub fn comparison(&self) -> &Comparison {
        &self.comparison
    }

    pub fn remark(&self) -> Option<&str> {
        self.remark.as_deref()
    }

    pub fn stored(&self) -> &T {
        &self.stored
    }

    pub fn into_stored(self) -> T {
        self.stored
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Outcome<U> {
        Outcome { status: self.status, comparison: self.comparison, remark: self.remark, stored: change(self.stored) }
    }
}
