//! A set of weekdays, which the instance stores as digits: `135` is Monday, Wednesday and Friday.

use std::borrow::Cow;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::query::{Clause, Term};
use crate::read::Cell;
use crate::schema::WEEKDAYS;
use crate::value::clock::Clock;
use crate::value::field_type::{not, read_each, refuse_order};
use crate::value::{Field, FieldType, Stored};

#[derive(Debug)]
pub struct Weekdays;

fn day(digit: char) -> Option<&'static str> {
    WEEKDAYS.get((digit.to_digit(10)? as usize).checked_sub(1)?).copied()
}

#[async_trait]
impl FieldType for Weekdays {
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        let days: Option<Vec<_>> = cell.value.chars().map(day).collect();
        days.map_or(cell.value.into(), |days| days.join(", ").into())
    }

    async fn read(&self, field: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let mut digits = Vec::new();
        for word in typed.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            let is_meant = |name: &&str| word.len() >= 2 && name.to_lowercase().starts_with(&word.to_lowercase());
            match WEEKDAYS.iter().position(is_meant) {
                Some(index) => digits.extend(char::from_digit(index as u32 + 1, 10)),
                None if word.chars().all(|digit| day(digit).is_some()) => digits.extend(word.chars()),
                None => return Err(not(word, "a day of the week")),
            }
        }
        digits.sort_unstable();
        digits.dedup();
        let value = String::from_iter(digits);
        let identity = field.session.identity().await?;
        let label = self.show(Cell { value: &value, ..Cell::default() }, &identity.clock).into_owned();
        Ok(Stored::labelled(value, label))
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        refuse_order(term, "Use LIKE with one day.")?;
        let clauses = read_each(self, field, term).await?;
        if term.op.is_partial() && clauses.iter().flatten().flat_map(|term| &term.values).any(|days| days.len() > 1) {
            return Err(Error::invalid("give one day to each LIKE."));
        }
        Ok(clauses)
    }
}
