//! Knowledge articles. One number has a row for each version, and only one of those is live.

use servicenow::query::{Op, Query, Term};
use servicenow::read::Row;
use servicenow::session::{Identity, Session};
use servicenow::text::{CONTINUED, brief, head};
use servicenow::value::html;

pub const TABLE: &str = "kb_knowledge";
/// What [`body_field`] and [`extract`] read.
pub const BODY_FIELDS: [&str; 3] = ["article_type", "text", "wiki"];
const EXTRACT_BYTES: usize = 240;
/// Only this much HTML around a match is converted, as an article can be hundreds of kilobytes.
const EXCERPT_BYTES: usize = 3_000;

/// Published, in date, and not a fragment of other articles.
pub fn live(session: &Session, identity: &Identity) -> Query {
    let today = identity.clock.zone.to_datetime(session.now()).date().to_string();
    Query::from(Term::eq("workflow_state", "published"))
        .and(Term::eq("active", "true"))
        .and_any([Term::new("valid_to", Op::Ge, today), Term::empty("valid_to")])
        .and(Term::new("sys_class_name", Op::Ne, "kb_knowledge_block"))
}

pub fn body_field(article: &Row) -> &'static str {
    if article.value("article_type") == "wiki" { "wiki" } else { "text" }
}

/// A line or two of plain text, from near the first of `words` that the body has.
pub fn extract(article: &Row, words: &[String]) -> String {
    let find = |text: &str| {
        let lower = text.to_ascii_lowercase();
        words.iter().find_map(|word| lower.find(word.as_str())).unwrap_or(0)
    };
    let body = article.value(body_field(article));
    let before = &body[..body.floor_char_boundary(find(body).saturating_sub(EXCERPT_BYTES / 10))];
    // Starting inside a tag would show its attributes as text.
    let start = before.rfind(['<', '>']).filter(|at| before[*at..].starts_with('<')).unwrap_or(before.len());
    let excerpt = head(&body[start..], EXCERPT_BYTES);
    let text = if body_field(article) == "wiki" { excerpt.into() } else { html::to_text(excerpt) };
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let lead = &text[..text.floor_char_boundary(find(&text).saturating_sub(EXTRACT_BYTES / 3))];
    let from = lead.rfind(' ').map_or(0, |space| space + 1);
    let extract = brief(&text[from..], EXTRACT_BYTES);
    if start + from > 0 { format!("{CONTINUED}{extract}") } else { extract }
}
