//! Who a request runs as.

use std::collections::{HashMap, HashSet};

use base64::prelude::*;

use crate::{
    http::{Reply, Request},
    instance::Instance,
    user::User,
};

#[derive(Default)]
pub struct Tokens {
    users: HashMap<String, String>,
    expired: HashSet<String>,
}

impl Tokens {
    pub fn mint(&mut self, user_id: &str) -> String {
        let token = BASE64_URL_SAFE_NO_PAD.encode(std::array::from_fn::<u8, 64, _>(|_| fastrand::u8(..)));
        self.users.insert(token.clone(), user_id.to_owned());
        token
    }

    pub fn expire(&mut self, token: &str) {
        self.expired.insert(token.to_owned());
    }

    /// The sys_id or user name of the token's owner.
    fn owner(&self, token: &str) -> Option<String> {
        let owner = self.users.get(token).map(String::as_str).or_else(|| token.strip_prefix("demo-"));
        owner.filter(|_| !self.expired.contains(token)).map(str::to_owned)
    }
}

pub fn bearer(request: &Request) -> Option<&str> {
    let (scheme, token) = request.header("authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A session cookie wins over the request's own credentials, which is the worst case for a client that shares a jar.
pub fn identify(instance: &Instance, request: &Request) -> Option<User> {
    let session = request.cookie("JSESSIONID").and_then(|id| id.split_once('.')).map(|(_, user)| user.to_owned());
    let key = session.or_else(|| instance.tokens.lock().owner(bearer(request)?))?;
    User::signed_in(&instance.db.read(), &key)
}

/// The session's id names its user, so that the many sessions of a client without cookies cost no memory.
pub fn set_cookies(reply: Reply, request: &Request, user: Option<&User>) -> Reply {
    let mut reply = reply
        .header("Set-Cookie", "glide_user_route=glide.node1; Max-Age=2147483647; Path=/; HttpOnly")
        .header("Set-Cookie", "BIGipServerpool_sim=node1; path=/; Httponly");
    if let (Some(user), None) = (user, request.cookie("JSESSIONID")) {
        let nonce = fastrand::u64(..);
        reply = reply
            .header("Set-Cookie", format!("JSESSIONID={nonce:016X}.{}; Path=/; HttpOnly", user.id))
            .header("Set-Cookie", format!("glide_session_store={nonce:032X}; Max-Age=1800; Path=/; HttpOnly"));
    }
    reply
}
