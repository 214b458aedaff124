//! The five operations of a field type. Their defaults are those of a type that we do not know.

use std::borrow::Cow;

use async_trait::async_trait;
use futures::future::try_join_all;

use super::Stored;
use super::clock::Clock;
use crate::error::{Error, Result};
use crate::query::{Clause, Op, Term};
use crate::read::Cell;
use crate::schema::Column;
use crate::session::Session;
use crate::text::quoted;

/// The field that a value is for.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub session: &'a Session,
    /// Empty for a catalog variable.
    pub table: &'a str,
    /// It may be a dot-walk from `table`.
    pub name: &'a str,
    pub column: &'a Column,
}

/// What can be worked out over many values of a type, beyond counting them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Measures {
    None,
    /// The least and the greatest.
    Extremes,
    /// Also sums and averages.
    All,
    /// Likewise, but only from the rows: the Aggregate API gives them in another unit, or not at all.
    AllFromRows,
}

#[async_trait]
pub trait FieldType: Sync + std::fmt::Debug {
    /// Shows a value that is not empty.
    fn show<'a>(&self, cell: Cell<'a>, _clock: &Clock) -> Cow<'a, str> {
        cell.value.into()
    }

    /// Reads what a caller typed for a write. `current` is the field's value now, if [`Self::builds_on_current`].
    async fn read(&self, _field: Field<'_>, typed: &str, _current: Option<Cell<'_>>) -> Result<Stored> {
        Ok(Stored::plain(typed))
    }

    fn builds_on_current(&self) -> bool {
        false
    }

    /// Whether `stored` is what the instance makes of `sent`, which differs from it to the letter.
    fn is_stored_as(&self, sent: &str, stored: Cell<'_>) -> bool {
        is_same_text(sent, stored.value)
    }

    /// The clauses, all of which must hold, for a term that is in the caller's words.
    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        if !term.op.is_equality() {
            let kind = &field.column.internal_type;
            return Err(Error::invalid(format!("its type, {kind}, can only be compared with =, != and IN.")));
        }
        read_each(self, field, term).await
    }

    fn measures(&self) -> Measures {
        Measures::None
    }

    /// A stored value, or the Aggregate API's form of one, as a quantity.
    fn quantity(&self, stored: &str) -> Option<f64> {
        stored.parse().ok()
    }

    /// A sum or average in the stored form.
    fn of_quantity(&self, quantity: f64) -> String {
        // The most decimals that any field keeps.
        let text = format!("{quantity:.7}");
        text.trim_end_matches('0').trim_end_matches('.').into()
    }
}

/// The instance trims text, and may store other line ends.
pub(super) fn is_same_text(a: &str, b: &str) -> bool {
    a.trim().lines().eq(b.trim().lines())
}

/// The term with each of its values in its stored form.
pub(super) async fn read_each(kind: &(impl FieldType + ?Sized), field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
    let stored = try_join_all(term.values.iter().map(|typed| kind.read(field, typed, None))).await?;
    Ok(only(Term::many(&term.field, term.op, stored.into_iter().map(|one| one.value))))
}

/// Like [`read_each`], for a type that has an order and is no text.
pub(super) async fn read_ordered(kind: &impl FieldType, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
    refuse_partial(term)?;
    read_each(kind, field, term).await
}

pub(super) fn refuse_partial(term: &Term) -> Result<()> {
    if term.op.is_partial() { Err(Error::invalid("this is not text. Use =, <, > or IN.")) } else { Ok(()) }
}

pub(super) fn only(term: Term) -> Vec<Clause> {
    vec![vec![term]]
}

/// For a type whose stored form is no guide to what it shows, such as a sys_id.
pub(super) fn refuse_order(term: &Term, advice: &str) -> Result<()> {
    match term.op {
        Op::Lt | Op::Le | Op::Gt | Op::Ge | Op::Between => Err(Error::invalid(format!("this has no order. {advice}"))),
        _ => Ok(()),
    }
}

pub(super) fn not(typed: &str, wanted: &str) -> Error {
    Error::invalid(format!("{} is not {wanted}.", quoted(typed)))
}
