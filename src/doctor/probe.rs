//! What a check works with. Its queries are plain text on purpose: the client's guards would hide what we look for.

use std::ops::Deref;
use std::sync::Arc;

use servicenow::error::Result;
use servicenow::names::table_name;
use servicenow::read::BOTH_VALUES;
use servicenow::read::Row;
use servicenow::session::{Session, reply};
use servicenow::upstream::Route;
use servicenow::write::Writer;
use tokio::sync::OnceCell;

use super::check::untested;
use crate::Object;

const SAMPLE_FIELDS: &str = "sys_id,short_description,sys_created_on,sys_updated_on,caller_id,caller_id.name,state,impact,urgency,priority,comments,work_notes";
pub const SAMPLE_ROWS: usize = 50;

#[derive(Clone)]
pub struct Probe(Arc<Shared>);

pub struct Shared {
    session: Session,
    sample: OnceCell<Result<Vec<Row>>>,
    /// Present only where the user has allowed a test record, with further values for it.
    pub writing: Option<(Writer, Object)>,
    pub own_record: OnceCell<Result<(String, Row)>>,
}

impl Deref for Probe {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0.session
    }
}

impl Probe {
    pub fn new(session: Session, writing: Option<(Writer, Object)>) -> Self {
        Self(Arc::new(Shared { session, sample: OnceCell::new(), writing, own_record: OnceCell::new() }))
    }

    pub fn shared(&self) -> &Shared {
        &self.0
    }

    /// The rows as the instance gives them, and its count of matches.
    pub async fn list(&self, table: &str, query: &str, fields: &str, limit: usize) -> Result<(Vec<Row>, Option<u64>)> {
        let target = Route::table(table_name(table)?)
            .with_options(BOTH_VALUES)
            .with_options("sysparm_suppress_pagination_header=true")
            .with_number("sysparm_limit", limit as u64)
            .with("sysparm_fields", fields)
            .with("sysparm_query", query);
        let answer = self.read(target).await?;
        Ok((reply::result(&answer)?, answer.total_count))
    }

    /// Some incidents that this user can read. There is at least one.
    pub async fn sample(&self) -> Result<Vec<Row>> {
        let fetch = async || {
            let own = self.identity().await?.user.as_ref().map(|me| format!("caller_id={}", me.sys_id));
            for query in [Some("active=true".into()), own].into_iter().flatten() {
                match self.list("incident", &query, SAMPLE_FIELDS, SAMPLE_ROWS).await {
                    Ok((rows, _)) if !rows.is_empty() => return Ok(rows),
                    Err(error) if !error.is_denial() => return Err(error),
                    _ => {}
                }
            }
            Err(untested("it needs an incident that this user can read"))
        };
        self.0.sample.get_or_init(fetch).await.clone()
    }

    pub async fn incident(&self) -> Result<Row> {
        Ok(self.sample().await?.swap_remove(0))
    }

    /// Whether `row` is still found once `terms` are added to a query for it alone.
    pub async fn matches(&self, row: &Row, terms: &str) -> Result<bool> {
        let (rows, _) = self.list("incident", &format!("sys_id={}^{terms}", row.sys_id()), "sys_id", 2).await?;
        Ok(rows.iter().any(|found| found.sys_id() == row.sys_id()))
    }
}
