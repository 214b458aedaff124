//! Tables, and their fields with choices.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use servicenow::error::{Code, Error, Result};
use servicenow::query::{Query, Term};
use servicenow::read::{self, Row, Select};
use servicenow::schema;
use servicenow::session::Session;
use servicenow::text::{quoted, same};

use super::family::{Family, Member};
use super::{application, slug};
use crate::present::lean;
use crate::update_sets::destination::Destinations;
use crate::{Context, Plan};

const TABLES: &str = "sys_db_object";
const FIELDS: &str = "sys_dictionary";
const CHOICES: &str = "sys_choice";
const MOST_CHOICES: usize = 200;
/// What people call the types whose own names are less plain.
const TYPE_WORDS: [(&str, &str); 11] = [
    ("text", "string"),
    ("choice", "string"),
    ("true/false", "boolean"),
    ("number", "integer"),
    ("date", "glide_date"),
    ("datetime", "glide_date_time"),
    ("date/time", "glide_date_time"),
    ("time", "glide_time"),
    ("duration", "glide_duration"),
    ("list", "glide_list"),
    ("journal", "journal_input"),
];

/// The name with the prefix that the instance demands, which it would otherwise add by itself.
fn prefixed(prefix: &str, name: Option<&str>, label: &str) -> Result<String> {
    let name = name.map_or_else(|| slug(label), |name| name.trim().to_lowercase());
    if name.is_empty() || name != slug(&name) {
        return Err(Error::invalid(format!("{} is not a name. Give name, in letters, digits and _.", quoted(&name))));
    }
    if name.starts_with(prefix) {
        return Ok(name);
    }
    if name.starts_with("x_") || name.starts_with("u_") {
        return Err(Error::invalid(format!("In this scope a name starts with {prefix}. Give the scope of {name}.")));
    }
    Ok(format!("{prefix}{name}"))
}

fn prefix_of(application: &Row) -> String {
    match application.value("scope") {
        "global" => "u_".into(),
        scope => format!("{scope}_"),
    }
}

async fn table_row(session: &Session, name: &str) -> Result<Option<Row>> {
    let select = Select::new(TABLES, Term::eq("name", name), ["label", "super_class", "is_extendable", "sys_scope"]);
    Ok(read::rows(session, select, 1).await?.rows.pop())
}

async fn known_table(session: &Session, typed: &str) -> Result<Row> {
    let name = schema::table_named(session, typed).await?;
    table_row(session, &name).await?.ok_or_else(|| Code::Acl.error("The dictionary is closed to this user."))
}

#[derive(Deserialize, JsonSchema)]
pub struct TableArgs {
    label: String,
    /// Default: from the label
    name: Option<String>,
    /// A parent table, such as task
    extends: Option<String>,
    /// The application. Default: the current one
    scope: Option<String>,
}

pub async fn create_table(cx: Context, args: TableArgs) -> Result<Plan> {
    let destinations = Destinations::new(&cx);
    let parent = async {
        let Some(typed) = &args.extends else { return Ok(None) };
        known_table(&cx, typed).await.map(Some).map_err(|error| error.about("extends"))
    };
    let (application, parent) =
        futures::try_join!(application(&destinations, args.scope.as_deref(), &[TABLES]), parent)?;
    if let Some(closed) = parent.as_ref().filter(|parent| parent.value("is_extendable") == "false") {
        return Err(Error::invalid(format!("{} is not extensible.", closed.value("name"))));
    }
    let (label, parent_id) = (args.label.trim(), parent.as_ref().map_or("", Row::sys_id));
    let name = prefixed(&prefix_of(&application), args.name.as_deref(), label)?;
    let existing = table_row(&cx, &name).await?;
    let differs = |row: &Row| !same(row.value("label"), label) || row.value("super_class") != parent_id;
    if existing.as_ref().is_some_and(differs) {
        return Err(Code::Conflict.error(format!("{name} exists already, with another label or parent.")));
    }
    let shown = lean(json!({"table": name, "label": label, "extends": parent.as_ref().map(|row| row.value("name"))}));
    let values = vec![("name", name), ("label", label.into()), ("super_class", parent_id.into())];
    Family { existing, ..Family::new(TABLES, application.sys_id(), values, shown) }.plan(&destinations).await
}

#[derive(Deserialize, JsonSchema)]
pub struct FieldArgs {
    table: String,
    label: String,
    /// Default: from the label
    name: Option<String>,
    /// Such as integer, boolean, date or datetime. Default: string
    r#type: Option<String>,
    /// The table that it points to
    reference: Option<String>,
    /// Labels, or value=Label, in order
    choices: Option<Vec<String>>,
    #[schemars(range(min = 1))]
    max_length: Option<u32>,
    mandatory: Option<bool>,
    default: Option<String>,
    /// The application. Default: the table's, or for a global table the current one
    scope: Option<String>,
}

