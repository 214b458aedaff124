//! Finding the one record that a caller means by a number, a name, a sys_id or a pasted link.

use serde_json::Value;

use super::locator::{Locator, locator};
use super::table::rows;
use super::{Row, Rows, Select};
use crate::error::{Code, Error, Result};
use crate::mask;
use crate::query::{Query, Term};
use crate::schema::{self, Column, standard};
use crate::session::Session;
use crate::text::{head, quoted, same};

const MOST_CANDIDATES: usize = 10;
/// Wide enough to see past namesakes that the user cannot open.
const WINDOW: usize = 50;
/// Their records go by `name`, which saves asking for the schema.
const NAMED_TABLES: [&str; 6] = [
    "sys_atf_test",
    "sys_atf_test_suite",
    "sys_remote_update_set",
    "sys_security_operation",
    "sys_update_set",
    "sys_user_role",
];

/// A record that a name was resolved to.
#[derive(Debug, Clone)]
pub struct Named {
    pub sys_id: String,
    pub label: String,
}

/// The records that a name may mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Among {
    All,
    /// For a write: nobody who has left gets a ticket. A sys_id is still taken at its word.
    Active,
}

/// How the records of a table are named and told apart.
struct Naming {
    /// The first is the one that is displayed.
    keys: Vec<String>,
    details: &'static [&'static str],
}

/// The one record of `table` that `typed` names, with these fields. Several or none is an error with candidates.
pub async fn find(session: &Session, table: &str, typed: &str, fields: &[String]) -> Result<Row> {
    find_by(session, table, "", typed, fields, Among::All).await
}

/// Resolves a value for a reference `column` that points to `table`.
pub async fn find_named(session: &Session, table: &str, column: &Column, typed: &str, among: Among) -> Result<Named> {
    if table == "sys_user" && same(typed, "me") {
        let identity = session.identity().await?;
        return identity.me().map(|me| Named { sys_id: me.sys_id.clone(), label: me.name.clone() });
    }
    Ok(find_labelled(session, table, &column.display_field, typed, among).await?.0)
}

/// Like [`find_named`], with the row that was read.
pub(crate) async fn find_labelled(
    session: &Session,
    table: &str,
    display_field: &str,
    typed: &str,
    among: Among,
) -> Result<(Named, Row)> {
    let naming = naming(session, table, display_field, typed).await?;
    let row = Box::pin(find_by(session, table, display_field, typed, &["active".into()], among)).await?;
    let label = naming.keys.first().map(|key| row.label(key)).filter(|label| !label.is_empty());
    Ok((Named { sys_id: row.sys_id().into(), label: label.unwrap_or(row.sys_id()).into() }, row))
}

async fn find_by(
    session: &Session,
    table: &str,
    display_field: &str,
    typed: &str,
    fields: &[String],
    among: Among,
) -> Result<Row> {
    let locator = match table {
        "sys_user" if same(typed, "me") => Locator::SysId(session.identity().await?.me()?.sys_id.clone()),
        // Global is the one application whose sys_id is a word.
        "sys_scope" if same(typed, "global") => Locator::SysId("global".into()),
        _ => locator(session, typed)?,
    };
    let naming = naming(session, table, display_field, typed).await?;
    let query = match &locator {
        Locator::SysId(id) => Term::eq("sys_id", id).into(),
        Locator::Name(_) if naming.keys.is_empty() => {
            return Err(Error::invalid(format!("Records of {table} have no name or number. Give a sys_id.")));
        }
        Locator::Name(_) => Query::default().and_any(naming.keys.iter().map(|key| locator.term(key))),
    };
    let select = Select::new(table, query, fields).also(&naming.keys).also(naming.details.iter().copied());
    let mut found = rows(session, select.clone(), WINDOW).await?;
    if table == "sys_user" && found.rows.is_empty() && !found.capped && typed.trim().chars().all(char::is_alphabetic) {
        found = Box::pin(by_first_name(session, select, typed)).await?;
    }
    // A number that exists just as it was typed is not taken for one with more zeros.
    if found.rows.iter().any(|row| same(row.value("number"), typed)) {
        found.rows.retain(|row| same(row.value("number"), typed));
    }
    if found.rows.len() <= 1 && found.capped {
        return Err(Code::QueryIgnored.error(format!(
            "The instance counts many {} for {}, nearly all hidden from you, so it may have ignored the search. Try \
             again, or give the sys_id.",
            plural(table),
            quoted(typed)
        )));
    }
    // A ticket is inactive once it is closed, and others may still point to it.
    if among == Among::Active && matches!(locator, Locator::Name(_)) && naming.keys != ["number"] {
        let is_active = |row: &Row| row.value("active") != "false";
        if !found.rows.is_empty() && !found.rows.iter().any(is_active) {
            let why = format!(
                "{} is no longer active. Name another, or give the sys_id if it is really meant.",
                quoted(typed)
            );
            return Err(Error::invalid(why).with("candidates", naming.candidates(&found.rows)));
        }
        found.rows.retain(is_active);
    }
    if found.rows.len() > 1 {
        let why =
            format!("Several {} match {}. Ask which is meant, and give its sys_id.", plural(table), quoted(typed));
        return Err(Code::MultipleMatches.error(why).with("candidates", naming.candidates(&found.rows)));
    }
    match found.rows.pop() {
        Some(row) => Ok(row),
        None => Err(Box::pin(not_found(session, table, &naming, &locator)).await),
    }
}

