//! The names of tables and records, checked on their way into a request.

use crate::error::{Code, Error, Result};
use crate::text::quoted;

/// Tables whose rows would let the reader act as somebody else.
pub const CREDENTIAL_TABLES: [&str; 7] = [
    "sys_user_session",
    "v_user_session",
    "sys_user_token",
    "oauth_credential",
    "oauth_requestor_profile",
    "sys_session_store",
    "token_verification",
];

/// Passes a table's name on its way into a URL.
pub fn table_name(name: &str) -> Result<&str> {
    if name.is_empty() || name.len() > 80 || !name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        return Err(Error::invalid(format!("{} is not a table's name, such as incident or sys_user.", quoted(name))));
    }
    if CREDENTIAL_TABLES.iter().any(|table| name.starts_with(table)) {
        return Err(Code::Disabled.error(format!("{name} holds sessions or tokens, which no tool reads or writes.")));
    }
    Ok(name)
}

pub fn is_sys_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
