//! Small helpers for the words in messages and results.

/// Compares as people do: in any case, and ignoring outer blanks.
pub fn same(a: &str, b: &str) -> bool {
    let (a, b) = (a.trim(), b.trim());
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

/// Up to `most` of the `known` names that look like `typed`, best first.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>, most: usize) -> Vec<&'a str> {
    let plain = |name: &str| -> String {
        name.chars().filter(|c| c.is_alphanumeric()).take(80).flat_map(char::to_lowercase).collect()
    };
    let typed = plain(typed);
    let score = |name: &str| {
        let name = plain(name);
        let inside = typed.len().min(name.len()) > 2 && (name.contains(&typed) || typed.contains(&name));
        strsim::normalized_damerau_levenshtein(&typed, &name) + if inside { 0.5 } else { 0.0 }
    };
    let mut scored: Vec<_> = known.into_iter().map(|name| (score(name), name)).filter(|(s, _)| *s >= 0.55).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(most).map(|(_, name)| name).collect()
}

/// ` Did you mean a or b?`, or nothing.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(typed, known, 3) {
        names if names.is_empty() => String::new(),
        names => format!(" Did you mean {}?", names.join(" or ")),
    }
}

/// The start of `text`, in at most `bytes` bytes.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The start of `text`, with an ellipsis where it was cut.
pub fn brief(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.into() } else { format!("{}…", head(text, bytes).trim_end()) }
}

/// A caller's text in quotes, short enough for a message.
pub fn quoted(text: &str) -> String {
    format!("'{}'", brief(text, 120))
}

/// Shows control characters, so that text cannot hide itself in a terminal or take it over.
pub fn visible(line: &str) -> String {
    let hides =
        |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    line.chars().fold(String::new(), |mut shown, c| {
        if hides(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
        shown
    })
}

/// The length of a value as compact JSON, without writing it.
pub fn json_len(value: &(impl JsonLen + ?Sized)) -> usize {
    value.json_len()
}

pub trait JsonLen {
    fn json_len(&self) -> usize;
}

impl JsonLen for str {
    fn json_len(&self) -> usize {
        // Most text needs no escape, which a test without branches finds out fastest.
        let escapes = self.bytes().fold(false, |found, byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\'));
        2 + if escapes { self.bytes().map(escaped_len).sum() } else { self.len() }
    }
}

impl JsonLen for crate::Object {
    fn json_len(&self) -> usize {
        1 + self.iter().map(|(key, item)| key.json_len() + item.json_len() + 2).sum::<usize>().max(1)
    }
}

impl JsonLen for serde_json::Value {
    fn json_len(&self) -> usize {
        match self {
            Self::String(text) => text.json_len(),
            Self::Array(items) => 1 + items.iter().map(|item| item.json_len() + 1).sum::<usize>().max(1),
            Self::Object(map) => map.json_len(),
            scalar => scalar.to_string().len(),
        }
    }
}

fn escaped_len(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 8 | 12 => 2,
        ..0x20 => 6,
        _ => 1,
    }
}

/// Reads a yes or a no in any of its usual spellings.
pub fn boolean(typed: &str) -> Option<bool> {
    let among = |words: [&str; 3]| words.iter().any(|word| same(word, typed));
    among(["true", "yes", "1"]).then_some(true).or(among(["false", "no", "0"]).then_some(false))
}

/// Lower case without accents, which is how an instance's database compares text.
pub fn fold(text: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let plain = text.nfkd().filter(|c| !unicode_normalization::char::is_combining_mark(*c));
    plain.flat_map(char::to_lowercase).collect::<String>().replace('ß', "ss")
}

/// The start of `text`, such that it takes at most `bytes` bytes as a JSON string.
pub fn json_head(text: &str, bytes: usize) -> &str {
    let mut used = 0;
    let over = |byte: u8| {
        used += escaped_len(byte);
        used > bytes
    };
    head(text, text.bytes().position(over).unwrap_or(text.len()))
}

/// An object without the entries that are empty.
pub fn lean(value: serde_json::Value) -> crate::Object {
    use serde_json::Value;
    let Value::Object(mut object) = value else { return crate::Object::new() };
    object.retain(|_, value| match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        _ => true,
    });
    object
}
