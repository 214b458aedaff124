//! Ordering an item or submitting a record producer, once. The API takes no id of ours, so an earlier order is known
//! by what it holds, and a new one is read back: it may have gone to someone else, or lost an answer.

use std::collections::HashMap;

use http::Method;
use indexmap::IndexMap;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::query::{Op, Query, Term};
use servicenow::read::{self, Named, Row, Select, escape};
use servicenow::schema::{Column, Type};
use servicenow::session::Session;
use servicenow::text::brief;
use servicenow::upstream::Request;
use servicenow::write::{Writer, outcome_unknown};

use super::form::{self, Answer};
use super::item::{ITEMS, Item, catalog_item};
use crate::Object;
use crate::present::{Gaps, lean};
use crate::tools::writing::{REPEAT_WINDOW, identify};

const MOST_RECENT: usize = 50;
const LINE: [&str; 7] =
    ["number", "request", "quantity", "requested_for", "request.requested_for", "stage", "approval"];
const TICKET: [&str; 4] = ["number", "sys_class_name", "short_description", "description"];

/// What a caller asked for, in the caller's words.
pub struct Wish {
    pub item: String,
    pub variables: IndexMap<String, String>,
    pub quantity: Option<u32>,
    pub requested_for: Option<String>,
    pub allow_duplicate: bool,
}

pub struct Order {
    pub item: Item,
    answers: Vec<Answer>,
    quantity: u32,
    receiver: Named,
    body: Value,
    /// What this user ordered or submitted in the last minutes.
    recent: Vec<Placed>,
    allow_duplicate: bool,
}

/// A requested item, or the record that a producer made.
struct Placed {
    row: Row,
    /// By the variable's name, and for a multi-row set every cell. `None` where this user cannot read them.
    answers: Option<Vec<(String, String)>>,
}

impl Order {
    pub async fn prepare(session: &Session, mut wish: Wish) -> Result<Self> {
        let (item, identity) = futures::try_join!(catalog_item(session, &wish.item), session.identity())?;
        if let Some(obstacle) = item.obstacle() {
            return Err(Error::invalid(obstacle));
        }
        let (variables, quantity) = (item.variables(), wish.quantity.unwrap_or(1));
        if item.is_producer() && (quantity > 1 || wish.requested_for.is_some()) {
            return Err(Error::invalid(
                "This item creates a ticket, and takes neither quantity nor requested_for. See its variables.",
            ));
        }
        // An item that asks who it is for takes that as an answer instead.
        let asks_receiver = variables.iter().find(|variable| variable.kind == "requested_for");
        if let Some(variable) = asks_receiver {
            let given = wish.variables.shift_remove(&variable.name);
            let typed = wish.requested_for.take().or(given).unwrap_or_else(|| "me".into());
            wish.variables.insert(variable.name.clone(), wish.requested_for.insert(typed).clone());
        }
        let (answers, receiver, recent) = futures::try_join!(
            form::answers(session, &variables, &wish.variables),
            async {
                read::find_named(session, "sys_user", &Column::default(), wish.requested_for.as_deref().unwrap_or("me"))
                    .await
                    .map_err(|error| error.about("requested_for"))
            },
            recent(session, &item),
        )?;
        let mut body = json!({"variables": form::sendable(session, &answers).await?});
        if !item.is_producer() {
            body["sysparm_quantity"] = quantity.to_string().into();
        }
        let for_other = receiver.sys_id != identity.me()?.sys_id;
        if for_other && asks_receiver.is_none() {
            body["sysparm_requested_for"] = receiver.sys_id.as_str().into();
        }
        let order = Self { item, answers, quantity, receiver, body, recent, allow_duplicate: wish.allow_duplicate };
        let my_id = &identity.me()?.sys_id;
        let misdirected =
            order.recent.iter().find(|placed| order.has_content_of(placed) && placed.receiver().0 == my_id);
        if let Some(placed) = misdirected.filter(|_| for_other && !order.allow_duplicate && order.earlier().is_none()) {
            return Err(Code::Conflict.error(format!(
                "You ordered the same for yourself minutes ago, as {}. If that was meant for {}, the instance does not let \
                 you order for others, and this order would be yours too. To order anyway, set allow_duplicate.",
                placed.row.name(),
                order.receiver.label
            )));
        }
        Ok(order)
    }

    pub fn preview(&self) -> Object {
        let (item, ordering) = (&self.item, !self.item.is_producer());
        let for_other = self.body.get("sysparm_requested_for").is_some();
        lean(json!({
            if ordering { "order" } else { "submit" }: item.text("name"),
            "quantity": ordering.then_some(self.quantity),
            "price_each": item.price("price"),
            "recurring_price": item.recurring_price(),
            "requested_for": ordering.then_some(&self.receiver.label),
            "variables": form::shown(&self.answers),
            "warnings": for_other.then_some(["If you may not order for others, the instance places the order for you instead."]),
        }))
    }

