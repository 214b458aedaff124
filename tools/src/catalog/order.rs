//! Ordering an item or submitting a record producer, once. The API takes no id of ours, so an earlier order is known
//! by what it holds, and a new one is read back: it may have gone to someone else, or lost an answer.

use std::collections::HashMap;

use http::Method;
use indexmap::IndexMap;
use serde_json::{Value, json};
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::names::SysId;
use servicenow::read::{self, Named, Row};
use servicenow::schema::Column;
use servicenow::session::Session;
use servicenow::text::brief;
use servicenow::upstream::{Failure, Request, Route};
use servicenow::value::{self, clock};
use servicenow::write::{Claim, Comparison, Earlier, REPEAT_WINDOW, Sender, Shortfall, Verdict, Write};

use super::form::{self, Answer};
use super::item::{Found, ITEMS, Item};
use super::placed::{Placed, answered, just_made, recent, recent_lines};
use super::receiver;
use super::variable::Variable;
use crate::Object;
use crate::present::{identify, lean, object};

const REPEATED: &str =
    "You ordered this within the last ten minutes, so nothing was written. For another, set allow_duplicate.";

/// What a caller asked for, in the caller's words.
pub struct OrderRequest {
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
    /// What this user ordered or submitted in the last minutes, where they can read that.
    recent: Option<Vec<Placed>>,
    allow_duplicate: bool,
    portal: String,
    warnings: Vec<String>,
}

#[derive(PartialEq)]
enum Likeness {
    Equal,
    Different,
    /// What would tell them apart is closed to this user.
    Unknown,
}

/// What an order left behind.
pub enum Ordered {
    Placed(Placed),
    /// Only the reply names it.
    Unread(Row),
    /// Two-step checkout is on, so nothing was ordered.
    InCart,
}

impl Order {
    pub async fn prepare(session: &Session, mut wanted: OrderRequest) -> Result<Self> {
        let (found, identity) = futures::try_join!(Found::by(session, &wanted.item), session.identity())?;
        let has_lines = !found.is_producer;
        let lines = async { if has_lines { recent_lines(session, &found.sys_id).await } else { Ok(None) } };
        let (item, lines) = futures::try_join!(found.item(session), lines)?;
        let portal = item.url(session);
        if let Some(obstacle) = item.obstacle() {
            return Err(Error::invalid(obstacle).with("url", portal));
        }
        let (variables, quantity) = (&item.variables, wanted.quantity.unwrap_or(1));
        if item.is_producer() && (quantity > 1 || wanted.requested_for.is_some()) {
            return Err(Error::invalid(
                "This item creates a ticket, and takes neither quantity nor requested_for. See its variables.",
            ));
        }
        // An item that asks who it is for takes that as an answer instead.
        let asks_receiver = variables.iter().find(|variable| variable.kind == "requested_for");
        if let Some(variable) = asks_receiver {
            let given = wanted.variables.shift_remove(&variable.name);
            let typed = wanted.requested_for.take().or(given).unwrap_or_else(|| "me".into());
            wanted.variables.insert(variable.name.clone(), wanted.requested_for.insert(typed).clone());
        }
        let (answers, receiver, recent) = futures::try_join!(
            async {
                let answers = form::answers(session, variables, &item.rules, &wanted.variables).await;
                answers.map_err(|error| error.with("url", portal.as_str()))
            },
            async {
                read::find_named(
                    session,
                    "sys_user",
                    &Column::default(),
                    wanted.requested_for.as_deref().unwrap_or("me"),
                    read::Among::Active,
                )
                .await
                .map_err(|error| error.about("requested_for"))
            },
            async {
                match has_lines && !item.is_producer() {
                    true => answered(session, &item, lines).await,
                    false => recent(session, &item).await,
                }
            },
        )?;
        let mut body = json!({"variables": form::sendable(session, variables, &answers).await?});
        if !item.is_producer() {
            body["sysparm_quantity"] = quantity.to_string().into();
        }
        let for_other = receiver.sys_id != identity.me()?.sys_id;
        if for_other && asks_receiver.is_none() {
            body["sysparm_requested_for"] = receiver.sys_id.as_str().into();
        }
        let mut warnings = warnings_of(&item, &answers);
        if for_other && !item.is_producer() {
            warnings.extend(receiver::check(session, &item, &receiver, asks_receiver.is_some()).await?);
        }
        let allow_duplicate = wanted.allow_duplicate;
        let order = Self { item, answers, quantity, receiver, body, recent, allow_duplicate, portal, warnings };
        if matches!(order.earlier(), Earlier::None) && !allow_duplicate {
            order.refuse_likely_repeat(&identity.me()?.sys_id)?;
        }
        Ok(order)
    }

