//! The `desk` toolset, through `/mcp`.

mod site;
mod tickets;

pub const DESK: crate::harness::Pairs = &[("SNOWGATE_TOOLSETS", "itsm,desk")];
