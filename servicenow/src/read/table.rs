//! Reading rows through the Table API.

use super::empty::is_text_indexed;
use super::paging::{Rest, counted_window, page};
use super::{Position, Row};
use crate::error::{Error, Result};
use crate::names::FieldName;
use crate::names::field_name;
use crate::names::table_name;
use crate::query::{ALL_WORDS, Op, Query, Term};
use crate::schema::{self, Schema};
use crate::session::LONGEST_TARGET;
use crate::session::{Session, reply};
use crate::upstream::Route;
use crate::value::secrets::{self, is_secret_property};

/// This many sys_ids fit in one request, with room for the rest of the query.
pub const IDS_PER_QUERY: usize = 200;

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

/// The first rows that the user can read, for an answer that does not go on by cursor.
#[derive(Debug, Default)]
pub struct Rows {
    pub rows: Vec<Row>,
    /// Another readable row follows, or thousands of hidden ones kept us from looking.
    pub capped: bool,
    /// Some matching rows are closed to this user. It lets a write refuse to act on part of a whole, and must never
    /// shape a reading tool's answer, which would then tell what a hidden row holds.
    pub hidden: bool,
}

impl Rows {
    pub fn extend(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.capped |= other.capped;
        self.hidden |= other.hidden;
    }
}

/// The rows of one request. All but the rows themselves depends on hidden ones.
pub(super) struct Window {
    pub rows: Vec<Row>,
    /// Further rows match.
    pub more: bool,
    pub hidden: bool,
    pub total: Option<u64>,
}

impl Window {
    pub fn counted(self, total: u64, offset: u64, size: usize) -> Self {
        let (remaining, size) = (total.saturating_sub(offset), size as u64);
        let hidden = self.hidden || (self.rows.len() as u64) < remaining.min(size);
        Self { rows: self.rows, more: remaining > size, hidden, total: Some(total) }
    }
}

/// These fields and `sys_id`, without repeats.
pub(crate) fn field_list<'a>(fields: impl IntoIterator<Item = &'a str>) -> Result<Vec<FieldName<'a>>> {
    let mut list = Vec::new();
    let mut wants_all = false;
    for field in ["sys_id"].into_iter().chain(fields) {
        if field == schema::ANY_FIELD {
            wants_all = true;
            continue;
        }
        let field = field_name(field)?;
        if !list.contains(&field) {
            list.push(field);
        }
    }
    // Naming none gives every field, which keeps a request for a very wide table within the length limit.
    let length: usize = list.iter().map(|field| field.as_str().len() + 1).sum();
    let has_dot_walk = list.iter().any(|field| field.as_str().contains('.'));
    Ok(if (wants_all || length > LONGEST_TARGET / 2) && !has_dot_walk { Vec::new() } else { list })
}

/// The first `limit` readable rows. It takes one request, unless hidden rows stand among them.
pub async fn rows(session: &Session, select: Select, limit: usize) -> Result<Rows> {
    let is_exact = |term: &Term| matches!(term.op, Op::Eq | Op::In) && !term.is_search();
    let is_look_up = select.query.terms().next().is_some() && select.query.terms().all(is_exact);
    if is_look_up
        && select.query.order.is_empty()
        && let Some(found) = unsorted(session, &select, limit).await?
    {
        return Ok(found);
    }
    let page = page(session, &select, Position::default(), limit).await?;
    Ok(Rows { capped: page.rest != Rest::Nothing || page.is_own_only(), hidden: page.hidden, rows: page.rows })
}

