//! The `javascript:` values that a query may hold: `gs.` date and user calls with literal arguments.
//!
//! Those with one certain meaning are worked out here, so that rows can be checked and a cursor can freeze them.

use jiff::civil::{Date, Time};
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::error::{Error, Result};
use crate::session::Identity;
use crate::text::quoted;
use crate::value::clock::{self, ZoneSource};

pub(super) enum Evaluated {
    Text(String),
    Time(Timestamp),
    /// Rebuilt from its parts, for the instance to run.
    Script(String),
}

pub(super) fn is_script(value: &str) -> bool {
    value.trim_start().get(..11).is_some_and(|start| start.eq_ignore_ascii_case("javascript:"))
}

/// The function that a `javascript:` value calls, and its arguments without their quotes.
pub(super) fn call(value: &str) -> Option<(&str, Vec<&str>)> {
    let code = Some(value).filter(|value| is_script(value))?.trim().get(11..)?.trim().trim_end_matches(';');
    let (name, arguments) = code.strip_suffix(')')?.rsplit_once('(')?;
    let arguments = arguments.split(',').map(|argument| argument.trim().trim_matches(['\'', '"']));
    Some((name.trim_start_matches("global."), arguments.filter(|argument| !argument.is_empty()).collect()))
}

/// The plain value behind the calls with which the filter builder writes an amount of money or a duration.
pub(super) fn literal(value: &str) -> Option<String> {
    match call(value)? {
        ("getCurrencyFilter", arguments) => Some((*arguments.get(2)?).into()),
        ("gs.getDurationDate", arguments) => {
            let parts = arguments.first()?.rsplit([' ', ':']).map(|part| part.parse::<u32>().ok().map(i64::from));
            let seconds = parts.zip([1, 60, 3_600, 86_400]).map(|(count, unit)| Some(count? * unit));
            Some(clock::to_stored(Timestamp::from_second(seconds.sum::<Option<i64>>()?).ok()?))
        }
        _ => None,
    }
}

/// Rebuilds the call of a DATEPART term, such as `gs.datePart('dayofweek','monday','EE')`, for the instance to run.
pub(super) fn date_part(value: &str) -> Result<String> {
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match call(value).as_ref().map(|(name, arguments)| (*name, &arguments[..])) {
        Some((
            "gs.datePart",
            [part @ ("hour" | "dayofweek" | "week" | "month" | "quarter" | "year"), which, how @ ..],
        )) if is_word(which) && matches!(how, [] | ["EE" | "LT" | "LE" | "GT" | "GE"]) => {
            Ok(format!("javascript:gs.datePart('{part}','{which}','{}')", how.first().unwrap_or(&"EE")))
        }
        _ => Err(Error::invalid("write it as DATEPARTMonday@javascript:gs.datePart('dayofweek','monday','EE').")),
    }
}

