//! A filter that was copied from an address: a list's whole link, its parameters, or the query with some escapes left.

use percent_encoding::percent_decode_str;

use super::{Op, Query, Term};
use crate::error::{Error, Result, none_if_denied};
use crate::link::{Kept, Link};
use crate::read::{self, Row, Select};
use crate::schema;
use crate::session::Session;

/// A link inside the navigation frame is encoded twice, and once more in a mail.
const MOST_ENCODINGS: usize = 3;
const COPY_QUERY: &str = "In the list, right-click the end of the breadcrumb and choose Copy query.";

/// What `text` reads as after each round of decoding that it allows.
pub(super) fn decodings(text: &str) -> impl Iterator<Item = String> {
    let decode = |text: &String| {
        let is_escape =
            |rest: &str| rest.get(..2).is_some_and(|pair| pair.bytes().all(|byte| byte.is_ascii_hexdigit()));
        if !text.contains('%') || !text.split('%').skip(1).all(is_escape) {
            return None;
        }
        let decoded = percent_decode_str(text).decode_utf8().ok()?;
        (!decoded.contains(char::is_control)).then(|| decoded.into_owned())
    };
    std::iter::successors(Some(text.to_owned()), decode).skip(1).take(MOST_ENCODINGS)
}

/// `None` for a query whose carets stand as they are, with nothing of an address around it.
pub(super) fn read(text: &str) -> Option<Result<Query>> {
    if let Some(link) = Link::read(text) {
        if link.listed_table().is_none() && link.kept_filter().is_none() {
            return Some(Err(Error::invalid(format!("That link holds no list's filter. {COPY_QUERY}"))));
        }
        return Some(filter_of(&link).map(|query| Query { list: Some(Box::new(link)), ..query }));
    }
    let parameters = text.trim_start_matches(['?', '&']);
    if parameters.starts_with("sysparm_") && parameters.contains("query=") {
        return Some(filter_of(&Link::of_page(&format!("?{parameters}"))));
    }
    if let Some((query, rest)) = text.split_once("&sysparm_") {
        let others = filter_of(&Link::of_page(&format!("?sysparm_{rest}")));
        return Some(Query::parse(query).and_then(|query| Ok(query.and_query(others?))));
    }
    // Where even the carets are escaped, so was every plus, and one that is left is a blank.
    let has_structure = |text: &str| text.contains('^') || text.contains("&sysparm_") || Link::read(text).is_some();
    if has_structure(text) || !text.contains('%') {
        return None;
    }
    let decoded = decodings(&text.replace('+', " ")).find(|decoded| has_structure(decoded))?;
    Query::parse(&decoded).ok().map(Ok)
}

fn filter_of(link: &Link) -> Result<Query> {
    let mut query = Query::default();
    for filter in link.filters() {
        // Some links have their filter encoded once more than they should.
        let decoded = decodings(&filter).find(|decoded| !filter.contains('^') && decoded.contains('^'));
        query = query.and_query(Query::of_terms(decoded.as_ref().unwrap_or(&filter), true)?);
    }
    Ok(query)
}

/// What a list's link asks for beyond the filters that stand in it. Refuses a list of another instance or table.
pub(super) async fn rest_of(session: &Session, table: &str, list: &Link) -> Result<Query> {
    list.require_instance(session.instance(), "To use its filter here, give only its sysparm_query.")?;
    let mut listed = list.listed_table().unwrap_or(table).to_owned();
    let kept = match list.kept_filter() {
        None => Query::default(),
        Some(Kept::Shortened(key)) => {
            let row = kept_row(session, "sys_tiny_url", Term::eq("tiny_url", key), &["data"]).await?;
            let whole = Link::of_page(&format!("?{}", row.value("data").trim_start_matches('?')));
            if whole.filters().is_empty() {
                return Err(not_shown());
            }
            filter_of(&whole)?
        }
        Some(Kept::WorkspaceList(id)) => {
            let fields = ["table", "condition", "fixed_query"];
            let row = kept_row(session, "sys_ux_list", Term::eq("sys_id", id), &fields).await?;
            listed = row.value("table").into();
            let fixed = Query::of_terms(row.value("fixed_query"), true)?;
            fixed.and_query(Query::of_terms(row.value("condition"), true)?)
        }
    };
    Ok(narrowing(session, table, &listed).await?.into_iter().fold(kept, Query::and))
}

/// A field that is withheld would leave a part of the filter out.
async fn kept_row(session: &Session, table: &str, key: Term, fields: &[&str]) -> Result<Row> {
    let rows = none_if_denied(read::rows(session, Select::new(table, key, fields.iter().copied()), 1).await)?.rows;
    rows.into_iter().find(|row| fields.iter().all(|field| row.get(field).is_some())).ok_or_else(not_shown)
}

fn not_shown() -> Error {
    Error::invalid(format!("The instance keeps that link's filter, and does not show it to you. {COPY_QUERY}"))
}

/// A list of a child table gives the term that keeps to it.
async fn narrowing(session: &Session, table: &str, listed: &str) -> Result<Option<Term>> {
    if listed == table {
        return Ok(None);
    }
    let includes = async |parent: &str, child: &str| {
        let schema = schema::of(session, parent).await;
        schema.is_ok_and(|schema| {
            let classes = schema.get("sys_class_name").map_or(&[][..], |column| &column.choices);
            classes.iter().any(|class| class.value == child)
        })
    };
    if includes(table, listed).await {
        return Ok(Some(Term::new("sys_class_name", Op::Other("INSTANCEOF"), listed)));
    }
    if includes(listed, table).await {
        session.note(format!("The link lists {listed}, of which only {table} was searched."));
        return Ok(None);
    }
    Err(Error::invalid(format!("That link lists {listed}, and this call lists {table}. Use a tool for {listed}.")))
}
