//! A user's roles and locale.

use jiff::tz::TimeZone;

use crate::{
    number::Locale,
    store::{Db, Row},
};

#[derive(Debug, Clone)]
pub struct User {
    pub id: String,
    pub user_name: String,
    pub name: String,
    pub roles: Vec<String>,
    pub zone: TimeZone,
    /// In `strftime` notation, like `time_format`.
    pub date_format: String,
    pub time_format: String,
    pub language: String,
    pub locale: &'static Locale,
}

impl User {
    /// The user with this sys_id or user name, if they may sign in.
    pub fn signed_in(db: &Db, key: &str) -> Option<Self> {
        let row = db.get("sys_user", key).cloned().or_else(|| db.first("sys_user", "user_name", key))?;
        (row.is("active") && !row.is("locked_out")).then(|| Self::from_row(db, &row))
    }

    /// The platform itself.
    pub fn system() -> Self {
        Self {
            id: "system".into(),
            user_name: "system".into(),
            name: "System".into(),
            roles: vec!["admin".into()],
            zone: TimeZone::UTC,
            date_format: "%Y-%m-%d".into(),
            time_format: "%H:%M:%S".into(),
            language: "en".into(),
            locale: Locale::of(""),
        }
    }

    pub fn from_row(db: &Db, row: &Row) -> Self {
        let setting = |field, property| match row.get(field) {
            "" => db.property(property),
            own => own.to_owned(),
        };
        let grants = db.find("sys_user_has_role", "user", row.id());
        let roles = grants.iter().filter_map(|grant| db.get("sys_user_role", grant.get("role")));
        Self {
            id: row.id().to_owned(),
            user_name: row.get("user_name").to_owned(),
            name: row.get("name").to_owned(),
            roles: roles.map(|role| role.get("name").to_owned()).collect(),
            zone: TimeZone::get(&setting("time_zone", "glide.sys.default.tz")).unwrap_or(TimeZone::UTC),
            date_format: strftime(&setting("date_format", "glide.sys.date_format")),
            time_format: strftime(&setting("time_format", "glide.sys.time_format")),
            language: setting("preferred_language", "glide.sys.language"),
            locale: Locale::of(row.get("country")),
        }
    }

    pub fn is_admin(&self) -> bool {
        self.roles.iter().any(|role| role == "admin")
    }

    pub fn has_role(&self, role: &str) -> bool {
        role == "public" || self.roles.iter().any(|held| held == role) || (role != "nobody" && self.is_admin())
    }
}

/// Translates the Java pattern in which an instance keeps a date or time format.
fn strftime(pattern: &str) -> String {
    let parts = [("a", "%p"), ("yyyy", "%Y"), ("dd", "%d"), ("MMM", "%b"), ("MM", "%m"), ("HH", "%H"), ("hh", "%I")];
    let parts = parts.into_iter().chain([("mm", "%M"), ("ss", "%S")]);
    parts.fold(pattern.to_owned(), |text, (java, c)| text.replace(java, c))
}