    /// An order that may or may not repeat a recent one is neither placed nor skipped unasked.
    fn refuse_likely_repeat(&self, me: &str) -> Result<()> {
        for placed in self.recent.iter().flatten() {
            let (number, likeness) = (placed.row.name(), self.likeness(placed));
            let why = match likeness {
                Likeness::Unknown if self.is_for(placed) => format!(
                    "You made {number} minutes ago, and cannot read its answers, so this may be a repeat of it."
                ),
                Likeness::Equal | Likeness::Unknown if placed.receiver().0 == me => format!(
                    "You ordered the same for yourself minutes ago, as {number}. If that was meant for {}, the \
                     instance does not let you order for others, and this order would be yours too.",
                    self.receiver.label
                ),
                _ => continue,
            };
            return Err(Code::Conflict.error(format!("{why} To order anyway, set allow_duplicate.")));
        }
        Ok(())
    }

    pub fn preview(&self) -> Object {
        let (item, ordering) = (&self.item, !self.item.is_producer());
        let mut options = Vec::new();
        for variable in &item.variables {
            options.extend(variable.surcharges.iter().find(|one| one.choice == form::held(variable, &self.answers)));
        }
        let (price, recurring_price) = item.prices(&options);
        let is_left = |variable: &&Variable| self.answers.iter().all(|answer| answer.variable.name != variable.name);
        let left = item.variables.iter().filter(is_left).filter(|variable| variable.obstacle().is_none());
        let defaults = left.map(|variable| (&variable.name, brief(variable.label_of(&variable.column.default), 200)));
        let defaults = lean(defaults.collect());
        lean(json!({
            if ordering { "order" } else { "submit" }: item.text("name"),
            "quantity": ordering.then_some(self.quantity),
            "price_each": price,
            "recurring_price": recurring_price,
            "requested_for": ordering.then_some(&self.receiver.label),
            "variables": form::shown(&self.answers),
            "defaults": (!defaults.is_empty()).then_some(defaults),
            "warnings": self.warnings,
        }))
    }

    /// Changes with anything that would be ordered, but not with the time of day.
    pub fn content(&self) -> Digest {
        let mut answers: Vec<_> = self.answers.iter().map(|one| [&one.variable.name, one.to.as_typed()]).collect();
        answers.sort_unstable();
        let order = [self.item.sys_id(), &self.receiver.sys_id, &self.quantity.to_string()].map(String::from);
        Digest::of(order.iter().map(String::as_str).chain(answers.into_iter().flatten()))
    }

    pub fn fields(&self) -> Vec<String> {
        self.answers.iter().map(|answer| answer.variable.name.clone()).collect()
    }

    fn is_for(&self, placed: &Placed) -> bool {
        self.item.is_producer() || placed.receiver().0 == self.receiver.sys_id
    }

    /// Whether `placed` has exactly this order's quantity and answers, whoever it is for.
    fn likeness(&self, placed: &Placed) -> Likeness {
        let variables = &self.item.variables;
        if !self.item.is_producer() && placed.row.value("quantity") != self.quantity.to_string() {
            return Likeness::Different;
        }
        if placed.answers.is_none() {
            return match self.item.is_producer() {
                true => self.likeness_of_ticket(variables, &placed.row),
                false if variables.is_empty() => Likeness::Equal,
                false => Likeness::Unknown,
            };
        }
        let mut likeness = Likeness::Equal;
        for variable in variables {
            let answer = self.answers.iter().find(|answer| answer.variable.name == variable.name);
            let mut held = placed.held(&variable.name).filter(|held| !held.is_empty());
            let is_equal = match answer {
                Some(answer) if variable.is_multi_row() => holds_rows(answer, placed, |sent, held| sent == held),
                None if variable.is_multi_row() && !placed.shows_rows => None,
                None if variable.is_multi_row() => {
                    Some(variable.columns.iter().all(|column| placed.held(&column.name).next().is_none()))
                }
                Some(_) if placed.held(&variable.name).next().is_none() && !placed.shows_rows => None,
                Some(answer) => Some(held.next().is_some_and(|held| is_same_answer(answer, held))),
                None => Some(held.all(|held| [&variable.column.default, "false"].contains(&held))),
            };
            match is_equal {
                Some(true) => {}
                Some(false) => return Likeness::Different,
                None => likeness = Likeness::Unknown,
            }
        }
        likeness
    }

