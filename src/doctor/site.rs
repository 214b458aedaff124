//! That the site file fits the instance.

use std::sync::Arc;

use servicenow::error::{Error, Result, none_if_denied};
use servicenow::query::Term;
use servicenow::read::{self, Select};
use servicenow::schema::{self, Additions};
use servicenow::text::same;
use servicenow::{membership, value};

use super::check::{Check, Outcome, untested};
use super::probe::Probe;
use crate::dispatch::{Access, Policy};
use crate::tools::site::SiteTool;

const FIX: &str = "Correct SNOWGATE_SITE_FILE.";

pub fn checks(policy: &Policy) -> Vec<Check> {
    let mut checks: Vec<_> = policy.site.tickets.iter().map(|(table, additions)| tickets(table, additions)).collect();
    checks.extend(policy.site_tools.iter().map(own_tool));
    if !policy.site.masks.fields.is_empty() {
        let claim = "The instance has the fields that the site file masks";
        checks.push(Check::new("site_masks", claim, FIX, masked_fields_exist));
    }
    if !policy.access.entries.is_empty() {
        checks.extend(access_checks(&policy.access));
    }
    if !policy.site.masks.fields.is_empty() || policy.access.entries.iter().any(|entry| entry.tables.is_some()) {
        let claim = "A table's description lists the tables that extend it";
        let fix = "Masks then apply by a field's name alone, and tables in [access] must name each child too.";
        checks.push(Check::new("child_tables", claim, fix, lists_children).optional());
    }
    checks
}

fn tickets(table: &str, additions: &Additions) -> Check {
    let claim = format!("{table} has the fields that the site file names, and takes its defaults");
    let (table, additions) = (table.to_owned(), additions.clone());
    Check::new(&format!("site_{table}"), &claim, FIX, move |p: Probe| {
        let (table, additions) = (table.clone(), additions.clone());
        async move {
            let schema = schema::of(&p, &table).await?;
            for field in additions.fields() {
                require_field(&schema, field)?;
            }
            for (field, value) in additions.default_values() {
                value::stored_value(&p, field, schema.field(field)?.1, &value).await?;
            }
            Ok(true)
        }
    })
}

/// A caller may name a field by its label, and the site file may not.
fn require_field(schema: &schema::Schema, field: &str) -> Result<()> {
    match schema.field(field)? {
        (name, _) if name == field => Ok(()),
        (name, _) => {
            Err(Error::invalid(format!("{field} is a label in {}. The field's name is {name}.", schema.table)))
        }
    }
}

fn own_tool(SiteTool { definition, .. }: &'static SiteTool) -> Check {
    let claim = format!("The instance has what the tool {} names", definition.name);
    let check = move |p: Probe| async move { definition.check(&p).await.map(|()| true) };
    Check::new(&format!("tool_{}", definition.name), &claim, FIX, check)
}

async fn masked_fields_exist(p: Probe) -> Result<bool> {
    for masked in &p.site().masks.fields {
        require_field(&*schema::of(&p, &masked.table).await?, &masked.field)?;
    }
    Ok(true)
}

async fn lists_children(p: Probe) -> Result<bool> {
    let schema = schema::of(&p, "task").await?;
    let is_listed =
        |table: &str| schema.get("sys_class_name").is_some_and(|it| it.choices.iter().any(|it| it.value == table));
    Ok(is_listed("task") && is_listed("incident"))
}

fn access_checks(access: &Arc<Access>) -> Vec<Check> {
    let (for_names, for_caller) = (access.clone(), access.clone());
    let names = move |p: Probe| names_exist(p, for_names.clone());
    let caller = move |p: Probe| {
        let access = for_caller.clone();
        async move { Ok(access.memberships(&p).await?.1) }
    };
    let says_roles = async |p: Probe| {
        let by_script = membership::by_script(&p, &[&["itil".to_owned()]]).await?;
        Ok(by_script.is_some())
    };
    let mut checks = vec![
        Check::new("site_access", "The instance has the roles, groups and tables that [access] names", FIX, names),
        Check::new(
            "own_memberships",
            "The instance tells this user their roles and groups, as far as [access] needs them",
            "Let users read their own rows of sys_user_has_role and sys_user_grmember, or use claims.",
            caller,
        ),
    ];
    if access.entries.iter().any(|entry| !entry.roles.is_empty()) {
        let fix = "Users who cannot read their own rows of sys_user_has_role get only [access.default].";
        checks.push(
            Check::new("role_filter", "A filter can ask whether the user has a role", fix, says_roles).optional(),
        );
    }
    checks
}

async fn names_exist(p: Probe, access: Arc<Access>) -> Result<Outcome> {
    for entry in &access.entries {
        for table in entry.tables.iter().flatten() {
            schema::of(&p, table).await.map_err(|error| error.about(&format!("[access.{}]", entry.name)))?;
        }
        for group in &entry.groups {
            let found = read::find(&p, "sys_user_group", group, &[]).await?;
            if !same(found.value("name"), group) && found.sys_id() != group {
                return Err(Error::invalid(format!("The group {group} is named {}.", found.value("name"))));
            }
        }
    }
    let roles: Vec<_> = access.entries.iter().flat_map(|entry| &entry.roles).collect();
    if roles.is_empty() {
        return Ok(Outcome::Holds);
    }
    // Every instance has admin, so not finding that shows that the table is closed.
    let named = Term::one_of("name", roles.iter().map(|role| role.as_str()).chain(["admin"]));
    let found = none_if_denied(read::rows(&p, Select::new("sys_user_role", named, ["name"]), 1_000).await)?.rows;
    let exists = |role: &str| found.iter().any(|row| same(row.value("name"), role));
    match roles.into_iter().find(|role| !exists(role)) {
        _ if !exists("admin") => Err(untested("its groups and tables exist, but this user may not read the roles")),
        Some(missing) => Err(Error::invalid(format!("This instance has no role {missing}."))),
        None => Ok(Outcome::Holds),
    }
}
