//! One user's view of the data for the length of one operation.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use crate::{acl::Check, store::Db, switches::Switches, user::User};

pub struct Context<'a> {
    pub db: &'a Db,
    pub user: &'a User,
    pub switches: Switches,
    /// ACLs already resolved for this user, by operation and name.
    pub checks: RefCell<HashMap<String, Rc<Check>>>,
}

impl<'a> Context<'a> {
    pub fn new(db: &'a Db, user: &'a User, switches: Switches) -> Self {
        Self { db, user, switches, checks: RefCell::default() }
    }
}
