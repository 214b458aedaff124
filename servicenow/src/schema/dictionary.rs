//! What only the dictionary tables tell: which table defines a field, and what its children override.
//!
//! They are closed to most users, who then get an error or no rows.

use indexmap::IndexMap;

use super::{Choice, Column, SUGGESTION, Schema, Source, Type};
use crate::error::{Code, Result};
use crate::query::{Query, Term};
use crate::read::{self, Row, Select};
use crate::session::Session;

const DEEPEST_HIERARCHY: usize = 9;
const MOST_ROWS: usize = 5_000;
/// Each counts only where its flag `<name>_override` is set.
pub const OVERRIDABLE: [&str; 7] =
    ["default_value", "mandatory", "read_only", "reference_qual", "calculation", "dependent", "attributes"];

#[derive(Debug)]
pub struct Dictionary {
    /// The table, then its ancestors.
    pub lineage: Vec<String>,
    /// Each field's row, from the table that defines it.
    pub fields: IndexMap<String, Row>,
    /// Nearest table first.
    overrides: Vec<Row>,
}

impl Dictionary {
    /// The value that a child table gives this property of a field, and that table.
    pub fn overridden(&self, field: &str, property: &str) -> Option<(&str, &str)> {
        let flag = format!("{property}_override");
        let row = self.overrides.iter().find(|row| row.value("element") == field && row.value(&flag) == "true")?;
        Some((row.value(property), row.value("name")))
    }
}

/// The table, then its ancestors.
pub async fn lineage(session: &Session, table: &str) -> Result<Vec<String>> {
    let steps: Vec<_> = (0..DEEPEST_HIERARCHY).map(|depth| format!("{}name", "super_class.".repeat(depth))).collect();
    let row = read::rows(session, Select::new("sys_db_object", Term::eq("name", table), &steps), 1).await?.rows.pop();
    let row = row.ok_or_else(|| Code::Acl.error("The dictionary is closed to this user."))?;
    Ok(steps.iter().map(|step| row.value(step)).take_while(|name| !name.is_empty()).map(String::from).collect())
}

/// Every table that extends this one, at any depth.
pub async fn descendants(session: &Session, table: &str) -> Result<Vec<String>> {
    let ancestor = |depth| Term::eq(&format!("{}name", "super_class.".repeat(depth)), table);
    let below = Query::default().and_any((1..DEEPEST_HIERARCHY).map(ancestor)).by_name("name");
    let found = read::rows(session, Select::new("sys_db_object", below, ["name"]), 10_000).await?;
    Ok(found.rows.iter().map(|row| row.value("name").into()).collect())
}

pub async fn dictionary(session: &Session, table: &str) -> Result<Dictionary> {
    let lineage = lineage(session, table).await?;
    let of_lineage = || Query::from(Term::one_of("name", &lineage)).and(Term::not_empty("element"));
    let columns = [
        "column_label",
        "internal_type",
        "reference",
        "max_length",
        "mandatory",
        "read_only",
        "default_value",
        "dependent",
        "choice",
        "reference_key",
    ];
    let flags = OVERRIDABLE.map(|property| format!("{property}_override"));
    let (mut fields, mut overrides) = futures::try_join!(
        read::rows(
            session,
            Select::new("sys_dictionary", of_lineage().and(Term::eq("active", "true")), columns),
            MOST_ROWS
        ),
        read::rows(session, Select::new("sys_dictionary_override", of_lineage(), OVERRIDABLE).also(flags), MOST_ROWS),
    )?;
    if fields.rows.is_empty() || fields.hidden {
        return Err(Code::Acl.error("The dictionary is closed to this user."));
    }
    let distance = |row: &Row| lineage.iter().position(|table| table == row.value("name"));
    fields.rows.sort_by_key(distance);
    overrides.rows.sort_by_key(distance);
    // Some hierarchies repeat a field for each child. The furthest ancestor, which comes last, defines it.
    let fields = fields.rows.into_iter().map(|row| (row.value("element").into(), row)).collect();
    Ok(Dictionary { lineage, fields, overrides: overrides.rows })
}

/// For an administrator whose token may not use the undocumented schema endpoint.
pub(super) async fn schema_from_dictionary(session: &Session, table: &str) -> Result<Schema> {
    let (dictionary, identity) = futures::try_join!(dictionary(session, table), session.identity())?;
    let language = if identity.language.is_empty() { "en" } else { &identity.language };
    let active = Query::from(Term::one_of("name", &dictionary.lineage)).and(Term::eq("inactive", "false"));
    let query = active.and(Term::one_of("language", [language, "en"]));
    let choices =
        read::rows(session, Select::new("sys_choice", query, ["element", "value", "label"]), MOST_ROWS).await?.rows;
    let column = |(name, row): (&String, &Row)| {
        let property =
            |property: &str| dictionary.overridden(name, property).map_or(row.value(property), |(value, _)| value);
        // The nearest table with choices replaces its parents' list.
        let of = |table: &String| {
            choices
                .iter()
                .filter(|choice| choice.value("element") == name && choice.value("name") == table)
                .collect::<Vec<_>>()
        };
        let own = dictionary.lineage.iter().map(of).find(|own| !own.is_empty());
        let own = own.filter(|_| row.value("choice") != SUGGESTION).unwrap_or_default();
        let choice = |row: &Row| Choice { value: row.value("value").into(), label: row.value("label").into() };
        let column = Column {
            label: row.label("column_label").into(),
            kind: Type::of(row.value("internal_type"), row.value("reference")),
            internal_type: row.value("internal_type").into(),
            reference_key: row.value("reference_key").into(),
            max_length: row.value("max_length").parse().unwrap_or(0),
            mandatory: property("mandatory") == "true",
            read_only: property("read_only") == "true",
            default: property("default_value").into(),
            choices: own.into_iter().map(choice).filter(|choice| !choice.value.is_empty()).collect(),
            ..Column::default()
        };
        (name.clone(), column.completed(table, name))
    };
    let mut columns: IndexMap<_, _> = dictionary.fields.iter().map(column).collect();
    columns.entry("sys_id".into()).or_default();
    columns.sort_keys();
    Ok(Schema { table: table.into(), source: Source::Instance, columns: columns.into() })
}
