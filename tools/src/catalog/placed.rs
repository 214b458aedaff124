//! What a user has lately ordered, with its answers.

use std::collections::HashMap;

use servicenow::error::{Code, Result, none_if_denied};
use servicenow::names::field_name;
use servicenow::query::{Op, Query, Term};
use servicenow::read::{self, Row, Select};
use servicenow::session::Session;
use servicenow::write::REPEAT_WINDOW;

use super::answers;
use super::item::Item;

const MOST_RECENT: usize = 50;
const MOST_ANSWERS: usize = 5_000;
const LINE: [&str; 7] =
    ["number", "request", "quantity", "requested_for", "request.requested_for", "stage", "approval"];
const TICKET: [&str; 4] = ["number", "sys_class_name", "short_description", "description"];

/// A requested item, or the record that a producer made.
#[derive(Clone)]
pub struct Placed {
    pub row: Row,
    /// By the variable's name, and for a multi-row set every cell. `None` where this user cannot read them.
    pub answers: Option<Vec<(String, String)>>,
    /// The answers come from their own tables. Otherwise they are the item's fields, which leave rows out.
    pub shows_rows: bool,
}

impl Placed {
    /// The sys_id and name of whoever it is for. Older releases keep that only on the request.
    pub fn receiver(&self) -> (&str, &str) {
        let field = if self.row.value("requested_for").is_empty() { "request.requested_for" } else { "requested_for" };
        (self.row.value(field), self.row.label(field))
    }

    /// The values that it holds under this name: one, or one for each row of a multi-row set.
    pub fn held<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.answers.iter().flatten().filter(move |(other, _)| other == name).map(|(_, value)| value.as_str())
    }
}

/// A table of answers, with its fields for the record, the variable's name and the value.
struct Answers {
    table: &'static str,
    owner: &'static str,
    name: &'static str,
    value: &'static str,
}

const OF_TICKETS: Answers =
    Answers { table: "question_answer", owner: "table_sys_id", name: "question.name", value: "value" };
const OF_LINES: Answers = Answers {
    table: "sc_item_option_mtom",
    owner: "request_item",
    name: "sc_item_option.item_option_new.name",
    value: "sc_item_option.value",
};
const OF_ROWS: Answers =
    Answers { table: "sc_multi_row_question_answer", owner: "parent_id", name: "item_option_new.name", value: "value" };

/// By the record's sys_id, each variable's name and value.
type Held = HashMap<String, Vec<(String, String)>>;

impl Answers {
    /// The answers of the records whose `field` is any of `ids`. There are none where the table is closed.
    async fn read(&self, session: &Session, field: &str, ids: &[&str]) -> Result<Held> {
        let select = Select::new(self.table, Query::default(), [self.owner, self.name, self.value]);
        let rows = none_if_denied(read::rows_for(session, select, field, ids, MOST_ANSWERS).await)?.rows;
        let mut held = Held::new();
        for row in rows.iter().filter(|row| row.get(self.value).is_some() && !row.value(self.name).is_empty()) {
            let answer = (row.value(self.name).into(), row.value(self.value).into());
            held.entry(row.value(self.owner).into()).or_default().push(answer);
        }
        Ok(held)
    }
}

async fn lately(session: &Session, mut select: Select) -> Result<Option<Vec<Row>>> {
    let identity = session.identity().await?;
    let mine = Query::from(Term::eq("opened_by", &identity.me()?.sys_id));
    let mine = mine.and(Term::time("sys_created_on", Op::Ge, session.now() - REPEAT_WINDOW));
    select.query = mine.and_query(select.query).newest_first("sys_created_on");
    match read::rows(session, select, MOST_RECENT).await {
        Err(error) if error.code == Code::Acl => Ok(None),
        found => Ok(Some(found?.rows)),
    }
}

/// What this user has lately ordered of the item with this sys_id. `None` where that is closed to them.
pub async fn recent_lines(session: &Session, item: &str) -> Result<Option<Vec<Row>>> {
    lately(session, Select::new("sc_req_item", Term::eq("cat_item", item), LINE)).await
}

