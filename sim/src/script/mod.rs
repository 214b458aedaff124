//! Server-side scripts, run on QuickJS with the Glide API of `glide.js`.

mod es5;
mod host;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::RwLock;
use rquickjs::{Coerced, Ctx, Function, Runtime, Value, context::EvalOptions};

pub use self::host::Host;
use crate::{
    context::Context,
    query::Filter,
    store::{Db, Row, Table},
    user::User,
};

const LONGEST_RUN: Duration = Duration::from_secs(20);
const MOST_MEMORY: usize = 256 << 20;
const FILE: &str = "null.null.script";

#[derive(Debug)]
pub struct Failure {
    /// False if the script was refused before any of it ran.
    pub compiled: bool,
    pub message: String,
    pub line: Option<usize>,
}

/// Runs `source` and then the expression `epilogue`, in which `last` is the script's last value. Returns the host as
/// the script left it, and the epilogue's value as text.
pub fn run(host: Host, prologue: &str, source: &str, epilogue: &str) -> (Host, Result<String, Failure>) {
    if let Some((line, token)) = es5::first_offence(source).filter(|_| !host.modern) {
        return (
            host,
            Err(Failure { compiled: false, message: format!("syntax error near {token}"), line: Some(line) }),
        );
    }
    let host = Rc::new(RefCell::new(host));
    let engine = Runtime::new().and_then(|runtime| {
        let deadline = Instant::now() + LONGEST_RUN;
        runtime.set_interrupt_handler(Some(Box::new(move || Instant::now() > deadline)));
        runtime.set_memory_limit(MOST_MEMORY);
        rquickjs::Context::full(&runtime)
    });
    let engine = engine.map_err(|error| Failure { compiled: false, message: error.to_string(), line: None });
    let outcome = engine.and_then(|engine| {
        engine.with(|js| {
            let (shared, mut compiled) = (host.clone(), false);
            let steps = || {
                let call = move |operation: String, arguments: String| shared.borrow_mut().call(&operation, &arguments);
                js.globals().set("__host", Function::new(js.clone(), call)?)?;
                js.eval::<(), _>([include_str!("glide.js"), prologue].concat())?;
                compiled = js.globals().get::<_, Function>("Function")?.call::<_, Value>((source,)).is_ok();
                let mut options = EvalOptions::default();
                (options.strict, options.filename) = (false, Some(FILE.into()));
                js.globals().set("last", js.eval_with_options::<Value, _>(source, options)?)?;
                js.eval::<Coerced<String>, _>(epilogue)
            };
            steps().map(|text| text.0).map_err(|error| failure(&js, &error, compiled))
        })
    });
    (host.borrow().clone(), outcome)
}

fn failure(js: &Ctx, error: &rquickjs::Error, compiled: bool) -> Failure {
    let thrown = js.catch();
    let stack = thrown.as_exception().and_then(rquickjs::Exception::stack).unwrap_or_default();
    let line =
        stack.split_once(&format!("{FILE}:")).and_then(|(_, rest)| rest.split([':', ')', '\n']).next()?.parse().ok());
    let message = thrown.as_exception().and_then(rquickjs::Exception::message);
    let message =
        message.or_else(|| thrown.get::<Coerced<String>>().ok().filter(|_| error.is_exception()).map(|text| text.0));
    Failure { compiled, message: message.unwrap_or_else(|| error.to_string()), line }
}

/// A host on a copy of the data, for scripts whose writes do not last.
pub fn sandbox(db: &Db, user: &User, scope: &str) -> Host {
    Host::new(Arc::new(RwLock::new(db.clone())), user.clone(), scope)
}

/// Runs the script of a rule with `current` set. `None` if it fails, or if rules have set each other off too deeply.
fn consult(cx: &Context, rule: &Row, current: Row, epilogue: &str) -> Option<String> {
    thread_local!(static DEPTH: Cell<u8> = const { Cell::new(0) });
    if DEPTH.get() > 2 {
        return None;
    }
    let mut host = sandbox(cx.db, cx.user, rule.get("sys_scope"));
    host.current = Some(current);
    DEPTH.set(DEPTH.get() + 1);
    let (_, outcome) = run(host, "var answer, previous = null;", rule.get("script"), epilogue);
    DEPTH.set(DEPTH.get() - 1);
    outcome.ok()
}

/// An ACL's script sets `answer`, or else ends in a Boolean.
pub fn grants(cx: &Context, acl: &Row, record: &Row) -> bool {
    consult(cx, acl, record.clone(), "answer === undefined ? last : answer").is_some_and(|answer| answer == "true")
}

/// What the before-query business rules add to each of the user's queries of a table.
pub fn query_rules(cx: &Context, table: &Table) -> Vec<Filter> {
    let rules = table.lineage.iter().flat_map(|name| cx.db.find("sys_script", "collection", name));
    let rules = rules.filter(|rule| rule.is("active") && rule.is("action_query") && rule.get("when") == "before");
    let added = rules.filter_map(|rule| consult(cx, &rule, Row::new(&table.layout, []), "current.getEncodedQuery()"));
    added.map(|query| Filter::lenient(cx, table, &query)).collect()
}
