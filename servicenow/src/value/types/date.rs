//! Moments and days. Their filters are in `query::check`, beside the scripts and periods that they accept.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::civil::Date;

use crate::error::{Error, Result};
use crate::query::check_time;
use crate::query::{Clause, Term};
use crate::read::Cell;
use crate::session::Identity;
use crate::text::quoted;
use crate::value::clock;
use crate::value::clock::Clock;
use crate::value::when::{When, read_time};
use crate::value::{Field, FieldType, Measures, Stored};

#[derive(Debug)]
pub struct Moment;

#[async_trait]
impl FieldType for Moment {
    fn show<'a>(&self, cell: Cell<'a>, clock: &Clock) -> Cow<'a, str> {
        clock::stored(cell.value).map_or(cell.value.into(), |at| clock.iso(at).into())
    }

    async fn read(&self, field: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let (when, identity) = read_when(field, typed).await?;
        let value = clock::to_stored(when.first);
        if when.relative {
            // A label that moved with the clock would make each preview differ from the last.
            return Ok(Stored { value, label: format!("{}, counted from the write", typed.trim()), is_relative: true });
        }
        Ok(Stored::labelled(value, identity.clock.iso(when.first)))
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        Ok(vec![check_time(field.session, term, field.column).await?])
    }

    fn measures(&self) -> Measures {
        Measures::Extremes
    }
}

#[derive(Debug)]
pub struct Day;

#[async_trait]
impl FieldType for Day {
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        cell.value.parse::<Date>().map_or(cell.value.into(), |day| day.to_string().into())
    }

    async fn read(&self, field: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        // A date means that day in any zone, and is the only thing that a user without a known zone can give.
        let day = match typed.trim().parse::<Date>().ok().filter(|_| typed.trim().len() <= 10) {
            Some(day) => day,
            None => read_when(field, typed)
                .await
                .map(|(when, identity)| identity.clock.zone.to_datetime(when.first).date())?,
        };
        Ok(Stored::labelled(in_stored_form(field, &day.to_string()), day.to_string()))
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        let mut clause = check_time(field.session, term, field.column).await?;
        for value in clause.iter_mut().flat_map(|term| &mut term.values) {
            *value = in_stored_form(field, value);
        }
        Ok(vec![clause])
    }

    fn measures(&self) -> Measures {
        Measures::Extremes
    }
}

fn in_stored_form(field: Field<'_>, day: &str) -> String {
    if field.column.internal_type == "integer_date" { day.replace('-', "") } else { day.into() }
}

async fn read_when(field: Field<'_>, typed: &str) -> Result<(When, Arc<Identity>)> {
    let identity = field.session.identity().await?;
    let when = read_time(field.session, &identity, typed)?;
    if when.bare_span {
        let why = format!("say which way {} goes: +{typed} is ahead, -{typed} is ago.", quoted(typed));
        return Err(Error::invalid(why));
    }
    Ok((when, identity))
}
