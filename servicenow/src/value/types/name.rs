//! The names of tables and fields. The instance stores a misspelt one, or a label, just as it was sent.

use std::borrow::Cow;

use async_trait::async_trait;

use crate::error::Result;
use crate::names::field_name;
use crate::query::{Clause, Term};
use crate::read::Cell;
use crate::schema;
use crate::value::clock::Clock;
use crate::value::field_type::{not, only, read_each};
use crate::value::{Field, FieldType, Stored};

#[derive(Debug)]
pub struct Table {
    /// A record's own class is shown as its label. Any other table's name is for developers, who want the name.
    pub shows_label: bool,
}

#[async_trait]
impl FieldType for Table {
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        if self.shows_label { cell.label().into() } else { cell.value.into() }
    }

    async fn read(&self, field: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let text = typed.trim();
        // Configuration names these in place of a table.
        if text == "global" || text.starts_with("var__") {
            return Ok(Stored::plain(text));
        }
        if let Some(class) = field.column.choices.iter().find(|class| class.in_full() == text) {
            return Ok(Stored::plain(&class.value));
        }
        schema::table_named(field.session, text).await.map(Stored::plain)
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        if term.op.is_equality() { read_each(self, field, term).await } else { Ok(only(term.clone())) }
    }
}

#[derive(Debug)]
pub struct FieldName;

#[async_trait]
impl FieldType for FieldName {
    async fn read(&self, _: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let name = typed.trim();
        if name != "*" && !name.starts_with("IO:") && field_name(name).is_err() {
            return Err(not(typed, "a field's name. Give the name, such as caller_id, and not the label"));
        }
        Ok(Stored::plain(name))
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        if term.op.is_equality() { read_each(self, field, term).await } else { Ok(only(term.clone())) }
    }
}