pub async fn create_field(cx: Context, args: FieldArgs) -> Result<Plan> {
    let destinations = Destinations::new(&cx);
    let (owner, _) = futures::join!(known_table(&cx, &args.table), destinations.current_application());
    let owner = owner?;
    let table = owner.value("name");
    let own_scope = Some(owner.value("sys_scope")).filter(|scope| !matches!(*scope, "" | "global"));
    let reference = async {
        let Some(typed) = &args.reference else { return Ok(String::new()) };
        schema::table_named(&cx, typed).await.map_err(|error| error.about("reference"))
    };
    let (application, reference) = futures::try_join!(
        application(&destinations, args.scope.as_deref().or(own_scope), &[FIELDS, CHOICES]),
        reference
    )?;
    let is_own_table = own_scope == Some(application.sys_id()) && application.value("scope") != "global";
    let prefix = if is_own_table { String::new() } else { prefix_of(&application) };
    let name = prefixed(&prefix, args.name.as_deref(), &args.label)?;
    let kind = field_type(args.r#type.as_deref(), &reference)?;
    let choices = choices(args.choices.as_deref().unwrap_or_default(), &kind)?;
    let default = default_value(args.default.as_deref(), &choices)?;

    let of_field = || Query::from(Term::eq("name", table)).and(Term::eq("element", &name));
    let (mut entry, present, schema) = futures::try_join!(
        read::rows(&cx, Select::new(FIELDS, of_field(), ["internal_type", "reference", "choice"]), 1),
        read::rows(&cx, Select::new(CHOICES, of_field(), ["value", "sequence"]), 10 * MOST_CHOICES),
        schema::of(&cx, table),
    )?;
    let existing = entry.rows.pop();
    let conflict = |why: &str| Err(Code::Conflict.error(format!("{table} has a field {name} already, {why}.")));
    match &existing {
        None if schema.has(&name) => return conflict("which it inherits"),
        Some(row) if args.r#type.is_some() && row.value("internal_type") != kind => return conflict("of another type"),
        Some(row) if row.value("reference") != reference => return conflict("which points elsewhere"),
        Some(row) if !choices.is_empty() && matches!(row.value("choice"), "" | "0") => {
            return conflict("without choices");
        }
        _ => {}
    }

    let shown = lean(json!({
        "table": table, "field": name, "label": args.label.trim(), "type": kind, "reference": reference,
        "max_length": args.max_length, "mandatory": args.mandatory, "default": default,
    }));
    let last = present.rows.iter().filter_map(|row| row.value("sequence").parse::<usize>().ok()).max().unwrap_or(0);
    let missing = choices.iter().filter(|(value, _)| present.rows.iter().all(|row| row.value("value") != value));
    let member = |((value, label), place): (&(String, String), usize)| Member {
        label: format!("choice {label} ({value})"),
        table: CHOICES,
        values: vec![
            ("name", table.into()),
            ("element", name.clone()),
            ("value", value.clone()),
            ("label", label.clone()),
            ("sequence", (last + 10 * place).to_string()),
        ],
        link: None,
    };
    let members = missing.zip(1..).map(member).collect();
    let longest_choice = choices.iter().map(|(value, _)| value.chars().count() as u32).max().filter(|most| *most > 40);
    let values = vec![
        ("name", table.into()),
        ("element", name.clone()),
        ("column_label", args.label.trim().into()),
        ("internal_type", kind),
        ("reference", reference),
        ("max_length", args.max_length.or(longest_choice).map(|length| length.to_string()).unwrap_or_default()),
        ("mandatory", args.mandatory.map(|is| is.to_string()).unwrap_or_default()),
        ("default_value", default),
        // The dictionary's code for a drop-down list that also offers "None".
        ("choice", if choices.is_empty() { "" } else { "1" }.into()),
    ];
    Family { existing, members, ..Family::new(FIELDS, application.sys_id(), values, shown) }.plan(&destinations).await
}

fn field_type(typed: Option<&str>, reference: &str) -> Result<String> {
    let typed = typed.unwrap_or(if reference.is_empty() { "string" } else { "reference" }).trim().to_lowercase();
    let kind = TYPE_WORDS.iter().find(|(word, _)| *word == typed).map_or(typed.as_str(), |(_, kind)| kind);
    match (kind, reference) {
        ("reference", "") => Err(Error::invalid("Give reference: the table that the field points to.")),
        ("reference" | "glide_list", _) | (_, "") => Ok(kind.into()),
        _ => Err(Error::invalid(format!("A field of the type {kind} points to no table. Leave out reference."))),
    }
}

/// Each choice's value and label.
fn choices(typed: &[String], kind: &str) -> Result<Vec<(String, String)>> {
    if typed.len() > MOST_CHOICES {
        return Err(Code::TooLarge.error(format!("Give at most {MOST_CHOICES} choices in one call.")));
    }
    let mut choices: Vec<(String, String)> = Vec::new();
    for choice in typed {
        let (value, label) = match choice.split_once('=') {
            Some((value, label)) => (value.trim().to_owned(), label.trim()),
            None => (slug(choice), choice.trim()),
        };
        let fault = match () {
            () if value.is_empty() || label.is_empty() => "needs a value and a label, as in on_loan=On loan",
            () if kind == "integer" && value.parse::<i32>().is_err() => "needs a number as its value, as in 1=Open",
            () if choices.iter().any(|(other, _)| *other == value) => "has the same value as another",
            () => {
                choices.push((value, label.into()));
                continue;
            }
        };
        return Err(Error::invalid(format!("The choice {} {fault}.", quoted(choice))));
    }
    Ok(choices)
}

fn default_value(typed: Option<&str>, choices: &[(String, String)]) -> Result<String> {
    let typed = typed.unwrap_or_default().trim();
    if typed.is_empty() || choices.is_empty() || typed.starts_with("javascript:") {
        return Ok(typed.into());
    }
    let choice = choices.iter().find(|(value, label)| same(value, typed) || same(label, typed));
    let unknown = || Error::invalid(format!("The default {} is none of the choices.", quoted(typed)));
    choice.map(|(value, _)| value.clone()).ok_or_else(unknown)
}
