//! The rules of a request, its items and their tasks.

use std::sync::Arc;

use super::{Edit, open, tasks};
use crate::{
    clock,
    process::requests::fulfil,
    store::{Db, Row, Values, values},
    write,
};

const CLOSED_COMPLETE: &str = "3";
const CLOSED_INCOMPLETE: &str = "4";

/// A closed `request_state` ends the request, but moves `state` only if that was still Open.
pub fn before(edit: &Edit) -> Values {
    if !edit.changes("request_state") || !edit.is("request_state").starts_with("closed_") {
        return Values::new();
    }
    let mut set = values([("active", "false"), ("closed_at", &clock::now()), ("closed_by", &edit.user.id)]);
    if edit.is("state") == "1" {
        let state = match edit.is("request_state") {
            "closed_complete" => CLOSED_COMPLETE,
            "closed_skipped" => "7",
            _ => CLOSED_INCOMPLETE,
        };
        set.extend(values([("state", state)]));
    }
    set
}

pub fn after(db: &mut Db, edit: &Edit) {
    let is_cancelled =
        edit.changes_to("request_state", &["closed_cancelled"]) && edit.switches.cancelling_reaches_items;
    if is_cancelled || edit.changes_to("request_state", &["closed_rejected"]) {
        cancel_items(db, edit.row.id());
    }
}

fn cancel_items(db: &mut Db, request: &str) {
    for item in open(db, "sc_req_item", "request", request) {
        write::set(db, &item, [("state", CLOSED_INCOMPLETE), ("stage", "Request Cancelled")]);
        stop_work(db, item.id());
    }
}

fn stop_work(db: &mut Db, item: &str) {
    tasks::withdraw_approvals(db, item);
    for task in open(db, "sc_task", "request_item", item) {
        write::set(db, &task, [("state", CLOSED_INCOMPLETE)]);
    }
}

pub fn after_item(db: &mut Db, edit: &Edit) {
    if edit.was("active") != "true" || edit.row.is("active") {
        return;
    }
    let is_complete = edit.is("state") == CLOSED_COMPLETE;
    if !is_complete {
        stop_work(db, edit.row.id());
    }
    close_request(db, edit.row, if is_complete { "closed_complete" } else { "closed_incomplete" });
}

/// A request closes with its last item.
fn close_request(db: &mut Db, item: &Row, request_state: &str) {
    let is_last = open(db, "sc_req_item", "request", item.get("request")).is_empty();
    if let Some(request) = db.get("sc_request", item.get("request")).filter(|_| is_last).cloned() {
        write::set(db, &request, [("state", item.get("state")), ("request_state", request_state)]);
    }
}

pub fn before_task(db: &Db, edit: &Edit) -> Values {
    let item = db.get("sc_req_item", edit.is("request_item")).filter(|_| edit.changes("request_item"));
    item.map(|item| values([("parent", item.id()), ("request", item.get("request"))])).unwrap_or_default()
}

pub fn after_task(db: &mut Db, edit: &Edit) {
    let ends = edit.was("active") == "true" && !edit.row.is("active");
    if !ends || !open(db, "sc_task", "request_item", edit.is("request_item")).is_empty() {
        return;
    }
    if let Some(item) = db.get("sc_req_item", edit.is("request_item")).cloned() {
        let item = write::set(db, &item, [("state", CLOSED_COMPLETE), ("stage", "complete")]);
        close_request(db, &item, "closed_complete");
    }
}

/// Goes on from an approver's answer.
pub fn decided(db: &mut Db, task: &Arc<Row>) {
    match (task.class(), task.get("approval")) {
        ("sc_req_item", "approved") => fulfil(db, task),
        ("sc_req_item", _) => {
            let item = write::set(db, task, [("state", CLOSED_INCOMPLETE), ("stage", "Request Cancelled")]);
            close_request(db, &item, "closed_rejected");
        }
        ("sc_request", "approved") => drop(write::set(db, task, [("request_state", "in_process")])),
        ("sc_request", _) => {
            write::set(db, task, [("state", CLOSED_INCOMPLETE), ("request_state", "closed_rejected")]);
            cancel_items(db, task.id());
        }
        _ => {}
    }
}
