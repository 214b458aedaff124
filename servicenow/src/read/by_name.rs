//! Reading the rows that point to a record while that record's name is still being looked up.
//!
//! The instance can match the name itself, through the reference. But then a namesake would match too, and a dot-walk
//! that the user may not use can match nothing or everything. So such rows are taken only if there are some, and each
//! plainly points to the record that the name turned out to mean.

use super::paging::{Page, Rest, page};
use super::{Position, Row, Select};
use crate::error::Result;
use crate::names::is_sys_id;
use crate::query::{Query, Term};
use crate::session::Session;
use crate::text::same;

/// The terms that match a reference to a user or a group by what was typed, unless that is no plain name.
pub fn by_name(field: &str, table: &str, typed: &str) -> Option<Vec<Term>> {
    let keys = keys(table, typed)?;
    let is_special = ["me", "my groups", "one of my groups"].iter().any(|word| same(word, typed));
    let is_plain = !is_special && !is_sys_id(typed.trim()) && !typed.contains([',', '/', ':']);
    is_plain.then(|| keys.iter().map(|key| Term::eq(&format!("{field}.{key}"), typed)).collect())
}

fn keys(table: &str, typed: &str) -> Option<&'static [&'static str]> {
    match table {
        "sys_user" if typed.contains('@') => Some(&["email"]),
        "sys_user" => Some(&["name", "user_name"]),
        "sys_user_group" => Some(&["name"]),
        _ => None,
    }
}

/// A first page that was read by names, with one row more than is wanted.
pub struct EarlyPage {
    page: Option<Page>,
    limit: usize,
}

impl EarlyPage {
    /// `select` must read the references that it filters by. A failure here only means that the page is read again.
    pub async fn read(session: &Session, select: Option<Select>, limit: usize) -> Self {
        let page = match select {
            Some(select) => Box::pin(page(session, &select, Position::default(), limit + 1)).await.ok(),
            None => None,
        };
        Self { page, limit }
    }

    /// The page of `checked`, which is the same query with sys_ids in place of the names, if this is that.
    pub fn confirmed(self, checked: &Query, references: &[&str]) -> Option<Page> {
        let mut page = self.page.filter(|page| !page.rows.is_empty() && !page.is_own_only())?;
        let are_shown = page.rows.iter().all(|row| references.iter().all(|field| row.get(field).is_some()));
        let all_match = checked.verify(&page.rows).is_ok_and(|withheld| !withheld.contains(&true));
        // An offset counts the rows of the query that it was made for.
        let has_offsets = matches!(page.rest, Rest::Unread(_)) || page.has_offsets();
        if page.rows.len() > self.limit {
            page.rows.truncate(self.limit);
            page.rest = Rest::More;
        }
        (are_shown && all_match && !has_offsets).then_some(page)
    }
}

/// The first page of `select`'s rows whose `field` points to `record`, which is looked up meanwhile. Here no rows are
/// believed too, if the record was found by that very name: the user may then search by it.
pub async fn page_pointing_to(
    session: &Session,
    select: Select,
    (field, table, typed): (&str, &str, &str),
    record: impl Future<Output = Option<Row>>,
    limit: usize,
) -> Result<Option<Page>> {
    let select = select.also([field]);
    let with = |terms: Vec<Term>| Select { query: select.query.clone().and_any(terms), ..select.clone() };
    let early = EarlyPage::read(session, by_name(field, table, typed).map(with), limit);
    let (early, Some(record)) = futures::join!(early, record) else { return Ok(None) };
    let has_that_name = keys(table, typed).into_iter().flatten().any(|key| same(record.value(key), typed));
    if has_that_name && early.page.as_ref().is_some_and(|page| page.rows.is_empty() && page.rest == Rest::Nothing) {
        return Ok(early.page);
    }
    let exact = with(vec![Term::eq(field, record.sys_id())]);
    match early.confirmed(&exact.query, &[field]) {
        Some(page) => Ok(Some(page)),
        None => page(session, &exact, Position::default(), limit).await.map(Some),
    }
}
