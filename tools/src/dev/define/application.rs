//! A scoped application.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use servicenow::error::{Code, Error, Result};
use servicenow::query::Term;
use servicenow::read::{self, Select};
use servicenow::text::{quoted, same};

use super::family::Family;
use crate::present::lean;
use crate::update_sets::destination::Destinations;
use crate::{Context, Plan};

const LONGEST_SCOPE: usize = 18;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    name: String,
    /// Such as x_acme_loans. It cannot be changed later
    scope: String,
    description: Option<String>,
}

pub async fn create_application(cx: Context, args: Args) -> Result<Plan> {
    let destinations = Destinations::new(&cx);
    let (name, scope) = (args.name.trim(), args.scope.trim().to_lowercase());
    let words: Vec<_> = scope.split('_').collect();
    let is_word = |word: &&str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if words.len() < 3 || words[0] != "x" || !words.iter().all(is_word) || scope.len() > LONGEST_SCOPE {
        return Err(Error::invalid(format!(
            "{} is not a scope. Write x_, the vendor's code, _ and a short name, in at most {LONGEST_SCOPE} characters.",
            quoted(&scope)
        )));
    }
    let vendor = Select::new("sys_properties", Term::eq("name", "glide.appcreator.company.code"), ["value"]);
    let taken = Select::new("sys_scope", Term::eq("scope", &scope), ["name"]);
    let (vendor, mut taken, _) = futures::try_join!(
        read::rows(&cx, vendor, 1),
        read::rows(&cx, taken, 1),
        destinations.place("sys_app", Some("global")),
    )?;
    let existing = taken.rows.pop();
    if let Some(other) = existing.as_ref().filter(|other| !same(other.value("name"), name)) {
        return Err(Code::Conflict.error(format!("{scope} is the scope of {} already.", other.value("name"))));
    }
    let codes = vendor.rows.iter().map(|row| row.value("value")).filter(|code| !code.is_empty());
    let foreign = codes.filter(|code| !scope.starts_with(&format!("x_{code}_")));
    let warnings: Vec<_> = foreign.map(|code| format!("This instance's own scopes start with x_{code}_.")).collect();
    let shown = lean(json!({"application": name, "scope": scope, "warnings": warnings}));
    let values =
        vec![("name", name.into()), ("scope", scope), ("short_description", args.description.unwrap_or_default())];
    Family { existing, ..Family::new("sys_app", "global", values, shown) }.plan(&destinations).await
}
