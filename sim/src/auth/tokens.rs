//! The tokens and authorization codes that an instance has given out.

use std::collections::{HashMap, HashSet};

use base64::prelude::*;
use jiff::Timestamp;

use super::jwt;
use crate::store::Db;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Access,
    Refresh,
}

#[derive(Clone)]
pub struct Grant {
    pub purpose: Purpose,
    pub user: String,
    pub client: String,
    /// In Unix seconds.
    pub expires: i64,
}

pub struct Code {
    pub user: String,
    pub client: String,
    pub redirect: String,
    pub challenge: Option<String>,
    pub expires: i64,
}

#[derive(Default)]
pub struct Tokens {
    grants: HashMap<String, Grant>,
    expired: HashSet<String>,
    /// Tokens that stand in place of the `demo-` ones, each with its user name.
    pub private: Option<HashMap<String, String>>,
    pub codes: HashMap<String, Code>,
    /// The `jti` of each JWT that may be used only once.
    pub used: HashSet<String>,
}

pub fn now() -> i64 {
    Timestamp::now().as_second()
}

pub fn opaque() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(std::array::from_fn::<u8, 64, _>(|_| fastrand::u8(..)))
}

impl Tokens {
    /// An access token that belongs to no client and never runs out.
    pub fn mint(&mut self, user_id: &str) -> String {
        let grant =
            Grant { purpose: Purpose::Access, user: user_id.to_owned(), client: String::new(), expires: i64::MAX };
        let token = opaque();
        self.grants.insert(token.clone(), grant);
        token
    }

    /// The token and the seconds that it has left. While an earlier one for this user and client lives, it is that one.
    pub fn issue(&mut self, wanted: Grant, make: impl FnOnce() -> Option<String>) -> Option<(String, i64)> {
        self.grants.retain(|_, grant| grant.expires > now());
        let same = |grant: &Grant| {
            (grant.purpose, &grant.user, &grant.client) == (wanted.purpose, &wanted.user, &wanted.client)
        };
        if let Some((token, grant)) = self.grants.iter().find(|(_, grant)| same(grant)) {
            return Some((token.clone(), grant.expires - now()));
        }
        let issued = (make()?, wanted.expires - now());
        self.grants.insert(issued.0.clone(), wanted);
        Some(issued)
    }

    pub fn live(&self, token: &str, purpose: Purpose) -> Option<&Grant> {
        self.grants.get(token).filter(|grant| grant.purpose == purpose && grant.expires > now())
    }

    pub fn expire(&mut self, token: &str) {
        self.grants.remove(token);
        self.expired.insert(token.to_owned());
    }

    pub fn expire_access_tokens(&mut self) {
        self.grants.retain(|_, grant| grant.purpose != Purpose::Access);
    }

    /// The sys_id or user name of the owner of a bearer token.
    pub fn owner(&mut self, db: &Db, token: &str) -> Option<String> {
        if self.expired.contains(token) {
            return None;
        }
        let standing = match &self.private {
            Some(tokens) => tokens.get(token).map(String::as_str),
            None => token.strip_prefix("demo-"),
        };
        let own = self.live(token, Purpose::Access).map(|grant| grant.user.as_str()).or(standing);
        own.map(str::to_owned).or_else(|| {
            let mut providers = db.rows("oauth_oidc_entity").filter(|provider| provider.is("active"));
            providers.find_map(|provider| jwt::subject(db, provider, token, &mut self.used))
        })
    }
}
