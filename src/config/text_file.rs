//! Text as people's editors and shells save it.

use std::io;

/// UTF-8, or UTF-16 with its byte order mark, as PowerShell writes it.
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}
