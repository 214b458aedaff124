//! The `records` toolset: any table, and any REST path.

mod aggregate;
mod describe;
mod export;
mod link;
mod read;
mod rest;
mod write;

pub use self::export::Export;
use super::Tool;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        describe::describe_table(),
        read::query_records(),
        read::get_record(),
        aggregate::aggregate(),
        write::create_record(),
        write::update_record(),
        write::delete_record(),
        write::create_artifact(),
        rest::rest_request(),
        link::ui_link(),
    ]
}
