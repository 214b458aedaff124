//! One outcome for a call that makes several writes.

use super::{Comparison, Outcome, Shortfall, Status};
use crate::error::{Code, Error, Result};

#[derive(Default)]
pub struct Steps {
    comparison: Comparison,
    wrote: bool,
    pending: Option<String>,
    repeated: Option<String>,
    failures: Vec<Error>,
}

impl Steps {
    /// Adds the write that the call is about. Its parts keep their own names.
    pub fn main<T>(&mut self, outcome: Outcome<T>) -> T {
        self.merge("", outcome)
    }

    /// Adds a further write, whose parts are named `name.part`. One that failed is listed as not applied.
    pub fn add<T>(&mut self, name: &str, result: Result<Outcome<T>>) -> Option<T> {
        match result {
            Ok(outcome) => Some(self.merge(&format!("{name}."), outcome)),
            Err(error) => {
                self.skip(name, &error.message);
                self.failures.push(error);
                None
            }
        }
    }

    /// Adds a write on which the later ones depend. Only a plain refusal after other writes makes the call partial.
    pub fn step<T>(&mut self, name: &str, result: Result<Outcome<T>>) -> Result<Option<T>> {
        match result {
            Ok(outcome) => Ok(Some(self.main(outcome))),
            Err(error) if error.code.may_have_written() || !self.wrote => Err(error),
            Err(error) => Ok(self.add(name, Err(error))),
        }
    }

    /// Lists a write that was not tried.
    pub fn skip(&mut self, name: &str, why: &str) {
        self.comparison.missed(name, Shortfall::new(why));
    }

    /// An error if no write stands, and then the one that promises least.
    pub fn finish<T>(mut self, stored: T) -> Result<Outcome<T>> {
        self.failures.sort_by_key(|error| (error.code != Code::OutcomeUnknown, !error.code.may_have_written()));
        let stands = self.wrote || self.repeated.is_some();
        if let Some(error) = self.failures.into_iter().next().filter(|_| !stands) {
            return Err(error);
        }
        let mut outcome = Outcome::applied(self.comparison, stored);
        if self.pending.is_some() {
            (outcome.status, outcome.remark) = (Status::Pending, self.pending);
        } else if !self.wrote && outcome.status == Status::Done {
            (outcome.status, outcome.remark) = (Status::AlreadyDone, self.repeated);
        }
        Ok(outcome)
    }

    fn merge<T>(&mut self, prefix: &str, outcome: Outcome<T>) -> T {
        match outcome.status {
            Status::AlreadyDone => self.repeated = outcome.remark,
            Status::Pending => (self.wrote, self.pending) = (true, outcome.remark),
            Status::Done | Status::Partial => self.wrote = true,
        }
        let Comparison { not_applied, also_changed, unchecked } = outcome.comparison;
        for (name, shortfall) in not_applied {
            self.comparison.missed(&format!("{prefix}{name}"), shortfall);
        }
        for (name, effect) in also_changed {
            self.comparison.also_changed.insert(format!("{prefix}{name}"), effect);
        }
        for doubt in unchecked {
            if !self.comparison.unchecked.contains(&doubt) {
                self.comparison.unchecked.push(doubt);
            }
        }
        outcome.stored
    }
}
