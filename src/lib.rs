//! Snowgate connects AI assistants to ServiceNow.
//!
//! A call flows from an interface through [`dispatch`] to one of the [`tools`], which asks [`servicenow`], and
//! [`present`] makes its result. No module imports from an earlier one.

pub mod app;
pub mod auth;
pub mod bearer;
pub mod bridge;
pub mod cli;
pub mod config;
pub mod dispatch;
pub mod doctor;
pub mod files;
pub mod http;
pub mod instances;
pub mod mcp;
pub mod present;
pub mod relay;
pub mod seal;
pub mod telemetry;
pub mod tools;

/// A JSON object that keeps its keys in the order given.
pub type Object = serde_json::Map<String, serde_json::Value>;
