//! The service catalog: its items, their forms, and orders.

pub mod answers;
pub mod browse;
mod form;
pub mod item;
mod order;
mod placed;
mod policy;
mod price;
mod qualifier;
mod receiver;
mod search;
mod variable;