pub(super) fn evaluate(value: &str, identity: &Identity, now: Timestamp) -> Result<Evaluated> {
    let refuse = || {
        Error::invalid(format!(
            "{} is not allowed. A query may call only gs. date and user functions with literal arguments, such as \
             gs.daysAgoStart(7), gs.beginningOfToday() or gs.getUserID().",
            quoted(value)
        ))
    };
    let (name, arguments) = call(value).ok_or_else(refuse)?;
    let name = name.strip_prefix("gs.").ok_or_else(refuse)?;
    let remote = |arguments: String| Evaluated::Script(format!("javascript:gs.{name}({arguments})"));

    let local = now.to_zoned_datetime(identity.clock.zone.clone());
    let (at, literal) = match (name, &arguments[..]) {
        ("getUserID" | "user_id" | "userID" | "getUser().getID", []) => {
            return Ok(Evaluated::Text(identity.me()?.sys_id.clone()));
        }
        ("getUserName" | "getUser().getName", []) => return Ok(Evaluated::Text(identity.me()?.user_name.clone())),
        ("getUserDisplayName", []) => return Ok(Evaluated::Text(identity.me()?.name.clone())),
        ("now", []) => (shifted(&local, "day", 0, "Start"), String::new()),
        ("yesterday", []) => (shifted(&local, "hour", -24, ""), String::new()),
        ("lastWeek", []) => (shifted(&local, "day", -7, ""), String::new()),
        ("beginningOfOneYearAgo" | "endOfOneYearAgo", []) => (None, String::new()),
        ("nowNoTZ" | "nowDateTime", []) => return Ok(Evaluated::Time(now)),
        ("dateGenerate", [date, time]) => {
            let date: Date = date.parse().map_err(|_| refuse())?;
            let time = match *time {
                "start" => Time::midnight(),
                "end" => Time::constant(23, 59, 59, 0),
                time => time.parse().map_err(|_| refuse())?,
            };
            (date.to_datetime(time).to_zoned_datetime(identity.clock.zone.clone()).ok(), format!("'{date}','{time}'"))
        }
        (_, [count]) => {
            let count: i32 = count.parse().map_err(|_| refuse())?;
            let (unit, edge) =
                name.split_once("sAgo").filter(|(_, edge)| matches!(*edge, "" | "Start" | "End")).ok_or_else(refuse)?;
            (Some(shifted(&local, unit, -i64::from(count), edge).ok_or_else(refuse)?), count.to_string())
        }
        (_, []) => {
            let start = name.strip_prefix("beginningOf").map(|period| (period, "Start"));
            let (period, edge) =
                start.or(name.strip_prefix("endOf").map(|period| (period, "End"))).ok_or_else(refuse)?;
            match named_period(period).ok_or_else(refuse)? {
                Some((unit, count)) => (shifted(&local, &unit, count, edge), String::new()),
                None => (None, String::new()),
            }
        }
        _ => return Err(refuse()),
    };
    Ok(match at.filter(|_| identity.clock.source != ZoneSource::Unknown) {
        Some(at) => Evaluated::Time(at.timestamp()),
        None => remote(literal),
    })
}

/// A unit and how many of them from now. The inner `None` is a period whose edges the instance's settings decide.
fn named_period(period: &str) -> Option<Option<(String, i64)>> {
    let day = [("Yesterday", -1), ("Today", 0), ("Tomorrow", 1)].into_iter().find(|(name, _)| *name == period);
    if let Some((_, count)) = day {
        return Some(Some(("day".into(), count)));
    }
    let leads = [("Last", -1), ("This", 0), ("Current", 0), ("Next", 1)];
    let (unit, count) = leads.into_iter().find_map(|(lead, count)| Some((period.strip_prefix(lead)?, count)))?;
    match unit {
        "Minute" | "Hour" | "Month" | "Quarter" | "Year" => Some(Some((unit.to_lowercase(), count))),
        "Week" | "7Days" | "30Days" | "60Days" | "90Days" | "120Days" | "3Months" | "6Months" | "9Months"
        | "12Months" | "15Minutes" | "30Minutes" | "45Minutes" | "2Hours" | "2Quarters" | "2Years" => Some(None),
        _ => None,
    }
}

/// `count` units from `now`, moved to the `Start` or `End` of that unit if `edge` says so.
pub(super) fn shifted(now: &ZonedDateTime, unit: &str, count: i64, edge: &str) -> Option<ZonedDateTime> {
    let span = |count: i64| match unit {
        "second" => Span::new().try_seconds(count).ok(),
        "minute" => Span::new().try_minutes(count).ok(),
        "hour" => Span::new().try_hours(count).ok(),
        "day" | "dayofweek" => Span::new().try_days(count).ok(),
        "week" => Span::new().try_weeks(count).ok(),
        "month" => Span::new().try_months(count).ok(),
        "quarter" => Span::new().try_months(count.checked_mul(3)?).ok(),
        "year" => Span::new().try_years(count).ok(),
        _ => None,
    };
    let moved = now.checked_add(span(count)?).ok()?;
    let first_of = |month: i8| moved.with().month(month).day(1).build().and_then(|day| day.start_of_day());
    let start = match unit {
        _ if edge.is_empty() => return Some(moved),
        "minute" => moved.with().second(0).build(),
        "hour" => moved.with().minute(0).second(0).build(),
        "day" => moved.start_of_day(),
        "month" => first_of(moved.month()),
        "quarter" => first_of(moved.month() - (moved.month() - 1) % 3),
        "year" => first_of(1),
        _ => return None,
    }
    .ok()?;
    if edge == "Start" {
        Some(start)
    } else {
        start.checked_add(span(1)?).and_then(|next| next.checked_sub(Span::new().seconds(1))).ok()
    }
}
