//! Configuration items and the relations between them.

pub mod impact;
pub mod items;
pub mod relations;
