//! The Attachment API. An attachment is as visible as its record, and adding one needs the right to write that.

use std::sync::Arc;

use serde_json::Value;

use super::Call;
use crate::{
    context::Context,
    http::{Answer, Reply},
    query::Window,
    store::{Row, values},
    write::{self, input},
};

const TABLE: &str = "sys_attachment";

pub fn route(call: &Call, path: &[&str]) -> Answer {
    if (call.request.method.as_str(), path) == ("POST", &["file"]) {
        return upload(call);
    }
    let db = call.instance.db.read();
    let cx = call.context(&db);
    let visible = |id| db.get(TABLE, id).filter(|row| cx.can("read", row)).ok_or_else(Reply::no_record);
    match (call.request.method.as_str(), path) {
        ("GET", []) => {
            let (offset, limit) = (call.request.count("sysparm_offset"), call.request.count("sysparm_limit"));
            let window = Window { offset: offset.unwrap_or(0), limit: limit.unwrap_or(1_000), count: true };
            let (rows, total) = call.query(&cx, &db.schema[TABLE])?.select(&cx, window);
            let listed = rows.iter().filter(|row| cx.can("read", row)).map(|row| metadata(call, row));
            Ok(Reply::result(200, listed.collect::<Value>()).header("X-Total-Count", total.to_string()))
        }
        ("GET", [id]) => Ok(Reply::result(200, metadata(call, visible(id)?))),
        ("GET", [id, "file"]) => {
            let row = visible(id)?;
            let body =
                db.files.get(row.id()).filter(|_| row.get("state") != "not_available").ok_or_else(Reply::no_record)?;
            Ok(Reply { body: body.clone(), ..Reply::empty(200) }.header("Content-Type", row.get("content_type")))
        }
        _ => Err(Reply::no_resource()),
    }
}

fn metadata(call: &Call, row: &Row) -> Value {
    let link = format!("{}/api/now/attachment/{}/file", call.origin(), row.id());
    row.fields().chain([("download_link", link.as_str())]).collect()
}

fn upload(call: &Call) -> Answer {
    let (request, mut db) = (call.request, call.instance.db.write());
    let param = |name| request.param(name).ok_or_else(|| Reply::error(400, &format!("Missing {name} parameter"), None));
    let (table, name) = (param("table_name")?, param("file_name")?);
    let cx = Context::new(&db, call.user, call.switches);
    let parent = db.get(table, param("table_sys_id")?).filter(|row| cx.can("read", row) && cx.can("write", row));
    let parent = parent
        .map(Arc::clone)
        .ok_or_else(|| Reply::error(403, "User Not Authorized", Some("User is unauthorized to write to table")))?;
    let allowed = db.property("glide.attachment.extensions");
    if !allowed.is_empty() && !allowed.split(',').any(|extension| name.ends_with(&format!(".{extension}"))) {
        return Err(Reply::error(
            400,
            "Failed to create the attachment. File part might be missing in the request.",
            None,
        ));
    }
    let name: String = name.chars().take(100).collect();
    let given = values([("file_name", &name), ("content_type", request.header("content-type").unwrap_or_default())]);
    let mut given = input::permitted(&cx, &db.schema[TABLE], None, given).ok_or_else(Reply::unauthorized)?;
    given.insert("table_name".into(), table.into());
    drop(cx);
    let row = write::attach(&mut db, call.user, &parent, given, request.body.clone());
    // It becomes available once it has been scanned, which here is at once.
    Ok(Reply::result(201, metadata(call, &row.with([("state", "pending")]))))
}
