//! Copying records with their sys_ids. What is written is what was planned, and each echo is checked against it.

use http::Method;
use serde_json::{Value, json};
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::query::{self, Query};
use servicenow::read::{self, Row, Select};
use servicenow::schema::{Column, Type};
use servicenow::session::Session;
use servicenow::upstream::Request;
use servicenow::write::Writer;

use super::{comparable, shared_fields, shown_change};
use crate::Object;
use crate::present::{Gaps, lean};
use crate::tools::shared::jobs::Report;
use crate::tools::shared::subject::first_of;
use crate::tools::writing::target;

const MOST_COPIED: usize = 200;
/// A difference in these is reported, but a write cannot mend it.
const FIXED: [&str; 3] = ["sys_scope", "sys_domain", "sys_class_name"];
const PREVIEW_BYTES: usize = 25_000;

pub struct Copy {
    records: Vec<Record>,
    unchanged: usize,
    gaps: Gaps,
}

struct Record {
    /// Its own table, which may extend the one that was asked for.
    table: String,
    sys_id: String,
    name: String,
    scope: Option<String>,
    /// `None` if the target lacks it.
    before: Option<Row>,
    values: Object,
    references: Vec<String>,
}

impl Copy {
    pub async fn plan(target: &Session, source: &Session, table: &str, query: Query) -> Result<Self> {
        let listing = Select::new(table, query::check(source, table, query).await?, ["sys_class_name"]);
        let found = read::rows(source, listing, MOST_COPIED).await?;
        if found.capped {
            return Err(Code::TooLarge
                .error(format!("More than {MOST_COPIED} records match. Narrow the query, and copy in parts.")));
        }
        if found.rows.is_empty() {
            return Err(Code::NotFound.error("No record on the source matches, or none that is visible to you."));
        }
        let mut copy = Self { records: Vec::new(), unchanged: 0, gaps: Gaps::default() };
        if found.hidden {
            copy.gaps.add("records", "some that match are hidden from this user, and are not copied");
        }
        let mut classes = indexmap::IndexMap::<_, Vec<_>>::new();
        for row in &found.rows {
            classes.entry(row.class().unwrap_or(table)).or_default().push(row.sys_id());
        }
        for (class, ids) in classes {
            let columns = shared_fields(target, source, class, &mut copy.gaps).await?;
            let select = Select::new(class, Query::default(), columns.iter().map(|(name, _)| name)).also(["sys_name"]);
            let (ours, theirs) = futures::try_join!(
                read::rows_for(target, select.clone(), "sys_id", &ids, MOST_COPIED),
                read::rows_for(source, select, "sys_id", &ids, MOST_COPIED)
            )?;
            for row in &theirs.rows {
                copy.add(class, &columns, row, ours.rows.iter().find(|ours| ours.sys_id() == row.sys_id()));
            }
        }
        Ok(copy)
    }

    fn add(&mut self, table: &str, columns: &[(String, Column)], row: &Row, before: Option<&Row>) {
        let (mut values, mut references) = (Object::new(), Vec::new());
        for (field, column) in columns {
            let Some(value) = comparable(row, field, &mut self.gaps) else { continue };
            // An empty value is sent where a new record would otherwise get a default.
            let same = before.map_or(value.is_empty() && column.default.is_empty(), |before| {
                before.get(field).is_some_and(|cell| cell.value == value)
            });
            // A new record is sent its read-only fields too, so that the echo shows whether it got them.
            match (same, FIXED.contains(&field.as_str()) || (column.read_only && before.is_some())) {
                (false, false) => drop(values.insert(field.clone(), value.into())),
                (false, true) if before.is_some() => {
                    self.gaps.add(field, "differs on some records, and cannot be written")
                }
                _ => {}
            }
            if matches!(column.kind, Type::Reference(_)) && values.contains_key(field) && !value.is_empty() {
                references.push(field.clone());
            }
        }
        if values.is_empty() && before.is_some() {
            self.unchanged += 1;
            return;
        }
        let name = first_of(row, &["number", "name", "sys_name"]).unwrap_or(row.sys_id()).into();
        let scope = first_of(row, &["sys_scope"]).map(String::from);
        self.records.push(Record {
            table: table.into(),
            sys_id: row.sys_id().into(),
            name,
            scope,
            before: before.cloned(),
            values,
            references,
        });
    }

    /// Each record's table and sys_id, and the values that would be written to it.
    pub fn writes(&self) -> impl Iterator<Item = (&str, &Object)> {
        self.records.iter().map(|record| (record.table.as_str(), &record.values))
    }

    /// Changes with any value that would be written or overwritten.
    pub fn basis(&self) -> Value {
        let record = |record: &Record| {
            let before: Vec<_> =
                record.values.keys().map(|field| record.before.as_ref().map(|row| row.value(field))).collect();
            json!([record.table, record.sys_id, record.scope, record.values, before])
        };
        Digest::of_json(self.records.iter().map(record).collect()).hex(16).into()
    }

