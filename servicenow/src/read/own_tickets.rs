//! A requester's tickets among thousands of other people's.
//!
//! The rule that limits a user with no role to their own tickets runs only in interactive sessions. Over REST the
//! instance cuts a window from everybody's tickets and then hides nearly all of it, so we have to send that filter.

use futures::future::BoxFuture;

use super::paging::{Page, page};
use super::{Position, Row, Select};
use crate::error::Result;
use crate::query::{Query, Term};
use crate::schema;
use crate::session::Session;

/// Only those who work on tickets may read this field.
const FOR_FULFILLERS: &str = "work_notes_list";

/// The fields that say whom a ticket is for, beside `opened_by` and `watch_list`.
fn requester_fields(table: &str) -> Option<&'static [&'static str]> {
    match table {
        "incident" => Some(&["caller_id"]),
        "sc_request" | "sc_req_item" => Some(&["requested_for"]),
        "task" => Some(&["ref_incident.caller_id", "ref_sc_request.requested_for", "ref_sc_req_item.requested_for"]),
        _ => None,
    }
}

/// `query`, for the tickets that the user raised, is the subject of, or watches.
pub(super) fn narrowed<'a>(session: &'a Session, table: &'a str, query: Query) -> BoxFuture<'a, Result<Query>> {
    Box::pin(async move {
        let (identity, schema) = futures::try_join!(session.identity(), schema::of(session, table))?;
        let me = &identity.me()?.sys_id;
        let fields = requester_fields(table).unwrap_or_default().iter().chain(&["opened_by"]);
        let mut terms: Vec<_> = fields.map(|field| Term::eq(field, me)).collect();
        if schema.get("watch_list").is_some_and(|column| !column.unsearchable) {
            terms.push(Term::contains("watch_list", me));
        }
        Ok(query.and_any(terms))
    })
}

/// The page of the user's own tickets from `start`, provided that the user is a requester and that it begins with
/// every row that was `found` without the filter.
pub(super) fn in_place_of<'a>(
    session: &'a Session,
    select: &'a Select,
    found: &'a [Row],
    start: Position,
    limit: usize,
) -> BoxFuture<'a, Result<Option<Page>>> {
    Box::pin(async move {
        if requester_fields(&select.table).is_none() {
            return Ok(None);
        }
        let own = match page(session, &select.clone().also([FOR_FULFILLERS]), start, limit).await {
            Err(error) if error.is_denial() => return Ok(None),
            own => own?,
        };
        let is_requester = !schema::of(session, &select.table).await?.has(FOR_FULFILLERS)
            || own.rows.first().is_some_and(|row| row.is_withheld(FOR_FULFILLERS));
        let holds_all = own.rows.iter().map(Row::sys_id).take(found.len()).eq(found.iter().map(Row::sys_id));
        Ok((is_requester && holds_all).then_some(own))
    })
}
