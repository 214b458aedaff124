//! What a site adds to each kind of ticket, as its operator describes it in a file.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::error::Result;
use crate::names::table_name;
use crate::text::quoted;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Site(pub IndexMap<String, Additions>);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Additions {
    /// In lists and single records.
    pub show: Vec<String>,
    /// For a new ticket.
    pub require: Vec<String>,
    /// For a new ticket, where the caller gives none.
    pub defaults: IndexMap<String, toml::Value>,
}

impl Additions {
    pub fn default_values(&self) -> impl Iterator<Item = (&str, String)> {
        self.defaults
            .iter()
            .map(|(field, value)| (field.as_str(), value.as_str().map_or_else(|| value.to_string(), String::from)))
    }

    pub fn fields(&self) -> impl Iterator<Item = &String> {
        self.show.iter().chain(&self.require).chain(self.defaults.keys())
    }
}

impl std::str::FromStr for Site {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let site: Self = toml::from_str(text).map_err(|error| error.to_string().trim().to_owned())?;
        for (table, additions) in &site.0 {
            table_name(table).map_err(|error| error.message)?;
            check_table(table)?;
            if let Some(wrong) =
                additions.fields().find(|field| field.contains('.') || crate::names::field_name(field).is_err())
            {
                return Err(format!("{} in [{table}] is not a field's name, such as u_business_unit", quoted(wrong)));
            }
            if let Some((field, _)) = additions.defaults.iter().find(|(_, value)| value.is_array() || value.is_table())
            {
                return Err(format!("the default of {field} in [{table}] must be a single value"));
            }
        }
        Ok(site)
    }
}

/// No instance can be asked at start, so this refuses the names that no table is likely to have.
fn check_table(table: &str) -> Result<(), String> {
    const TICKETS: [&str; 9] = [
        "incident",
        "problem",
        "change_request",
        "change_task",
        "sc_request",
        "sc_req_item",
        "sc_task",
        "incident_task",
        "problem_task",
    ];
    let is_own = table.starts_with("u_") || table.starts_with("x_");
    if is_own || TICKETS.contains(&table) || super::standard::is_standard(table) {
        return Ok(());
    }
    let is_near =
        |known: &&&str| strsim::damerau_levenshtein(known, table) <= 2 || known.split('_').any(|word| word == table);
    match TICKETS.iter().find(is_near) {
        Some(nearest) => Err(format!("[{table}] is not a table. Did you mean [{nearest}]?")),
        None if table.contains('_') || table == "interaction" => Ok(()),
        None => Err(format!("[{table}] is not a table's name, such as incident or u_complaint")),
    }
}

impl Site {
    pub fn shown(&self, table: &str) -> &[String] {
        self.0.get(table).map_or(&[], |additions| &additions.show)
    }

    /// Sentences for the description of a tool that reads or creates the records of these tables.
    pub fn describe(&self, tables: &[&str], creates: bool) -> String {
        let mut text = String::new();
        for (table, additions) in self.0.iter().filter(|(table, _)| tables.contains(&table.as_str())) {
            let defaults = additions.default_values().map(|(field, value)| format!("{field}={value}")).collect();
            let parts = match creates {
                true => vec![("needs, in values,", additions.require.clone()), ("defaults to", defaults)],
                false => vec![("also shows", additions.show.clone())],
            };
            for (words, fields) in parts.into_iter().filter(|(_, fields)| !fields.is_empty()) {
                text += &format!(" Here {table} {words} {}.", fields.join(", "));
            }
        }
        text
    }
}
