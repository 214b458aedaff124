//! Times as an instance stores, reads and shows them.

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};

use crate::user::User;

pub fn stored(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn now() -> String {
    stored(Timestamp::now())
}

/// Reads `2026-01-31`, `2026-01-31 09:00:00` or the same with a `T`. Whatever follows, a zone included, is ignored.
pub fn parse(text: &str) -> Option<DateTime> {
    let date = Date::strptime("%Y-%m-%d", text.get(..10)?).ok()?;
    match text.get(11..19) {
        Some(time) => Some(date.to_datetime(time.parse().ok()?)),
        None => (text.len() == 10).then(|| date.into()),
    }
}

pub fn in_zone(time: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    zone.to_timestamp(time).ok()
}

pub fn parse_utc(text: &str) -> Option<Timestamp> {
    in_zone(parse(text)?, &TimeZone::UTC)
}

/// A stored time in the user's zone and format.
pub fn shown(text: &str, user: &User) -> String {
    let Some(time) = parse_utc(text) else { return text.to_owned() };
    user.zone.to_datetime(time).strftime(&format!("{} {}", user.date_format, user.time_format)).to_string()
}

/// The reverse of [`shown`], which also takes the stored format.
pub fn parse_shown(text: &str, user: &User) -> Option<Timestamp> {
    let own = DateTime::strptime(format!("{} {}", user.date_format, user.time_format), text).ok();
    in_zone(own.or_else(|| parse(text))?, &user.zone)
}

/// Reads `now`, or an offset from now such as `-2h` or `-1d+30m`.
pub fn relative(text: &str) -> Option<Timestamp> {
    if text == "now" {
        return Some(Timestamp::now());
    }
    text.strip_prefix(['-', '+'])?;
    let seconds = text.split_inclusive(['d', 'h', 'm', 's']).map(|part| {
        let mut units = [('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)].into_iter();
        units.find_map(|(unit, length)| Some(part.strip_suffix(unit)?.parse::<i64>().ok()? * length))
    });
    Timestamp::now().checked_add(SignedDuration::from_secs(seconds.sum::<Option<i64>>()?)).ok()
}

/// A duration is stored as a time since the epoch, and shown as `1 Day 2 Hours`.
pub fn shown_duration(text: &str) -> String {
    let Some(total) = parse_utc(text).map(|time| time.as_second()) else { return String::new() };
    let counted = |count: i64, unit: &str| format!("{count} {unit}{}", if count == 1 { "" } else { "s" });
    if total < 60 {
        return counted(total, "Second");
    }
    let parts = [(total / 86_400, "Day"), (total / 3_600 % 24, "Hour"), (total / 60 % 60, "Minute")];
    parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| counted(*count, unit))
        .collect::<Vec<_>>()
        .join(" ")
}