/// Likewise, or for a producer whichever tickets they have raised.
async fn recent_rows(session: &Session, item: &Item) -> Result<Option<Vec<Row>>> {
    if !item.is_producer() {
        return recent_lines(session, item.sys_id()).await;
    }
    // A producer copies each answer to the ticket's field of the same name.
    let as_fields = item.variables.iter().map(|variable| &variable.name).filter(|name| field_name(name).is_ok());
    lately(session, Select::new("task", Query::default(), TICKET).also(as_fields)).await
}

/// Those with their answers.
pub async fn recent(session: &Session, item: &Item) -> Result<Option<Vec<Placed>>> {
    answered(session, item, recent_rows(session, item).await?).await
}

/// Like [`recent`], where the rows have been read ahead.
pub async fn answered(session: &Session, item: &Item, rows: Option<Vec<Row>>) -> Result<Option<Vec<Placed>>> {
    let Some(rows) = rows else { return Ok(None) };
    with_answers(session, item, rows, Held::new()).await.map(Some)
}

/// The record that the reply to an order names, by its own sys_id or its request's. Its answers are read beside it.
pub async fn just_made(session: &Session, item: &Item, sys_id: &str) -> Result<Option<Placed>> {
    let (table, field) =
        if item.is_producer() { (OF_TICKETS, OF_TICKETS.owner) } else { (OF_LINES, "request_item.request") };
    let ids = [sys_id];
    let (rows, held) = futures::join!(recent_rows(session, item), table.read(session, field, &ids));
    let is_it = |row: &Row| [row.sys_id(), row.value("request")].contains(&sys_id);
    let rows = Vec::from_iter(rows?.into_iter().flatten().find(is_it));
    Ok(with_answers(session, item, rows, held.unwrap_or_default()).await?.pop())
}

/// `answers` may already hold those of some rows, but for their multi-row sets.
async fn with_answers(session: &Session, item: &Item, rows: Vec<Row>, mut answers: Held) -> Result<Vec<Placed>> {
    let names: Vec<_> = item.variables.iter().map(|variable| variable.name.clone()).collect();
    let ids: Vec<_> = rows.iter().map(Row::sys_id).collect();
    let may_have_answers = item.is_producer() || !names.is_empty();
    let unread: Vec<_> = ids.iter().copied().filter(|id| may_have_answers && !answers.contains_key(*id)).collect();
    let has_sets = !item.is_producer() && item.variables.iter().any(|variable| variable.is_multi_row());
    let table = if item.is_producer() { OF_TICKETS } else { OF_LINES };
    let (plain, sets) = futures::try_join!(
        table.read(session, table.owner, &unread),
        OF_ROWS.read(session, OF_ROWS.owner, if has_sets { &ids } else { &[] })
    )?;
    for (owner, held) in plain.into_iter().chain(sets) {
        answers.entry(owner).or_default().extend(held);
    }
    let closed: Vec<_> = ids.iter().copied().filter(|id| !item.is_producer() && !answers.contains_key(*id)).collect();
    let mut by_fields = answers::as_fields(session, &item.variables, &closed).await?;
    // A ticket that another producer made has other variables.
    let is_ours = |placed: &Placed| {
        !item.is_producer()
            || placed.answers.as_ref().is_none_or(|stored| stored.iter().any(|(name, _)| names.contains(name)))
    };
    let placed = |row: Row| match by_fields.swap_remove(row.sys_id()).filter(|cells| !cells.is_empty()) {
        Some(cells) => {
            let answers = cells.into_iter().map(|(variable, value, _)| (variable.name, value)).collect();
            Placed { answers: Some(answers), shows_rows: false, row }
        }
        None => Placed { answers: answers.remove(row.sys_id()), shows_rows: true, row },
    };
    Ok(rows.into_iter().map(placed).filter(is_ours).collect())
}
