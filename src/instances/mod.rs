//! Stored logins: the instances of one person's machine.

mod file;

pub use self::file::{Entry, Home, Method};
