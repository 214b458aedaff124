//! Everything that one simulated instance remembers.

use std::{collections::HashMap, sync::Arc};

use parking_lot::{Mutex, RwLock};

use crate::{
    auth::{Tokens, UiSession},
    faults::Injection,
    log::Logged,
    store::Db,
    switches::Switches,
};

pub struct Instance {
    pub url: String,
    pub db: Arc<RwLock<Db>>,
    pub switches: Mutex<Switches>,
    pub tokens: Mutex<Tokens>,
    /// By the value of the session cookie.
    pub sessions: Mutex<HashMap<String, UiSession>>,
    pub faults: Mutex<Vec<Injection>>,
    /// `None` while the log is off. An entry is completed when its request ends.
    pub log: Mutex<Option<Vec<Arc<Mutex<Logged>>>>>,
}

impl Instance {
    pub fn new(url: String, db: Db) -> Self {
        Self {
            url,
            db: Arc::new(RwLock::new(db)),
            sessions: Mutex::default(),
            switches: Mutex::default(),
            tokens: Mutex::default(),
            faults: Mutex::default(),
            log: Mutex::default(),
        }
    }
}
