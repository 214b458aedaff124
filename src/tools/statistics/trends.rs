//! Incident counts over time.

use indexmap::IndexMap;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::query::{Op, Term};
use servicenow::read::{self, Counted, Group, Key, Select};
use servicenow::session::Session;
use servicenow::value::{self, clock};

use crate::Object;
use crate::present::{Gaps, object};
use crate::tools::tickets::by_kind::IncidentFilters;
use crate::tools::{Context, Tool};

const MOST_PERIODS: usize = 120;
const MOST_GROUPS: usize = 10;
/// Up to this many incidents, one request groups them by their very second. Beyond, each period gets a request.
const MOST_BY_SECOND: u64 = 5_000;
const OPENED: &str = "opened_at";

#[derive(Deserialize, JsonSchema, Clone, Copy)]
#[serde(rename_all = "snake_case")]
enum Interval {
    Day,
    Week,
    Month,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// A choice or reference field, e.g. category
    group_by: Option<String>,
    /// day, week or month
    interval: Option<Interval>,
    #[serde(flatten)]
    filters: IncidentFilters,
    text: Option<String>,
    /// Encoded query
    query: Option<String>,
}

pub fn get_incident_trends() -> Tool {
    let text = "Counts of incidents opened per period (default: the last 14 days), optionally by a field, with the change from the period before.";
    Tool::read("get_incident_trends", text, run)
}

impl Interval {
    fn name(self) -> &'static str {
        ["day", "week", "month"][self as usize]
    }

    /// The start of the period `steps` after the one that holds `at`. Weeks start on Monday.
    fn start(self, at: &ZonedDateTime, steps: i32) -> Result<ZonedDateTime> {
        let date = match self {
            Self::Day => at.date().checked_add(steps.days()),
            Self::Week => at.date().checked_add((steps * 7 - i32::from(at.weekday().to_monday_zero_offset())).days()),
            Self::Month => at.date().first_of_month().checked_add(steps.months()),
        };
        date.and_then(|date| date.to_zoned_datetime(at.time_zone().clone()))
            .map_err(|_| Error::invalid("The period is out of range."))
    }
}

/// A period, cut to the range that was asked for. Its end is excluded.
struct Period {
    label: String,
    from: Timestamp,
    to: Timestamp,
    partial: bool,
    counts: IndexMap<Key, u64>,
}

async fn run(cx: Context, mut args: Args) -> Result<Value> {
    let [after, before] = args.filters.take_period();
    let filters = args.filters.filters().checked(&cx, "incident", args.text.as_deref(), args.query.as_deref());
    let (query, group_by, identity) =
        futures::try_join!(filters, read::groupable(&cx, "incident", args.group_by.as_slice()), cx.identity())?;

    let time = |name: &str, typed: Option<String>| {
        typed.map(|typed| value::read_time(&cx, &identity, &typed).map_err(|error| error.about(name))).transpose()
    };
    let (from, to) =
        (time("opened_after", after)?.map(|when| when.first), time("opened_before", before)?.map(|when| when.first));
    let to = to.unwrap_or(Timestamp::MAX).min(cx.now() + 1.second());
    let interval = args.interval.unwrap_or(match from.map_or(0, |from| to.duration_since(from).as_hours() / 24) {
        ..=45 => Interval::Day,
        46..=200 => Interval::Week,
        _ => Interval::Month,
    });
    let local = |at: Timestamp| at.to_zoned_datetime(identity.clock.zone.clone());
    let default_from =
        || interval.start(&local(to - 1.second()), if matches!(interval, Interval::Day) { -13 } else { -11 });
    let from = from.map_or_else(|| default_from().map(|start| start.timestamp()), Ok)?;
    let mut periods = periods(interval, &local(from), to)?;

    let select = Select::new("incident", query, &group_by).also([OPENED]);
    let counted = count(&cx, &select, &group_by, &mut periods).await?;
    let mut result = object([
        ("interval", interval.name().into()),
        ("group_by", group_by.first().cloned().into()),
        ("from", identity.clock.iso(from).into()),
        ("to", identity.clock.iso(to).into()),
    ]);
    result.extend(report(&periods, !group_by.is_empty()));
    let mut gaps = Gaps::default();
    super::describe(&counted, &mut result, &mut gaps);
    Ok(gaps.close(result))
}

