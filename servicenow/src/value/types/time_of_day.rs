//! Times of day. The instance stores one as a moment of 1 January 1970 in UTC, so a zone counts as it was on that day.

use std::borrow::Cow;

use async_trait::async_trait;
use jiff::Timestamp;
use jiff::tz::Offset;

use crate::error::Result;
use crate::query::{Clause, Term};
use crate::read::Cell;
use crate::value::clock;
use crate::value::clock::Clock;
use crate::value::field_type::{not, read_ordered, refuse_order};
use crate::value::{Field, FieldType, Stored};

#[derive(Debug)]
pub struct TimeOfDay {
    /// It is shown in the user's zone, and not in UTC.
    pub is_local: bool,
}

impl TimeOfDay {
    fn offset(&self, clock: &Clock) -> Offset {
        if self.is_local { clock.zone.to_offset(Timestamp::UNIX_EPOCH) } else { Offset::UTC }
    }
}

#[async_trait]
impl FieldType for TimeOfDay {
    fn show<'a>(&self, cell: Cell<'a>, clock: &Clock) -> Cow<'a, str> {
        let Some(at) = clock::stored(cell.value) else { return cell.value.into() };
        let local = at.display_with_offset(self.offset(clock)).to_string();
        local.split_once('T').map_or("", |(_, time)| time).to_owned().into()
    }

    async fn read(&self, field: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let identity = field.session.identity().await?;
        let on_the_day = format!("1970-01-01T{}", typed.trim());
        let in_own_zone = || self.offset(&identity.clock).to_timestamp(on_the_day.parse().ok()?).ok();
        let at = clock::stored(typed.trim()).or_else(|| on_the_day.parse().ok()).or_else(in_own_zone);
        let at = at.ok_or_else(|| not(typed, "a time of day such as 17:00 or 17:00:00+01:00"))?;
        let value = at.strftime("1970-01-01 %H:%M:%S").to_string();
        let label = self.show(Cell { value: &value, ..Cell::default() }, &identity.clock).into_owned();
        Ok(Stored::labelled(value, label))
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        if !self.offset(&field.session.identity().await?.clock).is_zero() {
            refuse_order(term, "It is stored in UTC, where your day wraps round midnight. Use = or IN.")?;
        }
        read_ordered(self, field, term).await
    }
}
