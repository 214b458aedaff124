//! Lengths of time. The instance stores one as a moment that far from 1970, and displays it without its seconds.

use std::borrow::Cow;

use async_trait::async_trait;
use jiff::{Span, SpanRelativeTo, Timestamp};

use crate::error::Result;
use crate::query::{Clause, Term};
use crate::read::Cell;
use crate::value::clock;
use crate::value::clock::Clock;
use crate::value::field_type::{not, read_ordered};
use crate::value::{Field, FieldType, Measures, Stored};

const DAY: i64 = 86_400;

#[derive(Debug)]
pub struct Duration;

#[async_trait]
impl FieldType for Duration {
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        seconds_in_stored(cell.value).map_or(cell.value.into(), |seconds| in_words(seconds).into())
    }

    async fn read(&self, _: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let seconds =
            seconds_in_stored(typed.trim()).or_else(|| seconds_in_words(typed)).filter(|seconds| *seconds >= 0);
        let end = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
        let end = end.ok_or_else(|| not(typed, "a duration such as 90m or 2d 4h"))?;
        Ok(Stored::labelled(clock::to_stored(end), in_words(end.as_second())))
    }

    fn is_stored_as(&self, sent: &str, stored: Cell<'_>) -> bool {
        seconds_in_stored(sent).is_some_and(|sent| Some(sent) == seconds_in_stored(stored.value))
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        read_ordered(self, field, term).await
    }

    fn measures(&self) -> Measures {
        Measures::AllFromRows
    }

    fn quantity(&self, stored: &str) -> Option<f64> {
        seconds_in_stored(stored).map(|seconds| seconds as f64)
    }

    fn of_quantity(&self, seconds: f64) -> String {
        let seconds = seconds.round() as i64;
        format!("{} {}:{}:{}", seconds / DAY, seconds / 3_600 % 24, seconds / 60 % 60, seconds % 60)
    }
}

/// Reads the instance's three forms: `1970-01-02 04:23:17`, `1 04:23:17` and `04:23:17`.
fn seconds_in_stored(text: &str) -> Option<i64> {
    if let Some(end) = clock::stored(text) {
        return Some(end.as_second());
    }
    let (days, time) = text.split_once(' ').unwrap_or(("0", text));
    let numbers = [days].into_iter().chain(time.split(':')).map(|number| number.parse::<u32>().ok().map(i64::from));
    let [days, hours, minutes, seconds] = numbers.collect::<Option<Vec<_>>>()?[..] else { return None };
    Some(days * DAY + hours * 3_600 + minutes * 60 + seconds)
}

/// Months and years have no fixed length, and `3M` may be months or minutes.
fn seconds_in_words(typed: &str) -> Option<i64> {
    let text = typed.trim();
    let words = if text.starts_with('P') { text.into() } else { text.to_lowercase() };
    let span: Span = words.parse().ok().filter(|_| !text.ends_with('M') || text.starts_with('P'))?;
    Some(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_secs())
}

fn in_words(seconds: i64) -> String {
    let total = seconds.abs();
    let parts = [(total / DAY, "d"), (total / 3_600 % 24, "h"), (total / 60 % 60, "m"), (total % 60, "s")];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    match seconds {
        0 => "0s".into(),
        ..0 => format!("-{}", parts.join(" ")),
        _ => parts.join(" "),
    }
}