/// A look-up asks for no order, since sorting takes a right of its own. It gives nothing if one request does not hold
/// every match, as only an order makes it certain which rows come first.
async fn unsorted(session: &Session, select: &Select, limit: usize) -> Result<Option<Rows>> {
    let Window { mut rows, more, hidden, .. } =
        counted_window(session, select, &select.query, &Position::default(), limit + 1).await?;
    if more {
        return Ok(None);
    }
    rows.sort_by(|a, b| a.sys_id().cmp(b.sys_id()));
    let capped = rows.len() > limit;
    rows.truncate(limit);
    Ok(Some(Rows { rows, capped, hidden }))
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

/// A property's value is masked if it is a secret, and a filter must not spell it out.
fn spells_out_secret(table: &str, query: &Query, row: &Row) -> bool {
    table == secrets::PROPERTIES && query.probes("value") && is_secret_property(row)
}

fn list_route(table: &str, query: &Query, fields: &[String], limit: usize) -> Result<Route> {
    let tells_secrets = if query.probes("value") { secrets::telling_fields(table) } else { &[] };
    let fields = fields.iter().map(String::as_str).chain(query.evidence()).chain(tells_secrets.iter().copied());
    Ok(Route::table(table_name(table)?)
        .with_options(BOTH_VALUES)
        .with_options("sysparm_suppress_pagination_header=true")
        .with_number("sysparm_limit", limit as u64)
        .with_fields("sysparm_fields", &field_list(fields)?)
        .with("sysparm_query", &query.encode()?))
}

/// The sys_ids, among the first `limit` rows, of those that match only by a field that they withhold. It serves a list
/// that is read in some other form, which must leave them out.
pub async fn withheld_matches(session: &Session, table: &str, query: &Query, limit: usize) -> Result<Vec<String>> {
    if !query.may_probe() {
        return Ok(Vec::new());
    }
    let rows: Vec<Row> = session.get(list_route(table, query, &[], limit)?).await?;
    let must_not_match = |row: &&Row| query.rests_on_withheld(row) || spells_out_secret(table, query, row);
    Ok(rows.iter().filter(must_not_match).map(|row| row.sys_id().into()).collect())
}

/// The instance cuts the window first and removes hidden rows afterwards, so it may be short or empty.
pub(super) async fn window(
    session: &Session,
    table: &str,
    query: &Query,
    fields: &[String],
    offset: u64,
    limit: usize,
) -> Result<Window> {
    let mut target = list_route(table, query, fields, limit)?;
    if offset > 0 {
        target = target.with_number("sysparm_offset", offset);
    }
    let reply = session.read(target).await.map_err(|error| error.about(table))?;
    let mut rows: Vec<Row> = reply::result(&reply)?;
    let received = rows.len();
    // A row of which no field may be read can arrive as an empty object.
    rows.retain(|row| row.cells().next().is_some());
    let mut rests_on_withheld = query.verify(&rows)?.into_iter();
    rows.retain(|row| rests_on_withheld.next() == Some(false) && !spells_out_secret(table, query, row));
    let window = Window { more: received >= limit, hidden: rows.len() < received, total: None, rows };
    Ok(match reply.total_count {
        Some(total) => window.counted(total, offset, limit),
        None => window,
    })
}

/// Rows with all these words: by the text index, or where there is none, in any of `fields`.
pub async fn search(session: &Session, table: &str, text: &str, fields: &[&str]) -> Result<Query> {
    if session.site().masks.text(text) != text {
        return Err(crate::mask::not_searchable());
    }
    let (indexed, schema) = futures::try_join!(is_text_indexed(session, table), schema::of(session, table))?;
    if indexed {
        return Ok(Term::eq(ALL_WORDS, plain_words(text)?).into());
    }
    containing(&schema, text, fields)
}

/// A caller's text without what the index takes for an operator: `AND`, `OR` and `NOT` in capitals, a bar, quotes,
/// wildcards, and `-` or `!` before a word.
pub fn plain_words(text: &str) -> Result<String> {
    let pieces = text.split(|c: char| c.is_whitespace() || matches!(c, '|' | '"' | '*' | '%' | '!'));
    let words = pieces.map(|piece| piece.trim_start_matches(|c: char| !c.is_alphanumeric()));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return Err(Error::invalid("text has no word to search for."));
    }
    Ok(words.join(" ").to_lowercase())
}

/// Rows in which each word is part of one of `fields`, as far as the user may read those.
pub fn containing(schema: &Schema, text: &str, fields: &[&str]) -> Result<Query> {
    let fields: Vec<_> =
        fields.iter().filter(|field| schema.get(field).is_some_and(|column| !column.unsearchable)).collect();
    if fields.is_empty() {
        return Err(Error::invalid(format!("{} cannot be searched by text. Use a query with LIKE.", schema.table)));
    }
    let words = text.split_whitespace().map(|word| word.trim_matches(['*', '"'])).filter(|word| !word.is_empty());
    let term = |field: &str, word: &str| match schema.source {
        schema::Source::Instance => Term::contains(field, word).for_caller(),
        schema::Source::Assumed => Term::contains(field, word),
    };
    Ok(words.fold(Query::default(), |query, word| query.and_any(fields.iter().map(|field| term(field, word)))))
}
