//! The Automated Test Framework. A step is a server-side script, and what a test writes is rolled back.

use std::sync::Arc;

use super::jobs::Outcome;
use crate::{
    script,
    store::{Db, Row},
    user::User,
    write,
};

const STEP_API: &str = "var outputs = {}, steps = function () { return outputs; }, params = {}, message = '';
    var stepResult = { setOutputMessage: function (text) { message = String(text); } };
    function assertEqual(check) {
        if (check.value != check.shouldbe) {
            throw new Error('Assertion failed: ' + check.name + ' should have been ' + check.shouldbe + ' but was ' + check.value);
        }
    }";

struct Run<'a> {
    db: &'a mut Db,
    user: &'a User,
    tracker: &'a str,
}

/// `record` is a test or a suite.
pub fn run(db: &mut Db, user: &User, record: &Row, tracker: &str) -> Outcome {
    if db.property("sn_atf.runner.enabled") != "true" {
        return Outcome::new(false, "Running tests is disabled. Set sn_atf.runner.enabled to true.");
    }
    let mut run = Run { db, user, tracker };
    let result = if record.class() == "sys_atf_test" { run.test(record, "") } else { run.suite(record, "") };
    let passed = result.get("status") == "success";
    Outcome::new(passed, if passed { "Passed" } else { "Failed" }).with("result_id", result.id())
}

impl Run<'_> {
    fn in_order(&self, table: &str, field: &str, id: &str) -> Vec<Arc<Row>> {
        let mut rows = self.db.find(table, field, id);
        rows.retain(|row| row.get("active") != "false");
        rows.sort_by_key(|row| row.get("order").parse().unwrap_or(0));
        rows
    }

    fn suite(&mut self, suite: &Row, parent: &str) -> Arc<Row> {
        let result = write::add(
            self.db,
            self.user,
            "sys_atf_test_suite_result",
            [("test_suite", suite.id()), ("parent", parent), ("execution_tracker", self.tracker)],
        );
        let (mut passed, mut aborted) = (true, false);
        for member in self.in_order("sys_atf_test_suite_test", "test_suite", suite.id()) {
            let Some(test) = self.db.get("sys_atf_test", member.get("test")).cloned() else { continue };
            if aborted {
                write::add(
                    self.db,
                    self.user,
                    "sys_atf_test_result",
                    [("test", test.id()), ("parent", result.id()), ("status", "skipped")],
                );
            } else if self.test(&test, result.id()).get("status") != "success" {
                (passed, aborted) = (false, member.is("abort_on_failure"));
            }
        }
        for child in self.in_order("sys_atf_test_suite", "parent", suite.id()) {
            passed &= self.suite(&child, result.id()).get("status") == "success";
        }
        self.db.put(result.with([("status", if passed { "success" } else { "failure" })]))
    }

    fn test(&mut self, test: &Row, parent: &str) -> Arc<Row> {
        let fields = [
            ("test", test.id()),
            ("parent", parent),
            ("root_tracker_id", self.tracker),
            ("status", "success"),
            ("run_time", "1970-01-01 00:00:01"),
        ];
        let mut result = write::add(self.db, self.user, "sys_atf_test_result", fields);
        let host = script::sandbox(self.db, self.user, test.get("sys_scope"));
        for step in self.in_order("sys_atf_step", "test", test.id()) {
            let source = self.db.first("sys_variable_value", "document_key", step.id());
            let (status, summary) = match source {
                _ if result.get("status") != "success" => {
                    ("skipped", "This step did not execute due to a failure in a previous step".to_owned())
                }
                None => ("error", "The step needs a client test runner, and none is online".to_owned()),
                Some(source) => match script::run(
                    host.clone(),
                    STEP_API,
                    source.get("value"),
                    "(last === false ? '-' : '+') + message",
                )
                .1
                {
                    Ok(text) => (if text.starts_with('+') { "success" } else { "failure" }, text[1..].to_owned()),
                    Err(failure) => {
                        (if failure.message.starts_with("Assertion") { "failure" } else { "error" }, failure.message)
                    }
                },
            };
            let fields = [
                ("test_result", result.id()),
                ("step", step.id()),
                ("order", step.get("order")),
                ("status", status),
                ("summary", &summary),
            ];
            let step_result = write::add(self.db, self.user, "sys_atf_test_result_step", fields);
            if matches!(status, "failure" | "error") {
                result = self.db.put(result.with([
                    ("status", status),
                    ("output", &summary),
                    ("first_failing_step", step_result.id()),
                ]));
            }
        }
        result
    }
}
