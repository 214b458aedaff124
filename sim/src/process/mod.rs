//! What an instance does by itself once it is set going.

mod atf;
pub mod jobs;
pub mod mail;
pub mod requests;
pub mod update_sets;
