//! The last guard on a result's size. Tools page their own lists; this catches whatever is still too large.

use serde_json::Value;
use servicenow::text::head;

use super::json_len;

/// Every host that we know takes a result of this size.
pub const MAX_RESULT_BYTES: usize = 50_000;
/// A string shorter than this is left whole, and its list is cut instead.
const SHORTEST_CUT: usize = 600;

/// Serialises `json`, first cutting its largest parts if it must. `incomplete` names each cut.
pub fn fit(json: &mut Value) -> String {
    let mut text = written(json);
    while text.len() >= MAX_RESULT_BYTES {
        let mut path = Vec::new();
        if !shrink(json, text.len() - MAX_RESULT_BYTES + 400, &mut path) {
            *json = serde_json::json!({"status": json["status"]});
            path = vec!["result".into()];
        }
        json["incomplete"][path.join(".")] =
            "cut to fit 50 KB; ask for fewer fields or records to read the rest".into();
        text = written(json);
    }
    text
}

/// Takes up to `excess` bytes, but at most half, from the largest part.
fn shrink(value: &mut Value, excess: usize, path: &mut Vec<String>) -> bool {
    let total = json_len(value);
    match value {
        Value::String(text) if text.len() > SHORTEST_CUT => {
            *text = format!("{}…[cut]", head(text, text.len() - excess.min(text.len() / 2)));
            true
        }
        Value::Object(map) => {
            let parts = map.iter_mut().filter(|(key, _)| !path.is_empty() || *key != "incomplete");
            parts.max_by_key(|(_, part)| json_len(&**part)).is_some_and(|(key, part)| {
                path.push(key.clone());
                shrink(part, excess, path)
            })
        }
        Value::Array(items) => match items.iter().position(|item| json_len(item) * 3 > total) {
            Some(large) => shrink(&mut items[large], excess, path),
            None if items.len() > 1 => {
                let share = excess.min(total / 2) * items.len() / total;
                items.truncate(items.len() - share.max(1));
                true
            }
            None => false,
        },
        _ => false,
    }
}

/// Faster than `to_string`, which goes through a formatter and starts with a small buffer.
fn written(json: &Value) -> String {
    let mut bytes = Vec::with_capacity(4_096);
    serde_json::to_writer(&mut bytes, json).ok();
    String::from_utf8(bytes).unwrap_or_default()
}
