//! The Aggregate API, which counts rows whether or not the user may read them.

use std::{cmp::Ordering, collections::BTreeMap, sync::Arc};

use serde_json::{Map, Value, json};

use super::{Call, readable_table};
use crate::{
    clock,
    context::Context,
    http::{Answer, Reply},
    query::Path,
    render::Display,
    store::{Kind, Row, Table},
    switches::Aggregate,
};

const FUNCTIONS: [&str; 4] = ["avg", "sum", "min", "max"];

struct Group<'a> {
    cx: &'a Context<'a>,
    table: &'a Table,
    rows: Vec<&'a Arc<Row>>,
}

pub fn stats(call: &Call, name: &str) -> Answer {
    let (request, db) = (call.request, call.instance.db.read());
    let cx = call.context(&db);
    let table = readable_table(&cx, name)?;
    let rows = call.query(&cx, &table)?.matching(&cx, usize::MAX);
    match call.switches.aggregate {
        Aggregate::Forbidden => return Err(Reply::unauthorized()),
        Aggregate::ForbiddenIfHidden if !rows.iter().all(|row| cx.can("read", row)) => {
            return Err(Reply::unauthorized());
        }
        _ => {}
    }
    let path = |field: &str| match Path::resolve(&db, &table, field) {
        Some(path) if path.queryable(&cx, "query_range") => Ok(path),
        Some(_) => {
            Err(Reply::error(403, "Insufficient rights to query records", Some(&format!("No access to field {field}"))))
        }
        None => Err(Reply::error(400, &format!("Invalid field {field}"), None)),
    };
    let measures = FUNCTIONS.map(|function| (function, request.list(&format!("sysparm_{function}_fields"))));
    let measured =
        measures.iter().flat_map(|(_, fields)| fields).map(|field| path(field)).collect::<Result<Vec<_>, _>>()?;
    if measured.is_empty() && !request.flag("sysparm_count") {
        return Err(Reply::error(400, "No aggregate parameter was specified", None));
    }
    let stats = |group: &Group| {
        let mut stats = Map::new();
        if request.flag("sysparm_count") {
            stats.insert("count".into(), group.rows.len().to_string().into());
        }
        for (function, fields) in measures.iter().filter(|(_, fields)| !fields.is_empty()) {
            stats.insert(
                (*function).into(),
                fields.iter().map(|field| (*field, group.measure(function, field))).collect(),
            );
        }
        stats
    };

    let names = request.list("sysparm_group_by");
    let keys = names.iter().map(|field| path(field)).collect::<Result<Vec<_>, _>>()?;
    if keys.is_empty() {
        return Ok(Reply::result(
            200,
            json!({"stats": stats(&Group { cx: &cx, table: &table, rows: rows.iter().collect() })}),
        ));
    }
    let mut groups: BTreeMap<Vec<&str>, Vec<_>> = BTreeMap::new();
    for row in &rows {
        groups.entry(keys.iter().map(|key| key.value(&db, row)).collect()).or_default().push(row);
    }
    let mut groups: Vec<_> = groups.into_values().map(|rows| Group { cx: &cx, table: &table, rows }).collect();
    for having in request.list("sysparm_having") {
        groups.retain(|group| group.has(having));
    }
    for order in request.list("sysparm_order_by").into_iter().rev() {
        let (key, descends) = order.strip_suffix("^DESC").map_or((order, false), |key| (key, true));
        groups.sort_by(|a, b| {
            if descends { compare(&b.rank(key), &a.rank(key)) } else { compare(&a.rank(key), &b.rank(key)) }
        });
    }
    let described = groups.iter().map(|group| {
        let fields = names.iter().zip(&keys).map(|(field, key)| {
            let value = key.value(&db, group.rows[0]);
            match Display::of(request) {
                Display::Stored => json!({"field": field, "value": value}),
                Display::Shown => json!({"field": field, "value": cx.label(&key.column, value)}),
                Display::Both => json!({"field": field, "value": value, "display_value": cx.label(&key.column, value)}),
            }
        });
        json!({"stats": stats(group), "groupby_fields": fields.collect::<Value>()})
    });
    Ok(Reply::result(200, described.collect::<Value>()))
}

fn compare(a: &str, b: &str) -> Ordering {
    match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => a.total_cmp(&b),
        (a_number, b_number) => a_number.is_ok().cmp(&b_number.is_ok()).then_with(|| a.cmp(b)),
    }
}

impl Group<'_> {
    /// Empty where no row has a value.
    fn measure(&self, function: &str, field: &str) -> String {
        if function == "count" {
            return self.rows.len().to_string();
        }
        let Some(path) = Path::resolve(self.cx.db, self.table, field) else { return String::new() };
        let values = self.rows.iter().map(|row| path.value(self.cx.db, row)).filter(|value| !value.is_empty());
        let numbers: Vec<f64> = values.clone().filter_map(|value| value.parse().ok()).collect();
        if path.column.kind == Kind::Duration {
            let seconds: Vec<_> = values.filter_map(clock::parse_utc).map(|time| time.as_second()).collect();
            let measured = match function {
                "min" => seconds.iter().min().copied(),
                "max" => seconds.iter().max().copied(),
                "sum" => Some(seconds.iter().sum()).filter(|_| self.cx.switches.sums_durations && !seconds.is_empty()),
                _ => seconds.iter().sum::<i64>().checked_div(seconds.len() as i64),
            };
            return measured.map(clock::aggregated_duration).unwrap_or_default();
        }
        match function {
            // Measured by EHunt6685/nowops-chat-v2: the reference currency, with four decimals and no code.
            "sum" if path.column.kind == Kind::Money && !numbers.is_empty() => {
                format!("{:.4}", numbers.iter().sum::<f64>())
            }
            "min" => values.min_by(|a, b| compare(a, b)).unwrap_or_default().to_owned(),
            "max" => values.max_by(|a, b| compare(a, b)).unwrap_or_default().to_owned(),
            _ if numbers.is_empty() || !path.column.kind.is_numeric() => String::new(),
            "sum" => numbers.iter().sum::<f64>().to_string(),
            _ => format!("{:.4}", numbers.iter().sum::<f64>() / numbers.len() as f64),
        }
    }

    /// `count^priority^>^3`
    fn has(&self, having: &str) -> bool {
        let [function, field, operator, bound] = having.split('^').collect::<Vec<_>>()[..] else { return true };
        let order = compare(&self.measure(&function.to_ascii_lowercase(), field), bound);
        match operator {
            "!=" => order.is_ne(),
            _ => operator.contains(["<", "=", ">"][(order as i8 + 1) as usize]),
        }
    }

    /// `COUNT`, `AVG^state`, or a field that the rows are grouped by.
    fn rank(&self, key: &str) -> String {
        match key.split_once('^') {
            Some((function, field)) => self.measure(&function.to_ascii_lowercase(), field),
            None if key == "COUNT" => self.measure("count", ""),
            None => self.measure("min", key),
        }
    }
}
