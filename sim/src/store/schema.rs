//! Tables and columns, worked out from the rows of the dictionary tables.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use jiff::tz::TimeZone;

use super::{Layout, Row};
use crate::user::User;

/// The tables whose rows define the schema.
pub const SOURCES: [&str; 5] =
    ["sys_db_object", "sys_dictionary", "sys_dictionary_override", "sys_choice", "sys_documentation"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Number,
    /// Kept as the amount in the instance's reference currency.
    Money,
    Boolean,
    DateTime,
    Date,
    Duration,
    /// A time of day, kept as a moment of 1 January 1970 in UTC.
    Time,
    Reference,
    /// A sys_id in the table that another column names.
    Document,
    List,
    Journal,
    ClassName,
    Password,
}

impl Kind {
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Number | Self::Money)
    }

    fn of(internal_type: &str) -> Self {
        match internal_type {
            "integer" | "longint" | "long" | "order_index" | "decimal" | "float" | "percent_complete" => Self::Number,
            "currency" | "price" => Self::Money,
            "glide_time" | "glide_utc_time" => Self::Time,
            "document_id" => Self::Document,
            "boolean" => Self::Boolean,
            "glide_date_time" | "due_date" | "datetime" | "calendar_date_time" => Self::DateTime,
            "glide_date" | "date" => Self::Date,
            "glide_duration" | "timer" => Self::Duration,
            "reference" | "domain_id" => Self::Reference,
            "glide_list" => Self::List,
            "journal" | "journal_input" | "journal_list" => Self::Journal,
            "sys_class_name" => Self::ClassName,
            "password" | "password2" => Self::Password,
            _ => Self::Text,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Choice {
    pub value: String,
    pub label: String,
    pub language: String,
    pub inactive: bool,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    /// The table that defines the column.
    pub owner: String,
    pub slot: usize,
    pub kind: Kind,
    pub internal_type: String,
    pub max_length: usize,
    pub reference: String,
    /// The target's column that a reference stores. Empty for the sys_id.
    pub reference_key: String,
    pub dependent: String,
    pub default: String,
    pub mandatory: bool,
    pub read_only: bool,
    pub choices: Vec<Choice>,
    /// The choices of a column that takes any text. `None` for other columns.
    pub suggestions: Option<Vec<Choice>>,
    /// By language.
    labels: HashMap<String, String>,
}

impl Column {
    fn new(row: &Row, slot: usize) -> Self {
        Self {
            name: row.get("element").to_owned(),
            owner: row.get("name").to_owned(),
            slot,
            kind: Kind::of(row.get("internal_type")),
            internal_type: row.get("internal_type").to_owned(),
            max_length: row.get("max_length").parse().unwrap_or(40),
            reference: row.get("reference").to_owned(),
            reference_key: row.get("reference_key").to_owned(),
            dependent: row.get("dependent").to_owned(),
            suggestions: (row.get("choice") == "2").then(Vec::new),
            default: row.get("default_value").to_owned(),
            mandatory: row.is("mandatory"),
            read_only: row.is("read_only"),
            choices: Vec::new(),
            labels: HashMap::from([("en".to_owned(), row.get("column_label").to_owned())]),
        }
    }

    /// The zone in which a user sees this time field.
    pub fn zone_for(&self, user: &User) -> TimeZone {
        if self.internal_type == "glide_utc_time" { TimeZone::UTC } else { user.zone.clone() }
    }

    pub fn label(&self, language: &str) -> &str {
        self.labels.get(language).or_else(|| self.labels.get("en")).map_or("", String::as_str)
    }

    /// The choices in this language, or in English where none is translated.
    pub fn choices_in<'a>(&'a self, language: &'a str) -> impl Iterator<Item = &'a Choice> {
        let language = if self.choices.iter().any(|choice| choice.language == language) { language } else { "en" };
        self.choices.iter().filter(move |choice| choice.language == language)
    }

    fn offered(&mut self) -> &mut Vec<Choice> {
        self.suggestions.as_mut().unwrap_or(&mut self.choices)
    }

    fn apply_override(&mut self, row: &Row) {
        let overridden = |name: &str| row.is(&format!("{name}_override")).then(|| row.get(name));
        self.default = overridden("default_value").unwrap_or(&self.default).to_owned();
        self.mandatory = overridden("mandatory").map_or(self.mandatory, |value| value == "true");
        self.read_only = overridden("read_only").map_or(self.read_only, |value| value == "true");
    }
}

#[derive(Debug)]
pub struct Table {
    pub name: String,
    pub label: String,
    /// This table, then its ancestors.
    pub lineage: Vec<String>,
    /// This table and all that extend it.
    pub family: Vec<String>,
    pub columns: Vec<Arc<Column>>,
    pub layout: Arc<Layout>,
    /// The slot of the column that stands for a row.
    pub display: usize,
    pub text_index: bool,
}

impl Table {
    pub fn column(&self, name: &str) -> Option<&Arc<Column>> {
        self.layout.slot(name).map(|slot| &self.columns[slot])
    }

    pub fn is_a(&self, ancestor: &str) -> bool {
        self.lineage.iter().any(|name| name == ancestor)
    }
}

pub type Schema = IndexMap<String, Arc<Table>>;

/// `rows` are those of the [`SOURCES`], oldest first.
pub fn compile(rows: &[Arc<Row>]) -> Schema {
    let mut about: HashMap<&str, Vec<&Row>> = HashMap::new();
    for row in rows {
        about.entry(row.get("name")).or_default().push(row);
    }
    let objects: IndexMap<&str, &Row> =
        rows.iter().filter(|row| row.class() == "sys_db_object").map(|row| (row.id(), &**row)).collect();
    let lineage = |object: &Row| -> Vec<String> {
        let chain = std::iter::successors(Some(object), |child| objects.get(child.get("super_class")).copied());
        chain.take(objects.len()).map(|object| object.get("name").to_owned()).collect()
    };
    let mut lineages: Vec<_> = objects.values().map(|object| (*object, lineage(object))).collect();
    lineages.sort_by_key(|(_, lineage)| lineage.len());

    let mut schema = Schema::new();
    for (object, lineage) in &lineages {
        let name = object.get("name");
        let parent = lineage.get(1).and_then(|parent| schema.get(parent)).map(Arc::as_ref);
        let own = about.get(name).map_or(&[][..], Vec::as_slice);
        let columns = columns(parent, own);
        let layout = Layout::new(name, columns.iter().map(|column| column.name.clone()).collect());
        let entries = || own.iter().filter(|row| row.class() == "sys_dictionary");
        let display = entries().find(|row| row.is("display")).and_then(|row| layout.slot(row.get("element")));
        let display = display.or(parent.map(|parent| parent.display).filter(|slot| *slot > 0));
        let family = lineages.iter().filter(|(_, other)| other.iter().any(|ancestor| ancestor == name));
        let table = Table {
            name: name.to_owned(),
            label: object.get("label").to_owned(),
            lineage: lineage.clone(),
            family: family.map(|(_, other)| other[0].clone()).collect(),
            display: display.or_else(|| layout.slot("number")).or_else(|| layout.slot("name")).unwrap_or(0),
            text_index: parent.is_some_and(|parent| parent.text_index) || entries().any(|row| row.is("text_index")),
            layout: Arc::new(layout),
            columns,
        };
        schema.insert(name.to_owned(), Arc::new(table));
    }
    schema
}

/// The parent's columns and the table's own, with its overrides, labels and choices applied.
fn columns(parent: Option<&Table>, own: &[&Row]) -> Vec<Arc<Column>> {
    let inherited = parent.iter().flat_map(|parent| &parent.columns);
    let mut columns: IndexMap<&str, Arc<Column>> = inherited.map(|each| (each.name.as_str(), each.clone())).collect();
    let of = |source| own.iter().copied().filter(move |row| row.class() == source && !row.get("element").is_empty());
    for row in of("sys_dictionary") {
        let slot = columns.len();
        columns.entry(row.get("element")).or_insert_with(|| Arc::new(Column::new(row, slot)));
    }
    let mut edit = |row: &Row, change: &dyn Fn(&mut Column)| {
        if let Some(column) = columns.get_mut(row.get("element")) {
            change(Arc::make_mut(column));
        }
    };
    for row in of("sys_dictionary_override") {
        edit(row, &|column| column.apply_override(row));
    }
    for row in of("sys_documentation") {
        edit(row, &|column| drop(column.labels.insert(row.get("language").into(), row.get("label").into())));
    }
    let mut choices: Vec<_> = of("sys_choice").collect();
    choices.sort_by_key(|row| row.get("sequence").parse().unwrap_or(i64::MAX));
    // A table with choices of its own replaces its parent's list.
    for row in &choices {
        edit(row, &|column| column.offered().clear());
    }
    for row in &choices {
        edit(row, &|column| {
            column.offered().push(Choice {
                value: row.get("value").to_owned(),
                label: row.get("label").to_owned(),
                language: row.get("language").to_owned(),
                inactive: row.is("inactive"),
            });
        });
    }
    columns.into_values().collect()
}
