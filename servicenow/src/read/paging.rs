//! Paging that skips nothing, although the instance hides rows after cutting a page and rows come and go meanwhile.

use jiff::Timestamp;

use super::aggregate::count;
use super::table::window;
use super::{Row, Rows, Select};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::query::{Op, Query, Scale, Sort, Term};
use crate::session::Session;

const LARGEST_WINDOW: usize = 1_000;
/// Past this, a run of hidden rows is left for the next page.
const MOST_REQUESTS: usize = 6;
/// An offset is stepped by a little less than a window, in case rows before it have stopped matching.
const OVERLAP: usize = 100;

/// Where a listing goes on.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Position {
    /// The sort keys of the last row given, where the order allows going on from them.
    after: Vec<String>,
    /// Rows to skip from there, hidden ones included.
    offset: u64,
    /// Visible rows at that offset that were already given.
    seen: usize,
}

/// What a page leaves out.
#[derive(Debug)]
pub struct Rest {
    /// Where to go on, if there is more.
    pub next: Option<Position>,
    /// Rows were passed that match but are closed to this user.
    pub hidden: bool,
}

/// A position as the caller holds it, with the moment that the listing's relative times count from.
#[derive(Debug, Clone)]
pub struct Cursor {
    pub now: Timestamp,
    position: Position,
    seal: String,
}

impl Cursor {
    pub fn new(select: &Select, now: Timestamp, position: Position) -> Result<Self> {
        let unsealed = Self { now, position, seal: String::new() };
        Ok(Self {
            seal: Digest::of([&select.table, &select.query.encode()?, &unsealed.to_string()]).hex(3),
            ..unsealed
        })
    }

    /// The position, provided that `select` is the listing which the cursor came from.
    pub fn position(self, select: &Select) -> Result<Position> {
        let expected = Self::new(select, self.now, self.position)?;
        if expected.seal == self.seal { Ok(expected.position) } else { Err(wrong_cursor()) }
    }
}

impl std::fmt::Display for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Position { after, offset, seen } = &self.position;
        write!(f, "{}_{:x}_{offset}_{seen}", self.seal, self.now.as_second())?;
        after.iter().try_for_each(|key| write!(f, "_{}", key.replace(' ', "+")))
    }
}

impl std::str::FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            let mut parts = text.trim().split('_');
            let seal = parts.next()?.into();
            let now = Timestamp::from_second(u32::from_str_radix(parts.next()?, 16).ok()?.into()).ok()?;
            let (offset, seen) = (parts.next()?.parse::<u32>().ok()?.into(), parts.next()?.parse::<u16>().ok()?.into());
            Some(Self {
                now,
                seal,
                position: Position { after: parts.map(|key| key.replace('+', " ")).collect(), offset, seen },
            })
        };
        read().ok_or_else(wrong_cursor)
    }
}

fn wrong_cursor() -> Error {
    Error::invalid(
        "The cursor does not belong to these arguments. Pass next_cursor unchanged, with the same filters and order.",
    )
}

