//! A user's time zone and date format. Stored times are UTC, but journals show times only as the user's form would.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::read::Row;

/// Tried first when a user has no zone of their own. The instance's default leads.
const LIKELY_ZONES: [&str; 11] = [
    "America/Los_Angeles",
    "UTC",
    "Europe/London",
    "Europe/Berlin",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "Asia/Kolkata",
    "Asia/Singapore",
    "Asia/Tokyo",
    "Australia/Sydney",
];
/// How each month's name starts in English, German, French, Spanish, Portuguese, Italian and Dutch.
const MONTHS: [&str; 12] = [
    "jan ene gen jän",
    "feb fév fev",
    "mar mär mrz mrt maa",
    "apr avr abr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug aoû ago",
    "sep set",
    "oct okt out ott",
    "nov",
    "dec dez déc dic",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ZoneSource {
    Profile,
    /// Worked out from how the instance displays stored times, so its daylight saving rules are a guess.
    Inferred,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Order {
    Ymd,
    Dmy,
    Mdy,
}

#[derive(Debug, Clone)]
pub struct Clock {
    pub zone: TimeZone,
    pub source: ZoneSource,
    /// The orders of day, month and year that fit all that we have seen.
    orders: Vec<Order>,
    /// Stored times with their displayed forms.
    samples: Vec<(Timestamp, String)>,
}

impl Clock {
    pub(crate) fn of_user(user: &Row) -> Self {
        let orders = match user.value("date_format").chars().next() {
            Some('y') => vec![Order::Ymd],
            Some('d') => vec![Order::Dmy],
            Some('M') => vec![Order::Mdy],
            _ => vec![Order::Ymd, Order::Dmy, Order::Mdy],
        };
        let (zone, source) = match TimeZone::get(user.value("time_zone")) {
            Ok(zone) => (zone, ZoneSource::Profile),
            Err(_) => (TimeZone::UTC, ZoneSource::Unknown),
        };
        Self { zone, source, orders, samples: Vec::new() }.informed_by(user)
    }

    /// This clock, corrected by every time that `row` has both as stored and as displayed.
    pub(crate) fn informed_by(&self, row: &Row) -> Self {
        let mut clock = self.clone();
        let pairs =
            row.cells().filter(|(name, _)| name.ends_with("_on") || name.ends_with("_at") || name.ends_with("_time"));
        let pairs = pairs.filter(|(_, cell)| looks_displayed(cell.display));
        clock.samples.extend(pairs.filter_map(|(_, cell)| Some((stored(cell.value)?, cell.display.to_owned()))));

        let near = |order: Order, (at, shown): &(Timestamp, String)| {
            displayed(shown, order)
                .is_some_and(|local| local.duration_since(TimeZone::UTC.to_datetime(*at)).abs().as_hours() <= 14)
        };
        let fits = |order: &Order| clock.samples.iter().all(|sample| near(*order, sample));
        let mut orders: Vec<_> = clock.orders.iter().copied().filter(fits).collect();
        if orders.is_empty() {
            orders = [Order::Ymd, Order::Dmy, Order::Mdy].into_iter().filter(fits).collect();
        }
        if orders.is_empty() {
            return self.afresh(row);
        }
        clock.orders = orders;
        let Some(&order) = clock.orders.first().filter(|_| !clock.samples.is_empty()) else { return clock };

        // Some formats show no seconds.
        let explains = |zone: &TimeZone| {
            clock.samples.iter().all(|(at, shown)| {
                displayed(shown, order)
                    .is_some_and(|local| local.duration_since(zone.to_datetime(*at)).abs().as_secs() < 60)
            })
        };
        if clock.source == ZoneSource::Unknown || !explains(&clock.zone) {
            let likely = LIKELY_ZONES.iter().filter_map(|name| TimeZone::get(name).ok());
            let every = std::iter::once(()).flat_map(|()| jiff::tz::db().available());
            if let Some(zone) = likely.chain(every.filter_map(|name| TimeZone::get(name.as_str()).ok())).find(explains)
            {
                (clock.zone, clock.source) = (zone, ZoneSource::Inferred);
            } else {
                return self.afresh(row);
            }
        }
        clock
    }

    /// What `row` shows contradicts what we knew, so the user has changed zone or format since. Only `row` counts then.
    fn afresh(&self, row: &Row) -> Self {
        let blank = Self { source: ZoneSource::Unknown, samples: Vec::new(), ..self.clone() };
        if self.samples.is_empty() { blank } else { blank.informed_by(row) }
    }

    /// Each instant that a displayed time could mean, latest first. An hour repeats when the clocks go back.
    pub fn readings(&self, shown: &str) -> Vec<Timestamp> {
        let locals = self.orders.iter().filter_map(|order| displayed(shown, *order));
        let both =
            locals.map(|local| self.zone.to_ambiguous_timestamp(local)).flat_map(|at| [at.later(), at.earlier()]);
        let mut readings: Vec<_> = both.flatten().filter(|_| self.source != ZoneSource::Unknown).collect();
        readings.sort_by(|a, b| b.cmp(a));
        readings.dedup();
        readings
    }

    /// ISO 8601, in the user's zone.
    pub fn iso(&self, at: Timestamp) -> String {
        let offset = self.zone.to_offset(at);
        let printer = jiff::fmt::temporal::DateTimePrinter::new();
        if offset.is_zero() {
            printer.timestamp_to_string(&at)
        } else {
            printer.timestamp_with_offset_to_string(&at, offset)
        }
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }
}

/// Reads a time as the instance stores it: `2026-04-03 09:00:00`, in UTC.
pub fn stored(value: &str) -> Option<Timestamp> {
    let civil: DateTime = Some(value).filter(|value| value.len() == 19)?.parse().ok()?;
    jiff::tz::Offset::UTC.to_timestamp(civil).ok()
}

/// Writes a time as the instance stores it.
pub fn to_stored(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// Whether `shown` is a date and time in any format that a user can choose.
pub(crate) fn looks_displayed(shown: &str) -> bool {
    [Order::Ymd, Order::Dmy, Order::Mdy].iter().any(|order| displayed(shown, *order).is_some())
}

fn displayed(shown: &str, order: Order) -> Option<DateTime> {
    let shown = Some(shown).filter(|shown| shown.len() <= 48)?.to_lowercase();
    let plain = [
        ("午前", " am "),
        ("上午", " am "),
        ("오전", " am "),
        ("午後", " pm "),
        ("下午", " pm "),
        ("오후", " pm "),
        ("a. m.", "am"),
        ("p. m.", "pm"),
    ];
    let shown = if shown.ends_with(|c: char| c.is_ascii_digit()) && shown.is_ascii() {
        shown
    } else {
        let text = plain.iter().fold(shown, |text, (words, english)| text.replace(words, english));
        text.replace(['年', '月', '日', '時', '分', '秒', '년', '월', '일'], " ")
    };
    let (mut numbers, mut afternoon) = (Vec::with_capacity(6), None);
    for word in shown.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        match word {
            "am" | "pm" => afternoon = Some(word == "pm"),
            _ => numbers.push(word.parse::<i16>().ok().or_else(|| {
                MONTHS
                    .iter()
                    .position(|month| month.split(' ').any(|start| word.starts_with(start)))
                    .and_then(|index| i16::try_from(index + 1).ok())
            })?),
        }
    }
    let (a, b, c, hour, minute, second) = match numbers[..] {
        [a, b, c, hour, minute] => (a, b, c, hour, minute, 0),
        [a, b, c, hour, minute, second] => (a, b, c, hour, minute, second),
        _ => return None,
    };
    let (year, month, day) = match order {
        Order::Ymd => (a, b, c),
        Order::Dmy => (c, b, a),
        Order::Mdy => (c, a, b),
    };
    let year = if year < 100 { year + 2000 } else { year };
    let hour = afternoon.map_or(hour, |afternoon| hour % 12 + 12 * i16::from(afternoon));
    let small = |number: i16| i8::try_from(number).ok();
    DateTime::new(year, small(month)?, small(day)?, small(hour)?, small(minute)?, small(second)?, 0).ok()
}