    /// With its answers closed to the user, a producer's ticket is known by the fields that are named like its
    /// variables, and by the text that it quotes.
    fn likeness_of_ticket(&self, variables: &[Variable], ticket: &Row) -> Likeness {
        let texts = ["short_description", "description"].map(|field| ticket.value(field));
        let (mut has_evidence, mut has_doubt) = (false, false);
        for variable in variables {
            let is_prose = variable.kind.ends_with("_text");
            let answer = self.answers.iter().find(|answer| answer.variable.name == variable.name);
            let fits = match (answer, ticket.get(&variable.name)) {
                (Some(answer), Some(cell)) => is_same_answer(answer, cell.value),
                (Some(answer), None) => {
                    has_doubt = true;
                    !is_prose || texts.iter().any(|text| text.contains(answer.to.value.trim()))
                }
                (None, Some(cell)) => !is_prose || ["", &variable.column.default].contains(&cell.value),
                (None, None) => true,
            };
            if !fits {
                return Likeness::Different;
            }
            has_evidence |= is_prose && answer.is_some();
        }
        match (has_evidence, has_doubt) {
            (false, _) => Likeness::Different,
            (true, true) => Likeness::Unknown,
            (true, false) => Likeness::Equal,
        }
    }

    pub fn show(&self, session: &Session, ordered: &Ordered) -> Object {
        let (row, table, receiver) = match ordered {
            Ordered::Placed(placed) if self.item.is_producer() => (&placed.row, "task", ""),
            Ordered::Placed(placed) => (&placed.row, "sc_req_item", placed.receiver().1),
            Ordered::Unread(made) => (made, made.value("table"), ""),
            Ordered::InCart => return Object::new(),
        };
        let mut record = lean(json!({
            "number": row.value("number"),
            "request": row.label("request"),
            "item": self.item.text("name"),
            "requested_for": receiver,
            "stage": row.label("stage"),
            "approval": row.label("approval"),
        }));
        identify(session, &mut record, table, row);
        object([("record", record.into())])
    }

    fn compare_placed(&self, placed: &Placed) -> Comparison {
        let mut comparison = Comparison::default();
        if !self.is_for(placed) {
            let why = "the instance does not let you order for others";
            comparison
                .missed("requested_for", Shortfall::of_value(&self.receiver.label, Some(placed.receiver().1), why));
        }
        let quantity = self.quantity.to_string();
        if !self.item.is_producer() && placed.row.value("quantity") != quantity {
            let stored = Some(placed.row.value("quantity"));
            comparison.missed("quantity", Shortfall::of_value(&quantity, stored, "the instance changed it"));
        }
        for answer in &self.answers {
            let Answer { variable, to, .. } = answer;
            let is_stored = |sent: &str, held: &str| value::is_stored_as(&variable.column, sent, held);
            let held = placed.held(&variable.name).next().unwrap_or_default();
            let is_kept = match &placed.answers {
                None => placed.row.get(&variable.name).filter(|cell| is_stored(&to.value, cell.value)).map(|_| true),
                Some(_) if variable.is_multi_row() => holds_rows(answer, placed, is_stored),
                Some(_) if placed.held(&variable.name).next().is_none() && !placed.shows_rows => None,
                Some(_) => Some(is_stored(&to.value, held) || is_same_answer(answer, held)),
            };
            match is_kept {
                Some(true) => {}
                Some(false) => {
                    let why = "the instance dropped or changed this answer";
                    comparison.missed(&variable.name, Shortfall::of_value(&to.label, Some(held), why));
                }
                None => comparison.unchecked.push(format!("the answer {}, which you cannot read back", variable.name)),
            }
        }
        comparison
    }
}

impl Write for Order {
    type Answer = Row;
    type Stored = Ordered;

    const IF_UNKNOWN: &'static str = "Look at the user's requests before trying again.";

    fn claim(&self) -> Claim {
        Claim { content: (!self.allow_duplicate).then(|| self.content()), record: None }
    }

    fn earlier(&self) -> Earlier<Ordered> {
        let is_twin = |placed: &&Placed| self.is_for(placed) && self.likeness(placed) == Likeness::Equal;
        match self.recent.as_ref().map(|recent| recent.iter().find(is_twin)) {
            _ if self.allow_duplicate => Earlier::None,
            Some(Some(twin)) => Earlier::Found { stored: Ordered::Placed(twin.clone()), why: REPEATED },
            Some(None) => Earlier::None,
            None => Earlier::Unknown,
        }
    }

