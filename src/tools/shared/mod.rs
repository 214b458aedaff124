//! The one get, the one list and the one write that every toolset's records go through.

mod get;
pub mod jobs;
mod list;
pub mod subject;
pub mod words;
mod write;

pub use self::get::{GetArgs, Got, get};
pub use self::list::{Filters, ListArgs, Listing, Paging, is_open};
pub use self::write::{classes_of, insert_plan, show_destination, sketch, update_plan};

/// The arguments of a tool that takes none.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Nothing {}
