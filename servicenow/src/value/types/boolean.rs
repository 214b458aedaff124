//! True or false. The instance stores an empty one as false.

use std::borrow::Cow;

use async_trait::async_trait;

use crate::error::Result;
use crate::query::{Clause, Term};
use crate::read::Cell;
use crate::text::boolean;
use crate::value::clock::Clock;
use crate::value::field_type::{not, read_ordered, refuse_order};
use crate::value::{Field, FieldType, Stored};

#[derive(Debug)]
pub struct Boolean;

#[async_trait]
impl FieldType for Boolean {
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        if matches!(cell.value, "true" | "1") { "true".into() } else { "false".into() }
    }

    async fn read(&self, _: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        boolean(typed).map(|value| Stored::plain(value.to_string())).ok_or_else(|| not(typed, "true or false"))
    }

    fn is_stored_as(&self, sent: &str, stored: Cell<'_>) -> bool {
        boolean(sent).unwrap_or(false) == boolean(stored.value).unwrap_or(false)
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        refuse_order(term, "Use = or !=.")?;
        read_ordered(self, field, term).await
    }
}