fn periods(interval: Interval, from: &ZonedDateTime, to: Timestamp) -> Result<Vec<Period>> {
    if from.timestamp() >= to {
        return Err(Error::invalid("opened_after must be in the past, and before opened_before."));
    }
    let (mut periods, mut start) = (Vec::new(), interval.start(from, 0)?);
    while start.timestamp() < to {
        if periods.len() == MOST_PERIODS {
            return Err(Code::TooLarge
                .error(format!("That is over {MOST_PERIODS} periods. Choose a longer interval or a shorter range.")));
        }
        let end = interval.start(&start, 1)?;
        let (first, last) = (start.timestamp().max(from.timestamp()), end.timestamp().min(to));
        let partial = first != start.timestamp() || last != end.timestamp();
        periods.push(Period {
            label: start.date().to_string(),
            from: first,
            to: last,
            partial,
            counts: IndexMap::new(),
        });
        start = end;
    }
    Ok(periods)
}

/// Fills in each period's counts.
async fn count(session: &Session, select: &Select, group_by: &[String], periods: &mut [Period]) -> Result<Counted> {
    let within = |from: Timestamp, to: Timestamp| {
        select.query.clone().and(Term::time(OPENED, Op::Ge, from)).and(Term::time(OPENED, Op::Lt, to))
    };
    let whole = Select { query: within(periods[0].from, periods[periods.len() - 1].to), ..select.clone() };
    let by_second: Vec<_> = [OPENED.to_owned()].into_iter().chain(group_by.iter().cloned()).collect();

    let sample = read::sample(session, &whole).await?;
    let stats = async {
        if sample.shows_hidden {
            return Ok(Vec::new());
        }
        if sample.total.is_some_and(|total| total <= MOST_BY_SECOND) {
            return read::stats(session, "incident", &whole.query, &by_second, &[]).await;
        }
        let one = async |period: &Period| {
            let start = Key { value: clock::to_stored(period.from), label: String::new() };
            let mut groups = read::stats(session, "incident", &within(period.from, period.to), group_by, &[]).await?;
            groups.iter_mut().for_each(|group| group.keys.insert(0, start.clone()));
            Ok::<_, Error>(groups)
        };
        Ok(futures::future::try_join_all(periods.iter().map(one)).await?.concat())
    };
    let stats = stats.await;
    let (groups, counted) = read::trust_or_tally(session, &whole, &by_second, &[], sample, stats).await?;

    for Group { mut keys, count, .. } in groups.into_iter().filter(|group| group.count > 0) {
        let at = keys.first().and_then(|key| clock::stored(&key.value));
        let period = at.and_then(|at| periods.iter_mut().find(|period| (period.from..period.to).contains(&at)));
        let period =
            period.ok_or_else(|| Code::QueryIgnored.error("The instance counted incidents outside the period."))?;
        *period.counts.entry(keys.drain(1..).next().unwrap_or_default()).or_default() += count;
    }
    Ok(counted)
}

fn report(periods: &[Period], grouped: bool) -> Object {
    let mut totals: IndexMap<&Key, u64> = IndexMap::new();
    for (key, count) in periods.iter().flat_map(|period| &period.counts) {
        *totals.entry(key).or_default() += count;
    }
    totals.sort_by(|a_key, a, b_key, b| b.cmp(a).then(a_key.cmp(b_key)));
    let name = |key: &Key| match totals.get_index_of(key) {
        Some(rank) if rank >= MOST_GROUPS => "(other)".into(),
        _ if key.value.is_empty() => "(empty)".into(),
        _ if totals.keys().take(MOST_GROUPS).filter(|other| other.label == key.label).count() > 1 => {
            format!("{} ({})", key.label, key.value)
        }
        _ => key.label.clone(),
    };
    let by_name = |count_of: &dyn Fn(&Key) -> Option<u64>| -> Value {
        let mut named: IndexMap<String, u64> = IndexMap::new();
        for (key, count) in totals.keys().filter(|_| grouped).filter_map(|key| Some((key, count_of(key)?))) {
            *named.entry(name(key)).or_default() += count;
        }
        named.into_iter().collect()
    };
    let sums: Vec<u64> = periods.iter().map(|period| period.counts.values().sum()).collect();
    let describe = |(index, period): (usize, &Period)| {
        let change = index.checked_sub(1).map(|before| sums[index].cast_signed() - sums[before].cast_signed());
        object([
            ("start", period.label.as_str().into()),
            ("count", sums[index].into()),
            ("change", change.into()),
            ("partial", period.partial.then_some(true).into()),
            ("groups", by_name(&|key| period.counts.get(key).copied())),
        ])
    };
    object([
        ("total", json!(sums.iter().sum::<u64>())),
        ("groups", by_name(&|key| totals.get(key).copied())),
        ("periods", periods.iter().enumerate().map(describe).collect()),
    ])
}
