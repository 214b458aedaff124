//! Background scripts. Their page says "completed" after errors too, and names the scope that was really used.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::digest::random_id;
use crate::error::{Code, Result};
use crate::session::{Session, reply};
use crate::upstream::{Failure, Reply, Script};
use crate::write::Sender;

const COMPLETED: &str = "Script completed in scope ";
const HISTORY: &str = "sys_script_execution_history.do?sys_id=";
const ERROR_STARTS: [&str; 5] = [
    "Script execution error:",
    "Script compilation error:",
    "Javascript compiler exception",
    "Evaluator:",
    "Evaluator.evaluateString() problem",
];

/// What became of a script that was attempted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ran {
    pub scope: String,
    pub output: Vec<String>,
    /// What the platform itself printed meanwhile.
    pub messages: Vec<String>,
    pub error: Option<String>,
    pub line: Option<u32>,
    /// The sys_id of its row in `sys_script_execution_history`.
    pub history: Option<String>,
}

impl Ran {
    /// `None` for any other page.
    pub fn parse(page: &str) -> Option<Self> {
        // Tags come in either case. Lowering only ASCII keeps every offset.
        let lower = page.to_ascii_lowercase();
        let start = lower.find("<pre").unwrap_or(page.len());
        let after = |mark: &str| page[..start].split_once(mark).map(|(_, rest)| rest);
        let mut ran = Self { scope: after(COMPLETED)?.split_once(':')?.0.into(), ..Self::default() };
        ran.history =
            after(HISTORY).and_then(|rest| rest.get(..32)).filter(|id| crate::names::is_sys_id(id)).map(String::from);

        let end = lower[start..].find("</pre").map_or(page.len(), |length| start + length);
        // An entry's own text is escaped, so every `<` starts a tag.
        let mut entries = vec![String::new()];
        for piece in page[start..end].split('<').skip(1) {
            let (tag, text) = piece.split_once('>').unwrap_or((piece, ""));
            match entries.last_mut() {
                Some(entry) if !tag.trim_end_matches(['/', ' ']).eq_ignore_ascii_case("br") => entry.push_str(text),
                _ => entries.push(text.into()),
            }
        }
        entries
            .iter()
            .filter(|entry| !entry.trim().is_empty())
            .for_each(|entry| ran.take(&html_escape::decode_html_entities(entry)));
        Some(ran)
    }

    fn take(&mut self, entry: &str) {
        let scoped = || entry.strip_prefix(self.scope.as_str())?.strip_prefix(": ");
        if let Some(printed) = entry.strip_prefix("*** Script: ").or_else(scoped) {
            self.output.push(printed.into());
        } else if is_error(entry) {
            let described = entry.split_once("Error Description: ").map(|(_, rest)| rest);
            let described = described.map(|rest| rest.rsplit_once(", Script ES Level").map_or(rest, |(text, _)| text));
            self.error.get_or_insert_with(|| described.or(entry.lines().next()).unwrap_or_default().into());
            let number = |mark: &str| entry.split_once(mark)?.1.split_once(')')?.0.parse().ok();
            self.line = self.line.or_else(|| number("; line ")).or_else(|| number("Line("));
        } else if self.error.is_none() || !entry.starts_with([' ', '\t', '=']) {
            self.messages.push(entry.into());
        }
    }
}

/// For an entry that the script did not print itself.
fn is_error(entry: &str) -> bool {
    let first_word = entry.split([':', ' ', '\n']).next().unwrap_or_default();
    let is_java_class = first_word
        .split_once('.')
        .is_some_and(|(package, _)| !package.is_empty() && package.bytes().all(|byte| byte.is_ascii_lowercase()));
    ERROR_STARTS.iter().any(|start| entry.starts_with(start))
        || entry.starts_with("org.mozilla.javascript.")
        || (is_java_class && (first_word.ends_with("Exception") || first_word.ends_with("Error")))
        || entry.contains("EcmaError:")
}

fn judge(reply: Reply) -> Result<Ran, Failure> {
    let page = String::from_utf8_lossy(&reply.body);
    if let Some(ran) = Ran::parse(&page).filter(|_| reply.status.is_success()) {
        return Ok(ran);
    }
    let refused = |why: &str| Err(Failure::not_run(Code::Acl.error(format!("The script was not run. {why}"))));
    match (reply.status.as_u16(), page.trim()) {
        (302, _) | (403, "") => refused("This user needs the role admin or background_script_admin."),
        (200, "") => refused("The instance did not recognise the UI session."),
        (200, text) if text.eq_ignore_ascii_case("not authorized") => {
            refused("The instance said \"not authorized\", as it does for the scope of a store application.")
        }
        _ => {
            reply::judge(reply).and(Err(Failure::lost(Code::Unavailable.error("The reply was not a script's result."))))
        }
    }
}

