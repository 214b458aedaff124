//! The service catalog: its items, their forms, and orders.

pub mod browse;
pub mod form;
pub mod item;
pub mod order;
mod placed;
pub mod variables;
