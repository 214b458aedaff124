//! Configuration items and the relations between them.

pub mod impact;
pub mod items;
pub mod relations;
mod spread;
pub mod tickets;
pub mod walk;
