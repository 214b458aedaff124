//! An item's variables, and a caller's answers checked against them.

use futures::future::try_join_all;
use indexmap::IndexMap;
use serde_json::{Value, json};
use servicenow::error::{Error, Result};
use servicenow::read;
use servicenow::schema::{Choice, Column, Type};
use servicenow::session::Session;
use servicenow::text::{brief, quoted, same, suggestion};
use servicenow::value::{self, Stored, clock};

use crate::Object;
use crate::present::lean;

const MULTI_ROW: &str = "sc_multi_row";
/// These lay the form out, and hold no answer.
const DECORATION: [&str; 9] = [
    "container_start",
    "container_end",
    "container_split",
    "label",
    "rich_text_label",
    "break",
    "macro",
    "macro_with_label",
    "ui_page",
];
const MOST_CHOICES_SHOWN: usize = 40;
const MOST_ROWS: usize = 50;

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    /// The API's `friendly_type`.
    pub kind: String,
    pub column: Column,
    help: String,
    /// Of a multi-row set.
    pub columns: Vec<Variable>,
}

pub struct Answer {
    pub variable: Variable,
    /// A multi-row set's value is its rows as JSON.
    pub to: Stored,
    pub shown: Value,
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, String::from)
}

impl Variable {
    /// Every variable that takes an answer, from within any containers.
    pub fn all(list: &Value) -> Vec<Self> {
        let each = |variable: &Value| match text(&variable["friendly_type"]) {
            _ if variable["type"] == MULTI_ROW => vec![Self::new(variable, MULTI_ROW.into())],
            kind if DECORATION.contains(&kind.as_str()) || variable["children"].is_array() => {
                Self::all(&variable["children"])
            }
            _ if variable["active"] == false => Vec::new(),
            kind => vec![Self::new(variable, kind)],
        };
        list.as_array().into_iter().flatten().flat_map(each).collect()
    }

    fn new(variable: &Value, kind: String) -> Self {
        let table = ["reference", "table", "list_table"]
            .map(|key| text(&variable[key]))
            .into_iter()
            .find(|table| !table.is_empty());
        let choices = variable["choices"].as_array().into_iter().flatten();
        let choices = choices.map(|choice| Choice { value: text(&choice["value"]), label: text(&choice["label"]) });
        let mut choices: Vec<_> = choices.filter(|choice| !choice.value.is_empty()).collect();
        if kind == "yes_no" && choices.is_empty() {
            choices = ["Yes", "No"].map(|word| Choice { value: word.into(), label: word.into() }).into();
        }
        let column = Column {
            label: text(&variable["label"]),
            kind: match (kind.as_str(), table) {
                ("check_box", _) => Type::Boolean,
                ("date", _) => Type::Date,
                ("date_time", _) => Type::DateTime,
                ("masked", _) => Type::Secret,
                ("requested_for", _) => Type::Reference("sys_user".into()),
                ("reference", Some(table)) => Type::Reference(table),
                ("list_collector", Some(table)) => Type::List(table),
                _ => Type::Text,
            },
            mandatory: variable["mandatory"] == true,
            read_only: variable["read_only"] == true,
            default: Some(text(&variable["value"]))
                .filter(|value| value != "false" && value != "[]")
                .unwrap_or_default(),
            choices,
            ..Column::default()
        };
        Self {
            name: text(&variable["name"]),
            help: text(&variable["help_text"]),
            columns: Self::all(&variable["children"]),
            kind,
            column,
        }
    }

    pub fn is_multi_row(&self) -> bool {
        self.kind == MULTI_ROW
    }

    pub fn described(&self) -> Value {
        let Column { label, kind, mandatory, read_only, default, choices, .. } = &self.column;
        let default = choices.iter().find(|choice| choice.value == *default).map_or(default, |choice| &choice.label);
        let described = json!({
            "name": self.name,
            "label": label,
            "type": if self.is_multi_row() { "rows, as JSON text: a list of objects with these columns" } else { &self.kind },
            "table": if let Type::Reference(table) | Type::List(table) = kind { table } else { "" },
            "mandatory": mandatory.then_some(true),
            "read_only": read_only.then_some(true),
            "default": (*kind != Type::Secret).then(|| brief(default, 200)),
            "choices": choices.iter().take(MOST_CHOICES_SHOWN).map(|choice| &choice.label).collect::<Vec<_>>(),
            "more_choices": choices.len().checked_sub(MOST_CHOICES_SHOWN).filter(|more| *more > 0),
            "help": brief(&self.help, 200),
            "columns": self.columns.iter().map(Self::described).collect::<Vec<_>>(),
        });
        lean(described).into()
    }

    async fn answer(&self, session: &Session, typed: &str) -> Result<Answer> {
        let (to, shown) = match self.column.kind {
            _ if self.column.read_only => return Err(Error::invalid("it is read-only.")),
            _ if self.kind == "attachment" => {
                return Err(Error::invalid("it takes a file, which can be given only in the portal."));
            }
            Type::Secret => {
                return Err(Error::invalid(
                    "it is a secret, which must not pass through a conversation. Order this in the portal.",
                ));
            }
            _ if self.is_multi_row() => self.rows(session, typed).await?,
            _ => value::stored_value(session, &self.name, &self.column, typed)
                .await
                .map(|to| (to.clone(), to.label.into()))?,
        };
        Ok(Answer { variable: self.clone(), to, shown })
    }

