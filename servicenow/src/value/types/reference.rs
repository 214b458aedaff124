//! A pointer to one record. Most hold its sys_id, and a few hold another of its columns, called the key.

use std::borrow::Cow;

use async_trait::async_trait;
use futures::future::try_join_all;

use crate::error::{Code, Error, Result};
use crate::names::is_sys_id;
use crate::query::{Clause, Term};
use crate::read::{self, Among, Cell, Row};
use crate::schema::Type;
use crate::value::clock::Clock;
use crate::value::field_type::{only, refuse_order};
use crate::value::{Field, FieldType, Stored};

/// Each name may cost a request.
const MOST_NAMES: usize = 20;

#[derive(Debug)]
pub struct Reference;

#[async_trait]
impl FieldType for Reference {
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        cell.label().into()
    }

    async fn read(&self, field: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        resolve(field, typed, Among::Active).await
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        // The instance looks for part of a reference in its display value.
        if term.op.is_partial() {
            return Ok(only(term.clone()));
        }
        refuse_order(term, "Compare a field of the record that it points to, as in caller_id.name.")?;
        if term.values.iter().filter(|value| !is_sys_id(value)).count() > MOST_NAMES {
            return Err(Code::TooLarge.error(format!("give at most {MOST_NAMES} names, or give sys_ids.")));
        }
        let values = try_join_all(term.values.iter().map(|typed| to_filter_by(field, typed))).await?;
        Ok(only(Term::many(&term.field, term.op, values).pointing_to(target(field))))
    }
}

fn target<'a>(field: Field<'a>) -> &'a str {
    field.column.reference().unwrap_or_default()
}

/// A sys_id is taken as it is, since a match proves that it exists.
pub(super) async fn to_filter_by(field: Field<'_>, typed: &str) -> Result<String> {
    if is_sys_id(typed) && key(field).await?.is_none() {
        return Ok(typed.to_lowercase());
    }
    Ok(resolve(field, typed, Among::All).await?.value)
}

pub(super) async fn resolve(field: Field<'_>, typed: &str, among: Among) -> Result<Stored> {
    let Field { session, column, .. } = field;
    // People know such a record by its key at least as well as by its display value.
    let by_key = async {
        let Some(key) = key(field).await? else { return Ok(None) };
        let found = Box::pin(read::find_labelled(session, target(field), &key, typed, among)).await;
        Ok::<_, Error>(Some((key, found.ok())))
    };
    let (named, keyed) = futures::join!(read::find_named(session, target(field), column, typed, among), by_key);
    let Some((key, keyed)) = keyed? else { return named.map(|named| Stored::labelled(named.sys_id, named.label)) };
    let (named, mut row) = keyed.map_or_else(|| named.map(|named| (named, Row::default())), Ok)?;
    if row.get(&key).is_none() {
        row = read::find(session, target(field), &named.sys_id, std::slice::from_ref(&key)).await?;
    }
    match row.value(&key) {
        "" => Err(Code::Acl.error(format!("it holds the {key} of {}, which is empty or hidden.", named.label))),
        value => Ok(Stored::labelled(value, named.label)),
    }
}

/// The column that this reference stores in place of a sys_id. Only an administrator can read that from the dictionary,
/// so for a site's own field it is learned from the link of one value.
async fn key(field: Field<'_>) -> Result<Option<String>> {
    let Field { session, table, name, column } = field;
    if !column.reference_key.is_empty() {
        return Ok(Some(column.reference_key.clone()));
    }
    let own_name = name.rsplit('.').next().unwrap_or(name);
    let is_custom = [own_name, table].iter().any(|name| name.starts_with("u_") || name.starts_with("x_"));
    if table.is_empty() || !is_custom || !matches!(column.kind, Type::Reference(_)) {
        return Ok(None);
    }
    read::reference_key(session, table, name).await
}
