//! The instance's side of the Glide API: what `glide.js` asks for by name.

use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::{Value, json};

use crate::{
    context::Context,
    process::{jobs, update_sets},
    query::{Filter, Query, Window},
    store::{Db, Row, Values},
    switches::{ProblemMoves, Switches},
    user::User,
    write::{self, Save, capture, input},
};

/// The state of one run.
#[derive(Clone)]
pub struct Host {
    db: Arc<RwLock<Db>>,
    /// Who started the script. Impersonation changes only `user`.
    pub starter: User,
    pub user: User,
    /// The scope's sys_id and name.
    scope: (String, String),
    /// Whether the scope has more than ES5.
    pub modern: bool,
    pub current: Option<Row>,
    /// What the script logged, each entry with its prefix.
    pub output: Vec<String>,
    pub wrote: bool,
}

impl Host {
    /// A scope that is not a known sys_id means global.
    pub fn new(db: Arc<RwLock<Db>>, user: User, scope: &str) -> Self {
        let known = db.read().get("sys_scope", scope).filter(|row| row.get("scope") != "global").cloned();
        let modern = known.as_ref().is_some_and(|row| row.get("js_level") == "es_latest");
        let (id, name) = known.as_ref().map_or(("global", "global"), |row| (row.id(), row.get("scope")));
        let scope = (id.to_owned(), name.to_owned());
        Self { db, modern, starter: user.clone(), user, scope, current: None, output: Vec::new(), wrote: false }
    }

    pub fn scope_name(&self) -> &str {
        &self.scope.1
    }

    /// Takes a JSON list of arguments, and answers `{"value"}` or `{"error"}`.
    pub fn call(&mut self, operation: &str, arguments: &str) -> String {
        let arguments = Arguments(serde_json::from_str(arguments).unwrap_or_default());
        let db = self.db.clone();
        let read = self.read(&Context::new(&db.read(), &self.user, Switches::default()), operation, &arguments);
        match read.map_or_else(|| self.change(&mut db.write(), operation, &arguments), Ok) {
            Ok(value) => json!({"value": value}),
            Err(message) => json!({"error": message}),
        }
        .to_string()
    }

    /// `None` for an operation that is not a read.
    fn read(&self, cx: &Context, operation: &str, args: &Arguments) -> Option<Value> {
        let (db, table) = (cx.db, cx.db.table(args.text(0)));
        Some(match operation {
            "scope" => json!({"name": self.scope.1, "modern": self.modern}),
            "current" => self.current.as_ref().map(|row| stored(row, |_| true)).into(),
            "user" => {
                json!({"id": self.user.id, "userName": self.user.user_name, "roles": self.user.roles, "impersonated": self.user.id != self.starter.id})
            }
            "hasRole" => args.text(0).split(',').any(|role| self.user.has_role(role.trim())).into(),
            "canImpersonate" => {
                (self.starter.has_role("impersonator") && User::signed_in(db, args.text(0)).is_some()).into()
            }
            "property" => db.property(args.text(0)).into(),
            "preference" => capture::preference(db, &self.user, args.text(0)).into(),
            "application" => {
                db.get("sys_scope", &capture::current_scope(db, &self.user)).map(|row| row.get("scope")).into()
            }
            "includes" => {
                let active = db.rows("sys_script_include").filter(|row| row.is("active"));
                let space =
                    |row: &Row| db.get("sys_scope", row.get("sys_scope")).map_or("global", |scope| scope.get("scope"));
                active
                    .map(|row| json!({"name": row.get("name"), "space": space(row), "source": row.get("script")}))
                    .collect()
            }
            "table" => table
                .map(|table| {
                    let fields: Value = table
                        .columns
                        .iter()
                        .map(|column| (column.name.as_str(), column.internal_type.as_str()))
                        .collect();
                    json!({"name": table.name, "label": table.label, "lineage": table.lineage, "fields": fields})
                })
                .into(),
            "target" => table
                .and_then(|table| db.table(&table.column(args.text(1))?.reference))
                .map(|target| target.name.as_str())
                .into(),
            "blank" => table.map(|table| stored(&write::blank(cx, table), |_| true)).into(),
            "stored" => table
                .and_then(|table| input::stored(cx, table.column(args.text(1))?, args.text(2).into(), args.flag(3)))
                .into(),
            "query" => {
                table.map(|table| query(cx, Query::trusted(cx, table, args.text(1)), args)).unwrap_or_default().into()
            }
            "matches" => args
                .row(db, 0)
                .is_some_and(|row| Filter::exact(cx, db.class_of(&row), args.text(1)).matches(cx, &row))
                .into(),
            "display" => args
                .row(db, 0)
                .and_then(|row| cx.shown(&row, row.layout.slot(args.text(1)).unwrap_or(db.class_of(&row).display)))
                .unwrap_or_default()
                .into(),
            "can" => {
                let (operation, field) = (args.text(0), args.text(2));
                let frozen = |row: &Row| {
                    operation != "read" && db.class_of(row).column(field).is_some_and(|column| column.read_only)
                };
                let allowed = |row: Row| {
                    cx.can(operation, &row)
                        && (field.is_empty() || (cx.can_field(operation, &row, field) && !frozen(&row)))
                };
                args.row(db, 1).is_some_and(allowed).into()
            }
            _ => return None,
        })
    }

