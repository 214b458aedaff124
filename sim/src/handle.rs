//! The handle with which tests, benchmarks and the demo run and steer a simulator.

use std::{io, net::TcpListener, sync::Arc};

use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::{
    context::Context,
    faults::Injection,
    instance::Instance,
    log::{self, Logged},
    query::{Query, Window},
    seed::{self, Generated, Planted, Profile, Scale, plant},
    server,
    store::{Db, Row},
    switches::Switches,
    user::User,
};

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    pub profile: Profile,
    /// Adds generated records to the demo data.
    pub generate: Option<Scale>,
}

/// A running simulator. It stops when the last clone is dropped.
///
/// The methods that take a table reach its rows directly, past ACLs and data policies. A `key`, like the value of a
/// reference, is a sys_id, number, user name or name. They are for setting a scene, and panic on an unknown table,
/// field or key.
#[derive(Clone)]
pub struct Sim {
    pub(crate) instance: Arc<Instance>,
    generated: Arc<Generated>,
    _running: Arc<oneshot::Sender<()>>,
}

impl Sim {
    /// Starts on a free loopback port.
    pub fn start(options: Options) -> io::Result<Self> {
        Self::start_on(TcpListener::bind("127.0.0.1:0")?, options)
    }

    pub fn start_on(listener: TcpListener, options: Options) -> io::Result<Self> {
        let (db, generated) = seed::load(options.profile, options.generate).map_err(io::Error::other)?;
        Self::serve(listener, db, Arc::new(generated))
    }

    /// Starts a second instance with a copy of this one's data.
    pub fn clone_instance(&self) -> io::Result<Self> {
        let mut db = self.instance.db.read().clone();
        db.random = fastrand::Rng::new();
        Self::serve(TcpListener::bind("127.0.0.1:0")?, db, self.generated.clone())
    }

    /// The tables that were written to since [`Self::clone_instance`] made this instance from `original`.
    pub fn tables_changed_since(&self, original: &Self) -> Vec<String> {
        self.instance.db.read().tables_changed_since(&original.instance.db.read())
    }

    fn serve(listener: TcpListener, db: Db, generated: Arc<Generated>) -> io::Result<Self> {
        let instance = Arc::new(Instance::new(format!("http://{}", listener.local_addr()?), db));
        let running = server::spawn(listener, instance.clone())?;
        Ok(Self { instance, generated, _running: Arc::new(running) })
    }

    pub fn url(&self) -> &str {
        &self.instance.url
    }

    /// Returns the new row's sys_id. A time may be given relative to now, as in `-2h` or `+1d-30m`. A journal takes
    /// a text, or a list of `{"by", "at", "text"}`.
    #[track_caller]
    pub fn insert(&self, table: &str, fields: Value) -> String {
        self.edit(|db| plant::save(db, table, None, &fields)).id().to_owned()
    }

    #[track_caller]
    pub fn update(&self, table: &str, key: &str, fields: Value) {
        self.edit(|db| plant::save(db, table, Some(plant::locate(db, table, key)?), &fields));
    }

    /// Stores a second row with the same values under this sys_id. No rule runs.
    #[track_caller]
    pub fn duplicate(&self, table: &str, key: &str, sys_id: &str) {
        self.edit(|db| plant::locate(db, table, key).map(|row| db.put(row.with([("sys_id", sys_id)]))));
    }

    #[track_caller]
    pub fn delete(&self, table: &str, key: &str) {
        self.edit(|db| plant::locate(db, table, key).map(|row| db.remove(&row)));
    }

    #[track_caller]
    pub fn id(&self, table: &str, key: &str) -> String {
        self.edit(|db| plant::locate(db, table, key)).id().to_owned()
    }

    /// A row's stored values.
    pub fn get(&self, table: &str, key: &str) -> Option<Value> {
        self.edit(|db| Ok(plant::locate(db, table, key).ok().map(|row| stored_values(&row))))
    }

    /// The stored values of the rows that match an encoded query, oldest first unless it has an order.
    #[track_caller]
    pub fn query(&self, table: &str, query: &str) -> Vec<Value> {
        self.edit(|db| {
            let (table, system) = (plant::table(db, table)?, User::system());
            let cx = Context::new(db, &system, Switches { invalid_query_returns_no_rows: true, ..Switches::default() });
            let (mut rows, _) = Query::trusted(&cx, &table, query).select(&cx, Window::ALL);
            if !query.contains("ORDERBY") {
                rows.sort_by_key(|row| row.serial);
            }
            Ok(rows.iter().map(|row| stored_values(row)).collect())
        })
    }

    /// The texts in a journal field, oldest first.
    #[track_caller]
    pub fn journal(&self, table: &str, key: &str, field: &str) -> Vec<String> {
        let id = self.id(table, key);
        let entries = self.instance.db.read().journal(&id);
        entries
            .iter()
            .filter(|entry| entry.get("element") == field)
            .map(|entry| entry.get("value").to_owned())
            .collect()
    }

