//! The Table API.

use std::sync::Arc;

use serde_json::Value;

use super::{Call, known_table, readable_table};
use crate::{
    context::Context,
    http::{Answer, Reply},
    query::Window,
    render::Shape,
    script,
    store::{Db, Row, Table},
    write::{self, Save, capture, input},
};

const DEFAULT_LIMIT: usize = 10_000;
const LONGEST_LINK_HEADER: usize = 8_000;

fn table_to_read(cx: &Context, name: &str) -> Result<Arc<Table>, Reply> {
    if cx.switches.closed_tables_look_empty { known_table(cx.db, name) } else { readable_table(cx, name) }
}

/// A hidden record and a missing one get the same answer.
fn visible(cx: &Context, table: &Table, id: &str) -> Result<Arc<Row>, Reply> {
    let passes = |row: &Row| script::query_rules(cx, table).iter().all(|rule| rule.matches(cx, row));
    cx.db.get(&table.name, id).filter(|row| cx.can("read", row) && passes(row)).cloned().ok_or_else(Reply::no_record)
}

pub fn list(call: &Call, name: &str) -> Answer {
    let (request, db) = (call.request, call.instance.db.read());
    let cx = call.context(&db);
    let table = table_to_read(&cx, name)?;
    let window = Window {
        offset: request.count("sysparm_offset").unwrap_or(0),
        limit: request.count("sysparm_limit").filter(|limit| *limit > 0).unwrap_or(DEFAULT_LIMIT),
        count: !request.flag("sysparm_no_count"),
    };
    let (rows, total) = call.query(&cx, &table)?.select(&cx, window);
    if total == 0 && call.version == Some("v1") {
        return Err(Reply::error(
            404,
            "No Record found",
            Some("Records matching query not found. Check query parameter or offset parameter"),
        ));
    }
    let shape = Shape::new(&cx, &table, request, call.table_api());
    // ACLs come after the window is cut, so a page can be short or empty with more to come.
    let records = rows.iter().filter(|row| cx.can("read", row)).map(|row| Value::from(shape.record(&cx, row)));
    let mut reply = Reply::result(200, records.collect::<Value>());
    if window.count && !call.switches.no_total_count {
        reply = reply.header("X-Total-Count", total.to_string());
    }
    if window.count && total > window.limit && !request.flag("sysparm_suppress_pagination_header") {
        reply = reply.header("Link", links(call, window, total)?);
    }
    Ok(reply)
}

fn links(call: &Call, Window { offset, limit, .. }: Window, total: usize) -> Result<String, Reply> {
    let kept =
        call.request.raw_query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("sysparm_offset="));
    let kept: String = kept.map(|pair| pair.replace("%2C", ",") + "&").collect();
    let (offset, limit, total) = (offset as i128, limit as i128, total as i128);
    let pages =
        [("first", 0), ("prev", offset - limit), ("next", offset + limit), ("last", (total - 1) / limit * limit)];
    let links = pages
        .iter()
        .filter(|(name, at)| *name != "next" || *at < total)
        .map(|(name, at)| format!("<{}{}?{kept}sysparm_offset={at}>;rel=\"{name}\"", call.origin(), call.request.path));
    let header = links.collect::<Vec<_>>().join(",");
    if header.len() <= LONGEST_LINK_HEADER {
        return Ok(header);
    }
    let detail = format!(
        "The requested query is too long to build the response pagination header URLs. Shorten sysparm_query, set \
         'sysparm_suppress_pagination_header' to true, or set 'sysparm_limit' above {total}."
    );
    Err(Reply::error(400, "Pagination not supported", Some(&detail)))
}

pub fn get(call: &Call, name: &str, id: &str) -> Answer {
    let db = call.instance.db.read();
    let cx = call.context(&db);
    let table = table_to_read(&cx, name)?;
    let row = visible(&cx, &table, id)?;
    Ok(Reply::result(200, Shape::new(&cx, &table, call.request, call.table_api()).record(&cx, &row)))
}

pub fn insert(call: &Call, name: &str) -> Answer {
    let mut db = call.instance.db.write();
    let table = known_table(&db, name)?;
    let row = save(call, &mut db, &table, None)?;
    Ok(echo(call, &db, name, &row, 201)?.header("Location", format!("{}/{name}/{}", call.table_api(), row.id())))
}

pub fn update(call: &Call, name: &str, id: &str) -> Answer {
    let mut db = call.instance.db.write();
    let (table, old) = target(call, &db, name, id)?;
    if !is_in_scope(call, &db, &old) {
        return Err(denied("Update"));
    }
    let row = save(call, &mut db, &table, Some(&old))?;
    echo(call, &db, name, &row, 200)
}

pub fn delete(call: &Call, name: &str, id: &str) -> Answer {
    let mut db = call.instance.db.write();
    let (_, row) = target(call, &db, name, id)?;
    if !call.context(&db).can("delete", &row) || !is_in_scope(call, &db, &row) {
        return Err(denied("Delete"));
    }
    write::delete(&mut db, call.user, &row);
    Ok(Reply::empty(204))
}

fn target(call: &Call, db: &Db, name: &str, id: &str) -> Result<(Arc<Table>, Arc<Row>), Reply> {
    let cx = call.context(db);
    let table = table_to_read(&cx, name)?;
    visible(&cx, &table, id).map(|row| (table, row))
}

/// An application file can be changed only from within its application, as its form says even to an admin. That is
/// why clients send `sysparm_transaction_scope`. No capture of the refusal was found.
fn is_in_scope(call: &Call, db: &Db, row: &Row) -> bool {
    let scope = capture::transaction_scope(db, call.user, call.request.param("sysparm_transaction_scope"));
    !db.class_of(row).is_a("sys_metadata") || row.get("sys_scope") == scope
}

fn denied(action: &str) -> Reply {
    Reply::operation_failed(&format!("ACL Exception {action} Failed due to security constraints"))
}

fn save(call: &Call, db: &mut Db, table: &Arc<Table>, old: Option<&Arc<Row>>) -> Result<Arc<Row>, Reply> {
    let body = call.request.json()?;
    // Of several records, only the first is taken.
    let body = body.get(0).unwrap_or(&body).as_object().ok_or_else(Reply::unreadable_body)?;
    let cx = call.context(db);
    let changes = input::convert(&cx, table, body, call.request.flag("sysparm_input_display_value"));
    let save = match (old, input::permitted(&cx, table, old.map(Arc::as_ref), changes)) {
        (Some(old), Some(changes)) => Save::update(db, call.user, old, changes),
        (None, Some(changes)) => {
            Save::insert(call.user, table, changes).in_scope(db, call.request.param("sysparm_transaction_scope"))
        }
        (_, None) => return Err(denied(if old.is_some() { "Update" } else { "Insert" })),
    };
    drop(cx);
    save.run(db, call.switches).map_err(|detail| Reply::operation_failed(&detail))
}

fn echo(call: &Call, db: &Db, name: &str, row: &Row, status: u16) -> Answer {
    if call.request.header("x-no-response-body") == Some("true") {
        return Ok(Reply::empty(if status == 200 { 204 } else { status }));
    }
    let cx = call.context(db);
    let mut shape = Shape::new(&cx, &*known_table(db, name)?, call.request, call.table_api());
    shape.journals = !call.switches.no_journals_in_echo;
    // A write can leave a record that its author may not read.
    let row = db.get(name, row.id()).filter(|row| cx.can("read", row));
    Ok(Reply::result(status, row.map(|row| shape.record(&cx, row)).unwrap_or_default()))
}
