//! An ACL with its roles. Until it has them it would let in everyone who meets its condition, so it starts inactive.

use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use servicenow::error::{Error, Result};
use servicenow::query::{Query, Term};
use servicenow::read::{self, Row, Select};
use servicenow::session::Session;
use servicenow::write::Given;

use super::application;
use super::family::{Family, Member};
use crate::dev::checks::check_new;
use crate::present::lean;
use crate::shared::subject::{MOST_ROWS, distinct};
use crate::update_sets::destination::Destinations;
use crate::{Context, Plan};

const ACLS: &str = "sys_security_acl";
const ROLES: &str = "sys_security_acl_role";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// table, table.field or table.*
    name: String,
    /// read, write, create or delete
    operation: String,
    /// Any one of them passes
    roles: Option<Vec<String>>,
    /// Encoded query that the record must match
    condition: Option<String>,
    script: Option<String>,
    /// The application. Default: the current one
    scope: Option<String>,
}

pub async fn create_acl(cx: Context, args: Args) -> Result<Plan> {
    let destinations = Destinations::new(&cx);
    let typed_roles = args.roles.unwrap_or_default();
    if typed_roles.is_empty() && args.condition.is_none() && args.script.is_none() {
        return Err(Error::invalid("Give roles, a condition or a script. An ACL with none of them denies everyone."));
    }
    let roles = try_join_all(typed_roles.iter().map(|role| read::find(&cx, "sys_user_role", role, &[])));
    let operation = read::find(&cx, "sys_security_operation", &args.operation, &[]);
    let (application, roles, operation) =
        futures::try_join!(application(&destinations, args.scope.as_deref(), &[ACLS, ROLES]), roles, operation)?;

    let typed = [("name", Some(args.name)), ("condition", args.condition), ("script", args.script)];
    let mut given = Given::new(typed.map(|(field, value)| (field.into(), value.unwrap_or_default())), None);
    given.scope = Some(application.sys_id().into());
    check_new(&cx, ACLS, &mut given).await?;
    let [name, condition, script] = [0, 1, 2].map(|index| given.values[index].1.clone());

    let rule = Query::from(Term::eq("name", &name)).and(Term::eq("operation", operation.sys_id()));
    let existing = equal_rule(&cx, rule, [&condition, &script], &roles).await?;
    let member = |role: &Row| Member {
        label: format!("role {}", role.value("name")),
        table: ROLES,
        values: vec![("sys_user_role", role.sys_id().into())],
        link: Some("sys_security_acl"),
    };
    let members = roles.iter().filter(|_| existing.is_none()).map(member).collect();
    let shown = lean(json!({
        "acl": name, "operation": operation.value("name"), "roles": distinct(&roles, "name"), "condition": condition,
        "script": script,
    }));
    let values = [
        ("name", name),
        ("type", "record".into()),
        ("operation", operation.sys_id().into()),
        ("condition", condition),
        ("advanced", if script.is_empty() { "" } else { "true" }.into()),
        ("script", script),
    ];
    let values = values.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let family = Family::new(ACLS, application.sys_id(), values, shown);
    Family { existing, members, activates_last: !roles.is_empty(), ..family }.plan(&destinations).await
}

/// An active ACL that allows just the same.
async fn equal_rule(session: &Session, rule: Query, tests: [&str; 2], roles: &[Row]) -> Result<Option<Row>> {
    let fields = ["condition", "script", "decision_type", "applies_to", "security_attribute"];
    let select = Select::new(ACLS, rule.and(Term::eq("active", "true")), fields);
    let mut rules = read::rows(session, select, MOST_ROWS).await?.rows;
    rules.retain(|row| {
        let is_plain = row.value("applies_to").is_empty() && row.value("security_attribute").is_empty();
        is_plain && row.value("decision_type") != "deny" && [row.value("condition"), row.value("script")] == tests
    });
    let links = Select::new(ROLES, Query::default(), ["sys_user_role"]);
    let links = read::rows_for(session, links, "sys_security_acl", &distinct(&rules, "sys_id"), MOST_ROWS).await?.rows;
    let wanted = distinct(roles, "sys_id");
    Ok(rules.into_iter().find(|rule| {
        let own =
            distinct(links.iter().filter(|link| link.value("sys_security_acl") == rule.sys_id()), "sys_user_role");
        own.len() == wanted.len() && own.iter().all(|role| wanted.contains(role))
    }))
}
