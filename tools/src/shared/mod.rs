//! The one get, the one list and the one write that every toolset's records go through.

mod ancestors;
mod classes;
mod get;
mod list;
pub mod listed_ids;
mod loosened;
pub mod many;
mod members;
mod names;
mod preview;
mod relations;
pub mod subject;
mod write;

use servicenow::write::job::State;

pub use self::classes::{Touched, classes_of, may_grant};
pub use self::get::{GetArgs, Got, get};
pub use self::list::{DEFAULT_LIMIT, Filters, ListArgs, Listed, Listing, confirmed_page_of, is_open, page_of};
pub use self::loosened::{Loosened, with_missing_words};
pub use self::names::Names;
pub use self::preview::sketch;
pub use self::relations::{Outsider, Relations};
use self::write::update_plan_in;
pub use self::write::{insert_plan, plan_of_insert, prepare_update, update_plan};

use crate::Object;
use crate::present::object;

/// The arguments of a tool that takes none.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Nothing {}

/// What a result shows of a job: what it left behind, or else how to go on.
pub fn job_result<R>(state: State<R>, show: impl FnOnce(R) -> Object) -> Object {
    match state {
        State::Ended(_, result) => show(result),
        State::Running(job) | State::Unread(job, _) => {
            object([("progress_id", job.id.as_str().into()), ("percent_complete", job.percent().into())])
        }
    }
}
