//! The CMDB Instance and Meta APIs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Call, open_unless};
use crate::{
    http::{Answer, Reply},
    query::Window,
    render::Shape,
    store::{Db, Row, Table},
};

const DEFAULT_LIMIT: usize = 1_000;

fn class(call: &Call, db: &Db, name: &str) -> Result<Arc<Table>, Reply> {
    open_unless(call.switches.cmdb_api_denied)?;
    if !call.user.has_role("itil") {
        return Err(Reply::unauthorized());
    }
    let class = db.table(name).filter(|table| table.is_a("cmdb_ci"));
    class.cloned().ok_or_else(|| Reply::error(400, &format!("Invalid class name {name}"), None))
}

pub fn list(call: &Call, name: &str) -> Answer {
    let db = call.instance.db.read();
    let (cx, class) = (call.context(&db), class(call, &db, name)?);
    let window = Window {
        offset: call.request.count("sysparm_offset").unwrap_or(0),
        limit: call.request.count("sysparm_limit").unwrap_or(DEFAULT_LIMIT),
        count: true,
    };
    let (rows, total) = call.query(&cx, &class)?.select(&cx, window);
    let items =
        rows.iter().filter(|row| cx.can("read", row)).map(|row| json!({"sys_id": row.id(), "name": row.get("name")}));
    Ok(Reply::result(200, items.collect::<Value>()).header("X-Total-Count", total.to_string()))
}

pub fn get(call: &Call, name: &str, id: &str) -> Answer {
    let db = call.instance.db.read();
    let (cx, class) = (call.context(&db), class(call, &db, name)?);
    let item = db.get(name, id).filter(|row| cx.can("read", row)).ok_or_else(Reply::no_record)?;
    let mut attributes = Shape::new(&cx, &class, call.request, call.table_api()).record(&cx, item);
    for (field, value) in &mut attributes {
        if let (Some(reference), Some(column)) = (value.as_object_mut(), class.column(field)) {
            reference.insert("display_value".into(), cx.shown(item, column.slot).into());
        }
    }

    let origin = call.origin();
    let pointer = |api: &str, row: &Row| json!({"link": format!("{origin}/api/now/{api}/{}", row.id()), "display_value": db.title(row), "value": row.id()});
    // One window runs over both directions, and nothing says that it cut any off.
    let (mut outbound, mut inbound) = (Vec::new(), Vec::new());
    let both = [("parent", "child"), ("child", "parent")].into_iter();
    let relations =
        both.flat_map(|(near, far)| db.find("cmdb_rel_ci", near, item.id()).into_iter().map(move |row| (row, far)));
    let offset = call.request.count("sysparm_relation_offset").unwrap_or(0);
    for (relation, far) in
        relations.skip(offset).take(call.request.count("sysparm_relation_limit").unwrap_or(DEFAULT_LIMIT))
    {
        let target =
            db.get("cmdb_ci", relation.get(far)).filter(|target| cx.can("read", target) && cx.can("read", &relation));
        if let (Some(target), Some(kind)) = (target, db.get("cmdb_rel_type", relation.get("type"))) {
            let (kind, target) = (pointer("table/cmdb_rel_type", kind), pointer("cmdb/instance/cmdb_ci", target));
            let side = if far == "child" { &mut outbound } else { &mut inbound };
            side.push(json!({"sys_id": relation.id(), "type": kind, "target": target}));
        }
    }
    Ok(Reply::result(
        200,
        json!({"outbound_relations": outbound, "attributes": attributes, "inbound_relations": inbound}),
    ))
}

pub fn meta(call: &Call, name: &str) -> Answer {
    let db = call.instance.db.read();
    let class = class(call, &db, name)?;
    let children = class.family.iter().filter(|child| db.schema[*child].lineage.get(1) == Some(&class.name));
    let attributes = class.columns.iter().map(|column| {
        json!({
            "element": column.name,
            "label": column.label(&call.user.language),
            "type": column.internal_type,
            "max_length": column.max_length.to_string(),
            "default_value": Some(&column.default).filter(|default| !default.is_empty()),
            "is_mandatory": column.mandatory.to_string(),
            "is_read_only": column.read_only.to_string(),
            "is_inherited": (column.owner != class.name).to_string(),
        })
    });
    let result = json!({
        "name": class.name,
        "label": class.label,
        "parent": class.lineage.get(1).map_or("cmdb", String::as_str),
        "children": children.collect::<Vec<_>>(),
        "attributes": attributes.collect::<Value>(),
    });
    Ok(Reply::result(200, result))
}
