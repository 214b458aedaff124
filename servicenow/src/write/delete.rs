//! Deleting a record. It is looked for afterwards, since a business rule can stop a delete that is answered with 204.

use http::Method;

use super::{Claim, Comparison, Earlier, Sender, Verdict, Write, table_request};
use crate::error::{Code, Result};
use crate::query::Term;
use crate::read::{self, Select};
use crate::session::Session;
use crate::upstream::Failure;

pub struct Delete {
    pub table: String,
    pub sys_id: String,
    /// The application to delete it in.
    pub scope: Option<String>,
}

impl Write for Delete {
    type Answer = ();
    /// Whether the record is gone.
    type Stored = bool;

    fn claim(&self) -> Claim {
        Claim { content: None, record: Some(self.sys_id.clone()) }
    }

    fn earlier(&self) -> Earlier<bool> {
        Earlier::None
    }

    async fn send(&self, sender: &Sender) -> Result<(), Failure> {
        let request = table_request(Method::DELETE, &self.table, Some(&self.sys_id), &[], self.scope.as_deref());
        sender.send(request.map_err(Failure::not_run)?).await.map(drop)
    }

    async fn read_back(&self, session: &Session, _: Option<()>) -> Result<Option<bool>> {
        let left = read::rows(session, Select::new(&self.table, Term::eq("sys_id", &self.sys_id), [""; 0]), 1).await?;
        // A record that is now hidden was changed, and not deleted.
        Ok((!left.hidden).then_some(left.rows.is_empty()))
    }

    fn compare(&self, gone: &bool) -> Verdict {
        let why =
            "The instance accepted the delete, but the record is still there. A business rule may have stopped it.";
        if *gone { Verdict::Applied(Comparison::default()) } else { Verdict::NotApplied(Code::Refused.error(why)) }
    }
}
