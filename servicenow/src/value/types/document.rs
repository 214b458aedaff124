//! Fields that hold a sys_id and do not say of which table.

use std::borrow::Cow;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::names::is_sys_id;
use crate::query::{Clause, Term};
use crate::read::Cell;
use crate::read::{self, Locator};
use crate::schema;
use crate::value::clock::Clock;
use crate::value::field_type::{only, read_each};
use crate::value::{Field, FieldType, Stored};

/// A record's own sys_id, or a bare one. A few are words, such as `global`.
#[derive(Debug)]
pub struct Id;

#[async_trait]
impl FieldType for Id {
    async fn read(&self, _: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let text = typed.trim();
        if is_sys_id(text) {
            return Ok(Stored::plain(text.to_lowercase()));
        }
        if text.contains(|c: char| c == ' ' || c.is_uppercase()) {
            return Err(Error::invalid(
                "this holds a sys_id, not a number or name. Filter on number or name, or look the sys_id up first.",
            ));
        }
        Ok(Stored::plain(text))
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        if term.op.is_partial() { Ok(only(term.clone())) } else { read_each(self, field, term).await }
    }
}

/// A record in the table that another field names. The instance displays it as `Incident: INC0010001`.
#[derive(Debug)]
pub struct Document;

#[async_trait]
impl FieldType for Document {
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        cell.label().into()
    }

    async fn read(&self, field: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let session = field.session;
        let name = match read::locator(session, typed)? {
            Locator::SysId(id) => return Ok(Stored::plain(id)),
            Locator::Name(name) => name,
        };
        let (table, name) = match name.split_once(": ") {
            Some((label, name)) => (schema::table_named(session, label).await?, name),
            None => ("task".into(), name.as_str()),
        };
        Ok(Stored::labelled(read::find(session, &table, name, &[]).await?.sys_id(), typed.trim()))
    }
}