    async fn send(&self, sender: &Sender) -> Result<Row, Failure> {
        let action = if self.item.is_producer() { "submit_producer" } else { "order_now" };
        let target = Route::from(ITEMS).join(SysId::new(self.item.sys_id()).map_err(Failure::not_run)?).join(action);
        sender.submit(Request::new(Method::POST, target).json(&self.body)).await
    }

    async fn read_back(&self, session: &Session, answer: Option<Row>) -> Result<Option<Ordered>> {
        let names_record = |made: &Row| !made.sys_id().is_empty() && !made.value("number").is_empty();
        if answer.as_ref().is_some_and(|made| !names_record(made) && made.get("cart_id").is_some()) {
            return Ok(Some(Ordered::InCart));
        }
        if let Some(made) = answer.filter(names_record) {
            let placed = just_made(session, &self.item, made.sys_id()).await.ok().flatten();
            return Ok(Some(placed.map_or(Ordered::Unread(made), Ordered::Placed)));
        }
        let now = recent(session, &self.item).await;
        let is_new = |placed: &Placed| self.recent.iter().flatten().all(|old| old.row.sys_id() != placed.row.sys_id());
        let is_it = |placed: &Placed| is_new(placed) && self.likeness(placed) != Likeness::Different;
        Ok(now?.into_iter().flatten().find(is_it).map(Ordered::Placed))
    }

    fn compare(&self, ordered: &Ordered) -> Verdict {
        match ordered {
            Ordered::Placed(placed) => Verdict::Applied(self.compare_placed(placed)),
            Ordered::Unread(_) => {
                let doubt = "its answers and who it is for, since it could not be read back";
                Verdict::Applied(Comparison { unchecked: vec![doubt.into()], ..Comparison::default() })
            }
            Ordered::InCart => {
                let why = "This instance uses two-step checkout, so nothing was ordered. Order it in the portal.";
                Verdict::NotApplied(Code::Refused.error(why).with("url", self.portal.as_str()))
            }
        }
    }
}

/// What the portal would do, or ask, that this order does not.
fn warnings_of(item: &Item, answers: &[Answer]) -> Vec<String> {
    let mut warnings: Vec<_> = answers.iter().flat_map(|answer| answer.warnings.clone()).collect();
    for variable in &item.variables {
        let (label, held) = (&variable.column.label, form::held(variable, answers));
        if variable.has_unknown_price && !["", "false"].contains(&held) {
            warnings.push(format!("{label} may add to the price, by an amount that only the portal shows."));
        }
        if variable.is_multi_row() && variable.columns.is_empty() {
            warnings.push(format!("{label} stays empty: its rows can be given only in the portal."));
        }
    }
    if !item.rules.not_run.is_empty() {
        let names = item.rules.not_run.join("; ");
        warnings.push(format!("These run only in the portal, and may check or set answers there: {names}."));
    }
    warnings
}

/// A time that counts from the present was a little earlier for an earlier order.
fn is_same_answer(answer: &Answer, held: &str) -> bool {
    match clock::stored(&answer.to.value).zip(clock::stored(held)) {
        Some((sent, held)) if answer.to.is_relative => sent.duration_since(held).abs() <= REPEAT_WINDOW,
        _ => answer.to.value == held,
    }
}

/// Whether an order has these rows and no others. Their cells are in a table of their own, which fewer users can read.
fn holds_rows(answer: &Answer, placed: &Placed, is_equal: impl Fn(&str, &str) -> bool) -> Option<bool> {
    let rows: Vec<HashMap<String, String>> = serde_json::from_str(&answer.to.value).unwrap_or_default();
    let columns = &answer.variable.columns;
    columns.iter().find(|column| placed.held(&column.name).next().is_some())?;
    Some(columns.iter().all(|column| {
        let mut sent: Vec<_> = rows.iter().filter_map(|row| row.get(&column.name)).map(String::as_str).collect();
        let mut held: Vec<_> = placed.held(&column.name).filter(|held| !held.is_empty()).collect();
        sent.sort_unstable();
        held.sort_unstable();
        sent.len() == held.len() && sent.iter().zip(held).all(|(sent, held)| is_equal(sent, held))
    }))
}
