//! Finding and ordering the rows that match a query. Row ACLs are the caller's business, and come afterwards.

use std::{
    borrow::Cow,
    cmp::Ordering,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use super::{
    Query, SortKey,
    condition::{Condition, Test},
    parse::{Group, Part},
};
use crate::{
    context::Context,
    store::{Kind, Row, fold},
};

/// Besides references, the fields that are looked up through an index.
const KEYS: [&str; 8] =
    ["sys_id", "number", "name", "user_name", "email", "element_id", "document_id", "correlation_id"];

#[derive(Clone, Copy)]
pub struct Window {
    pub offset: usize,
    pub limit: usize,
    /// Without it, the total may stop short at the end of the window.
    pub count: bool,
}

impl Window {
    pub const ALL: Self = Self { offset: 0, limit: usize::MAX, count: true };
}

/// Empty values sort lowest.
#[derive(PartialEq, PartialOrd)]
enum Rank<'a> {
    Empty,
    Number(f64),
    Text(Cow<'a, str>),
}

impl Query<'_> {
    /// The rows in the window, and the count of all that match.
    pub fn select(&self, cx: &Context, window: Window) -> (Vec<Arc<Row>>, usize) {
        let end = window.offset.saturating_add(window.limit);
        let rows = self.matching(cx, if window.count || !self.is_by_id() { usize::MAX } else { end });
        let salt = hash((&self.text, window.offset));
        let mut ranked: Vec<_> = rows.iter().map(|row| (self.ranks(cx, row), hash((salt, row.serial)), row)).collect();
        let order = |a: &(Vec<Rank>, u64, _), b: &(Vec<Rank>, u64, _)| {
            let keys = a.0.iter().zip(&b.0).zip(&self.order);
            let mut orders =
                keys.filter_map(|((a, b), (_, descends))| if *descends { b.partial_cmp(a) } else { a.partial_cmp(b) });
            orders.find(|order| *order != Ordering::Equal).unwrap_or_else(|| a.1.cmp(&b.1))
        };
        if end < ranked.len() {
            ranked.select_nth_unstable_by(end, order);
            ranked.truncate(end);
        }
        ranked.sort_unstable_by(order);
        (ranked.into_iter().skip(window.offset).map(|(_, _, row)| row.clone()).collect(), rows.len())
    }

    /// The matching rows in no order. A scan takes the `most` lowest sys_ids of each table in the family.
    pub fn matching(&self, cx: &Context, most: usize) -> Vec<Arc<Row>> {
        let matches =
            |row: &&Arc<Row>| self.filter.matches(cx, row) && self.rules.iter().all(|rule| rule.matches(cx, row));
        let rows: Vec<_> = match self.candidates(cx) {
            Some(candidates) => candidates.iter().filter(matches).cloned().collect(),
            None => {
                let runs = cx.db.runs_from(&self.table.name, self.lowest_id());
                runs.into_iter().flat_map(|run| run.filter(matches).take(most)).cloned().collect()
            }
        };
        if rows.is_empty() && self.searches().any(|search| search.loosen()) { self.matching(cx, most) } else { rows }
    }

    fn is_by_id(&self) -> bool {
        matches!(self.order.first(), Some((SortKey::Field(path), false)) if path.is_direct() && path.column.slot == 0)
    }

    fn lowest_id(&self) -> &str {
        let [part] = self.filter.parts.as_slice() else { return "" };
        let bounds = part.iter().filter_map(|group| match group.as_slice() {
            [Condition::Field(_, Test::From(id, _))] => Some(id.as_str()),
            _ => None,
        });
        bounds.max().unwrap_or_default()
    }

    /// Rows from the indexes that include every match, if each part of the query allows that.
    fn candidates(&self, cx: &Context) -> Option<Vec<Arc<Row>>> {
        let of_condition = |condition: &Condition| match condition {
            Condition::Never => Some(Vec::new()),
            Condition::Field(path, Test::In(values))
                if path.is_direct() && (path.column.kind == Kind::Reference || KEYS.contains(&&*path.column.name)) =>
            {
                Some(values.iter().flat_map(|value| cx.db.find(&self.table.name, &path.column.name, value)).collect())
            }
            _ => None,
        };
        let of_group =
            |group: &Group<_>| group.iter().map(of_condition).collect::<Option<Vec<_>>>().map(|rows| rows.concat());
        let of_part = |part: &Part<_>| part.iter().filter_map(of_group).min_by_key(Vec::len);
        let parts = self.filter.parts.iter().map(of_part).collect::<Option<Vec<_>>>()?;
        let mut rows = (!parts.is_empty()).then(|| parts.concat())?;
        rows.sort_unstable_by_key(|row| row.serial);
        rows.dedup_by_key(|row| row.serial);
        Some(rows)
    }

    fn ranks<'a>(&self, cx: &Context<'a>, row: &'a Row) -> Vec<Rank<'a>> {
        let rank = |key: &SortKey| match key {
            SortKey::Relevance => Rank::Number(self.searches().map(|search| search.score(cx.db, row)).sum()),
            SortKey::Field(path) => match path.text(cx.db, row) {
                "" => Rank::Empty,
                text if path.column.kind.is_numeric() => text.parse().map_or(Rank::Empty, Rank::Number),
                text => Rank::Text(fold(text)),
            },
        };
        self.order.iter().map(|(key, _)| rank(key)).collect()
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
