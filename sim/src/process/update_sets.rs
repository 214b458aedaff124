//! Loading, previewing, committing and backing out update sets.

use std::sync::Arc;

use super::jobs::Outcome;
use crate::{
    clock,
    store::{Db, Kind, Row, pairs, values},
    user::User,
    write::{self, Save, capture},
    xml::{self, Record},
};

/// Stores each record of an `<unload>` document as it is.
pub fn load(db: &mut Db, user: &User, document: &str) -> Result<(), String> {
    xml::records(document)?.into_iter().try_for_each(|record| apply(db, user, record))
}

fn apply(db: &mut Db, user: &User, record: Record) -> Result<(), String> {
    let table = db.table(&record.table).ok_or_else(|| format!("Table '{}' does not exist", record.table))?.clone();
    let old = db.get(&table.name, record.id()).cloned();
    if old.as_ref().is_some_and(|old| old.get("sys_policy") == "protected") {
        return Err("The record is protected".into());
    }
    match (old, record.delete) {
        (old, true) => old.iter().for_each(|old| db.remove(old)),
        (Some(old), false) => drop(db.put(old.with(pairs(&record.values)))),
        (None, false) => drop(Save::insert(user, &table, record.values).force(db)),
    }
    Ok(())
}

/// A retrieved set and the rest of the batch that it is the base of.
fn batch(db: &Db, base: &Arc<Row>) -> Vec<Arc<Row>> {
    let members = db.find("sys_remote_update_set", "remote_base_update_set", base.id());
    [base.clone()].into_iter().chain(members.into_iter().filter(|set| set.id() != base.id())).collect()
}

/// The rows of a table that point at any of these sets, in the order that the changes were made.
fn rows_of(db: &Db, table: &str, field: &str, sets: &[Arc<Row>]) -> Vec<Arc<Row>> {
    let mut rows: Vec<_> = sets.iter().flat_map(|set| db.find(table, field, set.id())).collect();
    rows.sort_by(|a, b| a.get("sys_recorded_at").cmp(b.get("sys_recorded_at")));
    rows
}

/// Why a set cannot be previewed or committed by itself.
fn out_of_turn(set: &Row) -> Option<Outcome> {
    match set.get("state") {
        "committed" => Some(Outcome::new(false, "The update set has already been committed")),
        _ if !set.get("parent").is_empty() => {
            Some(Outcome::new(false, "The update set is part of a batch; use its base"))
        }
        _ => None,
    }
}

/// Starts afresh, so the resolutions of an earlier preview are lost. Finding a problem counts as failing.
pub fn preview(db: &mut Db, user: &User, base: &Arc<Row>) -> Outcome {
    if let Some(refusal) = out_of_turn(base) {
        return refusal;
    }
    let sets = batch(db, base);
    let updates = rows_of(db, "sys_update_xml", "remote_update_set", &sets);
    for table in ["sys_update_preview_problem", "sys_update_preview_xml"] {
        updates
            .iter()
            .flat_map(|update| db.find(table, "remote_update", update.id()))
            .collect::<Vec<_>>()
            .iter()
            .for_each(|row| db.remove(row));
    }
    let contents: Vec<_> =
        updates.iter().map(|update| xml::records(update.get("payload")).unwrap_or_default()).collect();
    let incoming: Vec<_> = contents.iter().flatten().collect();
    let (mut problems, mut dispositions) = (0, Vec::new());
    for (update, records) in updates.iter().zip(&contents) {
        let local = db
            .find("sys_update_xml", "name", update.get("name"))
            .into_iter()
            .filter(|local| !local.get("update_set").is_empty());
        let local = local.max_by(|a, b| a.get("sys_recorded_at").cmp(b.get("sys_recorded_at")));
        let collides = local.is_some_and(|local| {
            local.get("sys_recorded_at") > update.get("sys_recorded_at")
                && local.get("payload") != update.get("payload")
        });
        let collision = collides
            .then(|| ("Found a local update that is newer than this one".to_owned(), String::new(), String::new()));
        let found: Vec<_> =
            collision.into_iter().chain(records.iter().flat_map(|record| missing(db, record, &incoming))).collect();
        for (description, table, item) in &found {
            let fields = [
                ("remote_update_set", update.get("remote_update_set")),
                ("remote_update", update.id()),
                ("type", "error"),
                ("description", description),
                ("missing_item_table", table),
                ("missing_item", item),
            ];
            write::add(db, user, "sys_update_preview_problem", fields);
        }
        problems += found.len();
        let disposition = match records.first() {
            _ if collides => "collision",
            Some(record) if record.delete => "delete",
            Some(record) if db.get(&record.table, record.id()).is_some() => "update",
            _ => "insert",
        };
        dispositions.push(disposition);
        write::add(
            db,
            user,
            "sys_update_preview_xml",
            [("remote_update", update.id()), ("disposition", disposition), ("proposed_action", "commit")],
        );
    }
    let counts = [("inserted", "insert"), ("updated", "update"), ("deleted", "delete"), ("collisions", "collision")];
    let counts =
        counts.map(|(field, kind)| (field, dispositions.iter().filter(|each| **each == kind).count().to_string()));
    db.put(
        base.with([("sys_updated_on", clock::now().as_str())])
            .with(counts.iter().map(|(field, count)| (*field, count.as_str())).chain([("state", "previewed")])),
    );
    let message = if problems == 0 { "Succeeded" } else { "The preview found problems" };
    Outcome::new(problems == 0, message).with("has_preview_problem", problems > 0)
}

