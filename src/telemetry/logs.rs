//! Log lines on standard error.

use std::io::{self, BufWriter, Stderr, Write};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;

/// The target of the line that each call leaves.
pub(super) const CALLS: &str = "snowgate::call";

#[derive(Clone, Copy, Debug)]
pub struct Logs {
    pub level: Level,
    pub json: bool,
    /// Whether audit events are written whatever the level.
    pub always_audit: bool,
}

static STDERR: LazyLock<Mutex<BufWriter<Stderr>>> =
    LazyLock::new(|| Mutex::new(BufWriter::with_capacity(32 << 10, io::stderr())));

impl Logs {
    /// Starts logging for this process.
    pub fn install(self) {
        // Libraries log requests and payloads at their finer levels, so the setting applies only to our own lines.
        let filter = Targets::new()
            .with_default(Level::ERROR)
            .with_target("snowgate", self.level)
            .with_target("audit", if self.always_audit { Level::INFO } else { self.level });
        let lines = fmt::layer().with_writer(Lines);
        let lines = if self.json {
            lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
        } else {
            lines.boxed()
        };
        if tracing_subscriber::registry().with(lines).with(filter).try_init().is_ok() && self.level >= Level::INFO {
            std::thread::spawn(|| {
                loop {
                    std::thread::sleep(Duration::from_millis(200));
                    flush();
                }
            });
        }
    }
}

pub(super) fn flush() {
    // There is nowhere left to report a failure to log.
    let _ = STDERR.lock().flush();
}

/// Holds back call lines, which would cost a system call each. Every other line is written at once.
struct Lines;

struct Line {
    out: MutexGuard<'static, BufWriter<Stderr>>,
    urgent: bool,
}

impl MakeWriter<'_> for Lines {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line { out: STDERR.lock(), urgent: true }
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Line {
        Line { out: STDERR.lock(), urgent: event.target() != CALLS }
    }
}

impl Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.out.write_all(line)?;
        if self.urgent {
            self.flush()?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
