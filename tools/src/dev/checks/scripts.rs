//! Which fields hold JavaScript, and at which language level each runs. See docs/reference/servicenow.md#configuration.

use servicenow::error::{Code, Error, Result, none_if_denied};
use servicenow::query::{Query, Term};
use servicenow::read::{self, Select};
use servicenow::schema::Column;

use super::Draft;
use super::javascript::{self, Fault, Reading};
use crate::update_sets::destination::Destinations;

/// Scripts that the dictionary declares as plain text.
const PLAIN_SCRIPTS: [(&str, &str); 5] = [
    ("sys_script", "condition"),
    ("sys_script_client", "condition"),
    ("sysevent_script_action", "condition_script"),
    ("sysrule_assignment", "script"),
    ("sys_dictionary", "dynamic_creation_script"),
];
/// A browser runs their scripts, whatever the application's level.
const BROWSER_TABLES: [&str; 7] = [
    "sys_script_client",
    "catalog_script_client",
    "sys_ui_script",
    "sp_angular_provider",
    "sys_ux_client_script",
    "sys_ux_client_script_include",
    "sys_script_validator",
];
const BROWSER_FIELDS: [&str; 5] = ["client_script", "client_script_v2", "link", "script_true", "script_false"];

pub(super) fn is_script(table: &str, field: &str, column: &Column, value: &str) -> bool {
    let is_expression = matches!(field, "default_value" | "reference_qual") && value.starts_with("javascript:");
    column.internal_type.starts_with("script")
        || column.internal_type == "condition_string"
        || PLAIN_SCRIPTS.contains(&(table, field))
        || is_expression
}

impl Draft<'_> {
    /// Refuses a script that could not run. Gives what could not be checked.
    pub(super) async fn check_script(&self, field: &str, column: &Column, source: &str) -> Result<Option<String>> {
        // Jelly fills these in before a browser sees the script.
        if self.table == "sys_ui_page" && field == "client_script" && (source.contains("${") || source.contains("$[")) {
            return Ok(Some(format!("the syntax of {field}, which holds Jelly")));
        }
        let in_browser = column.internal_type == "script_client"
            || BROWSER_TABLES.contains(&self.table)
            || BROWSER_FIELDS.contains(&field)
            || (self.table == "sys_ui_action" && servicenow::text::boolean(self.value("client")) == Some(true));
        let (fault, is_invalid) = match parse(source, in_browser).await? {
            Reading::Es5 => return Ok(None),
            Reading::Modern(_) if in_browser => return Ok(None),
            Reading::Unknown => return Ok(Some(format!("the syntax of {field}, which is too large to parse"))),
            Reading::Modern(fault) => (fault, false),
            Reading::Invalid(fault) => (fault, true),
        };
        if !is_invalid && self.runs_modern().await? {
            return Ok(None);
        }
        // The instance's engine has some syntax of its own, and a script that uses it must stay editable.
        if let Reading::Modern(earlier) | Reading::Invalid(earlier) = parse(self.earlier(field), in_browser).await?
            && earlier.is_same_as(&fault)
        {
            let Fault { what, line, .. } = fault;
            return Ok(Some(format!("{field} from line {line} on, where it had this fault before: {what}")));
        }
        let Fault { what, line, text } = fault;
        let why = if is_invalid {
            format!("Syntax error at line {line}: {what}, in: {text}")
        } else {
            format!(
                "Line {line} has {what}, and this script runs as ES5: {text}\nWrite ES5, or turn on ECMAScript 2021 \
                 mode on the form of the record or its application."
            )
        };
        Err(Error::invalid(why).with("line", line))
    }

    /// The application sets the level, and a switch on a single record can raise it.
    async fn runs_modern(&self) -> Result<bool> {
        let scope = match self.scope {
            Some(scope) => scope.to_owned(),
            None if self.before.is_some() => "global".into(),
            None => Destinations::new(self.session).current_application().await?.into(),
        };
        let application = Select::new("sys_scope", Term::eq("sys_id", scope), ["js_level"]);
        let switch = async {
            let Some(record) = self.before else { return Ok(false) };
            let query = Query::from(Term::eq("id", record.sys_id())).and(Term::eq("use_es_latest", "true"));
            let switches = read::rows(self.session, Select::new("sys_es_latest_script", query, ["id"]), 1);
            // Releases before Xanadu have no such table.
            Ok(!none_if_denied(switches.await)?.rows.is_empty())
        };
        let (application, is_switched) = futures::try_join!(read::rows(self.session, application, 1), switch)?;
        Ok(is_switched || application.rows.iter().any(|row| row.value("js_level") == "es_latest"))
    }
}

async fn parse(source: &str, in_browser: bool) -> Result<Reading> {
    let source = source.to_owned();
    let parsed = tokio::task::spawn_blocking(move || javascript::read(&source, in_browser)).await;
    parsed.map_err(|_| Code::Internal.error("The script could not be parsed."))
}
