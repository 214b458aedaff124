//! Snowgate connects AI assistants to ServiceNow.
//!
//! A call flows from an interface through [`dispatch`] to one of the [`tools`], which asks [`servicenow`], and
//! [`present`] makes its result. No module imports from an earlier one.

pub mod app;
mod auth;
pub mod bearer;
pub mod cli;
pub mod config;
pub mod dispatch;
mod doctor;
pub mod gates;
mod http;
#[cfg(feature = "local")]
pub mod local;
mod mcp;
mod oauth;
mod page;
pub mod present;
mod relay;
pub mod seal;
mod sharing;
mod telemetry;
pub mod tools;

/// A JSON object that keeps its keys in the order given.
pub type Object = serde_json::Map<String, serde_json::Value>;
