//! Checks returned rows against the query, since a row that plainly fails a term proves the term was dropped.
//! See docs/reference/servicenow.md#queries.

use std::cmp::Ordering;

use super::{Op, Query, RowTest, Scale, Sort, Term};
use crate::error::{Code, Result};
use crate::mask::MASK;
use crate::read::{Cell, Row};
use crate::text::fold;

/// Ordered so that OR is the maximum and AND the minimum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Fails,
    /// The row lacks the field, which is then unknown or closed to this user.
    Unseen,
    /// The row withholds a field that a caller filtered by, so that it matched must not show.
    Withheld,
    /// It holds, or only the instance can tell.
    Passes,
}

impl Verdict {
    /// Looks no further than the first alternative that passes.
    fn of_any(alternatives: impl Iterator<Item = Self>) -> Self {
        let mut best = None;
        for verdict in alternatives {
            if verdict == Self::Passes {
                return verdict;
            }
            best = best.max(Some(verdict));
        }
        best.unwrap_or(Self::Passes)
    }
}

impl Query {
    /// The fields that a reply must carry for [`Self::verify`].
    pub fn evidence(&self) -> impl Iterator<Item = &str> {
        let terms = self.terms().flat_map(Term::evidence);
        terms.chain(self.order.iter().filter(|sort| sort.scale != Scale::Unknown).map(|sort| sort.field.as_str()))
    }

    fn verdict(&self, row: &Row) -> Verdict {
        let clause = |clause: &Vec<Term>| Verdict::of_any(clause.iter().map(|term| term.verdict(row)));
        let part = |part: &Vec<Vec<Term>>| part.iter().map(clause).min().unwrap_or(Verdict::Passes);
        Verdict::of_any(self.parts.iter().map(part))
    }

    pub(crate) fn may_probe(&self) -> bool {
        self.terms().any(Term::may_probe)
    }

    /// Whether a caller's term looks at this field.
    pub(crate) fn probes(&self, field: &str) -> bool {
        self.terms().any(|term| term.may_probe() && (term.field == field || term.other_field() == Some(field)))
    }

    /// Whether the row matches only by a field that it withholds from the user.
    pub(crate) fn rests_on_withheld(&self, row: &Row) -> bool {
        self.may_probe() && self.verdict(row) == Verdict::Withheld
    }

    /// Says for each row whether it matches only by a field that it withholds from the user.
    pub fn verify(&self, rows: &[Row]) -> Result<Vec<bool>> {
        let verdicts: Vec<_> = rows.iter().map(|row| self.verdict(row)).collect();
        let failing = verdicts.iter().position(|verdict| *verdict == Verdict::Fails);
        let all_unseen = !rows.is_empty() && verdicts.iter().all(|verdict| *verdict == Verdict::Unseen);
        if let Some(index) = failing.or(all_unseen.then_some(0)) {
            let fails = |term: &Term| term.verdict(&rows[index]) <= verdicts[index];
            let clauses = self.parts.iter().flatten().filter(|clause| clause.iter().all(fails));
            let mut fields: Vec<_> = clauses.flatten().map(|term| term.field.as_str()).collect();
            fields.dedup();
            return Err(Code::QueryIgnored.error(format!(
                "The instance ignored the filter on {}, so its rows are not shown. You may lack the right to filter \
                 by it. Ask without that filter.",
                fields.join(", ")
            )));
        }
        match rows.windows(2).find_map(|pair| self.order_broken_by(&pair[0], &pair[1])) {
            Some(sort) => Err(Code::QueryIgnored.error(format!(
                "The instance ignored the order by {}. You may lack the right to sort by it. Choose another order_by.",
                sort.field
            ))),
            None => Ok(verdicts.into_iter().map(|verdict| verdict == Verdict::Withheld).collect()),
        }
    }

    fn order_broken_by(&self, first: &Row, second: &Row) -> Option<&Sort> {
        for (place, sort) in self.order.iter().enumerate() {
            match sort.scale.compare(first.get(&sort.field)?.value, second.get(&sort.field)?.value)? {
                Ordering::Equal => {}
                order if (order == Ordering::Greater) == sort.descending => return None,
                _ => {
                    let hides = |sort: &Sort| [first, second].iter().any(|row| row.value(&sort.field).contains(MASK));
                    return (!self.order[..=place].iter().any(hides)).then_some(sort);
                }
            }
        }
        None
    }
}

fn is_masked(cell: Cell<'_>) -> bool {
    cell.value.contains(MASK) || cell.display.contains(MASK)
}

impl Scale {
    /// The order of two values, where every database would agree on it.
    fn compare(self, a: &str, b: &str) -> Option<Ordering> {
        // Without an early exit, the bytes of a sys_id are looked at all at once.
        let plain = |text: &str| text.bytes().fold(!text.is_empty(), |all, byte| all & byte.is_ascii_alphanumeric());
        let dated =
            |text: &str| matches!(text.len(), 10 | 19) && text.as_bytes()[4] == b'-' && text.as_bytes()[7] == b'-';
        match self {
            Self::Unknown => None,
            _ if a == b => Some(Ordering::Equal),
            Self::Number => a.parse::<f64>().ok()?.partial_cmp(&b.parse().ok()?),
            Self::Characters if dated(a) && dated(b) && a.len() == b.len() => Some(a.cmp(b)),
            Self::Characters if plain(a) && plain(b) => Some(
                a.bytes().map(|byte| byte.to_ascii_lowercase()).cmp(b.bytes().map(|byte| byte.to_ascii_lowercase())),
            ),
            Self::Characters => None,
        }
    }
}

