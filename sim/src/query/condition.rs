//! What one term of a query means, oddities included.

use std::{borrow::Cow, cmp::Ordering, collections::HashSet};

use jiff::Timestamp;

use super::{
    Filter, Path,
    parse::{RELATED, TEXT_FIELDS, Term},
    sandbox,
    text::Search,
};
use crate::{
    clock,
    context::Context,
    number::Locale,
    store::{Kind, Row, Table, fold},
};

/// The sys_ids of the dynamic filters "Me" and "One of my groups".
const DYNAMIC: [(&str, &str); 2] =
    [("90d1921e5f510100a9ad2572f2b477fe", "gs.getUserID()"), ("d6435e965f510100a9ad2572f2b47744", "getMyGroups()")];

pub enum Condition {
    Field(Path, Test),
    Text(Search),
    /// The count of rows of `table` that refer to this one by `field` and match `filter`, compared with `count`.
    Related {
        table: String,
        field: String,
        filter: Filter,
        accepts: Comparison,
        count: usize,
    },
    Never,
}

type Comparison = fn(Ordering) -> bool;

pub enum Test {
    Always,
    Never,
    Empty(bool),
    In(HashSet<String>),
    NotIn(HashSet<String>),
    /// Holds if the value compares with each bound as its comparison asks.
    Bounds(Vec<(Comparison, String)>),
    Outside(String, String),
    /// The sys_id is above this one, or equal to it if the flag is set.
    From(String, bool),
    Pattern(fn(&str, &str) -> bool, String),
    Other(Comparison, Path),
    /// The value lies this many seconds before another field's, or after it if the flag is set.
    Gap(Comparison, Path, i64, bool),
    /// This part of the time in the user's zone, in `strftime` notation, compared with a number.
    Part(Comparison, &'static str, u32),
}

fn comparison(operator: &str) -> Option<Comparison> {
    Some(match operator {
        "=" | "SAMEAS" | "EE" => Ordering::is_eq,
        "!=" | "NSAMEAS" => Ordering::is_ne,
        "<" | "LT_FIELD" | "LT" | "LESSTHAN" => Ordering::is_lt,
        "<=" | "LT_OR_EQUALS_FIELD" | "LE" => Ordering::is_le,
        ">" | "GT_FIELD" | "GT" | "MORETHAN" => Ordering::is_gt,
        ">=" | "GT_OR_EQUALS_FIELD" | "GE" => Ordering::is_ge,
        _ => return None,
    })
}

impl Condition {
    /// `None` for a bad term. With `exact`, case matters, as it does in the conditions of rules.
    pub fn new(cx: &Context, table: &Table, term: &Term, exact: bool) -> Option<Self> {
        if TEXT_FIELDS.contains(&term.field.as_str()) {
            let indexed = table.text_index && !cx.switches.no_text_index;
            return indexed.then(|| Self::Text(Search::new(&term.field, &term.value)));
        }
        if term.operator == RELATED {
            let (list, count) = term.field.split_once(',')?;
            let (table, field) = list.split_once('.')?;
            let (operator, count) = count.split_at(count.find(|c: char| c.is_ascii_digit())?);
            let related = cx.db.table(table).filter(|related| related.column(field).is_some())?;
            let (filter, accepts) = (Filter::lenient(cx, related, &term.value), comparison(operator)?);
            return Some(Self::Related {
                table: table.into(),
                field: field.into(),
                filter,
                accepts,
                count: count.parse().ok()?,
            });
        }
        let path = Path::resolve(cx.db, table, &term.field)?;
        let test = Operand { cx, table, path: &path, exact }.test(term.operator, &term.value)?;
        Some(Self::Field(path, test))
    }

    pub fn holds(&self, cx: &Context, row: &Row, exact: bool) -> bool {
        match self {
            Self::Never => false,
            Self::Text(search) => search.matches(cx.db, row),
            Self::Related { table, field, filter, accepts, count } => {
                let related = cx.db.find(table, field, row.id());
                accepts(related.iter().filter(|other| filter.matches(cx, other)).count().cmp(count))
            }
            Self::Field(path, test) => test.holds(cx, path, row, exact),
        }
    }
}

/// The field that a term tests, which decides how its value is read.
struct Operand<'a> {
    cx: &'a Context<'a>,
    table: &'a Table,
    path: &'a Path,
    exact: bool,
}

