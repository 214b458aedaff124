//! Recognising secrets that the schema does not mark, so that they stay out of results.

use serde_json::Value;

use crate::read::Row;
use crate::schema::{Column, Type};

pub const MASK: &str = "[masked]";

/// Whether a field, key or property of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 12] = [
        "password",
        "secret",
        "apikey",
        "privatekey",
        "passphrase",
        "accesstoken",
        "refreshtoken",
        "sessiontoken",
        "usertoken",
        "csrftoken",
        "gck",
        "sysparmck",
    ];
    // Compared from the end and without separators, since this runs for every field of every layout.
    let backwards = || name.bytes().rev().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase());
    ENDINGS.iter().any(|ending| backwards().take(ending.len()).eq(ending.bytes().rev()))
}

pub fn is_secret(field: &str, column: &Column) -> bool {
    column.kind == Type::Secret || (column.kind == Type::Text && is_secret_name(field))
}

/// A system property keeps its secret in an ordinary text field, `value`.
pub fn is_secret_property(row: &Row) -> bool {
    names_secret(row.value("type"), row.value("name"))
}

pub fn names_secret(kind: &str, name: &str) -> bool {
    let named = is_secret_name(name) || name.ends_with(".token");
    kind.starts_with("password") || (named && !matches!(kind, "boolean" | "integer"))
}

/// Masks the secrets in a record that is held as XML, as in an update set's payload.
pub fn mask_xml(xml: &str) -> String {
    let element = |name: &str| {
        xml.split_once(&format!("<{name}>")).and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default()
    };
    let property = names_secret(element("type"), element("name"));
    let (mut out, mut rest) = (String::with_capacity(xml.len()), xml);
    while let Some((before, after)) = rest.split_once('>') {
        out.extend([before, ">"]);
        rest = after;
        let name = before.rsplit('<').next().and_then(|tag| tag.split(' ').next()).filter(|_| !before.ends_with('/'));
        let secret =
            name.filter(|name| !name.starts_with('/') && (is_secret_name(name) || (property && *name == "value")));
        if let Some(end) = secret.and_then(|name| rest.find(&format!("</{name}>"))).filter(|end| *end > 0) {
            out.push_str(MASK);
            rest = &rest[end..];
        }
    }
    out + rest
}

/// Masks the secrets in any API's reply. `also` names further keys that hold them.
pub fn mask_json(value: &mut Value, also: &dyn Fn(&str) -> bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mask_json(item, also)),
        Value::String(text) if text.starts_with("<?xml") => *text = mask_xml(text),
        Value::Object(map) => {
            let text = |key: &str| {
                map.get(key).and_then(|value| value.as_str().or(value["value"].as_str())).unwrap_or_default()
            };
            let property = names_secret(text("type"), text("name"));
            for (key, value) in map {
                let holds_text = value.as_str().or(value["value"].as_str()).is_some_and(|text| !text.is_empty());
                if holds_text && (is_secret_name(key) || also(key) || (property && key == "value")) {
                    *value = MASK.into();
                }
                mask_json(value, also);
            }
        }
        _ => {}
    }
}
