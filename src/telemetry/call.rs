//! What a call's log line, and its audit line, say about who asked for what.

use std::sync::{Arc, OnceLock};

use servicenow::session::User;

/// Where a call came from.
#[derive(Debug, Default)]
pub struct Origin {
    /// The name that the client gives itself.
    pub client: String,
    pub request_id: String,
    pub trace_id: String,
}

/// What a call was about. It holds names and numbers, and never a record's text.
#[derive(Debug, Default)]
pub struct Subject {
    pub table: Option<String>,
    /// The numbers of a few records, with commas between.
    pub records: Option<String>,
    pub count: Option<usize>,
}

/// Begun by the interface and filled in by dispatch. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct CallLog(Arc<Facts>);

#[derive(Debug, Default)]
pub struct Facts {
    pub origin: Origin,
    pub user: OnceLock<User>,
    pub subject: OnceLock<Subject>,
}

impl CallLog {
    pub fn new(origin: Origin) -> Self {
        Self(Arc::new(Facts { origin, ..Facts::default() }))
    }
}

impl std::ops::Deref for CallLog {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.0
    }
}
