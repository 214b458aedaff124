//! The records of any table, and any REST path.

pub mod change;
pub mod describe;
mod export;
pub mod fetch;
pub mod link;
pub mod rest;
mod rest_call;

pub use self::export::Export;
pub use self::rest_call::RestCall;
