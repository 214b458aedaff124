//! The names of tables, fields and records. Only a checked one can become part of a [`Route`](crate::upstream::Route).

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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TableName<'a>(&'a str);

/// A field's name, or a dot-walk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FieldName<'a>(&'a str);

/// Most are 32 hexadecimal digits, but a few stock records have words, such as `global` and `Default view`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SysId<'a>(&'a str);

impl<'a> TableName<'a> {
    pub fn as_str(self) -> &'a str {
        self.0
    }
}

impl<'a> FieldName<'a> {
    pub fn as_str(self) -> &'a str {
        self.0
    }
}

impl<'a> SysId<'a> {
    /// An empty or dotted one would turn a record's address into its table's, or another route's.
    pub fn new(text: &'a str) -> Result<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-. ".contains(&byte);
        if !text.starts_with(|c: char| c.is_ascii_alphanumeric()) || !text.bytes().all(is_plain) {
            return Err(Error::invalid(format!("{} is not a sys_id.", quoted(text))));
        }
        Ok(Self(text))
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }
}

pub fn table_name(name: &str) -> Result<TableName<'_>> {
    if name.is_empty() || name.len() > 80 || !name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        return Err(Error::invalid(format!("{} is not a table's name, such as incident or sys_user.", quoted(name))));
    }
    if CREDENTIAL_TABLES.iter().any(|table| name.starts_with(table)) {
        return Err(Code::Disabled.error(format!("{name} holds sessions or tokens, which no tool reads or writes.")));
    }
    Ok(TableName(name))
}

pub fn field_name(name: &str) -> Result<FieldName<'_>> {
    // Only a variable's name may have capitals.
    let is_variable = name.starts_with(crate::schema::variable::PREFIX);
    if name.is_empty() || !name.bytes().all(|byte| is_field_byte(byte) || (is_variable && byte.is_ascii_uppercase())) {
        return Err(Error::invalid(format!("{} is not a field's name.", quoted(name))));
    }
    Ok(FieldName(name))
}

pub(crate) fn is_field_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.')
}

/// Whether typed text has the usual form of a sys_id, and so is no name.
pub fn is_sys_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
