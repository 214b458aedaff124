//! Any result as text for people: lists as tables, and the rest as indented lines.

use std::io::Write;

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use indexmap::IndexSet;
use serde_json::Value;

use crate::Object;
use crate::present::visible;

/// A column whose cells are no wider is never wrapped, so that numbers, ids and times can be copied.
const UNBROKEN: u16 = 32;

/// The width of stdout, if it is a terminal.
pub fn width() -> Option<u16> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns)
}

pub fn print(result: &Value, as_json: bool) -> std::io::Result<()> {
    write(&if as_json { format!("{result}\n") } else { text(result, width()) })
}

/// A reader that has all it wants, as with `| head`, does not change how the command ends.
pub fn write(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// `width` is the terminal's, if there is one.
pub fn text(result: &Value, width: Option<u16>) -> String {
    let mut page = Page { text: String::new(), width };
    match result {
        Value::Object(fields) => page.fields(fields, 0),
        other => page.line(0, &cell(other)),
    }
    page.text
}

struct Page {
    text: String,
    width: Option<u16>,
}

impl Page {
    fn line(&mut self, indent: usize, line: &str) {
        self.text.extend([&" ".repeat(indent), line.trim_end(), "\n"]);
    }

    fn fields(&mut self, fields: &Object, indent: usize) {
        let inline = |value: &Value| !value.is_object() && rows(value).is_none() && !cell(value).contains('\n');
        let widest = fields.iter().filter(|(_, value)| inline(value)).map(|(key, _)| key.chars().count()).max();
        for (key, value) in fields {
            let label = format!("{}:", visible(key));
            match (key.as_str(), value, rows(value)) {
                ("has_more", Value::Bool(false), _) => {}
                ("records", _, Some(rows)) if indent == 0 => self.list(&rows, 0),
                _ if inline(value) => {
                    self.line(indent, &format!("{label:<0$} {1}", widest.unwrap_or(0) + 1, cell(value)))
                }
                (_, _, rows) => {
                    self.line(indent, &label);
                    match (value, rows) {
                        (_, Some(rows)) => self.list(&rows, indent + 2),
                        (Value::Object(inner), _) => self.fields(inner, indent + 2),
                        // The bar keeps a ticket's text from passing for a field of the result.
                        _ => cell(value).lines().for_each(|line| self.line(indent + 2, &format!("| {line}"))),
                    }
                }
            }
        }
    }

    fn list(&mut self, records: &[&Object], indent: usize) {
        let nested = records.iter().flat_map(|record| record.values()).any(|value| rows(value).is_some());
        match self.table(records, indent).filter(|_| !nested) {
            Some(table) => table.lines().for_each(|line| self.line(indent, line.strip_prefix(' ').unwrap_or(&line))),
            None => records.iter().for_each(|record| {
                self.fields(record, indent);
                self.line(0, "");
            }),
        }
    }

    /// `None` where there are too many columns for the terminal.
    fn table(&self, records: &[&Object], indent: usize) -> Option<Table> {
        let columns: IndexSet<_> = records.iter().flat_map(|record| record.keys()).collect();
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(columns.iter().map(|name| visible(name).to_uppercase()));
        for record in records {
            table.add_row(columns.iter().map(|name| record.get(*name).map(cell).unwrap_or_default()));
        }
        let Some(room) = self.width.map(|width| width.saturating_sub(indent as u16)) else {
            return Some(table);
        };
        let widths = table.column_max_content_widths();
        let least =
            widths.iter().map(|width| usize::from(2 + if *width <= UNBROKEN { *width } else { 20 })).sum::<usize>();
        for (column, _) in table.column_iter_mut().zip(widths).filter(|(_, width)| *width <= UNBROKEN) {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(room);
        (least <= room.into()).then_some(table)
    }
}

fn rows(value: &Value) -> Option<Vec<&Object>> {
    value.as_array().filter(|items| !items.is_empty())?.iter().map(Value::as_object).collect()
}

/// A value as text that is safe to print. Only its line breaks are kept.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.lines().map(visible).collect::<Vec<_>>().join("\n"),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => {
            let cells: Vec<_> = items.iter().map(cell).collect();
            cells.join(if cells.iter().any(|cell| cell.len() > 40) { "\n" } else { ", " })
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("{}: {}", visible(key), cell(value)))
            .collect::<Vec<_>>()
            .join("; "),
        other => other.to_string(),
    }
}
