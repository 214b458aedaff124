//! Catalog variables, whose types are numbers and whose answers are all stored as text.

use super::{Column, Type};
use crate::error::{Error, Result, none_if_denied};
use crate::names::field_name;
use crate::query::{Query, Term};
use crate::read::{self, Row, Select};
use crate::session::Session;
use crate::text::quoted;

/// What a field's name starts with where it stands for the answer to a variable.
pub const PREFIX: &str = "variables.";
/// The fields of `item_option_new` that [`column`] reads.
pub const DEFINITION: [&str; 8] =
    ["name", "question_text", "type", "order", "reference", "list_table", "lookup_table", "lookup_value"];
/// Items often share a variable's name.
const MOST_NAMESAKES: usize = 500;

const NAMES: [(&str, &str); 22] = [
    ("1", "yes_no"),
    ("2", "multi_line_text"),
    ("3", "multiple_choice"),
    ("4", "numeric_scale"),
    ("5", "select_box"),
    ("6", "single_line_text"),
    ("7", "check_box"),
    ("8", "reference"),
    ("9", "date"),
    ("10", "date_time"),
    ("16", "single_line_text"),
    ("18", "select_box"),
    ("21", "list_collector"),
    ("22", "multiple_choice"),
    ("23", "html"),
    ("25", "masked"),
    ("26", "email"),
    ("27", "url"),
    ("28", "ip_address"),
    ("29", "duration"),
    ("31", "requested_for"),
    ("33", "attachment"),
];

/// Our word for a type's number. The API's own `friendly_type` is known for only some types.
pub fn kind_name(number: &str) -> &'static str {
    match number {
        "0" | "11" | "12" | "19" | "20" | "24" | "32" => "layout",
        "14" | "15" | "17" => "widget",
        _ => NAMES.iter().find(|(known, _)| *known == number).map_or("text", |(_, name)| name),
    }
}

/// The type of a variable's answers. `table` is what a reference or a list points to.
pub fn kind(number: &str, table: &str) -> Type {
    match kind_name(number) {
        "check_box" => Type::Boolean,
        "numeric_scale" => Type::Number,
        "date" => Type::Date,
        "date_time" => Type::DateTime,
        "duration" => Type::Duration,
        "html" => Type::Html,
        "masked" => Type::Secret,
        "requested_for" => Type::Reference("sys_user".into()),
        "reference" if !table.is_empty() => Type::Reference(table.into()),
        "list_collector" if !table.is_empty() => Type::List(table.into()),
        _ => Type::Text,
    }
}

/// From a row of `item_option_new`. Its choices are in another table.
pub fn column(definition: &Row) -> Column {
    let number = definition.value("type");
    let kind = match number {
        "18" | "22" if definition.value("lookup_value") == "sys_id" => kind("8", definition.value("lookup_table")),
        "21" => kind(number, definition.value("list_table")),
        // Without its type, nothing says that it is not masked.
        "" => Type::Secret,
        _ => kind(number, definition.value("reference")),
    };
    Column { label: definition.label("question_text").into(), kind, ..Column::default() }
}

/// The field `variables.NAME`, which the instance would leave out without a word if it were misspelt.
pub async fn field(session: &Session, name: &str) -> Result<(String, Column)> {
    field_name(&format!("{PREFIX}{name}"))?;
    let select = Select::new("item_option_new", Query::from(Term::eq("name", name)), DEFINITION);
    let way = "get_service_request and get_ticket show a record's answers.";
    let found = none_if_denied(read::rows(session, select, MOST_NAMESAKES).await)?;
    let Some(first) = found.rows.first() else {
        return Err(Error::invalid(format!("No variable that this user can read is named {}. {way}", quoted(name))));
    };
    let kinds: Vec<_> = found.rows.iter().map(|definition| column(definition).kind).collect();
    let kind = match kinds.iter().all(|kind| *kind == kinds[0]) {
        _ if found.capped || kinds.contains(&Type::Secret) => Type::Secret,
        true => kinds[0].clone(),
        false => Type::Text,
    };
    session.note(format!("{PREFIX}{name} is left out where a record has no such answer, or withholds it."));
    // As with translated text, the display value is the one to show: it holds a choice's label.
    let column = Column { kind, internal_type: "translated_text".into(), ..column(first) };
    Ok((format!("{PREFIX}{}", first.value("name")), column))
}