    /// A relative time moves with the clock, so times are left out.
    pub fn basis(&self) -> Value {
        let values = self.answers.iter().filter(|answer| answer.variable.column.kind != Type::DateTime);
        json!([self.item.sys_id(), self.receiver.sys_id, values.map(|answer| &answer.to.value).collect::<Vec<_>>()])
    }

    pub fn fields(&self) -> Vec<String> {
        self.answers.iter().map(|answer| answer.variable.name.clone()).collect()
    }

    /// The answers that a placed order does not hold, each with what it holds instead.
    fn lost<'a>(&'a self, stored: &'a [(String, String)]) -> impl Iterator<Item = (&'a Answer, &'a str)> {
        self.answers.iter().filter_map(|answer| {
            let holds = |name: &str, value: &str| {
                stored.iter().any(|(other, held)| {
                    other == name && held.trim().replace('\r', "") == value.trim().replace('\r', "")
                })
            };
            let kept = if answer.variable.is_multi_row() {
                let rows: Vec<HashMap<String, String>> = serde_json::from_str(&answer.to.value).unwrap_or_default();
                // Its cells are in a table of their own, which fewer users can read.
                let unseen = rows.iter().flatten().all(|(name, _)| stored.iter().all(|(other, _)| other != name));
                unseen || rows.iter().flatten().all(|(name, value)| holds(name, value))
            } else {
                holds(&answer.variable.name, &answer.to.value)
            };
            let held = stored.iter().find(|(name, _)| *name == answer.variable.name).map_or("", |(_, value)| value);
            (!kept).then_some((answer, held))
        })
    }

    /// An answer that the instance dropped does not make an order a different one, and neither does a moving time.
    fn has_content_of(&self, placed: &Placed) -> bool {
        let is_same = |(answer, held): (&Answer, &str)| {
            !answer.variable.is_multi_row() && (held.is_empty() || answer.variable.column.kind == Type::DateTime)
        };
        let is_prose = |answer: &&Answer| answer.variable.kind.ends_with("_text");
        let says = |answer: &Answer| {
            ["short_description", "description"]
                .iter()
                .any(|field| placed.row.value(field).contains(answer.to.value.trim()))
        };
        match (&placed.answers, self.item.is_producer()) {
            (_, false) if placed.row.value("quantity") != self.quantity.to_string() => false,
            (Some(stored), _) => self.lost(stored).all(is_same),
            (None, false) => true,
            // With its answers closed to the user, a ticket is the same only if it says all that they typed.
            (None, true) => {
                self.answers.iter().any(|answer| is_prose(&answer)) && self.answers.iter().filter(is_prose).all(says)
            }
        }
    }

    fn earlier(&self) -> Option<&Placed> {
        let same = |placed: &&Placed| {
            self.has_content_of(placed) && (self.item.is_producer() || placed.receiver().0 == self.receiver.sys_id)
        };
        self.recent.iter().find(same).filter(|_| !self.allow_duplicate)
    }

    /// The result, if the same user has just ordered the same.
    pub fn repeated(&self, session: &Session) -> Option<Value> {
        let mut result = self.result(session, self.earlier()?, "already_done");
        result["why"] =
            "You ordered this within the last ten minutes, so nothing was written. For another, set allow_duplicate."
                .into();
        Some(result)
    }

    pub async fn run(self, writer: Writer) -> Result<Value> {
        let action = if self.item.is_producer() { "submit_producer" } else { "order_now" };
        let request =
            Request::new(Method::POST, format!("{ITEMS}/{}/{action}", escape(self.item.sys_id()))).json(&self.body);
        let sent = match writer.submit::<Row>(request).await {
            Err(failure) if !failure.may_have_run => return Err(failure.error),
            sent => sent,
        };
        let now = recent(&writer, &self.item).await.unwrap_or_default();
        let mut new = now.iter().filter(|placed| self.recent.iter().all(|old| old.row.sys_id() != placed.row.sys_id()));
        match sent {
            Err(failure) => {
                let found =
                    new.find(|placed| self.has_content_of(placed)).ok_or_else(|| outcome_unknown(&failure.error))?;
                Ok(self.result(&writer, found, "done"))
            }
            Ok(made) => Ok(
                match new.find(|placed| [placed.row.sys_id(), placed.row.value("request")].contains(&made.sys_id())) {
                    Some(placed) => self.result(&writer, placed, "done"),
                    None => json!({
                        "status": "done",
                        "record": lean(json!({"number": made.value("number"), "sys_id": made.sys_id(), "url": writer.instance().record(made.value("table"), made.sys_id())})),
                        "incomplete": {"record": "it could not be read back, so neither its answers nor who it is for were checked"},
                    }),
                },
            ),
        }
    }

    fn result(&self, session: &Session, placed: &Placed, status: &str) -> Value {
        let (row, mut not_applied, mut gaps) = (&placed.row, Object::new(), Gaps::default());
        let mut compare = |name: &str, same: bool, sent: Value, stored: &str| {
            not_applied.extend((!same).then(|| (name.into(), json!({"sent": sent, "stored": brief(stored, 200)}))));
        };
        let (receiver_id, receiver) = placed.receiver();
        if !self.item.is_producer() {
            compare(
                "requested_for",
                receiver_id == self.receiver.sys_id,
                self.receiver.label.as_str().into(),
                receiver,
            );
            compare(
                "quantity",
                row.value("quantity") == self.quantity.to_string(),
                self.quantity.into(),
                row.value("quantity"),
            );
        }
        let lost = placed.answers.iter().flat_map(|stored| self.lost(stored));
        lost.for_each(|(answer, held)| compare(&answer.variable.name, false, answer.shown.clone(), held));
        let has_rows = |answer: &Answer| {
            answer.variable.is_multi_row()
                && placed.answers.iter().flatten().all(|(name, _)| !answer.to.value.contains(&format!("\"{name}\":")))
        };
        if self.answers.iter().any(|answer| placed.answers.is_none() || has_rows(answer)) {
            gaps.add("variables", "not all could be read back by this user, so they were not checked");
        }
        let mut record = lean(json!({
            "number": row.value("number"),
            "request": row.label("request"),
            "item": self.item.text("name"),
            "requested_for": receiver,
            "stage": row.label("stage"),
            "approval": row.label("approval"),
        }));
        identify(session, &mut record, if self.item.is_producer() { "task" } else { "sc_req_item" }, row);
        let status = if not_applied.is_empty() || status != "done" { status } else { "partial" };
        gaps.close(lean(json!({"status": status, "not_applied": not_applied, "record": record})))
    }
}

