//! Telling "nothing matches" from "the instance would not look". Some instances answer a denied filter with no rows.

use super::Row;
use super::locate::find;
use super::table::{Window, window};
use crate::digest::Digest;
use crate::error::{Code, Error, Result, none_if_denied};
use crate::names::field_name;
use crate::names::table_name;
use crate::query::{ALL_WORDS, Query, Term};
use crate::schema;
use crate::session::Session;
use crate::upstream::Route;

const MOST_LOOKED_UP: usize = 3;
/// Enough to tell a field that is withheld in some rows from one that is withheld in all.
const CONTROL_ROWS: usize = 20;

/// Call this when a caller's query found nothing at all. It costs a round trip once for each shape of query.
pub async fn confirm_empty(session: &Session, table: &str, query: &Query) -> Result<()> {
    // A match proves that a sys_id in a filter exists, so it is looked up only if there is none.
    for (target, sys_id) in query.terms().flat_map(Term::unconfirmed_ids).take(MOST_LOOKED_UP).collect::<Vec<_>>() {
        find(session, target, sys_id, &[])
            .await
            .map(drop)
            .or_else(|error| if error.code == Code::Acl { Ok(()) } else { Err(error) })?;
    }
    let control = query.made_always_true();
    let shape = control.terms().map(|term| format!("{}{}", term.field, term.op.as_str()));
    let shape = shape.chain(control.order.iter().map(|sort| sort.field.clone())).collect::<Vec<_>>().join(" ");
    let searches = query.terms().any(Term::is_search);
    let key = probe_key(session, table, &format!("{shape} {searches}"));
    if (shape.is_empty() && !searches) || session.caches().probes.contains_key(&key) {
        return Ok(());
    }
    let (everything, fields) = (Query::default(), ["number".to_owned()]);
    let (any, controlled) = futures::try_join!(
        window(session, table, &everything, &fields, 0, 1),
        window(session, table, &control, &[], 0, CONTROL_ROWS)
    )?;
    if is_nothing(&controlled) && !is_nothing(&any) {
        let mut fields: Vec<_> = control
            .terms()
            .map(|term| &term.field)
            .chain(control.order.iter().map(|sort| &sort.field))
            .cloned()
            .collect();
        fields.dedup();
        return Err(Code::Acl.error(format!(
            "The instance returns no rows when you filter or sort by one of: {}. Ask without it.",
            fields.join(", ")
        )));
    }
    let known_word = any.rows.first().map(|row| row.value("number")).filter(|number| searches && !number.is_empty());
    if let Some(word) = known_word
        && is_nothing(&window(session, table, &Term::eq(ALL_WORDS, word).into(), &[], 0, 1).await?)
    {
        session.caches().probes.insert(session, probe_key(session, table, ALL_WORDS), false);
        schema::mark_learned(session);
        return Err(Error::not_in_schema(format!("The text index of {table} finds nothing. Use a query with LIKE.")));
    }
    session.caches().probes.insert(session, key, true);
    Ok(())
}

/// Without an index the instance drops a text search, which shows when a search for nonsense finds rows.
pub async fn is_text_indexed(session: &Session, table: &str) -> Result<bool> {
    let key = probe_key(session, table, ALL_WORDS);
    if let Some(known) = session.caches().probes.get(&key) {
        return Ok(known);
    }
    // A scout goes by what another user has found.
    let anyones = Digest::of([session.instance().as_str(), table, ALL_WORDS]);
    if let Some(guess) = session.caches().probes.get(&anyones).filter(|_| session.0.call.is_some()) {
        return Ok(guess);
    }
    let indexed = is_nothing(&window(session, table, &Term::eq(ALL_WORDS, "qzxvkwjqzxvkwj").into(), &[], 0, 1).await?);
    session.caches().probes.insert(session, key, indexed);
    session.caches().probes.insert(session, anyones, indexed);
    Ok(indexed)
}

/// The column that a reference stores in place of a sys_id, which the link of any of its values shows.
pub(crate) async fn reference_key(session: &Session, table: &str, field: &str) -> Result<Option<String>> {
    let holds_sys_ids = probe_key(session, table, &format!("{field} holds sys_ids"));
    if session.caches().probes.contains_key(&holds_sys_ids) {
        return Ok(None);
    }
    let target = Route::table(table_name(table)?)
        .with_options("sysparm_limit=20&sysparm_no_count=true&sysparm_suppress_pagination_header=true")
        .with_fields("sysparm_fields", &[field_name(field)?])
        .with("sysparm_query", &Query::from(Term::not_empty(field)).encode()?);
    let rows: Vec<Row> = none_if_denied(session.get(target).await)?;
    let Some(link) = rows.iter().filter_map(|row| row.get(field)).map(|cell| cell.link).find(|link| !link.is_empty())
    else {
        return Ok(None);
    };
    let key = link.split_once('?').and_then(|(_, query)| query.split_once('=')).map(|(key, _)| key.to_owned());
    if key.is_none() {
        session.caches().probes.insert(session, holds_sys_ids, true);
    }
    Ok(key)
}

fn probe_key(session: &Session, table: &str, question: &str) -> Digest {
    Digest::of([&session.0.upstream.credential().0[..], table.as_bytes(), question.as_bytes()])
}

fn is_nothing(found: &Window) -> bool {
    found.rows.is_empty() && !found.hidden
}
