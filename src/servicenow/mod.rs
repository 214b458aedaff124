//! All knowledge of ServiceNow's APIs and their traps.

pub mod aggregate;
pub mod attachments;
mod caches;
pub mod catalog;
pub mod change;
pub mod clock;
pub mod cmdb;
pub mod configuration;
pub mod dev;
mod empty;
mod gaps;
pub mod html;
mod identity;
pub mod jobs;
pub mod journal;
pub mod knowledge;
mod layout;
mod locate;
mod pages;
mod paging;
pub mod query;
pub mod reply;
pub mod rest;
mod row;
pub mod schema;
pub mod script;
pub mod secrets;
mod session;
mod site;
mod table;
pub mod transfer;
pub mod update_sets;
mod value;
pub mod variables;
mod when;
pub mod write;
mod writer;

use self::caches::Caches;
pub use self::gaps::Gaps;
pub use self::identity::{Identity, User};
pub use self::layout::{Continuation, Layout};
pub use self::locate::{Locator, Named};
pub use self::pages::{Form, FormField};
pub use self::paging::{Cursor, Position};
pub use self::row::{Cell, Row};
pub use self::session::{Client, Session};
pub use self::site::{Additions, Site};
pub use self::table::{IDS_PER_QUERY, Rows, Select, containing, escape};
pub use self::value::Stored;
pub use self::writer::{Writer, outcome_unknown};
use crate::error::{Code, Error, Result};
use crate::text::quoted;

/// Tables whose rows would let the reader act as somebody else.
const CREDENTIAL_TABLES: [&str; 7] = [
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
