//! From what a caller types for a field to what the instance stores in it.

pub mod clock;
pub mod html;
pub mod journal;
pub mod secrets;
mod when;

use std::collections::BTreeSet;

use futures::future::try_join_all;

use self::clock::Clock;
pub use self::when::read_time;
use crate::error::{Code, Error, Result};
use crate::read;
use crate::read::Cell;
use crate::schema::{self, Column, Type};
use crate::session::Session;
use crate::text::{boolean, quoted};

const MOST_LIST_ITEMS: usize = 50;

#[derive(Debug, Clone, Default)]
pub struct Stored {
    pub value: String,
    /// The same, as a result would show it.
    pub label: String,
    /// The value counts from the present moment.
    pub is_relative: bool,
}

impl Stored {
    pub fn plain(value: impl Into<String>) -> Self {
        let value = value.into();
        Self { label: value.clone(), value, is_relative: false }
    }

    pub fn labelled(value: impl Into<String>, label: impl Into<String>) -> Self {
        Self { value: value.into(), label: label.into(), is_relative: false }
    }

    /// The value, or for a relative time its words, which do not move with the clock.
    pub fn as_typed(&self) -> &str {
        if self.is_relative { &self.label } else { &self.value }
    }
}

/// The instance checks none of this: it would store a label as a value, or match nothing with it.
pub async fn stored_value(session: &Session, field: &str, column: &Column, typed: &str) -> Result<Stored> {
    let not = |wanted: &str| Error::invalid(format!("{} is not {wanted}.", quoted(typed)));
    match &column.kind {
        Type::Class => Box::pin(schema::table_named(session, typed)).await.map(Stored::plain),
        _ if !column.choices.is_empty() => {
            column.choice(field, typed).map(|choice| Stored::labelled(choice.value.clone(), choice.label.clone()))
        }
        Type::Boolean => {
            boolean(typed).map(|value| Stored::plain(value.to_string())).ok_or_else(|| not("true or false"))
        }
        Type::Number if typed.trim().parse::<f64>().is_ok_and(f64::is_finite) => Ok(Stored::plain(typed.trim())),
        Type::Number => Err(not("a number such as 1500 or 2.5")),
        Type::Reference(table) => read::find_named(session, table, column, typed)
            .await
            .map(|named| Stored::labelled(named.sys_id, named.label)),
        Type::List(table) => {
            let names: Vec<_> = typed.split([',', ';']).map(str::trim).filter(|name| !name.is_empty()).collect();
            if names.len() > MOST_LIST_ITEMS {
                return Err(Code::TooLarge.error(format!("give at most {MOST_LIST_ITEMS} entries.")));
            }
            let found =
                try_join_all(names.into_iter().map(|name| read::find_named(session, table, column, name))).await?;
            let (ids, labels): (Vec<_>, Vec<_>) = found.into_iter().map(|named| (named.sys_id, named.label)).unzip();
            Ok(Stored::labelled(ids.join(","), labels.join(", ")))
        }
        Type::DateTime | Type::Date => {
            let identity = session.identity().await?;
            let when = read_time(session, &identity, typed)?;
            if when.bare_span {
                return Err(Error::invalid(format!(
                    "say which way {} goes: +{typed} is ahead, -{typed} is ago.",
                    quoted(typed)
                )));
            }
            Ok(match column.kind {
                Type::Date => Stored::plain(identity.clock.zone.to_datetime(when.first).date().to_string()),
                // A label that moved with the clock would make each preview differ from the last.
                _ if when.relative => Stored {
                    value: clock::to_stored(when.first),
                    label: format!("{}, counted from the write", typed.trim()),
                    is_relative: true,
                },
                _ => Stored::labelled(clock::to_stored(when.first), identity.clock.iso(when.first)),
            })
        }
        Type::Duration if clock::stored(typed.trim()).is_none() => {
            let span: jiff::Span = typed.trim().parse().map_err(|_| not("a duration such as 90m or 2d 4h"))?;
            let epoch = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
            let end = epoch.checked_add(span.abs()).map_err(|_| not("a duration that ServiceNow can store"))?;
            Ok(Stored::labelled(clock::to_stored(end.timestamp()), typed.trim()))
        }
        _ => Ok(Stored::plain(typed)),
    }
}

/// One value as a result would show it, or an empty string.
pub fn shown(field: &str, column: &Column, cell: Cell<'_>, clock: &Clock) -> String {
    match column.kind {
        _ if cell.value.is_empty() => String::new(),
        _ if secrets::is_secret(field, column) => secrets::MASK.into(),
        Type::DateTime => clock::stored(cell.value).map_or_else(|| cell.value.into(), |at| clock.iso(at)),
        Type::Boolean | Type::Html | Type::Journal | Type::Date | Type::Source => cell.value.into(),
        Type::Number if column.choices.is_empty() => cell.value.into(),
        _ => cell.label().into(),
    }
}

/// Whether `stored` is what the instance makes of `sent`.
pub fn is_stored_as(column: &Column, sent: &str, stored: &str) -> bool {
    let lines = |text: &str| text.trim().replace("\r\n", "\n");
    let items = |list: &str| list.split(',').map(String::from).collect::<BTreeSet<_>>();
    stored == sent
        || match column.kind {
            Type::Source => false,
            Type::Number => stored.parse::<f64>().is_ok_and(|stored| Ok(stored) == sent.parse()),
            Type::Boolean => sent.is_empty() && stored == "false",
            Type::List(_) => items(stored) == items(sent),
            Type::Html => html::is_same_when_tidied(sent, stored),
            _ => lines(stored) == lines(sent),
        }
}
