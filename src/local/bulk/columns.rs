//! From a spreadsheet's headers to a table's fields, and from its cells to values.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use servicenow::error::{Error, Result};
use servicenow::schema::{Column, Schema, Type};
use servicenow::text::{is_marked, quoted, suggestion};

const FORMULA_ERRORS: [&str; 8] = ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"];

/// How to read 03/04/2027.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dates {
    DayFirst,
    MonthFirst,
}

impl Dates {
    /// The order that some of these cells prove, as 25/04/2027 does, and that none contradicts.
    pub fn proven_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let is_day = |part: &str| part.parse().is_ok_and(|number: u16| number > 12);
        let mut proofs = cells.filter_map(|cell| match numeric_date(cell.trim())?.0 {
            [first, _, _] if is_day(first) => Some(Self::DayFirst),
            [_, second, _] => is_day(second).then_some(Self::MonthFirst),
        });
        proofs.next().filter(|first| proofs.all(|other| other == *first))
    }
}

/// What the user has said about the headers.
pub struct Mapping<'a> {
    pub schema: &'a Schema,
    /// The field for a header.
    pub renamed: &'a BTreeMap<String, String>,
    pub skipped: &'a [String],
}

/// Headers differ from names and labels in case, blanks and marks, as in `Serial-Number *`.
pub fn bare(header: &str) -> String {
    header.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl<'a> Mapping<'a> {
    pub fn field(&self, header: &str) -> Result<&'a str> {
        let wanted = bare(header);
        if let Some((_, field)) = self.renamed.iter().find(|(typed, _)| bare(typed) == wanted) {
            return Ok(self.schema.field(field)?.0);
        }
        let columns = || self.schema.columns.iter();
        let is_like = |(name, column): &(&String, &Column)| bare(name) == wanted || bare(&column.label) == wanted;
        let like: Vec<_> = columns().filter(is_like).map(|(name, _)| name.as_str()).collect();
        match like[..] {
            _ if let Some(name) = like.iter().find(|name| **name == header.trim()) => Ok(name),
            [name] => Ok(name),
            [] => {
                let nearest = suggestion(header, columns().map(|(name, _)| name.as_str()));
                Err(Error::invalid(format!("{} is no field of {}.{nearest}", quoted(header), self.schema.table)))
            }
            _ => Err(Error::invalid(format!("{} could be {}.", quoted(header), like.join(" or ")))),
        }
    }

    /// The field of each column, or `None` for one that is skipped or has no header.
    pub fn fields(&self, headers: &[String]) -> Result<Vec<Option<String>>> {
        let has = |typed: &&String| headers.iter().any(|header| bare(header) == bare(typed));
        if let Some(typed) = self.renamed.keys().chain(self.skipped).find(|typed| !has(typed)) {
            return Err(Error::invalid(format!("The file has no column {}.", quoted(typed))));
        }
        let (mut fields, mut problems) = (Vec::<Option<String>>::new(), Vec::new());
        for header in headers {
            let is_skipped = header.trim().is_empty() || self.skipped.iter().any(|typed| bare(typed) == bare(header));
            let field = if is_skipped { Ok(None) } else { self.field(header).map(|field| Some(field.to_owned())) };
            match &field {
                Ok(field @ Some(name)) if fields.contains(field) => problems.push(format!("Two columns are {name}.")),
                Ok(_) => {}
                Err(error) => problems.push(error.message.clone()),
            }
            fields.push(field.unwrap_or_default());
        }
        if problems.is_empty() {
            return Ok(fields);
        }
        let way = "Give a column's field with --map 'HEADER=field', or leave it out with --skip HEADER.";
        Err(Error::invalid(format!("{}\n{way}", problems.join("\n"))))
    }
}

/// What to write for a cell, unless a spreadsheet or an export has plainly damaged it.
pub fn value(cell: &str, column: &Column, dates: Option<Dates>) -> Result<String> {
    let text = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'));
    let refuse = |why: &str| Err(Error::invalid(format!("{} {why}.", quoted(text))));
    let is_shortened = text.contains("E+") && text.replace(',', ".").parse::<f64>().is_ok();
    match (&column.kind, numeric_date(text)) {
        _ if FORMULA_ERRORS.contains(&text) => refuse("is the error of a formula"),
        _ if is_marked(text) => refuse("is masked or cut, and would replace the real value"),
        _ if is_shortened => refuse("is a number that the spreadsheet has shortened. Format its column as text"),
        (Type::Source, _) if !text.is_empty() => Ok(cell.into()),
        (Type::Date | Type::DateTime, Some(([first, second, year], time))) => match dates {
            Some(Dates::DayFirst) => Ok(format!("{year}/{second}/{first} {time}").trim_end().into()),
            Some(Dates::MonthFirst) => Ok(format!("{year}/{first}/{second} {time}").trim_end().into()),
            None => refuse("needs --dates day-first or --dates month-first"),
        },
        _ => Ok(text.into()),
    }
}

/// The parts of `3.4.2027` or `03/04/2027 09:00`, and its time.
fn numeric_date(text: &str) -> Option<([&str; 3], &str)> {
    let (date, time) = text.split_once(' ').unwrap_or((text, ""));
    let parts: [&str; 3] = date.split(['/', '.', '-']).collect::<Vec<_>>().try_into().ok()?;
    let is_numeric = parts.iter().all(|part| part.parse::<u16>().is_ok());
    (is_numeric && parts[0].len() <= 2 && parts[2].len() == 4).then_some((parts, time))
}
