//! Everything that one simulated instance remembers.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::{auth::Tokens, faults::Injection, log::Logged, store::Db, switches::Switches};

pub struct Instance {
    pub url: String,
    pub db: RwLock<Db>,
    pub switches: Mutex<Switches>,
    pub tokens: Mutex<Tokens>,
    pub faults: Mutex<Vec<Injection>>,
    /// `None` while the log is off. An entry is completed when its request ends.
    pub log: Mutex<Option<Vec<Arc<Mutex<Logged>>>>>,
}

impl Instance {
    pub fn new(url: String, db: Db) -> Self {
        Self {
            url,
            db: RwLock::new(db),
            switches: Mutex::default(),
            tokens: Mutex::default(),
            faults: Mutex::default(),
            log: Mutex::default(),
        }
    }
}
