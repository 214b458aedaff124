//! Fills in a call's log line: who called, and about which records.

use serde_json::Value;

use super::Answer;
use crate::telemetry::{CallLog, Subject};
use crate::tools::{Context, Tool};

/// More records than this are only counted.
const MOST_NAMED: usize = 20;

/// Writes what it knows when it is dropped, so that a call which fails or is cancelled has its user too.
pub(super) struct Logging<'a> {
    log: &'a CallLog,
    session: &'a Context,
    tool: &'a Tool,
    /// The `table` argument as it was typed.
    named_table: Option<String>,
}

impl<'a> Logging<'a> {
    pub fn begin(log: &'a CallLog, session: &'a Context, tool: &'a Tool, table: Option<&Value>) -> Self {
        Self { log, session, tool, named_table: table.and_then(Value::as_str).map(String::from) }
    }

    pub fn answered(self, answer: Answer) -> Answer {
        let result = &answer.json;
        let one = result.get("record").map(|record| vec![name_of(record).unwrap_or_default().to_owned()]);
        let mut names = answer.listed.clone().or_else(|| names_in(result)).or(one);
        let count = names.as_ref().map(Vec::len);
        names.iter_mut().for_each(|names| names.retain(|name| !name.is_empty()));
        let records = names.filter(|names| !names.is_empty() && count <= Some(MOST_NAMED)).map(|names| names.join(","));
        self.log.subject.set(Subject { table: self.table(result["record"]["url"].as_str()), records, count }).ok();
        answer
    }

    /// Only a table that the instance was asked for is logged, so no caller's text gets into the line.
    fn table(&self, url: Option<&str>) -> Option<String> {
        let asked = self.session.tables();
        let find = |wanted: &dyn Fn(&str) -> bool| asked.iter().find(|table| wanted(table));
        let of_record = find(&|table| url.is_some_and(|url| url.contains(&format!("/{table}.do"))));
        let named = || find(&|table| self.named_table.as_deref() == Some(table) || self.tool.tables().contains(&table));
        of_record.or_else(named).or(asked.last()).cloned()
    }
}

impl Drop for Logging<'_> {
    fn drop(&mut self) {
        if let Some(user) = self.session.known_identity().and_then(|identity| identity.user.clone()) {
            self.log.user.set(user).ok();
        }
        self.log.subject.get_or_init(|| Subject { table: self.table(None), ..Subject::default() });
    }
}

/// One for each of a list's records, and empty for one that has no name.
pub(super) fn names_in(result: &Value) -> Option<Vec<String>> {
    Some(result["records"].as_array()?.iter().map(|record| name_of(record).unwrap_or_default().into()).collect())
}

/// A record's number, or else its sys_id. A `number` field of a site's own may hold anything.
pub(super) fn name_of(record: &Value) -> Option<&str> {
    let is_plain = |text: &&str| text.len() <= 32 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ["number", "sys_id"].iter().find_map(|key| record[key].as_str().filter(is_plain))
}
