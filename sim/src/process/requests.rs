//! From an order to its records, its approval and its catalog task.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    store::{Db, Row, Values, values},
    switches::Switches,
    user::User,
    write::{self, Save, input::text_of},
};

/// From this price on, the manager of whoever it is for must approve.
const NEEDS_APPROVAL: f64 = 500.0;

pub struct Order<'a> {
    pub item: &'a Row,
    pub quantity: u32,
    pub requested_for: &'a str,
    /// By the variable's name. A multi-row set's is a JSON list of rows.
    pub answers: Values,
}

/// The variables of a `cat_item` or `variable_set`, in order.
pub fn variables(db: &Db, owner: &str, id: &str) -> Vec<Arc<Row>> {
    let mut variables = db.find("item_option_new", owner, id);
    variables.retain(|variable| variable.is("active"));
    variables.sort_by_key(|variable| variable.get("order").parse().unwrap_or(0));
    variables
}

/// The set that a variable stands for, which has the same name.
pub fn multi_row_set(db: &Db, variable: &Row) -> Option<Arc<Row>> {
    db.first("item_option_new_set", "internal_name", variable.get("name"))
        .filter(|set| set.get("type") == "one_to_many")
}

/// Returns the request.
pub fn order(db: &mut Db, user: &User, Order { item, quantity, requested_for, answers }: &Order) -> Arc<Row> {
    let price = item.get("price").parse().unwrap_or(0.0);
    let (total, who, what) =
        (price * f64::from(*quantity), ("requested_for", *requested_for), ("short_description", item.get("name")));
    let request = write::add(
        db,
        user,
        "sc_request",
        [who, what, ("price", &total.to_string()), ("request_state", "in_process"), ("approval", "approved")],
    );
    let fields = [
        who,
        what,
        ("request", request.id()),
        ("cat_item", item.id()),
        ("quantity", &quantity.to_string()),
        ("price", item.get("price")),
        ("approval", "requested"),
    ];
    let line = write::add(db, user, "sc_req_item", fields);
    for variable in variables(db, "cat_item", item.id()) {
        let Some(mut answer) = answers.get(variable.get("name")).map(String::as_str) else { continue };
        if let Some(set) = multi_row_set(db, &variable) {
            let rows: Vec<Value> = serde_json::from_str(std::mem::take(&mut answer)).unwrap_or_default();
            for ((row, index), column) in rows
                .iter()
                .zip(1..)
                .flat_map(|row| variables(db, "variable_set", set.id()).into_iter().map(move |column| (row, column)))
                .collect::<Vec<_>>()
            {
                let (index, value) = (u32::to_string(&index), text_of(&row[column.get("name")]));
                let cell = [
                    ("parent_id", line.id()),
                    ("parent_table_name", "sc_req_item"),
                    ("variable_set", set.id()),
                    ("row_index", &index),
                    ("item_option_new", column.id()),
                    ("value", &value),
                ];
                write::add(db, user, "sc_multi_row_question_answer", cell);
            }
        }
        let option = write::add(
            db,
            user,
            "sc_item_option",
            [("item_option_new", variable.id()), ("value", answer), ("order", variable.get("order"))],
        );
        write::add(db, user, "sc_item_option_mtom", [("request_item", line.id()), ("sc_item_option", option.id())]);
    }
    let manager = db.get("sys_user", requested_for).map(|person| person.get("manager").to_owned()).unwrap_or_default();
    if total >= NEEDS_APPROVAL && !manager.is_empty() {
        let approval = values([
            ("sysapproval", line.id()),
            ("document_id", line.id()),
            ("source_table", "sc_req_item"),
            ("approver", &manager),
            ("state", "requested"),
        ]);
        // A policy that refuses the approval leaves the item waiting, as it would on an instance.
        let _ = Save::insert(user, &db.schema["sysapproval_approver"], approval).run(db, Switches::default());
    } else {
        fulfil(db, &line);
    }
    request
}

/// A variable that has the name of one of the table's fields is written to it.
pub fn produce(db: &mut Db, user: &User, producer: &Row, answers: &Values) -> Option<Arc<Row>> {
    let table = db.table(producer.get("table_name"))?.clone();
    let mut fields = values([("caller_id", &user.id), ("contact_type", "self-service")]);
    fields.extend(answers.clone().into_iter().filter(|(_, answer)| !answer.is_empty()));
    let made = Save::insert(user, &table, fields).force(db);
    for variable in variables(db, "cat_item", producer.id()) {
        let answer = answers.get(variable.get("name")).map_or("", String::as_str);
        write::add(
            db,
            user,
            "question_answer",
            [("table_name", made.class()), ("table_sys_id", made.id()), ("question", variable.id()), ("value", answer)],
        );
    }
    Some(made)
}

pub fn fulfil(db: &mut Db, line: &Arc<Row>) {
    write::set(db, line, [("approval", "approved"), ("stage", "fulfillment"), ("state", "2")]);
    let group =
        db.get("sc_cat_item", line.get("cat_item")).map(|item| item.get("group").to_owned()).unwrap_or_default();
    let title = format!("Provide {}", line.get("short_description"));
    let task = [
        ("request_item", line.id()),
        ("parent", line.id()),
        ("request", line.get("request")),
        ("short_description", &title),
        ("assignment_group", &group),
    ];
    write::add(db, &User::system(), "sc_task", task);
}