/// One of our own ES5 scripts. It defines `main`, which takes and returns JSON.
#[derive(Clone, Copy)]
pub struct Fixed(pub &'static str);

impl Fixed {
    /// The source to run, and the mark behind which it prints its result, which no record's text can imitate.
    fn call(self, arguments: &Value) -> (String, String) {
        let (mark, body) = (format!("snowgate {} ", random_id()), self.0);
        // ES5 takes these two for line breaks, even inside a string.
        let literal = arguments.to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
        (format!("(function () {{\n{body}\ngs.print('{mark}' + JSON.stringify(main({literal})));\n}})();"), mark)
    }
}

fn result_of<T: DeserializeOwned>(ran: &Ran, mark: &str) -> Result<T> {
    let printed = ran.output.iter().find_map(|entry| serde_json::from_str(entry.strip_prefix(mark)?).ok());
    printed.ok_or_else(|| {
        let why = ran.error.as_deref().unwrap_or("it printed no result");
        Code::CommandFailed.error(format!("Snowgate's script failed on this instance: {why}"))
    })
}

/// Runs one of our scripts that changes no record.
pub async fn read_by_script<T: DeserializeOwned>(session: &Session, script: Fixed, arguments: &Value) -> Result<T> {
    let (source, mark) = script.call(arguments);
    result_of(&run_reading(session, source).await?, &mark)
}

async fn run_reading(session: &Session, source: String) -> Result<Ran> {
    let script = Script { source, scope: "global".into(), only_reads: true, timeout: session.time_left() };
    match session.0.upstream.script(script).await.and_then(judge) {
        Ok(ran) => Ok(ran),
        Err(failure) => Err(session.explain(failure.error).await),
    }
}

/// Runs a script that prints awkward text and then fails, and names whatever is not as we expect.
pub async fn test_scripts(session: &Session) -> Result<Vec<String>> {
    const TEXT: &str = "<BR/> &amp; {0} \"é\u{2028}\n";
    let (source, mark) = Fixed(include_str!("scripts/self_test.js")).call(&Value::from_iter([("text", TEXT)]));
    let last_line = u32::try_from(source.lines().count() + 1).ok();
    let ran = run_reading(session, source + "\nsnowgateSelfTest();").await?;
    let printed: Value = result_of(&ran, &mark).unwrap_or_default();
    let expected = [
        (printed["text"] == TEXT, "the output as it was printed"),
        (ran.error.is_some() && ran.line == last_line, "the error with its line"),
        (ran.history.is_some(), "the link to the script's history"),
    ];
    let classes = printed["missing"].as_array().into_iter().flatten().filter_map(Value::as_str);
    Ok(expected
        .into_iter()
        .filter(|(found, _)| !found)
        .map(|(_, what)| what)
        .chain(classes)
        .map(String::from)
        .collect())
}

/// Runs a script, once. A script that throws has still run.
pub async fn run_script(sender: &Sender, source: String, scope: &str) -> Result<Ran, Failure> {
    let script = Script { source, scope: scope.into(), only_reads: false, timeout: sender.time_left() };
    let outcome = sender.upstream().script(script).await;
    // A wait for a review does not count against the call.
    if sender.is_browser() {
        sender.restart_deadline();
    }
    sender.record(outcome.and_then(judge)).await
}

/// Runs one of our scripts that changes records. One that fails may have made part of its change.
pub async fn write_by_script<T: DeserializeOwned>(
    sender: &Sender,
    script: Fixed,
    arguments: &Value,
) -> Result<T, Failure> {
    let (source, mark) = script.call(arguments);
    result_of(&run_script(sender, source, "global").await?, &mark).map_err(Failure::lost)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn page(entries: &[String]) -> String {
        let entries: String = entries.iter().map(|entry| format!("{}<BR/>", html_escape::encode_safe(entry))).collect();
        format!(
            "[0:00:00.012] <HTML><BODY>{COMPLETED}global: script<HR/><pre class='x'>{entries}</PRE><HR/></BODY></HTML>"
        )
    }

    #[test]
    fn an_error_is_told_from_the_platforms_chatter() {
        let entries = [
            "Slow business rule 'x' on incident",
            "Script execution error: Script Identifier: null.null.script, Error Description: a, b, Script ES Level: 0",
            "Evaluator: com.glide.script.RhinoEcmaError: a, b\n   script : Line(7) column(0)",
            "\tat org.mozilla.javascript.ScriptRuntime",
        ];
        let ran = Ran::parse(&page(&entries.map(String::from))).unwrap();
        assert_eq!(
            (ran.error.as_deref(), ran.line, &ran.messages[..]),
            (Some("a, b"), Some(7), &[entries[0].to_owned()][..])
        );
    }

    #[test]
    fn a_lone_error_line_of_any_known_form_is_an_error() {
        for (entry, is_error) in [
            ("Evaluator.evaluateString() problem: java.lang.SecurityException: Illegal access", true),
            ("java.lang.NullPointerException", true),
            ("com.glide.script.fencing.MethodNotAllowedException: Function log is not allowed", true),
            ("java.lang.StackOverflowError", true),
            ("*** Script: java.lang.NullPointerException", false),
            ("glide.db.max_view_records is 10000", false),
        ] {
            assert_eq!(Ran::parse(&page(&[entry.into()])).unwrap().error.is_some(), is_error, "{entry}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_a_script_prints_comes_back_as_output(printed in prop::collection::vec("(<BR/>|</PRE>|Evaluator:|&amp;|\n|\\PC){0,12}", 0..4)) {
            let ran = Ran::parse(&page(&printed.iter().map(|text| format!("*** Script: {text}")).collect::<Vec<_>>()));
            prop_assert_eq!(ran, Some(Ran { scope: "global".into(), output: printed, ..Ran::default() }));
        }

        #[test]
        fn no_page_makes_the_parser_panic(page in "(Script completed in scope |:|<pre|</pre|<|>|sys_script_execution_history.do\\?sys_id=|\\PC){0,40}") {
            Ran::parse(&page);
        }
    }
}