/// A description, table and sys_id for each record that this one refers to and that is neither here nor on its way.
fn missing(db: &Db, record: &Record, incoming: &[&Record]) -> Vec<(String, String, String)> {
    let columns = db.table(&record.table).filter(|_| !record.delete).into_iter().flat_map(|table| &table.columns);
    let references = columns.filter(|column| column.kind == Kind::Reference && column.internal_type != "domain_id");
    let dangling = references.filter_map(|column| {
        let id = record.values.get(&column.name).filter(|id| !id.is_empty() && db.referenced(column, id).is_none())?;
        let description = format!(
            "Could not find a record in {} for column {} referenced in this update",
            column.reference, column.name
        );
        incoming.iter().all(|other| other.id() != id).then(|| (description, column.reference.clone(), id.clone()))
    });
    dangling.collect()
}

/// `status` is `ignored`, for an update that is to be applied anyway, or `skipped`.
pub fn settle(db: &mut Db, problem: &str, status: &str) {
    let Some(problem) = db.get("sys_update_preview_problem", problem).cloned() else { return };
    db.put(problem.with([("status", status)]));
    for plan in db.find("sys_update_preview_xml", "remote_update", problem.get("remote_update")) {
        db.put(plan.with([("proposed_action", if status == "skipped" { "skip" } else { "commit" })]));
    }
}

/// Succeeds even if some records could not be applied. Only the log of the new local set says so.
pub fn commit(db: &mut Db, user: &User, base: &Arc<Row>) -> Outcome {
    if let Some(refusal) = out_of_turn(base) {
        return refusal;
    }
    let sets = batch(db, base);
    let problems = rows_of(db, "sys_update_preview_problem", "remote_update_set", &sets);
    if base.get("state") != "previewed" || problems.iter().any(|problem| problem.get("status").is_empty()) {
        return Outcome::new(
            false,
            "The update set must be previewed, and its problems resolved, before it is committed",
        );
    }
    let mut local_base = String::new();
    for set in &sets {
        let fields = [
            ("name", set.get("name")),
            ("application", set.get("application")),
            ("state", "complete"),
            ("remote_sys_id", set.id()),
            ("parent", &local_base),
            ("base_update_set", &local_base),
        ];
        let local = write::add(db, user, "sys_update_set", fields);
        db.put(set.with([("state", "committed"), ("update_set", local.id()), ("commit_date", &clock::now())]));
        if local_base.is_empty() {
            local_base = local.id().to_owned();
        }
    }
    for update in rows_of(db, "sys_update_xml", "remote_update_set", &sets) {
        let skipped = db
            .first("sys_update_preview_xml", "remote_update", update.id())
            .is_some_and(|plan| plan.get("proposed_action") == "skip");
        let Some(local) =
            db.first("sys_update_set", "remote_sys_id", update.get("remote_update_set")).filter(|_| !skipped)
        else {
            continue;
        };
        let (status, log) = match load(db, user, update.get("payload")) {
            Ok(()) => {
                let copied =
                    ["name", "type", "target_name", "table", "action", "payload", "application", "sys_recorded_at"];
                capture::file(db, user, &local, values(copied.map(|field| (field, update.get(field)))));
                ("info", format!("Loaded {}", update.get("name")))
            }
            Err(reason) => ("warning", format!("Skipping {}: {reason}", update.get("name"))),
        };
        write::add(db, user, "sys_update_set_log", [("update_set", local.id()), ("status", status), ("log", &log)]);
    }
    Outcome::new(true, "Succeeded")
}

/// Returns each record to its last version from outside the set or its children, or deletes it if there is none.
pub fn back_out(db: &mut Db, user: &User, set: &Arc<Row>) -> Outcome {
    let mut sets = vec![set.clone()];
    let mut next = 0;
    while let Some(parent) = sets.get(next).cloned() {
        let children = db.find("sys_update_set", "parent", parent.id());
        let unseen: Vec<_> =
            children.into_iter().filter(|child| sets.iter().all(|seen| seen.id() != child.id())).collect();
        sets.extend(unseen);
        next += 1;
    }
    for update in rows_of(db, "sys_update_xml", "update_set", &sets).iter().rev() {
        let versions = db.find("sys_update_version", "name", update.get("name"));
        let earlier =
            versions.iter().take_while(|version| sets.iter().all(|set| set.id() != version.get("source"))).last();
        if let Some(earlier) = earlier {
            // A record that cannot be restored stays as it is.
            let _ = load(db, user, earlier.get("payload"));
        } else {
            for record in xml::records(update.get("payload")).unwrap_or_default() {
                db.get(&record.table, record.id()).cloned().iter().for_each(|row| write::delete(db, user, row));
            }
        }
        db.remove(update);
    }
    sets.iter().for_each(|set| db.remove(set));
    Outcome::new(true, "Succeeded")
}