async fn by_first_name(session: &Session, select: Select, name: &str) -> Result<Rows> {
    if ["name", "first_name"].iter().any(|field| session.site().masks.names(field)) {
        return Ok(Rows::default());
    }
    let query = Query::from(Term::eq("first_name", name)).and(Term::eq("active", "true"));
    match rows(session, Select { query, ..select }, WINDOW).await {
        Err(error) if matches!(error.code, Code::Acl | Code::QueryIgnored) => Ok(Rows::default()),
        Ok(found) if found.rows.len() == 1 => {
            session.note(format!("{} was taken for {}.", quoted(name), found.rows[0].value("name")));
            Ok(found)
        }
        found => found,
    }
}

/// A look-up by a masked field would tell whose it is.
async fn naming(session: &Session, table: &str, display_field: &str, typed: &str) -> Result<Naming> {
    let Naming { keys, details } = usual_naming(session, table, display_field, typed).await?;
    Ok(Naming { keys: mask::unmasked_among(session, table, keys).await?, details })
}

async fn usual_naming(session: &Session, table: &str, display_field: &str, typed: &str) -> Result<Naming> {
    let naming = |keys: &[&str], details| Naming { keys: keys.iter().map(|key| (*key).into()).collect(), details };
    Ok(match table {
        "sys_user" if typed.contains('@') => {
            naming(&["name", "user_name", "email"], &["title", "department", "active"])
        }
        "sys_user" => naming(&["name", "user_name"], &["email", "title", "department", "active"]),
        "sys_user_group" => naming(&["name"], &["active"]),
        "sys_scope" => naming(&["name", "scope"], &[]),
        ci if ci.starts_with("cmdb_ci") && ci != "cmdb_ci_outage" => {
            let keys: &[&str] = if typed.contains('.') { &["name", "fqdn", "ip_address"] } else { &["name"] };
            naming(keys, &["sys_class_name", "environment", "operational_status"])
        }
        _ if standard(table).has("number") => naming(&["number"], &["short_description", "sys_class_name"]),
        _ if !display_field.is_empty() => naming(&[display_field], &[]),
        _ if NAMED_TABLES.contains(&table) => naming(&["name"], &[]),
        _ => {
            let schema = schema::of(session, table).await?;
            let key = ["number", "name", "u_name", "title", "label"].into_iter().find(|key| schema.has(key));
            naming(key.as_slice(), &[])
        }
    })
}

/// Says that nothing matches, and offers what comes close.
async fn not_found(session: &Session, table: &str, naming: &Naming, locator: &Locator) -> Error {
    let (Locator::SysId(typed) | Locator::Name(typed)) = locator;
    let missing = format!("{} is missing from {}, or not visible to you.", quoted(typed), plural(table));
    let select = match (locator, naming.keys.first()) {
        _ if standard(table).has("opened_at") => Select::new("task", locator.near_numbers(), ["number"]),
        (Locator::Name(_), Some(key)) if key == "number" => Select::new(table, locator.near_numbers(), ["number"]),
        (Locator::Name(name), Some(key)) => {
            // The start of any word, so that a slip elsewhere in the name still finds it.
            let words = name.split([' ', '.', '@', ',']).filter(|word| !word.is_empty()).take(3);
            let start = |word: &str| word.chars().take((word.chars().count() * 2 / 3).max(3)).collect::<String>();
            let query = Query::default().and_any(words.map(|word| Term::contains(key, start(word))));
            Select::new(table, query, &naming.keys)
        }
        _ => return Code::NotFound.error(missing),
    };
    match rows(session, select.also(naming.details.iter().copied()), 200).await {
        Ok(mut near) if !near.rows.is_empty() => {
            let name = |row: &Row| naming.keys.first().map_or(String::new(), |key| row.label(key).to_lowercase());
            near.rows.sort_by_cached_key(|row| {
                strsim::damerau_levenshtein(head(&name(row), 80), head(&typed.to_lowercase(), 80))
            });
            Code::NotFound
                .error(format!("{missing} See the candidates."))
                .with("candidates", naming.candidates(&near.rows))
        }
        Err(error) if error.code == Code::Unauthorized => error,
        _ => Code::NotFound.error(missing),
    }
}

impl Naming {
    fn candidates(&self, rows: &[Row]) -> Value {
        let describe = |row: &Row| {
            let fields = self.keys.iter().map(String::as_str).chain(self.details.iter().copied());
            let filled = fields.filter(|field| !row.value(field).is_empty());
            let details = filled.map(|field| (field, crate::text::brief(row.label(field), 200)));
            [("sys_id", row.sys_id().to_owned())].into_iter().chain(details).collect::<Value>()
        };
        rows.iter().take(MOST_CANDIDATES).map(describe).collect()
    }
}

fn plural(table: &str) -> String {
    match table {
        "sys_user" => "users".into(),
        "sys_user_group" => "groups".into(),
        "cmdb_ci" => "configuration items".into(),
        "incident" | "problem" => format!("{table}s"),
        _ => format!("{table} records"),
    }
}
