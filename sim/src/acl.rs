//! Access decisions, taken from the rows of `sys_security_acl`.

use std::{rc::Rc, sync::Arc};

use crate::{
    context::Context,
    query::Filter,
    script,
    store::{Row, Table},
};

/// One ACL as it stands for one user.
struct Rule {
    applies_to: Option<Filter>,
    /// What the record must match; `Err` if the user fails the rule whatever the record.
    condition: Result<Option<Filter>, ()>,
    /// The ACL, if it has a script that must pass too. That runs whether or not the ACL is marked as advanced.
    scripted: Option<Arc<Row>>,
}

impl Rule {
    /// Without a row, whether the rule applies to every row.
    fn applies(&self, cx: &Context, row: Option<&Row>) -> bool {
        self.applies_to.as_ref().is_none_or(|filter| row.is_some_and(|row| filter.matches(cx, row)))
    }

    /// Without a row, whether some row could pass.
    fn passes(&self, cx: &Context, row: Option<&Row>) -> bool {
        let (Ok(condition), Some(row)) = (&self.condition, row) else { return self.condition.is_ok() };
        condition.as_ref().is_none_or(|filter| filter.matches(cx, row))
            && self.scripted.as_ref().is_none_or(|acl| script::grants(cx, acl, row))
    }
}

/// The ACLs for one operation on a table or field.
pub struct Check {
    deny_unless: Vec<Rule>,
    /// Allow rules by name, from the most specific name to the broadest.
    allow: Vec<Vec<Rule>>,
}

impl Check {
    fn passes(&self, cx: &Context, row: Option<&Row>) -> bool {
        if self.deny_unless.iter().any(|rule| rule.applies(cx, row) && !rule.passes(cx, row)) {
            return false;
        }
        // The first name with a rule for this record decides, and hides the broader names.
        let counts = |rule: &&Rule| row.is_none() || rule.applies(cx, row);
        let deciding = self.allow.iter().find(|rules| rules.iter().any(|rule| counts(&rule)));
        deciding.is_none_or(|rules| rules.iter().filter(counts).any(|rule| rule.passes(cx, row)))
    }
}

/// The names under which ACLs for a table or field are filed, in the order that they are tried.
fn names(table: &Table, field: Option<&str>) -> Vec<String> {
    let tables = || table.lineage.iter().map(String::as_str).chain(["*"]);
    match field {
        None => tables().map(str::to_owned).collect(),
        Some(field) => {
            let by_type = table.column(field).map(|column| format!("*.[{}]", column.internal_type));
            let own = tables().map(|name| format!("{name}.{field}"));
            own.chain(by_type).chain(tables().map(|name| format!("{name}.*"))).collect()
        }
    }
}

impl Context<'_> {
    /// Whether the user may do this to a row.
    pub fn can(&self, operation: &str, row: &Row) -> bool {
        let holder = || self.db.get(row.get("table_name"), row.get("table_sys_id"));
        self.check(operation, self.db.class_of(row), None).passes(self, Some(row))
            && (row.class() != "sys_attachment" || holder().is_none_or(|holder| self.can("read", holder)))
    }

    /// The field's own ACLs. Access to a field also needs access to its row.
    pub fn can_field(&self, operation: &str, row: &Row, field: &str) -> bool {
        self.check(operation, self.db.class_of(row), Some(field)).passes(self, Some(row))
    }

    /// Whether the user's roles leave a chance of doing this to some row of the table.
    pub fn could(&self, operation: &str, table: &Table, field: Option<&str>) -> bool {
        self.check(operation, table, field).passes(self, None)
    }

    /// Whether the user may filter on a field: `query_match` or `query_range`, each of which falls back to `read`.
    pub fn can_query(&self, operation: &str, table: &Table, field: &str) -> bool {
        let own = self.check(operation, table, Some(field));
        own.passes(self, None) && (!own.allow.is_empty() || self.could("read", table, Some(field)))
    }

    fn check(&self, operation: &str, table: &Table, field: Option<&str>) -> Rc<Check> {
        let key = [operation, &table.name, field.unwrap_or_default()].join(" ");
        if let Some(check) = self.checks.borrow().get(&key) {
            return check.clone();
        }
        let mut check = Check { deny_unless: Vec::new(), allow: Vec::new() };
        for name in names(table, field) {
            let mut acls = self.db.find("sys_security_acl", "name", &name);
            acls.retain(|acl| acl.get("operation") == operation && acl.is("active") && acl.get("type") == "record");
            let (deny, allow): (Vec<_>, Vec<_>) = acls.iter().partition(|acl| acl.get("decision_type") == "deny");
            check.deny_unless.extend(deny.into_iter().map(|acl| self.rule(table, acl)));
            if !allow.is_empty() {
                check.allow.push(allow.into_iter().map(|acl| self.rule(table, acl)).collect());
            }
        }
        let check = Rc::new(check);
        self.checks.borrow_mut().insert(key, check.clone());
        check
    }

    fn rule(&self, table: &Table, acl: &Arc<Row>) -> Rule {
        let filter =
            |field| Some(acl.get(field)).filter(|text| !text.is_empty()).map(|text| Filter::exact(self, table, text));
        let links = self.db.find("sys_security_acl_role", "sys_security_acl", acl.id());
        let role =
            |link: &Arc<Row>| self.db.get("sys_user_role", link.get("sys_user_role")).map(|role| role.get("name"));
        let roles: Vec<_> = links.iter().map(role).collect();
        let overridden = self.user.is_admin() && acl.is("admin_overrides") && !roles.contains(&Some("nobody"));
        let scripted = (!overridden && !acl.get("script").trim().is_empty()).then(|| acl.clone());
        let condition = if overridden {
            Ok(None)
        } else if roles.is_empty() && scripted.is_none() {
            // A rule that asks for nothing denies.
            filter("condition").map(Some).ok_or(())
        } else if roles.is_empty() || roles.iter().flatten().any(|role| self.user.has_role(role)) {
            Ok(filter("condition"))
        } else {
            Err(())
        };
        Rule { applies_to: filter("applies_to"), condition, scripted }
    }
}
