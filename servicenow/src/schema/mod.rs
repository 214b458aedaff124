//! A table's fields and choices, as one user may see them.

mod dictionary;
mod fetch;
mod lookup;
mod site;
mod standard;

use indexmap::IndexMap;

pub use self::dictionary::{Dictionary, OVERRIDABLE, descendants, dictionary, lineage};
pub(crate) use self::fetch::{Memo, mark_learned};
pub use self::fetch::{forget_cached, of};
pub use self::lookup::{column, table_named};
pub use self::site::{Additions, Site};
pub use self::standard::standard;
use crate::error::{Code, Error, Result};
use crate::text::{quoted, same, suggestion};

/// The dictionary's `choice` for a field whose choices are only suggestions.
const SUGGESTION: &str = "2";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Type {
    #[default]
    Text,
    /// Code or markup, which is kept byte for byte and may outgrow its stated length.
    Source,
    Html,
    Number,
    Boolean,
    DateTime,
    Date,
    Duration,
    Journal,
    /// Points to one record of this table.
    Reference(String),
    /// Points to several records of this table.
    List(String),
    /// A table's name, displayed as its label.
    Class,
    Secret,
}

impl Type {
    /// From the dictionary's `internal_type`.
    pub fn of(internal: &str, reference: &str) -> Self {
        match internal {
            "reference" if !reference.is_empty() => Self::Reference(reference.into()),
            "glide_list" if !reference.is_empty() => Self::List(reference.into()),
            "integer" | "longint" | "long" | "decimal" | "float" | "double" | "percent_complete" | "order_index" => {
                Self::Number
            }
            "boolean" => Self::Boolean,
            "glide_date_time" | "due_date" | "datetime" | "date_time" => Self::DateTime,
            "glide_date" | "date" => Self::Date,
            "glide_duration" | "timer" => Self::Duration,
            "journal" | "journal_input" | "journal_list" => Self::Journal,
            "html" | "translated_html" => Self::Html,
            "sys_class_name" => Self::Class,
            "password" | "password2" | "glide_encrypted" => Self::Secret,
            "xml" | "json" | "css" | "html_template" | "html_script" | "email_script" | "wiki_text" => Self::Source,
            script if script.starts_with("script") => Self::Source,
            _ => Self::Text,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Choice {
    pub value: String,
    pub label: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Column {
    pub label: String,
    pub kind: Type,
    pub internal_type: String,
    /// Zero where unknown.
    pub max_length: usize,
    pub mandatory: bool,
    pub read_only: bool,
    pub default: String,
    pub choices: Vec<Choice>,
    /// The field by which a reference's target is known.
    pub display_field: String,
    /// The user may read the field but not filter by it.
    pub unsearchable: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Source {
    /// The instance described the table.
    Instance,
    /// The instance would not, so this is the standard table, with any further fields that one record showed.
    #[default]
    Assumed,
}

#[derive(Debug, Clone, Default)]
pub struct Schema {
    pub table: String,
    pub source: Source,
    pub columns: IndexMap<String, Column>,
}

impl Schema {
    pub fn get(&self, field: &str) -> Option<&Column> {
        self.columns.get(field)
    }

    pub fn has(&self, field: &str) -> bool {
        self.columns.contains_key(field)
    }

    /// The field that a caller means by its name, in any case, or by its label.
    pub fn field(&self, typed: &str) -> Result<(&str, &Column)> {
        let mut labelled = self.columns.iter().filter(|(_, column)| same(&column.label, typed));
        let found = self.columns.get_key_value(&typed.trim().to_lowercase());
        if let Some((name, column)) = found.or_else(|| labelled.next().filter(|_| labelled.next().is_none())) {
            return Ok((name, column));
        }
        let nearest = suggestion(typed, self.columns.keys().map(String::as_str));
        Err(Error::not_in_schema(format!("{} has no field {} that you may read.{nearest}", self.table, quoted(typed))))
    }
}

impl Column {
    /// The table that a reference or list points to.
    pub fn reference(&self) -> Option<&str> {
        match &self.kind {
            Type::Reference(table) | Type::List(table) => Some(table),
            _ => None,
        }
    }

    /// The choice that a caller means by its value, its label, its label without the number, or `P1`.
    pub fn choice(&self, field: &str, typed: &str) -> Result<&Choice> {
        let number = typed.trim().strip_prefix(['P', 'p']).filter(|_| field.ends_with("priority"));
        let loose = |text: &str| text.replace(['_', '-'], " ").replace("ancell", "ancel");
        let by_value = |choice: &Choice| same(&choice.value, typed);
        let by_label = |choice: &Choice| same(&choice.label, typed);
        let roughly = |choice: &Choice| {
            let bare = choice.label.split_once(" - ").map_or(choice.label.as_str(), |(_, words)| words);
            same(&loose(bare), &loose(typed)) || number == Some(&choice.value)
        };
        for rule in [&(|choice: &Choice| by_value(choice) || by_label(choice)) as &dyn Fn(&Choice) -> bool, &roughly] {
            let found: Vec<_> = self.choices.iter().filter(|choice| rule(choice)).collect();
            let exact = found.iter().find(|choice| choice.value == typed.trim());
            match (exact, &found[..]) {
                (_, []) => {}
                (Some(choice), _) => return Ok(choice),
                (_, [first, rest @ ..]) if rest.iter().all(|other| other.value == first.value) => return Ok(first),
                _ => {
                    let why =
                        format!("{} fits several choices of {field}. Give the value: {}.", quoted(typed), list(found));
                    return Err(Code::MultipleMatches.error(why));
                }
            }
        }
        let choices = list(self.choices.iter().take(60).collect());
        Err(Error::not_in_schema(format!("{} is not a choice of {field} here. Choose from: {choices}.", quoted(typed))))
    }
}

fn list(choices: Vec<&Choice>) -> String {
    let shown = |choice: &Choice| {
        if choice.label.starts_with(&choice.value) {
            choice.label.clone()
        } else {
            format!("{} ({})", choice.label, choice.value)
        }
    };
    choices.into_iter().map(shown).collect::<Vec<_>>().join(", ")
}
