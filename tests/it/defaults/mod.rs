//! What people get without reading the docs is safe.

mod gates;
mod logs;
mod settings;
mod shell;
