//! Times as people type them: ISO 8601, a date, or a span from now.

use jiff::civil::{Date, DateTime};
use jiff::{Span, Timestamp, ToSpan};

use super::clock::ZoneSource;
use crate::error::{Error, Result};
use crate::session::{Identity, Session};
use crate::text::quoted;

/// The first and last second that were meant. They differ only for a whole day.
#[derive(Debug, Clone, Copy)]
pub struct When {
    pub first: Timestamp,
    pub last: Timestamp,
    /// It was a span with no direction, such as `7d`, and was read as the past.
    pub bare_span: bool,
    /// It counts from the present moment.
    pub relative: bool,
}

pub fn read_time(session: &Session, identity: &Identity, typed: &str) -> Result<When> {
    let (clock, text) = (&identity.clock, typed.trim());
    let refuse = |why: &str| Error::invalid(format!("{} {why}.", quoted(text)));
    let unreadable = || {
        refuse("is ambiguous or not a time. Write 2026-04-03, 2026-04-03T09:00:00Z, 24h or 7d (ago), or +7d (ahead)")
    };
    let instant = |at: Timestamp| {
        let at = Timestamp::from_second(at.as_second()).unwrap_or(at);
        let in_range = (1..=9999).contains(&jiff::tz::TimeZone::UTC.to_datetime(at).year());
        in_range.then_some(When { first: at, last: at, bare_span: false, relative: false }).ok_or_else(unreadable)
    };
    let local = || match clock.source {
        ZoneSource::Unknown => Err(refuse("has no zone, and yours is not known. Add one, as in 2026-04-03T09:00:00Z")),
        _ => {
            if !clock.zone.to_offset(session.now()).is_zero() || clock.source == ZoneSource::Inferred {
                session.note(format!("Times without a zone were read in {}.", clock.zone_name()));
            }
            Ok(clock.zone.clone())
        }
    };
    let day = |date: Date| {
        let start = date.to_zoned_datetime(local()?).map_err(|_| unreadable())?;
        let end = start.end_of_day().map_err(|_| unreadable())?;
        Ok(When { last: instant(end.timestamp())?.last, ..instant(start.timestamp())? })
    };

    let lower = text.to_lowercase();
    let today = clock.zone.to_datetime(session.now()).date();
    match lower.as_str() {
        "now" => return Ok(When { relative: true, ..instant(session.now())? }),
        "today" => return day(today),
        "yesterday" => return day(today.saturating_sub(1.day())),
        "tomorrow" => return day(today.saturating_add(1.day())),
        _ => {}
    }
    if text.get(4..5) == Some("-") {
        let utc = lower.strip_suffix("utc").or(lower.strip_suffix("gmt")).map(|rest| format!("{}Z", rest.trim_end()));
        if let Ok(at) = utc.as_deref().unwrap_or(text).parse() {
            return instant(at);
        }
        if text.len() == 10 {
            return day(text.parse().map_err(|_| unreadable())?);
        }
        let civil: DateTime = text.parse().ok().filter(|_| !text.contains('[')).ok_or_else(unreadable)?;
        let at = local()?.to_ambiguous_timestamp(civil).unambiguous();
        return instant(
            at.map_err(|_| refuse("is skipped or repeated when the clocks change. Add an offset such as +01:00"))?,
        );
    }
    let ahead = lower.strip_prefix('+').or(lower.strip_prefix("in "));
    let words = ahead.unwrap_or(&lower).trim_start_matches("last ").trim_start_matches("past ");
    // `3M` may be months or minutes, and `09:00:00` would parse as nine hours.
    let clear = (!text.ends_with('M') || text.starts_with('P')) && !text.contains(':');
    let span: Span = words.parse().ok().filter(|_| clear).ok_or_else(unreadable)?;
    let step = if ahead.is_some() { span.abs() } else { span.abs().negate() };
    let at = session.now().to_zoned_datetime(clock.zone.clone()).checked_add(step).map_err(|_| unreadable())?;
    Ok(When { bare_span: ahead.is_none() && !span.is_negative(), relative: true, ..instant(at.timestamp())? })
}
