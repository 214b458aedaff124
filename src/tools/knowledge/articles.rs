//! Knowledge articles. One number has a row for each version, and only one of those is live.

use servicenow::query::{Op, Query, Term};
use servicenow::read::Row;
use servicenow::session::{Identity, Session};

pub const TABLE: &str = "kb_knowledge";
pub const LISTED: &[&str] = &["number", "short_description", "kb_knowledge_base", "sys_updated_on"];
/// What [`body_field`] reads and chooses from.
pub const BODY_FIELDS: [&str; 3] = ["article_type", "text", "wiki"];

/// Published, in date, and not a fragment of other articles.
pub fn live(session: &Session, identity: &Identity) -> Query {
    published(session, identity).and(Term::new("sys_class_name", Op::Ne, "kb_knowledge_block"))
}

pub fn published(session: &Session, identity: &Identity) -> Query {
    let today = identity.clock.zone.to_datetime(session.now()).date().to_string();
    Query::from(Term::eq("workflow_state", "published"))
        .and(Term::eq("active", "true"))
        .and_any([Term::new("valid_to", Op::Ge, today), Term::empty("valid_to")])
}

pub fn body_field(article: &Row) -> &'static str {
    if article.value("article_type") == "wiki" { "wiki" } else { "text" }
}