/// Offers `take` up to `limit` rows from `position`, until it declines one.
pub async fn page(
    session: &Session,
    select: &Select,
    mut position: Position,
    limit: usize,
    mut take: impl FnMut(Row) -> bool + Send,
) -> Result<Rest> {
    let ordered = select.query.clone().with_stable_order();
    let (mut left, mut hidden, mut keys) = (limit, false, Vec::new());
    // One more than needed shows whether there is a next page.
    let mut size = if position.seen > 0 { LARGEST_WINDOW } else { (limit + 1).min(LARGEST_WINDOW) };
    for _ in 0..MOST_REQUESTS + limit / LARGEST_WINDOW {
        let start = position.clone();
        let query = after(ordered.clone(), &start.after);
        let mut window = window(session, &select.table, &query, &select.fields, start.offset, size).await?;
        if window.total.is_none() && !window.capped {
            // Without a count, a short page proves nothing.
            window =
                Rows::counted(window.rows, Box::pin(total(session, &select.table, &query)).await?, start.offset, size);
        }
        let visible = window.rows.len();
        hidden |= window.hidden;
        for (index, row) in window.rows.into_iter().enumerate().skip(start.seen) {
            let keyed = read_keys(&ordered.order, &row, &mut keys);
            if left == 0 || !take(row) {
                return Ok(Rest { next: Some(position), hidden });
            }
            left -= 1;
            if keyed {
                std::mem::swap(&mut position.after, &mut keys);
                (position.offset, position.seen) = (0, 0);
            } else if window.hidden || (window.total.is_none() && !window.capped) {
                position = Position { seen: index + 1, ..start.clone() };
            } else {
                position = Position { offset: start.offset + index as u64 + 1, seen: 0, ..start.clone() };
            }
        }
        if !window.capped {
            return Ok(Rest { next: None, hidden });
        }
        if size == LARGEST_WINDOW && (position.after == start.after && position.offset == start.offset) {
            let step = if visible == 0 { size - OVERLAP } else { size };
            position = Position { offset: start.offset + step as u64, seen: 0, ..start };
        }
        if left == 0 {
            break;
        }
        // A wider window passes hidden rows more safely than an offset would.
        size = (size * 10).min(LARGEST_WINDOW);
    }
    Ok(Rest { next: Some(position), hidden })
}

/// Every visible row, up to `most`, and whether that was all.
pub async fn scan(session: &Session, select: &Select, most: usize) -> Result<(Vec<Row>, bool)> {
    let mut rows = Vec::new();
    let take = |row| {
        rows.push(row);
        true
    };
    let more = page(session, select, Position::default(), most, take).await?.next;
    Ok((rows, more.is_none()))
}

async fn total(session: &Session, table: &str, query: &Query) -> Result<Option<u64>> {
    match count(session, table, query).await {
        Err(error) if error.is_denial() => {
            session.note("The instance gave no row count, so rows that follow hidden ones may be missing.".into());
            Ok(None)
        }
        count => count.map(Some),
    }
}

/// Puts a row's sort keys in `keys`, and says whether a query can continue from them and a cursor can hold them.
fn read_keys(order: &[Sort], row: &Row, keys: &mut Vec<String>) -> bool {
    keys.resize_with(order.len(), String::new);
    order.iter().zip(keys).all(|(sort, key)| {
        let cell = row.get(&sort.field).filter(|_| sort.scale != Scale::Unknown);
        cell.unwrap_or_default().value.clone_into(key);
        cell.is_some() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -:.".contains(&byte))
    })
}

/// Narrows `query` to the rows after these keys: for each key, an earlier one is past ours or this one is not before.
fn after(mut query: Query, keys: &[String]) -> Query {
    let order = query.order.clone();
    let mut earlier_is_past: Vec<Term> = Vec::new();
    for (index, (sort, key)) in order.iter().zip(keys).enumerate() {
        let (field, last) = (sort.field.as_str(), index + 1 == order.len());
        // Empty values sort lowest, and no comparison matches them.
        let empty = (sort.descending && !last).then(|| Term::empty(field));
        let compared = |op: Op| [Term::new(field, op, key)].into_iter().chain(empty.clone()).collect::<Vec<_>>();
        let (past, not_before) = match (key.is_empty(), sort.descending) {
            (true, true) => (Vec::new(), Some(vec![Term::empty(field)])),
            (true, false) => (vec![Term::not_empty(field)], None),
            (false, true) => (compared(Op::Lt), Some(compared(Op::Le))),
            (false, false) => (compared(Op::Gt), Some(compared(Op::Ge))),
        };
        if let Some(own) = if last { Some(past.clone()) } else { not_before } {
            query = query.and_any(earlier_is_past.iter().cloned().chain(own));
        }
        earlier_is_past.extend(past);
    }
    query
}