    pub fn preview(&self) -> Object {
        let describe = |record: &Record| {
            let room = (PREVIEW_BYTES / self.records.len() / record.values.len().max(1)).min(2_000);
            let change = |before: &Row| -> Value {
                let values = record.values.iter().map(|(field, value)| (field, value.as_str().unwrap_or_default()));
                match room {
                    ..100 => values.map(|(field, _)| field.as_str()).collect(),
                    _ => {
                        values.map(|(field, value)| (field, shown_change(before.value(field), value, room).0)).collect()
                    }
                }
            };
            lean(json!({"table": record.table, "name": record.name, "changes": record.before.as_ref().map(change)}))
        };
        let listed = |exists| {
            self.records.iter().filter(|record| record.before.is_some() == exists).map(describe).collect::<Vec<_>>()
        };
        let warning =
            "Business rules and notifications run on the target. Attachments and related records are not copied.";
        let shown = json!({"create": listed(false), "update": listed(true), "unchanged": self.unchanged, "warning": (!self.records.is_empty()).then_some(warning)});
        lean(self.gaps.clone().close(lean(shown)))
    }

    /// One record at a time, since a later one may refer to an earlier. A repeat goes on where this one stopped.
    pub async fn run(self, writer: Writer, report: Report<'_>) -> Result<Value> {
        let (mut copied, mut not_applied, mut dangling) = (Vec::new(), Vec::new(), Vec::new());
        let reserve = writer.time_left() / 5;
        let mut stopped = None;
        for (index, record) in self.records.iter().enumerate() {
            if stopped.is_some() || writer.time_left() < reserve {
                let why = stopped.get_or_insert("the call ran out of time; preview and confirm again to go on");
                not_applied.push(json!({"name": record.name, "why": format!("not tried: {why}")}));
                continue;
            }
            report(100.0 * index as f64 / self.records.len() as f64, &record.name);
            let echo = match record.write(&writer).await {
                Ok(echo) => echo,
                Err(error) if index == 0 && !matches!(error.code, Code::Refused | Code::Acl) => return Err(error),
                Err(error) => {
                    stopped = (!matches!(error.code, Code::Refused | Code::Acl)).then_some("an earlier record failed");
                    not_applied.push(json!({"name": record.name, "why": error.message}));
                    continue;
                }
            };
            let mut skipped: Vec<_> = record
                .values
                .iter()
                .filter(|(field, value)| *value != echo.value(field))
                .map(|(field, _)| field.as_str())
                .collect();
            skipped.extend(
                record
                    .scope
                    .as_ref()
                    .filter(|scope| record.before.is_none() && *scope != echo.value("sys_scope"))
                    .map(|_| "sys_scope"),
            );
            if echo.sys_id() != record.sys_id {
                skipped.push("sys_id");
                stopped = Some("this instance gives new records sys_ids of its own");
            }
            not_applied.extend((!skipped.is_empty()).then(|| json!({"name": record.name, "fields": skipped})));
            let unnamed =
                record.references.iter().filter(|field| echo.get(field).is_some_and(|cell| cell.display.is_empty()));
            let unnamed = unnamed.filter(|field| self.records.iter().all(|other| other.sys_id != echo.value(field)));
            dangling.extend(unnamed.map(|field| format!("{}: {field}", record.name)));
            copied.push(json!({"name": record.name, "url": writer.instance().record(&record.table, echo.sys_id())}));
        }
        let status = if not_applied.is_empty() { "done" } else { "partial" };
        let result = json!({"status": status, "not_applied": not_applied, "references_to_missing_records": dangling, "records": copied, "unchanged": self.unchanged});
        Ok(self.gaps.close(lean(result)))
    }
}

impl Record {
    async fn write(&self, writer: &Writer) -> Result<Row, Error> {
        let mut body = self.values.clone();
        let fields: Vec<_> = body.keys().cloned().chain(["sys_scope".into()]).collect();
        let (method, id) =
            if self.before.is_some() { (Method::PATCH, Some(self.sys_id.as_str())) } else { (Method::POST, None) };
        if id.is_none() {
            body.extend(lean(json!({"sys_id": self.sys_id, "sys_scope": self.scope})));
        }
        let request = Request::new(method, target(&self.table, id, &fields, self.scope.as_deref())?).json(&body.into());
        match writer.submit(request).await {
            Ok(echo) => Ok(echo),
            Err(failure) if failure.may_have_run => {
                let stored = read::find(writer, &self.table, &self.sys_id, &fields).await;
                stored.map_err(|_| servicenow::write::outcome_unknown(&failure.error))
            }
            Err(failure) => Err(failure.error),
        }
    }
}