    /// Attaches a file to a record, and returns the attachment's sys_id.
    #[track_caller]
    pub fn attach(
        &self,
        table: &str,
        key: &str,
        name: &str,
        content_type: &str,
        content: impl Into<Vec<u8>>,
    ) -> String {
        self.edit(|db| plant::attachment(db, (table, key), name, content_type, content.into())).id().to_owned()
    }

    /// The content of the attachment with this sys_id or name.
    #[track_caller]
    pub fn attachment(&self, key: &str) -> Vec<u8> {
        let id = self.id("sys_attachment", key);
        self.instance.db.read().files.get(&id).map(|content| content.to_vec()).unwrap_or_default()
    }

    /// Adds a user, who can sign in with the token `demo-<user_name>`. Returns their sys_id.
    #[track_caller]
    pub fn add_user(&self, user_name: &str, roles: &[&str], fields: Value) -> String {
        self.edit(|db| plant::user(db, user_name, roles, &fields)).id().to_owned()
    }

    /// Keeps everyone but admins from reading `table` or `table.field`, in the `rows` that match an encoded query.
    #[track_caller]
    pub fn hide(&self, name: &str, rows: &str) {
        self.require_role("read", name, rows, "admin");
    }

    /// Like [`Self::hide`], for writing.
    #[track_caller]
    pub fn protect(&self, name: &str, rows: &str) {
        self.require_role("write", name, rows, "admin");
    }

    /// Adds an ACL that denies an operation on `table` or `table.field` to users without this role.
    #[track_caller]
    pub fn require_role(&self, operation: &str, name: &str, rows: &str, role: &str) {
        let acl = json!({"name": name, "operation": operation, "applies_to": rows, "decision_type": "deny"});
        self.edit(|db| plant::acl(db, &acl, &[role]));
    }

    /// Adds an ACL that allows an operation on `table` or `table.field` to everyone, in the `rows` that match.
    #[track_caller]
    pub fn allow(&self, operation: &str, name: &str, rows: &str) {
        let acl = json!({"name": name, "operation": operation, "condition": rows});
        self.edit(|db| plant::acl(db, &acl, &["public"]));
    }

    /// A fresh opaque token for this user.
    #[track_caller]
    pub fn mint_token(&self, user: &str) -> String {
        let id = self.id("sys_user", user);
        self.instance.tokens.lock().mint(&id)
    }

    /// Accepts these tokens, each for its user name, and no longer the `demo-` ones.
    pub fn replace_demo_tokens(&self, tokens: impl IntoIterator<Item = (String, String)>) {
        self.instance.tokens.lock().private = Some(tokens.into_iter().collect());
    }

    pub fn expire_token(&self, token: &str) {
        self.instance.tokens.lock().expire(token);
    }

    /// Expires every access token that was minted or issued. Refresh tokens and `demo-` tokens live on.
    pub fn expire_access_tokens(&self) {
        self.instance.tokens.lock().expire_access_tokens();
    }

    /// How many UI sessions clients have opened and not ended.
    pub fn open_sessions(&self) -> usize {
        self.instance.sessions.lock().values().filter(|session| !session.ended && !session.in_browser).count()
    }

    pub fn switch(&self, change: impl FnOnce(&mut Switches)) {
        change(&mut self.instance.switches.lock());
    }

    pub fn inject(&self, fault: impl Into<Injection>) {
        self.instance.faults.lock().push(fault.into());
    }

    pub fn clear_faults(&self) {
        self.instance.faults.lock().clear();
    }

    /// Turns the request log on, and empties it.
    pub fn record(&self) {
        *self.instance.log.lock() = Some(Vec::new());
    }

    /// The requests since [`Self::record`], in the order that they arrived.
    pub fn requests(&self) -> Vec<Logged> {
        self.instance.log.lock().iter().flatten().map(|entry| entry.lock().clone()).collect()
    }

    /// How many of the logged requests ran one after another. Requests sent together are only sure to overlap if
    /// there is some latency.
    pub fn round_trips(&self) -> usize {
        log::round_trips(self.requests())
    }

    /// The truth about the generated incidents whose cause is known.
    pub fn planted(&self) -> &[Planted] {
        &self.generated.planted
    }

    /// The sys_id of the generated CI that has over a thousand relations.
    pub fn hub(&self) -> Option<&str> {
        self.generated.hub.as_deref()
    }

    #[track_caller]
    #[expect(clippy::panic, reason = "a mistake in a test's set-up should fail that test on its own line")]
    fn edit<T>(&self, change: impl FnOnce(&mut Db) -> Result<T, String>) -> T {
        let paused = self.instance.switches.lock().jobs_paused;
        let outcome = {
            let mut db = self.instance.db.write();
            if !paused {
                db.work_off_backlog();
            }
            change(&mut db)
        };
        match outcome {
            Ok(value) => value,
            Err(mistake) => panic!("simulator: {mistake}"),
        }
    }
}

fn stored_values(row: &Row) -> Value {
    row.fields().collect()
}
