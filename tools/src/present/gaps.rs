//! What a combined answer is missing, so that a denied or capped part is never taken for an empty one.

use serde_json::Value;
use servicenow::error::{Code, Result};
use servicenow::mask::MASK;
use servicenow::read::{Row, Rows};

use crate::Object;

const DENIED: &str = "denied to this user";
const ONLY_READABLE: &str = "only those that this user may read";

#[derive(Debug, Clone, Default)]
pub struct Gaps(Object);

impl Gaps {
    pub fn add(&mut self, part: &str, why: impl Into<String>) {
        self.0.entry(part).or_insert_with(|| why.into().into());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Lets the answer go on without a part that failed. A dead token still ends the whole call.
    pub fn part<T>(&mut self, part: &str, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.code == Code::Unauthorized => return Err(error),
            Err(error) if error.code == Code::Acl => self.add(part, DENIED),
            Err(error) => self.add(part, format!("failed: {}", error.message)),
        }
        Ok(None)
    }

    /// Like [`Self::part`], and also notes rows over the limit. `more` says how to get the rest.
    pub fn rows(&mut self, part: &str, outcome: Result<Rows>, more: &str) -> Result<Vec<Row>> {
        let rows = self.part(part, outcome)?.unwrap_or_default();
        if rows.capped {
            self.add(part, format!("capped; {more}"));
        }
        Ok(rows.rows)
    }

    /// For a part of which this user sees few rows or none, whether or not there are any.
    pub fn only_readable(&mut self, part: &str) {
        if self.0.get(part).is_none_or(|why| why == DENIED) {
            self.0.insert(part.into(), ONLY_READABLE.into());
        }
    }

    pub fn only_own_tickets(&mut self, part: &str) {
        let why = "among thousands of other people's, only the tickets that this user raised, requested or watches \
            were looked for";
        self.add(part, why);
    }

    /// Notes each of these fields that some row withholds, where a result has no `hidden_fields` to say so.
    pub fn withheld(&mut self, part: &str, rows: &[Row], fields: &[&str]) {
        let withheld = fields.iter().copied().filter(|field| rows.iter().any(|row| row.is_withheld(field)));
        let withheld: Vec<_> = withheld.collect();
        if !withheld.is_empty() {
            self.add(part, format!("withheld from this user in some: {}", withheld.join(", ")));
        }
    }

    /// Notes a value that is being compared, if it can look the same as another and yet differ.
    pub fn if_masked(&mut self, field: &str, value: &str) {
        if value.contains(MASK) {
            self.add(field, "may differ in what this site masks");
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Takes over the gaps of one part of the answer.
    pub fn absorb(&mut self, part: &str, inner: Self) {
        self.0.extend(inner.0.into_iter().map(|(name, why)| (format!("{part}.{name}"), why)));
    }

    /// Finishes a result.
    pub fn close(self, mut result: Object) -> Value {
        if !self.0.is_empty() {
            result.insert("incomplete".into(), self.0.into());
        }
        result.into()
    }
}
