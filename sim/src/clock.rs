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

/// Reads a duration in its stored form, or as `1 04:23:17` or `4:23:17`.
pub fn parse_duration(text: &str) -> Option<Timestamp> {
    if let Some(time) = parse_utc(text) {
        return Some(time);
    }
    let (days, time) = text.split_once(' ').unwrap_or(("0", text));
    let parts: Vec<i64> = time.split(':').map(|part| part.parse::<u32>().ok().map(i64::from)).collect::<Option<_>>()?;
    let [hours, minutes, seconds] = parts[..] else { return None };
    Timestamp::from_second(i64::from(days.parse::<u32>().ok()?) * 86_400 + hours * 3_600 + minutes * 60 + seconds).ok()
}

/// A duration as the Aggregate API gives it: `354 08:06:46`, or `18:53:15` under a day. Measured by
/// EHunt6685/nowops-chat-v2.
pub fn aggregated_duration(seconds: i64) -> String {
    let time = format!("{:02}:{:02}:{:02}", seconds / 3_600 % 24, seconds / 60 % 60, seconds % 60);
    if seconds < 86_400 { time } else { format!("{} {time}", seconds / 86_400) }
}

/// What a time field stores for `17:00:00` in this zone. The date of a longer form is thrown away.
pub fn stored_time(text: &str, zone: &TimeZone) -> Option<String> {
    let time = parse(text).map(|moment| moment.time()).or_else(|| text.parse().ok())?;
    let moment = in_zone(jiff::civil::date(1970, 1, 1).to_datetime(time), zone)?;
    Some(moment.strftime("1970-01-01 %H:%M:%S").to_string())
}

/// A time field's value in this zone, by the offset that the zone had in 1970.
pub fn shown_time(text: &str, zone: &TimeZone, format: &str) -> String {
    parse_utc(text).map(|time| zone.to_datetime(time).strftime(format).to_string()).unwrap_or_default()
}