impl Operand<'_> {
    fn test(&self, operator: &str, raw: &str) -> Option<Test> {
        let other = |name| Path::resolve(self.cx.db, self.table, name);
        let parts: Vec<_> = raw.split('@').collect();
        Some(match (operator, parts.as_slice()) {
            ("ISEMPTY" | "ISEMPTYSTRING", _) => Test::Empty(true),
            ("ISNOTEMPTY", _) => Test::Empty(false),
            ("ANYTHING", _) => Test::Always,
            ("<>" | "VALCHANGES" | "CHANGESFROM" | "CHANGESTO", _) => Test::Never,
            ("SAMEAS" | "NSAMEAS" | "GT_FIELD" | "LT_FIELD" | "GT_OR_EQUALS_FIELD" | "LT_OR_EQUALS_FIELD", _) => {
                Test::Other(comparison(operator)?, other(raw)?)
            }
            ("MORETHAN" | "LESSTHAN", [field, unit, side, count]) => {
                let start = Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
                let seconds = sandbox::shift(&start, unit, count.parse().ok()?)?.timestamp().as_second();
                Test::Gap(comparison(operator)?, other(field)?, seconds, *side == "after")
            }
            ("BETWEEN", [low, high]) | ("ON" | "NOTON", [_, low, high]) if !low.is_empty() && !high.is_empty() => {
                match (self.literal(low)?, self.literal(high)?) {
                    (Some(low), Some(high)) if operator == "NOTON" => Test::Outside(low, high),
                    (Some(low), Some(high)) => Test::Bounds(vec![(Ordering::is_ge, low), (Ordering::is_le, high)]),
                    _ => Test::Never,
                }
            }
            ("RELATIVE", [how, unit, side, count]) => self.relative(how, unit, side, count.parse().ok()?)?,
            ("DATEPART", [_, call]) => date_part(call)?,
            ("DYNAMIC", _) => {
                let (_, script) = DYNAMIC.iter().find(|(id, _)| *id == raw)?;
                self.test("IN", &format!("javascript:{script}"))?
            }
            ("INSTANCEOF", _) => {
                Test::In(self.cx.db.table(raw).iter().flat_map(|class| class.family.clone()).collect())
            }
            ("IN" | "NOT IN", _) => self.set(operator, &self.evaluated(raw)?)?,
            ("LIKE" | "CONTAINS" | "NOT LIKE" | "STARTSWITH" | "ENDSWITH", _) => {
                self.pattern(operator, &self.evaluated(raw)?)?
            }
            ("=" | "!=" | "<" | "<=" | ">" | ">=", _) => self.compare(operator, raw)?,
            _ => return None,
        })
    }

    fn compare(&self, operator: &str, raw: &str) -> Option<Test> {
        let column = &self.path.column;
        let text = self.evaluated(raw)?;
        if matches!(operator, "=" | "!=") && (text.is_empty() || text == "NULL") {
            return Some(Test::Empty(operator == "="));
        }
        // A script may stand for several records.
        if operator == "=" && column.kind == Kind::Reference && text != raw {
            return self.set("IN", &text);
        }
        let is_time = matches!(column.kind, Kind::DateTime | Kind::Date);
        Some(match (operator, self.literal(raw)?) {
            (">" | ">=", None) if is_time => Test::Always,
            (_, None) => Test::Never,
            ("=", Some(value)) if !column.kind.is_numeric() => Test::In(HashSet::from([value])),
            (">" | ">=", Some(id)) if column.name == "sys_id" && self.path.is_direct() => {
                Test::From(id, operator == ">=")
            }
            (_, Some(value)) => Test::Bounds(vec![(comparison(operator)?, value)]),
        })
    }

    fn set(&self, operator: &str, list: &str) -> Option<Test> {
        let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
        let items: HashSet<_> = items.filter_map(|item| self.literal(item).flatten()).collect();
        match operator {
            "IN" => Some(Test::In(items)),
            _ if list.is_empty() => None,
            _ if items.is_empty() => Some(Test::Never),
            _ => Some(Test::NotIn(items)),
        }
    }

    fn pattern(&self, operator: &str, text: &str) -> Option<Test> {
        let found: fn(&str, &str) -> bool = match operator {
            _ if text.is_empty() => return None,
            _ if self.path.column.kind.is_numeric() => return Some(Test::Never),
            "STARTSWITH" => |value, text| value.starts_with(text),
            "ENDSWITH" => |value, text| value.ends_with(text),
            "NOT LIKE" => |value, text| !value.contains(text),
            _ => |value, text| value.contains(text),
        };
        Some(Test::Pattern(found, cased(text, self.exact).into_owned()))
    }

    fn relative(&self, how: &str, unit: &str, side: &str, count: i64) -> Option<Test> {
        let unit = match unit {
            "dayofweek" => "day",
            "minute" | "hour" | "month" | "quarter" | "year" => unit,
            _ => return Some(Test::Never),
        };
        let now = Timestamp::now().to_zoned_datetime(self.cx.user.zone.clone());
        let then = sandbox::shift(&now, unit, if side == "ago" { count.checked_neg()? } else { count })?;
        let edge = |end| sandbox::boundary(&then, unit, end).map(clock::stored);
        Some(Test::Bounds(match how {
            "EE" => vec![(Ordering::is_ge, edge(false)?), (Ordering::is_le, edge(true)?)],
            _ => vec![(comparison(how)?, clock::stored(then.timestamp()))],
        }))
    }

    fn evaluated(&self, raw: &str) -> Option<String> {
        raw.strip_prefix("javascript:")
            .map_or_else(|| Some(raw.to_owned()), |script| sandbox::evaluate(self.cx, script))
    }

    /// The value as the column stores it: `None` if its script fails, `Some(None)` if it does not suit the column.
    fn literal(&self, raw: &str) -> Option<Option<String>> {
        let text = self.evaluated(raw)?;
        Some(match self.path.column.kind {
            Kind::Number => text.parse::<f64>().ok().map(|number| number.to_string()),
            Kind::Money if self.cx.switches.bare_amounts_in_own_currency => self.cx.user.locale.reference_amount(&text),
            Kind::Money => Locale::of("").reference_amount(&text),
            Kind::Boolean => Some((text.eq_ignore_ascii_case("true") || text == "1").to_string()),
            Kind::DateTime | Kind::Duration | Kind::Time => clock::parse_utc(&text).map(clock::stored),
            Kind::Date if text != raw && text.len() > 10 => {
                clock::parse_utc(&text).map(|time| self.cx.user.zone.to_datetime(time).date().to_string())
            }
            Kind::Date => clock::parse(&text).map(|time| time.date().to_string()),
            _ => Some(cased(&text, self.exact).into_owned()),
        })
    }
}

