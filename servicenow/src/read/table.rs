//! Reading rows through the Table API.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Row;
use super::empty::is_text_indexed;
use crate::error::{Code, Error, Result};
use crate::names::table_name;
use crate::query::{ALL_WORDS, Query, Term, field_name};
use crate::schema::{self, Schema};
use crate::session::{Session, reply};

/// Instances answer 414 a little above this.
const LONGEST_TARGET: usize = 8_000;
/// This many sys_ids fit in one request, with room for the rest of the query.
pub const IDS_PER_QUERY: usize = 200;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b',').remove(b':');

/// Every value in both its stored and its displayed form.
pub const BOTH_VALUES: &str = "sysparm_display_value=all&sysparm_exclude_reference_link=true";

#[derive(Debug, Clone)]
pub struct Select {
    pub table: String,
    pub query: Query,
    /// `sys_id` is always read, and so is whatever is needed to check the rows against the query.
    pub fields: Vec<String>,
}

impl Select {
    pub fn new(table: &str, query: impl Into<Query>, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { table: table.into(), query: query.into(), fields: fields.into_iter().map(Into::into).collect() }
    }

    pub fn also(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields.extend(fields.into_iter().map(Into::into));
        self
    }
}

/// The rows of one request, and what they leave out.
#[derive(Debug, Default)]
pub struct Rows {
    pub rows: Vec<Row>,
    /// More rows match than were asked for.
    pub capped: bool,
    /// Some matching rows are closed to this user.
    pub hidden: bool,
    /// Counts hidden rows too, so it must never be shown as the user's own count.
    pub total: Option<u64>,
}

impl Rows {
    pub(crate) fn counted(rows: Vec<Row>, total: Option<u64>, offset: u64, limit: usize) -> Self {
        let (received, limit) = (rows.len() as u64, limit as u64);
        let remaining = total.map(|total| total.saturating_sub(offset));
        let capped = remaining.map_or(received >= limit, |remaining| remaining > limit);
        Self { rows, capped, hidden: remaining.is_some_and(|remaining| received < remaining.min(limit)), total }
    }

    pub fn extend(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.capped |= other.capped;
        self.hidden |= other.hidden;
        self.total = None;
    }
}

pub fn escape(value: &str) -> impl std::fmt::Display {
    utf8_percent_encode(value, ESCAPED)
}

pub fn within_length(target: String) -> Result<String> {
    if target.len() > LONGEST_TARGET {
        return Err(
            Code::TooLarge.error("The query and fields are too long for the instance. Use fewer or shorter values.")
        );
    }
    Ok(target)
}

/// A comma list without repeats.
pub fn field_list<'a>(fields: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let mut list = vec!["sys_id"];
    for field in fields {
        if !list.contains(&field) {
            list.push(field_name(field)?);
        }
    }
    // Naming none gives every field, which keeps a request for a very wide table within the length limit.
    let all = list.join(",");
    Ok(if all.len() > LONGEST_TARGET / 2 && !all.contains('.') { String::new() } else { all })
}

/// The visible rows among the first `limit` matches, in one request.
pub async fn rows(session: &Session, select: Select, limit: usize) -> Result<Rows> {
    window(session, &select.table, &select.query.with_stable_order(), &select.fields, 0, limit).await
}

/// Like [`rows`] for the rows whose `field` is any of `ids`, with `limit` for each request that they need.
pub async fn rows_for(session: &Session, select: Select, field: &str, ids: &[&str], limit: usize) -> Result<Rows> {
    let chunk = |ids: &[&str]| {
        rows(
            session,
            Select { query: select.query.clone().and(Term::one_of(field, ids.iter().copied())), ..select.clone() },
            limit,
        )
    };
    let mut all = Rows::default();
    for rows in futures::future::try_join_all(ids.chunks(IDS_PER_QUERY / select.query.part_count()).map(chunk)).await? {
        all.extend(rows);
    }
    Ok(all)
}

/// The instance cuts the window first and removes hidden rows afterwards, so it may be short or empty.
pub(crate) async fn window(
    session: &Session,
    table: &str,
    query: &Query,
    fields: &[String],
    offset: u64,
    limit: usize,
) -> Result<Rows> {
    let mut target = format!(
        "/api/now/table/{}?{BOTH_VALUES}&sysparm_suppress_pagination_header=true&sysparm_limit={limit}&sysparm_fields={}&sysparm_query={}",
        table_name(table)?,
        field_list(fields.iter().map(String::as_str).chain(query.evidence()))?,
        escape(&query.encode()?),
    );
    if offset > 0 {
        write!(target, "&sysparm_offset={offset}").ok();
    }
    let reply = session.read(within_length(target)?).await.map_err(|error| error.about(table))?;
    let mut rows: Vec<Row> = reply::result(&reply)?;
    // A row of which no field may be read can arrive as an empty object.
    rows.retain(|row| row.cells().next().is_some());
    query.verify(&rows)?;
    Ok(Rows::counted(rows, reply.total_count, offset, limit))
}

/// Rows with all these words: by the text index, or where there is none, in any of `fields`.
pub async fn search(session: &Session, table: &str, text: &str, fields: &[&str]) -> Result<Query> {
    let (indexed, schema) = futures::try_join!(is_text_indexed(session, table), schema::of(session, table))?;
    if indexed {
        return Ok(Term::eq(ALL_WORDS, text.split_whitespace().collect::<Vec<_>>().join(" ")).into());
    }
    containing(&schema, text, fields)
}

/// Rows in which each word is part of one of `fields`, as far as the user may read those.
pub fn containing(schema: &Schema, text: &str, fields: &[&str]) -> Result<Query> {
    let fields: Vec<_> =
        fields.iter().filter(|field| schema.get(field).is_some_and(|column| !column.unsearchable)).collect();
    if fields.is_empty() {
        return Err(Error::invalid(format!("{} cannot be searched by text. Use a query with LIKE.", schema.table)));
    }
    let words = text.split_whitespace().map(|word| word.trim_matches(['*', '"'])).filter(|word| !word.is_empty());
    Ok(words
        .fold(Query::default(), |query, word| query.and_any(fields.iter().map(|field| Term::contains(field, word)))))
}
