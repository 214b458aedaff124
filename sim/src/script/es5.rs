//! Finds syntax that the embedded engine would take and an instance's ES5 engine would not.

/// The line of the first such construct, and the construct.
pub fn first_offence(source: &str) -> Option<(usize, &str)> {
    let (mut rest, mut previous) = (source, "");
    while let Some(first) = rest.chars().next() {
        let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let through = |end: &str| rest[2..].find(end).map_or(rest.len(), |at| at + 2 + end.len());
        // After a value a slash divides, and anywhere else it starts a regular expression.
        let after_value = previous != "return" && previous.ends_with(|c| in_word(c) || ")]'\"".contains(c));
        let length = match first {
            _ if rest.starts_with("//") => through("\n"),
            _ if rest.starts_with("/*") => through("*/"),
            '"' | '\'' => literal(rest, first),
            '/' if !after_value => literal(rest, first),
            _ if in_word(first) => rest.find(|c| !in_word(c)).unwrap_or(rest.len()),
            _ => ["=>", "...", "??", "?."]
                .iter()
                .find(|sign| rest.starts_with(**sign))
                .map_or(first.len_utf8(), |sign| sign.len()),
        };
        let (token, after) = rest.split_at(length);
        let is_name = previous == "." || after.trim_start().starts_with(':');
        let offends = match token {
            "`" | "=>" | "..." | "??" => true,
            "?." => !after.starts_with(|c: char| c.is_ascii_digit()),
            "let" | "const" | "class" => !is_name,
            "of" => after_value && previous != "var",
            _ => false,
        };
        if offends {
            return Some((source[..source.len() - rest.len()].matches('\n').count() + 1, token));
        }
        if !first.is_whitespace() && !token.starts_with("//") && !token.starts_with("/*") {
            previous = token;
        }
        rest = after;
    }
    None
}

/// The length of the string or regular expression that `text` starts with.
fn literal(text: &str, quote: char) -> usize {
    let (mut escaped, mut in_class) = (false, false);
    for (at, character) in text.char_indices().skip(1) {
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '[' | ']' if quote == '/' => in_class = character == '[',
            _ if (character == quote && !in_class) || character == '\n' => return at + 1,
            _ => {}
        }
    }
    text.len()
}