/// `javascript:gs.datePart('dayofweek','monday','EE')`, as the documentation of operators has it.
fn date_part(call: &str) -> Option<Test> {
    let [_, part, _, which, _, how, _] = call.split('\'').collect::<Vec<_>>()[..] else { return None };
    let place = |names: &str| names.split(' ').zip(1..).find(|(name, _)| which.starts_with(name)).map(|(_, at)| at);
    let (format, number) = match part {
        "dayofweek" => ("%u", place("mon tue wed thu fri sat sun")?),
        "month" => ("%m", place("jan feb mar apr may jun jul aug sep oct nov dec")?),
        "hour" => ("%H", which.parse().ok()?),
        "week" => ("%V", which.parse().ok()?),
        "quarter" => ("%q", which.parse().ok()?),
        "year" => ("%Y", which.parse().ok()?),
        _ => return None,
    };
    Some(Test::Part(comparison(how)?, format, number))
}

fn cased(text: &str, exact: bool) -> Cow<'_, str> {
    if exact { text.into() } else { fold(text) }
}

impl Test {
    fn holds(&self, cx: &Context, path: &Path, row: &Row, exact: bool) -> bool {
        let kind = path.column.kind;
        let value = cased(path.value(cx.db, row), exact);
        let order = |other: &str| match (kind, value.parse::<f64>(), other.parse::<f64>()) {
            (Kind::Number | Kind::Money, Ok(value), Ok(other)) => value.total_cmp(&other),
            _ => (*value).cmp(other),
        };
        match self {
            Self::Always => true,
            Self::Never => false,
            Self::Empty(wanted) => value.is_empty() == *wanted,
            // A term on one journal searches them all, and the record's own text.
            Self::Pattern(found, text) if kind == Kind::Journal => path.end(cx.db, row).is_some_and(|row| {
                let entries = cx.db.journal(row.id());
                let texts = entries.iter().map(|entry| entry.get("value"));
                texts.chain([row.get("short_description"), row.get("description")]).any(|each| found(&fold(each), text))
            }),
            // As in SQL, an empty field fails every other test, the negative ones too.
            _ if value.is_empty() => false,
            Self::In(set) => set.contains(&*value),
            Self::NotIn(set) => !set.contains(&*value),
            Self::Bounds(bounds) => bounds.iter().all(|(accepts, bound)| accepts(order(bound))),
            Self::Outside(low, high) => order(low).is_lt() || order(high).is_gt(),
            Self::From(id, inclusive) => *value > **id || (*inclusive && *value == **id),
            Self::Pattern(found, text) => found(&cased(path.text(cx.db, row), exact), text),
            Self::Other(accepts, other) => {
                let other = cased(other.value(cx.db, row), exact);
                !other.is_empty() && accepts(order(&other))
            }
            Self::Part(accepts, format, number) => clock::parse_utc(&value).is_some_and(|time| {
                let part = cx.user.zone.to_datetime(time).strftime(format).to_string();
                part.parse::<u32>().is_ok_and(|part| accepts(part.cmp(number)))
            }),
            Self::Gap(accepts, other, seconds, after) => {
                clock::parse_utc(&value).zip(clock::parse_utc(other.value(cx.db, row))).is_some_and(|(own, other)| {
                    let gap = own.as_second() - other.as_second();
                    accepts(if *after { gap } else { -gap }.cmp(seconds))
                })
            }
        }
    }
}
