//! Readable text from the HTML in articles and journals.

/// Lists, tables and links keep their meaning. Lines are not wrapped.
pub fn to_text(html: &str) -> String {
    // Older records hold plain text in fields that became HTML later, and its line breaks matter.
    if !html.contains(['<', '&']) {
        return html.trim().into();
    }
    let config =
        html2text::config::plain().link_footnotes(true).no_link_wrapping().raw_mode(true).allow_width_overflow();
    let text = config.string_from_read(html.as_bytes(), 100_000).unwrap_or_else(|_| html.into());
    text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim().into()
}
