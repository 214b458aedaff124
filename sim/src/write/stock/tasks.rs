//! Rules that several kinds of task share.

use super::{Edit, changes, requests};
use crate::{
    store::{Db, values},
    user::User,
    write::{self, Refusal, Save},
};

/// A new group must have the assignee as a member. A new assignee alone is not checked.
pub fn check_group(db: &Db, edit: &Edit) -> Result<(), Refusal> {
    let (group, assignee) = (edit.is("assignment_group"), edit.is("assigned_to"));
    let applies = matches!(edit.row.class(), "incident" | "problem" | "sc_task") && edit.changes("assignment_group");
    if !applies || group.is_empty() || assignee.is_empty() {
        return Ok(());
    }
    let is_member = db.find("sys_user_grmember", "user", assignee).iter().any(|row| row.get("group") == group);
    if is_member { Ok(()) } else { Err(edit.aborted_by("Abort changes on group")) }
}

/// A ticket's CI and service replace the previous ones among its affected CIs and impacted services.
pub fn list_affected(db: &mut Db, edit: &Edit) {
    if !db.class_of(edit.row).is_a("task") {
        return;
    }
    let lists = [("cmdb_ci", "task_ci", "ci_item"), ("business_service", "task_cmdb_ci_service", "cmdb_ci_service")];
    for (field, table, column) in lists.into_iter().filter(|(field, ..)| edit.changes(field)) {
        let listed = db.find(table, "task", edit.row.id());
        for previous in listed.iter().filter(|row| row.get(column) == edit.was(field)) {
            db.remove(previous);
        }
        if !edit.is(field).is_empty() && listed.iter().all(|row| row.get(column) != edit.is(field)) {
            write::add(db, edit.user, table, [("task", edit.row.id()), (column, edit.is(field))]);
        }
    }
}

/// The first answer decides.
pub fn after_approval(db: &mut Db, edit: &Edit) {
    if edit.was("state") != "requested" || !edit.changes_to("state", &["approved", "rejected"]) {
        return;
    }
    withdraw_approvals(db, edit.is("sysapproval"));
    let Some(task) = db.get("task", edit.is("sysapproval")).cloned() else { return };
    let task = Save::update(db, &User::system(), &task, values([("approval", edit.is("state"))])).force(db);
    match task.class() {
        "change_request" => changes::decided(db, &task),
        _ => requests::decided(db, &task),
    }
}

pub fn withdraw_approvals(db: &mut Db, task: &str) {
    for approval in db.find("sysapproval_approver", "sysapproval", task) {
        if approval.get("state") == "requested" {
            write::set(db, &approval, [("state", "not_required")]);
        }
    }
}
