//! Snowgate connects AI assistants to ServiceNow.
//!
//! A call flows from an interface through [`dispatch`] to one of the [`tools`], which asks [`servicenow`], which
//! sends over an [`upstream`]. No module imports from an earlier one.

pub mod app;
pub mod auth;
pub mod bridge;
pub mod cli;
pub mod config;
pub mod digest;
pub mod dispatch;
pub mod doctor;
pub mod error;
pub mod files;
pub mod http;
pub mod instances;
pub mod mcp;
pub mod relay;
pub mod seal;
pub mod servicenow;
pub mod telemetry;
pub mod text;
pub mod tools;
pub mod upstream;

/// A JSON object that keeps its keys in the order given.
pub type Object = serde_json::Map<String, serde_json::Value>;
