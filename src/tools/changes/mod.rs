//! Changes: their risk, and which of them may have caused an incident.

pub mod api;
pub mod correlation;
pub mod risk;
