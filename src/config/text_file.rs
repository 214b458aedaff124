//! Text as people's editors and shells save it.

use std::io;

/// UTF-8, or UTF-16 with its byte order mark, as PowerShell writes it.
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

/// A secret that is a file's whole content, without the line end that editors add.
pub fn read_secret(path: &str) -> io::Result<String> {
    match decode_text(&std::fs::read(path)?)?.trim() {
        "" => Err(io::Error::other("it is empty")),
        secret => Ok(secret.into()),
    }
}
