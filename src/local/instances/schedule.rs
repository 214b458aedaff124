//! The keep-alive job in the system's scheduler: Task Scheduler on Windows, and cron elsewhere.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use servicenow::error::{Code, Error, Result};

const TASK: &str = "Snowgate keep-alive";
/// Ends our line of the user's crontab.
const MARK: &str = " # snowgate keepalive";

/// Schedules `command`, a program and its arguments, in place of any earlier one.
pub fn install(minutes: u32, command: &[String]) -> Result<()> {
    let when = cron_times(minutes)?;
    if command.iter().any(|word| word.contains(char::is_control)) {
        return Err(Error::invalid("A path with a control character in it cannot be scheduled."));
    }
    if cfg!(windows) {
        let (unit, count) = if minutes == 24 * 60 { ("DAILY", 1) } else { ("MINUTE", minutes) };
        let quoted: Vec<_> = command.iter().map(|word| format!("\"{}\"", word.trim_end_matches('\\'))).collect();
        // A headless console host, or a window would flash up at each run.
        let run = format!("conhost.exe --headless {}", quoted.join(" "));
        let arguments = ["/Create", "/F", "/TN", TASK, "/SC", unit, "/MO", &count.to_string(), "/TR", &run];
        return succeed("schtasks", &arguments, "");
    }
    // cron does not pass on the desktop's bus, where the keyring is.
    let bus =
        std::env::var("DBUS_SESSION_BUS_ADDRESS").map(|bus| format!("DBUS_SESSION_BUS_ADDRESS={} ", cron_word(&bus)));
    let words: Vec<_> = command.iter().map(|word| cron_word(word)).collect();
    set_cron_line(Some(format!("{when} {}{} >/dev/null 2>&1{MARK}", bus.unwrap_or_default(), words.join(" "))))
}

/// False if there was nothing to remove.
pub fn uninstall() -> Result<bool> {
    if installed()?.is_none() {
        return Ok(false);
    }
    if cfg!(windows) { succeed("schtasks", &["/Delete", "/F", "/TN", TASK], "") } else { set_cron_line(None) }?;
    Ok(true)
}

/// Where and when the job runs, if it does.
pub fn installed() -> Result<Option<String>> {
    if cfg!(windows) {
        let found = run("schtasks", &["/Query", "/TN", TASK], "")?.status.success();
        return Ok(found.then(|| format!("Task Scheduler: {TASK}")));
    }
    let times = |line: &str| format!("cron: {}", line.split_whitespace().take(5).collect::<Vec<_>>().join(" "));
    Ok(crontab()?.lines().find(|line| line.ends_with(MARK) && !line.starts_with('#')).map(times))
}

/// cron counts within the hour and the day, so other intervals would come unevenly.
fn cron_times(minutes: u32) -> Result<String> {
    match minutes {
        5..60 if 60_u32.is_multiple_of(minutes) => Ok(format!("*/{minutes} * * * *")),
        1440 => Ok("0 12 * * *".into()),
        60.. if minutes.is_multiple_of(60) && 1440_u32.is_multiple_of(minutes) => {
            Ok(format!("0 */{} * * *", minutes / 60))
        }
        _ => {
            Err(Error::invalid("--every takes minutes, from 5, that divide an hour or a day: 15, 30, 60 or 240, say."))
        }
    }
}

/// cron reads `%` as a line break before the shell sees the line.
fn cron_word(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''").replace('%', r"'\%'"))
}

fn crontab() -> Result<String> {
    let output = run("crontab", &["-l"], "")?;
    if output.status.success() {
        return String::from_utf8(output.stdout).map_err(|_| failed("crontab", "the table is not UTF-8"));
    }
    // Taking any other failure for an empty table would wipe the user's jobs.
    let complaint = String::from_utf8_lossy(&output.stderr);
    if complaint.contains("no crontab") { Ok(String::new()) } else { Err(failed("crontab", complaint.trim())) }
}

fn set_cron_line(ours: Option<String>) -> Result<()> {
    let old = crontab()?;
    let lines = old.lines().filter(|line| !line.ends_with(MARK)).chain(ours.as_deref());
    succeed("crontab", &["-"], &lines.map(|line| format!("{line}\n")).collect::<String>())
}

fn succeed(program: &str, arguments: &[&str], input: &str) -> Result<()> {
    let output = run(program, arguments, input)?;
    if output.status.success() { Ok(()) } else { Err(failed(program, String::from_utf8_lossy(&output.stderr).trim())) }
}

fn run(program: &str, arguments: &[&str], input: &str) -> Result<Output> {
    let mut command = Command::new(program);
    command.args(arguments).env("LC_ALL", "C").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = command.spawn().and_then(|mut child| {
        child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes())).transpose()?;
        child.wait_with_output()
    });
    output.map_err(|cause| failed(program, cause))
}

fn failed(program: &str, cause: impl std::fmt::Display) -> Error {
    Code::CommandFailed.error(format!("{program} failed: {cause}"))
}
