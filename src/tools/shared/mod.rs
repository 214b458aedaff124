//! The one get, the one list and the one write that every toolset's records go through.

mod get;
mod kinds;
mod list;
mod request;
mod tickets;
mod write;

pub use self::get::{GetArgs, Got, get};
pub use self::kinds::{CHANGE, INCIDENT, ITEM, Kind, PROBLEM, REQUEST, TASK, TICKET_TABLES};
pub use self::list::{Filters, ListArgs, Listing, Paging};
pub use self::request::service_request;
pub use self::tickets::{APPROVALS, Attached, CATALOG_TASKS, NumberArgs, TicketFilters};
pub use self::write::{classes_of, insert_plan, show_destination, sketch, update_plan};
use crate::Object;

/// The arguments of a tool that takes none.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Nothing {}

/// Builds a result whose empty lists, objects and strings are left out.
pub fn object<const N: usize>(parts: [(&str, serde_json::Value); N]) -> Object {
    crate::text::lean(parts.into_iter().collect())
}