impl Term {
    fn is_checkable(&self) -> bool {
        let has_values = match self.test {
            RowTest::ByValues => !self.scripted,
            RowTest::By(_) => true,
            RowTest::Impossible => false,
        };
        has_values && !self.is_search() && !matches!(self.op, Op::Other(_)) && !self.field.contains("ref_")
    }

    fn may_probe(&self) -> bool {
        self.from_caller && !self.is_search()
    }

    /// The field that the term compares its own with, if it does that.
    pub(crate) fn other_field(&self) -> Option<&str> {
        let Op::Other(name) = self.op else { return None };
        let compares = ["SAMEAS", "_FIELD", "THAN"].iter().any(|end| name.ends_with(end));
        self.values.first().filter(|_| compares).map(String::as_str)
    }

    /// The references that a dot-walk passes through.
    fn steps(&self) -> impl Iterator<Item = &str> {
        let steps = self.field.match_indices('.').map(|(dot, _)| &self.field[..dot]);
        steps.filter(|step| !step.rsplit('.').next().is_some_and(|last| last.starts_with("ref_")))
    }

    fn evidence(&self) -> impl Iterator<Item = &str> {
        let own = (self.is_checkable() || self.may_probe()).then_some(self.field.as_str());
        own.into_iter().chain(self.steps().chain(self.other_field()).filter(|_| self.may_probe()))
    }

    fn is_withheld_in(&self, row: &Row, own: Option<Cell<'_>>) -> bool {
        // A walk into a record that the user may not read can also arrive as an empty value.
        let is_blanked = |cell: Cell<'_>| {
            cell.value.is_empty() && !self.may_hold(cell) && self.steps().any(|step| !row.value(step).is_empty())
        };
        // A record of another class lacks a child table's field too, and is rightly found to have it empty.
        let may_lack = || self.op == Op::Empty && self.field.contains("ref_");
        own.map_or_else(|| row.is_withheld(&self.field) && !may_lack(), is_blanked)
            || self.other_field().is_some_and(|other| row.is_withheld(other))
    }

    fn verdict(&self, row: &Row) -> Verdict {
        match row.get(&self.field) {
            own if self.may_probe() && self.is_withheld_in(row, own) => Verdict::Withheld,
            _ if !self.is_checkable() => Verdict::Passes,
            // What a dot-walk through an empty reference returns is not established.
            None if self.field.contains('.') => Verdict::Passes,
            None => Verdict::Unseen,
            Some(cell) if self.may_hold(cell) => Verdict::Passes,
            // It may match by what the mask covers, which must not show.
            Some(cell) if is_masked(cell) && self.may_probe() => Verdict::Withheld,
            Some(cell) if is_masked(cell) => Verdict::Passes,
            Some(_) => Verdict::Fails,
        }
    }

    fn may_hold(&self, cell: Cell<'_>) -> bool {
        let expected = if let RowTest::By(value) = &self.test { std::slice::from_ref(value) } else { &self.values[..] };
        let values = || expected.iter().map(|value| value.trim());
        let stored = cell.value.trim();
        let equal = |value: &str| {
            let loosely =
                || fold(stored) == fold(value) || Scale::Number.compare(stored, value).is_some_and(Ordering::is_eq);
            stored.eq_ignore_ascii_case(value)
                || (!stored.is_ascii() || !value.is_ascii() || stored.contains('.') || value.contains('.')) && loosely()
        };
        // A reference is matched by its display value, and `%` and `_` may reach the database as wildcards.
        let shows = |test: fn(&str, &str) -> bool| {
            let value = fold(values().next().unwrap_or_default());
            let wild = value.contains(['%', '_', '*']);
            [stored, cell.display].into_iter().map(fold).any(|text| {
                test(&text, &value) || (wild && value.split(['%', '_', '*']).all(|piece| text.contains(piece)))
            })
        };
        // A value may be a number or text that looks like one, so it fails only if it fails as both.
        let ordered = |index: usize, test: fn(Ordering) -> bool| {
            let value = values().nth(index).unwrap_or_default();
            let orders = [Scale::Number, Scale::Characters].map(|scale| scale.compare(stored, value));
            let too_empty = stored.is_empty() && test(Ordering::Greater);
            !too_empty && (orders.iter().all(Option::is_none) || orders.into_iter().flatten().any(test))
        };
        match self.op {
            // Among hundreds of sys_ids, the plain comparison nearly always settles it.
            Op::In if expected.iter().any(|value| value == stored) => true,
            Op::Eq | Op::In => values().any(|value| equal(value) || (value == "false" && stored.is_empty())),
            Op::Ne | Op::NotIn => !values().any(|value| stored == value),
            Op::Like => shows(|text, value| text.contains(value)),
            Op::StartsWith => shows(|text, value| text.starts_with(value)),
            Op::EndsWith => shows(|text, value| text.ends_with(value)),
            Op::NotLike => !values().any(|value| cell.label().contains(value)),
            Op::Lt => ordered(0, Ordering::is_lt),
            Op::Le => ordered(0, Ordering::is_le),
            Op::Gt => ordered(0, Ordering::is_gt),
            Op::Ge => ordered(0, Ordering::is_ge),
            Op::Between => ordered(0, Ordering::is_ge) && ordered(1, Ordering::is_le),
            Op::Empty => stored.is_empty() || stored == "false",
            Op::NotEmpty => !cell.value.is_empty(),
            Op::Other(_) => true,
        }
    }
}
