//! What was filled in when a catalog item was ordered. The answers live in tables of their own.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;
use servicenow::error::{Code, Result};
use servicenow::names::is_sys_id;
use servicenow::query::Query;
use servicenow::read::{self, IDS_PER_QUERY, Row, Select};
use servicenow::session::Session;
use servicenow::text::brief;
use servicenow::value::secrets::MASK;

use crate::Object;
use crate::present::Gaps;

const MOST_ANSWERS: usize = 1_000;
const ANSWER_BYTES: usize = 4_000;
const QUESTION: [&str; 6] = ["name", "question_text", "type", "order", "reference", "list_table"];
const MASKED: &str = "25";
const REQUESTED_FOR: &str = "31";
/// Reference, list collector and requested-for variables hold sys_ids.
const POINTERS: [&str; 3] = ["8", "21", REQUESTED_FOR];

struct Answer {
    item: String,
    question: Row,
    value: String,
    /// The title of a multi-row set, and the row in it.
    row: Option<(String, String)>,
}

impl Answer {
    fn target_table(&self) -> Option<&str> {
        let kind = self.question.value("type");
        let table = if kind == REQUESTED_FOR {
            "sys_user"
        } else {
            self.question.value(if kind == "8" { "reference" } else { "list_table" })
        };
        Some(table).filter(|table| POINTERS.contains(&kind) && !table.is_empty())
    }
}

/// Each requested item's answers by question, with a list of rows for each multi-row set.
pub async fn variables(session: &Session, items: &[&str]) -> Result<(HashMap<String, Object>, Gaps)> {
    let question = |path: &'static str| QUESTION.map(|field| format!("{path}.{field}"));
    let plain = Select::new("sc_item_option_mtom", Query::default(), question("sc_item_option.item_option_new"));
    let multi = Select::new("sc_multi_row_question_answer", Query::default(), question("item_option_new"));
    let (plain, multi) = futures::join!(
        read::rows_for(session, plain.also(["sc_item_option.value"]), "request_item", items, MOST_ANSWERS),
        read::rows_for(session, multi.also(["value", "row_index", "variable_set"]), "parent_id", items, MOST_ANSWERS),
    );
    let mut gaps = Gaps::default();
    let mut answers = Vec::new();
    // Only those who work on requests may read this table, and the others see few answers of any kind.
    let has_limited_view = multi.as_ref().is_err_and(|error| error.code == Code::Acl);
    for row in gaps.rows("variables", plain, "get one item at a time")? {
        if row.get("sc_item_option.value").is_none() {
            gaps.add("variables", "some values are withheld from this user");
        }
        let (item, value) = (row.value("request_item").into(), row.value("sc_item_option.value").into());
        answers.push(Answer { item, question: row.through("sc_item_option.item_option_new"), value, row: None });
    }
    for row in gaps.rows("multi_row_variables", multi, "get one item at a time")? {
        gaps.withheld("multi_row_variables", std::slice::from_ref(&row), &["value"]);
        let place = Some((row.label("variable_set").into(), row.value("row_index").into()));
        answers.push(Answer {
            item: row.value("parent_id").into(),
            question: row.through("item_option_new"),
            value: row.value("value").into(),
            row: place,
        });
    }
    if has_limited_view && items.iter().any(|item| answers.iter().all(|answer| answer.item != *item)) {
        gaps.add("variables", "for some items this user can read none, which does not show that there are none");
    }
    if answers.iter().any(|answer| answer.value.len() > ANSWER_BYTES) {
        gaps.add("variables", "some are cut; the item's url has all of them");
    }
    answers.retain(|answer| !answer.value.is_empty());
    let number = |text: &str| text.replace(',', "").parse::<i64>().unwrap_or(0);
    answers.sort_by_key(|answer| {
        (answer.row.as_ref().map(|(_, index)| number(index)), number(answer.question.value("order")))
    });
    let names = gaps.part("variable_names", names_in(session, &answers).await)?.unwrap_or_default();

    let mut by_item: HashMap<String, Object> = HashMap::new();
    let mut sets: IndexMap<(String, String), IndexMap<String, Object>> = IndexMap::new();
    for answer in answers {
        let named = |id: &'_ str| names.get(id).cloned().unwrap_or_else(|| id.into());
        let value = match answer.question.value("type") {
            MASKED => MASK.into(),
            _ if answer.target_table().is_some() => answer.value.split(',').map(named).collect::<Vec<_>>().join(", "),
            _ => brief(&answer.value, ANSWER_BYTES),
        };
        let place = match answer.row {
            Some((set, index)) => sets.entry((answer.item, set)).or_default().entry(index).or_default(),
            None => by_item.entry(answer.item).or_default(),
        };
        let labels = ["question_text", "name"].map(|field| answer.question.label(field).to_owned()).into_iter();
        let mut labels = labels.chain((1..).map(|count| format!("answer {count}")));
        let label = labels.find(|label| !label.is_empty() && !place.contains_key(label)).unwrap_or_default();
        place.insert(label, value.into());
    }
    for ((item, set), rows) in sets {
        by_item.entry(item).or_default().insert(set, rows.into_values().map(Value::Object).collect());
    }
    Ok((by_item, gaps))
}

/// The names of the records that answers point to.
async fn names_in(session: &Session, answers: &[Answer]) -> Result<HashMap<String, String>> {
    let mut by_table: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (table, answer) in answers.iter().filter_map(|answer| Some((answer.target_table()?, answer))) {
        by_table.entry(table).or_default().extend(answer.value.split(',').filter(|id| is_sys_id(id)));
    }
    const NAMES: [&str; 4] = ["number", "name", "title", "u_name"];
    let mut reads = Vec::new();
    for (table, ids) in &by_table {
        reads.push(read::rows_for(session, Select::new(table, Query::default(), NAMES), "sys_id", ids, IDS_PER_QUERY));
    }
    let found = futures::future::try_join_all(reads).await?;
    let name = |row: &Row| {
        Some((
            row.sys_id().into(),
            NAMES.map(|field| row.label(field)).into_iter().find(|name| !name.is_empty())?.into(),
        ))
    };
    Ok(found.iter().flat_map(|found| &found.rows).filter_map(name).collect())
}
