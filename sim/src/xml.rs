//! Records as the XML that update sets carry.

use crate::store::Row;

/// Safe in XML and HTML, as text or in a quoted attribute.
pub fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\r', "&#13;")];
    entities.into_iter().fold(text.to_owned(), |text, (character, entity)| text.replace(character, entity))
}

/// `action` is `INSERT_OR_UPDATE` or `DELETE`.
pub fn payload(row: &Row, action: &str) -> String {
    let mut fields: Vec<_> = row.fields().collect();
    fields.sort_unstable();
    let element = |(name, value): (&str, &str)| match value {
        "" => format!("<{name}/>"),
        _ if name.contains("script") && value.contains('\n') && !value.contains("]]>") && !value.contains('\r') => {
            format!("<{name}><![CDATA[{value}]]></{name}>")
        }
        _ => format!("<{name}>{}</{name}>", escape(value)),
    };
    let (table, fields) = (row.class(), fields.into_iter().map(element).collect::<String>());
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?><record_update table="{table}"><{table} action="{action}">{fields}</{table}></record_update>"#
    )
}
