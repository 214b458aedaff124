//! Readable text from the HTML in articles and journals.
//!
//! Anyone who can comment can write HTML, and rendering takes kilobytes for each tag and time in the square of the
//! nesting. So a long document is rendered in pieces, and only up to a limit.

/// A piece ends at the first block after this many tags, and anywhere at twice as many.
const TAGS_PER_PIECE: usize = 1_000;
const MOST_PIECES: usize = 50;
const DEEPEST_INDENT: usize = 80;
const BLOCKS: [&str; 9] = ["p", "div", "h1", "h2", "h3", "h4", "table", "ul", "ol"];

/// Lists, tables and links keep their meaning. Lines are not wrapped.
pub fn to_text(html: &str) -> String {
    // Older records hold plain text in fields that became HTML later, and its line breaks matter.
    if !html.contains(['<', '&']) {
        return html.trim().into();
    }
    let (mut rest, mut in_table, mut texts) = (html, false, Vec::new());
    while !rest.is_empty() && texts.len() < MOST_PIECES {
        let (end, table_open) = end_of_piece(rest, in_table);
        // Outside a table, cells would run together.
        texts.push(render(&[if in_table { "<table>" } else { "" }, &rest[..end]].concat()));
        (rest, in_table) = (&rest[end..], table_open);
    }
    if !rest.is_empty() {
        texts.push(format!("(The rest has too much markup to show. Open the record.) {}", crate::text::CUT));
    }
    texts.join("\n\n")
}

/// Also says whether a table is open there.
fn end_of_piece(html: &str, in_table: bool) -> (usize, bool) {
    let mut tables = usize::from(in_table);
    for (count, (at, _)) in html.match_indices('<').enumerate() {
        let name = html[at + 1..].split(|c: char| c != '/' && !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        let starts_block = if tables > 0 { is("tr") } else { BLOCKS.into_iter().any(is) };
        if count >= TAGS_PER_PIECE * if starts_block { 1 } else { 2 } {
            return (at, tables > 0);
        }
        tables = (tables + usize::from(is("table"))).saturating_sub(is("/table").into());
    }
    (html.len(), false)
}

fn render(html: &str) -> String {
    let config =
        html2text::config::plain().link_footnotes(true).no_link_wrapping().raw_mode(true).allow_width_overflow();
    let text = config.string_from_read(html.as_bytes(), 100_000).unwrap_or_else(|_| html.into());
    let lines = text.lines().map(|line| {
        let indent = line.len() - line.trim_start_matches([' ', '>']).len();
        line[indent.saturating_sub(DEEPEST_INDENT)..].trim_end()
    });
    lines.collect::<Vec<_>>().join("\n").trim().into()
}

/// Whether two documents have the same words and the same elements with the same attributes. The instance tidies HTML
/// as it stores it: it closes and adds structural tags, and respells quotes, entities and blanks.
pub fn is_same_when_tidied(a: &str, b: &str) -> bool {
    essence(a) == essence(b)
}

fn essence(html: &str) -> Vec<String> {
    const STRUCTURAL: [&[u8]; 5] = [b"html", b"head", b"body", b"tbody", b"p"];
    let mut parts = Vec::new();
    for token in html5gum::Tokenizer::new(html).flatten() {
        match token {
            html5gum::Token::String(text) => {
                parts.extend(String::from_utf8_lossy(&text).split_whitespace().map(String::from));
            }
            html5gum::Token::StartTag(tag) if !(STRUCTURAL.contains(&&tag.name[..]) && tag.attributes.is_empty()) => {
                parts.push(format!("<{}", String::from_utf8_lossy(&tag.name)));
                for (name, value) in &tag.attributes {
                    let value = String::from_utf8_lossy(value).replace(' ', "");
                    parts.push(format!("{}={}", String::from_utf8_lossy(name), value.trim_end_matches(';')));
                }
            }
            _ => {}
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::to_text;

    #[test]
    fn a_long_document_keeps_every_word_apart_and_in_order() {
        let words: Vec<_> = (0..3_000).map(|number| format!("w{number}")).collect();
        let each = |shape: &str| words.iter().map(|word| shape.replace('#', word)).collect::<String>();
        for html in
            [each("<p><b>#</b></p>"), each("<li>#</li>"), format!("<TABLE>{}</TABLE>", each("<tr><td><p>#</p><td>-"))]
        {
            let text = to_text(&html);
            let found: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
            assert_eq!(found, words);
        }
    }

    #[test]
    fn endless_nesting_gives_a_bounded_text_that_says_it_is_cut() {
        let text =
            to_text(&"<blockquote>a<br><br><br><br><br><br><br><br><br><br><br><br><br><br><br>".repeat(100_000));
        assert!(text.len() < 10 << 20 && text.ends_with("open the record]"), "{}", text.len());
    }
}