    fn change(&mut self, db: &mut Db, operation: &str, args: &Arguments) -> Result<Value, String> {
        let user = self.user.clone();
        self.wrote |= !matches!(operation, "log" | "impersonate" | "updateSet");
        match operation {
            "log" => {
                let global = self.scope.1 == "global";
                let (table, source) =
                    if global { ("syslog", "*** Script") } else { ("syslog_app_scope", self.scope_name()) };
                write::add(
                    db,
                    &user,
                    table,
                    [("level", &args.0[0].to_string()), ("source", source), ("message", args.text(1))],
                );
                self.output.push(format!("{source}: {}", args.text(1)));
            }
            "impersonate" => {
                let target = User::signed_in(db, args.text(0)).filter(|_| self.starter.has_role("impersonator"));
                if let Some(target) = target {
                    let event = if target.id == self.starter.id { "end" } else { "start" };
                    let message = format!("Impersonation {event}: {} by {}", target.user_name, self.starter.user_name);
                    write::add(
                        db,
                        &self.starter,
                        "syslog",
                        [("level", "0"), ("source", "Impersonate"), ("message", &message)],
                    );
                    self.user = target;
                }
                return Ok(user.id.into());
            }
            "save" => return Ok(self.save(db, args).map(|row| stored(&row, |_| true)).into()),
            "delete" => {
                let allowed =
                    |row: &&Arc<Row>| !args.flag(2) || Context::new(db, &user, Switches::default()).can("delete", row);
                let row = db.get(args.text(0), args.text(1)).filter(allowed).cloned();
                return Ok(row.inspect(|row| write::delete(db, &user, row)).is_some().into());
            }
            "prefer" => capture::prefer(db, &user, args.text(0), args.text(1)),
            "updateSet" => return Ok(capture::current_set(db, &user, &capture::current_scope(db, &user)).id().into()),
            "chooseSet" => capture::choose_set(db, &user, args.text(0)),
            "loadXml" => update_sets::load(db, &user, args.text(0))?,
            "settleProblem" => update_sets::settle(db, args.text(0), args.text(1)),
            "startTest" => return Ok(jobs::start(db, &user, jobs::TEST, args.text(0)).id().into()),
            _ => return Err(format!("{operation} is not a function")),
        }
        Ok(Value::Null)
    }

    /// Arguments: table, sys_id, changes, whether ACLs apply, whether rules do. A refusal is `None`, not an error.
    fn save(&self, db: &mut Db, args: &Arguments) -> Option<Arc<Row>> {
        let table = db.table(args.text(0))?.clone();
        let old = db.get(&table.name, args.text(1)).cloned();
        let mut changes: Values = serde_json::from_value(args.0[2].clone()).ok()?;
        if args.flag(3) {
            changes =
                input::permitted(&Context::new(db, &self.user, Switches::default()), &table, old.as_deref(), changes)?;
        }
        let save = match &old {
            Some(old) => Save::update(db, &self.user, old, changes),
            None => Save::insert(&self.user, &table, changes).in_scope(db, Some(&self.scope.0)),
        };
        if args.flag(4) {
            save.run(db, Switches { problem_moves: ProblemMoves::Applied, ..Switches::default() }).ok()
        } else {
            Some(save.force(db))
        }
    }
}

/// Arguments: table, query, limit, whether ACLs apply, whether rules do.
fn query(cx: &Context, query: Query, args: &Arguments) -> Vec<Value> {
    let limit = args.0[2].as_u64().filter(|limit| *limit > 0).map_or(usize::MAX, |limit| limit as usize);
    let query = if args.flag(4) { query.under_rules(cx) } else { query };
    let (rows, _) = query.select(cx, Window { limit, ..Window::ALL });
    let secure = args.flag(3);
    let readable = rows.iter().filter(|row| !secure || cx.can("read", row));
    readable.map(|row| stored(row, |field| !secure || cx.can_field("read", row, field))).collect()
}

fn stored(row: &Row, readable: impl Fn(&str) -> bool) -> Value {
    let values: Value = row.fields().filter(|(name, value)| !value.is_empty() && readable(name)).collect();
    json!({"table": row.class(), "values": values})
}

struct Arguments(Value);

impl Arguments {
    fn text(&self, index: usize) -> &str {
        self.0[index].as_str().unwrap_or_default()
    }

    fn flag(&self, index: usize) -> bool {
        self.0[index] == true
    }

    /// A record as the script holds it, with its unsaved changes.
    fn row(&self, db: &Db, index: usize) -> Option<Row> {
        let (table, values) = (db.table(self.0[index]["table"].as_str()?)?, self.0[index]["values"].as_object()?);
        Some(Row::new(&table.layout, values.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))))
    }
}
