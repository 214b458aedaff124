//! Notes each table and field that the gateway names, for CI to look up in ServiceNow's table definitions.
//!
//! An instance ignores a field that it does not know, so no test would notice one that only we believe in.

use std::{collections::HashSet, fs::File, io::Write, sync::LazyLock};

use parking_lot::Mutex;

use crate::{http::Request, query, store::Db};

struct Notes {
    file: File,
    /// The lines that this process has written.
    written: HashSet<String>,
}

/// Open while `SIM_SENT_NAMES` names a file.
static NOTES: LazyLock<Option<Mutex<Notes>>> = LazyLock::new(|| {
    let file = File::options().append(true).create(true).open(std::env::var_os("SIM_SENT_NAMES")?).ok()?;
    Some(Mutex::new(Notes { file, written: HashSet::new() }))
});

const AGGREGATED: [&str; 5] =
    ["sysparm_group_by", "sysparm_avg_fields", "sysparm_sum_fields", "sysparm_min_fields", "sysparm_max_fields"];

pub fn is_wanted(request: &Request) -> bool {
    NOTES.is_some() && request.header("user-agent").is_some_and(|agent| agent.starts_with("snowgate/"))
}

/// Writes a line for each step of each dot-walk in a request about this table: `table.field`, or `table.field?` if it
/// is only asked for in the reply.
pub fn note(db: &Db, table: &str, request: &Request) {
    let mut relied_on = query::fields_in(request.param("sysparm_query").unwrap_or_default());
    relied_on.extend(AGGREGATED.iter().flat_map(|name| request.list(name)).map(str::to_owned));
    let body = request.json().unwrap_or_default();
    relied_on.extend(body.as_object().into_iter().flat_map(|body| body.keys().cloned()));

    let mut lines = vec![format!("{table}.sys_id\n")];
    lines.extend(relied_on.iter().flat_map(|path| steps(db, table, path)).map(|step| step + "\n"));
    let asked_for = request.list("sysparm_fields");
    lines.extend(asked_for.iter().flat_map(|path| steps(db, table, path)).map(|step| step + "?\n"));
    let Some(notes) = &*NOTES else { return };
    let Notes { file, written } = &mut *notes.lock();
    for line in lines {
        if written.insert(line.clone()) {
            let _ = file.write_all(line.as_bytes());
        }
    }
}

/// Each `table.field` of a dot-walk, up to the first that leads nowhere.
fn steps(db: &Db, table: &str, path: &str) -> Vec<String> {
    let mut table = table.to_owned();
    let mut steps = Vec::new();
    // What follows `variables` is a variable's name.
    for step in path.split('.').take_while(|step| *step != "variables") {
        if let Some(child) = step.strip_prefix("ref_").filter(|child| db.table(child).is_some()) {
            table = child.to_owned();
            continue;
        }
        steps.push(format!("{table}.{step}"));
        let column = db.table(&table).and_then(|table| table.column(step));
        let Some(column) = column.filter(|column| !column.reference.is_empty()) else { break };
        table = column.reference.clone();
    }
    steps
}
