//! A filter that was copied from an address: a list's whole link, its parameters, or the query with some escapes left.

use percent_encoding::percent_decode_str;

use super::{Op, Query, Term};
use crate::error::{Error, Result};
use crate::link::Link;
use crate::schema;
use crate::session::Session;

/// A link inside the navigation frame is encoded twice, and once more in a mail.
const MOST_ENCODINGS: usize = 3;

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
        if link.listed_table().is_none() {
            return Some(Err(Error::invalid(
                "That link holds no list's filter. In the list, right-click the end of the breadcrumb and choose Copy \
                 query.",
            )));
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

/// Refuses a list of another instance or another table. A list of a child table gives the term that keeps to it.
pub(super) async fn narrowing(session: &Session, table: &str, list: &Link) -> Result<Option<Term>> {
    list.require_instance(session.instance(), "To use its filter here, give only its sysparm_query.")?;
    let listed = list.listed_table().unwrap_or(table);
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
