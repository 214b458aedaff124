//! Reading one record.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use servicenow::error::Result;
use servicenow::read::{self, Row};
use servicenow::schema;
use servicenow::session::Session;

use crate::Object;
use crate::present::identify;
use crate::present::{Continuation, Gaps, Layout};

/// Leaves room in a result for what stands beside the record.
const RECORD_BYTES: usize = 28_000;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct GetArgs {
    /// Only these fields
    pub fields: Option<Vec<String>>,
    /// From incomplete, to read on
    pub cursor: Option<String>,
}

/// A record on its way into a result.
pub struct Got {
    pub row: Row,
    pub record: Object,
    pub gaps: Gaps,
}

impl GetArgs {
    /// Whether the caller wants the default answer, with whatever belongs beside the record.
    pub fn wants_all(&self) -> bool {
        self.fields.is_none() && self.cursor.is_none()
    }

    /// The field that is being read on, or the fields asked for, or else `default` and the site's own fields.
    pub async fn layout(&self, session: &Session, table: &str, default: Layout) -> Result<Layout> {
        match (self.continuation()?, &self.fields) {
            (Some(from), _) => Layout::asked(session, table, &[from.field]).await,
            (None, Some(fields)) => Layout::asked(session, table, fields).await,
            (None, None) => {
                let schema = schema::of(session, table).await?;
                let own = schema.columns.iter().filter(|(name, _)| name.starts_with("u_")).take(60);
                default.with(own.map(|(name, column)| (name.as_str(), column))).and_site(session, table).await
            }
        }
    }

    pub async fn show(&self, session: &Session, table: &str, layout: &Layout, row: Row) -> Result<Got> {
        let (identity, mut gaps) = (session.identity().await?, Gaps::default());
        let mut record = layout.record(&row, &identity.clock, RECORD_BYTES, self.continuation()?.as_ref(), &mut gaps);
        identify(session, &mut record, table, &row);
        Ok(Got { row, record, gaps })
    }

    fn continuation(&self) -> Result<Option<Continuation>> {
        self.cursor.as_deref().map(str::parse).transpose()
    }
}

pub async fn get(session: &Session, table: &str, typed: &str, default: Layout, args: &GetArgs) -> Result<Got> {
    let layout = args.layout(session, table, default).await?;
    let row = read::find(session, table, typed, &layout.names()).await?;
    args.show(session, table, &layout, row).await
}

impl Got {
    /// The result: the record, then whatever stands beside it, then what is missing.
    pub fn finish(self, beside: Object) -> Value {
        let mut result = Object::from_iter([("record".into(), self.record.into())]);
        result.extend(beside);
        self.gaps.close(result)
    }
}