impl Placed {
    /// The sys_id and name of whoever it is for. Older releases keep that only on the request.
    fn receiver(&self) -> (&str, &str) {
        let field = if self.row.value("requested_for").is_empty() { "request.requested_for" } else { "requested_for" };
        (self.row.value(field), self.row.label(field))
    }
}

/// What this user has lately ordered of this item or, for a producer, whichever tickets they have raised.
async fn recent(session: &Session, item: &Item) -> Result<Vec<Placed>> {
    let identity = session.identity().await?;
    let mine = Query::from(Term::eq("opened_by", &identity.me()?.sys_id));
    let mine =
        mine.and(Term::time("sys_created_on", Op::Ge, session.now() - REPEAT_WINDOW)).newest_first("sys_created_on");
    // Each table of answers, with its fields for the record, the variable's name and the value.
    let (select, tables) = if item.is_producer() {
        (Select::new("task", mine, TICKET), &[("question_answer", "table_sys_id", "question.name", "value")][..])
    } else {
        let tables = &[
            ("sc_item_option_mtom", "request_item", "sc_item_option.item_option_new.name", "sc_item_option.value"),
            ("sc_multi_row_question_answer", "parent_id", "item_option_new.name", "value"),
        ];
        (Select::new("sc_req_item", mine.and(Term::eq("cat_item", item.sys_id())), LINE), &tables[..])
    };
    let rows = match read::rows(session, select, MOST_RECENT).await {
        Err(error) if error.code == Code::Acl => Vec::new(),
        found => found?.rows,
    };
    let ids: Vec<_> = rows.iter().map(Row::sys_id).collect();
    let reads = tables.iter().map(|(table, owner, name, value)| {
        read::rows_for(session, Select::new(table, Query::default(), [*name, *value]), owner, &ids, 5_000)
    });
    let mut answers = HashMap::<String, Vec<_>>::new();
    for ((_, owner, name, value), found) in
        tables.iter().zip(futures::future::join_all(reads.collect::<Vec<_>>()).await)
    {
        let found = found.or_else(|error| if error.is_denial() { Ok(Default::default()) } else { Err(error) })?;
        for row in found.rows.iter().filter(|row| row.get(value).is_some() && !row.value(name).is_empty()) {
            answers.entry(row.value(owner).into()).or_default().push((row.value(name).into(), row.value(value).into()));
        }
    }
    // A ticket that another producer made has other variables.
    let names: Vec<_> = item.variables().into_iter().map(|variable| variable.name).collect();
    let is_ours = |placed: &Placed| {
        !item.is_producer()
            || placed.answers.as_ref().is_none_or(|stored| stored.iter().any(|(name, _)| names.contains(name)))
    };
    Ok(rows.into_iter().map(|row| Placed { answers: answers.remove(row.sys_id()), row }).filter(is_ours).collect())
}
