//! Knowledge articles.

pub mod articles;
pub mod tools;