    async fn rows(&self, session: &Session, typed: &str) -> Result<(Stored, Value)> {
        let rows = serde_json::from_str::<Vec<Object>>(typed).ok().filter(|rows| (1..=MOST_ROWS).contains(&rows.len()));
        let example = self.columns.iter().map(|column| (column.name.as_str(), "…")).collect::<Value>();
        let rows = rows
            .ok_or_else(|| Error::invalid(format!("give 1 to {MOST_ROWS} rows as JSON text, such as [{example}].")))?;
        let rows: Vec<IndexMap<_, _>> =
            rows.iter().map(|row| row.iter().map(|(name, value)| (name.clone(), text(value))).collect()).collect();
        let rows = try_join_all(rows.iter().map(|row| answers(session, &self.columns, row))).await?;
        let stored: Value = rows
            .iter()
            .map(|row| row.iter().map(|cell| (cell.variable.name.as_str(), cell.to.value.as_str())).collect::<Value>())
            .collect();
        Ok((Stored::plain(stored.to_string()), rows.iter().map(|row| shown(row)).collect()))
    }
}

/// Each answer may be given under the variable's name or label.
pub fn answers<'a>(
    session: &'a Session,
    variables: &'a [Variable],
    given: &'a IndexMap<String, String>,
) -> futures::future::BoxFuture<'a, Result<Vec<Answer>>> {
    Box::pin(async move {
        let mut chosen = IndexMap::new();
        for (typed, value) in given {
            let mut labelled = variables.iter().filter(|variable| same(&variable.column.label, typed));
            let named = variables.iter().find(|variable| same(&variable.name, typed));
            let Some(variable) = named.or_else(|| labelled.next().filter(|_| labelled.next().is_none())) else {
                let nearest = suggestion(typed, variables.iter().map(|variable| variable.name.as_str()));
                return Err(Error::invalid(format!(
                    "The item has no variable {}.{nearest} get_catalog_item lists them.",
                    quoted(typed)
                )));
            };
            if value.trim().is_empty() {
                if variable.column.default.is_empty() {
                    continue;
                }
                let why = format!("{} cannot be left empty: the instance would use its default.", variable.name);
                return Err(Error::invalid(why));
            }
            if chosen.insert(&variable.name, (variable, value)).is_some() {
                return Err(Error::invalid(format!("{} is given twice.", variable.name)));
            }
        }
        let checks = chosen.values().map(|(variable, typed)| async {
            variable.answer(session, typed).await.map_err(|error| error.about(&variable.name))
        });
        let answers = try_join_all(checks.collect::<Vec<_>>()).await?;
        // A mandatory check box must be ticked.
        let counts = |answer: &Answer| answer.variable.column.kind != Type::Boolean || answer.to.value == "true";
        let is_answered = |variable: &Variable| {
            answers
                .iter()
                .find(|answer| answer.variable.name == variable.name)
                .map_or(!variable.column.default.is_empty(), counts)
        };
        let missing: Vec<_> =
            variables.iter().filter(|variable| variable.column.mandatory && !is_answered(variable)).collect();
        if missing.is_empty() {
            return Ok(answers);
        }
        let labels: Vec<_> = missing.iter().map(|variable| variable.column.label.as_str()).collect();
        let why = format!("Nothing was ordered. Ask the user for: {}.", labels.join("; "));
        Err(Error::invalid(why).with("missing", missing.iter().map(|variable| variable.described()).collect::<Value>()))
    })
}

pub fn shown(answers: &[Answer]) -> Value {
    answers.iter().map(|answer| (answer.variable.name.as_str(), answer.shown.clone())).collect()
}

/// The answers as the API takes them. It reads dates in the user's own format, and times in their zone.
pub async fn sendable(session: &Session, answers: &[Answer]) -> Result<Object> {
    let mut sent: Object =
        answers.iter().map(|answer| (answer.variable.name.clone(), answer.to.value.as_str().into())).collect();
    let dated: Vec<_> =
        answers.iter().filter(|answer| matches!(answer.variable.column.kind, Type::Date | Type::DateTime)).collect();
    if dated.is_empty() {
        return Ok(sent);
    }
    let fields = ["date_format", "time_format"].map(String::from);
    let (identity, me) = futures::try_join!(session.identity(), read::find(session, "sys_user", "me", &fields))?;
    let format = |field, usual| strftime(Some(me.value(field)).filter(|own| !own.is_empty()).unwrap_or(usual));
    let (date, time) = (format("date_format", "yyyy-MM-dd"), format("time_format", "HH:mm:ss"));
    for Answer { variable, to, .. } in dated {
        let written = match (
            clock::stored(&to.value).filter(|_| variable.column.kind == Type::DateTime),
            to.value.parse::<jiff::civil::Date>(),
        ) {
            (Some(at), _) => jiff::fmt::strtime::format(format!("{date} {time}"), identity.clock.zone.to_datetime(at)),
            (None, day) => day.and_then(|day| jiff::fmt::strtime::format(&date, day)),
        };
        sent.extend(written.ok().map(|written| (variable.name.clone(), written.into())));
    }
    Ok(sent)
}

/// From the Java pattern in which an instance keeps a format.
fn strftime(pattern: &str) -> String {
    const PARTS: [(&str, &str); 10] = [
        ("%", "%%"),
        ("a", "%p"),
        ("yyyy", "%Y"),
        ("dd", "%d"),
        ("MMM", "%b"),
        ("MM", "%m"),
        ("HH", "%H"),
        ("hh", "%I"),
        ("mm", "%M"),
        ("ss", "%S"),
    ];
    PARTS.iter().fold(pattern.into(), |text, (java, c)| text.replace(java, c))
}
