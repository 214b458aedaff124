//! The `records` toolset, through `/mcp`.

mod gates;
mod reading;
mod rest;
mod writing;
