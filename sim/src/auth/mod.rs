//! Who a request runs as.

mod jwt;
pub mod oauth;
mod tokens;

use base64::prelude::*;
pub use tokens::Tokens;

use crate::{
    http::{Reply, Request},
    instance::Instance,
    user::User,
};

const MOST_FAILED_ATTEMPTS: u32 = 5;

fn credentials<'a>(request: &'a Request, wanted: &str) -> Option<&'a str> {
    let (scheme, rest) = request.header("authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case(wanted).then(|| rest.trim())
}

pub fn bearer(request: &Request) -> Option<&str> {
    credentials(request, "bearer")
}

fn basic(request: &Request) -> Option<(String, String)> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(credentials(request, "basic")?).ok()?).ok()?;
    pair.split_once(':').map(|(name, password)| (name.to_owned(), password.to_owned()))
}

/// A session cookie wins over the request's own credentials, which is the worst case for a client that shares a jar.
pub fn identify(instance: &Instance, request: &Request) -> Option<User> {
    if let Some((_, user)) = request.cookie("JSESSIONID").and_then(|id| id.split_once('.')) {
        return User::signed_in(&instance.db.read(), user);
    }
    if let Some((name, password)) = basic(request) {
        let user = check_password(instance, &name, &password)?;
        // Not even admins have this role unless it was granted to them.
        let exempt = user.roles.iter().any(|role| role == "snc_basic_auth_api_access");
        return (exempt || !instance.switches.lock().basic_auth_restricted).then_some(user);
    }
    let token = bearer(request)?;
    let db = instance.db.read();
    User::signed_in(&db, &instance.tokens.lock().owner(&db, token)?)
}

/// Each failure is counted in the user's `failed_attempts`, and enough of them in a row lock the account.
fn check_password(instance: &Instance, name: &str, password: &str) -> Option<User> {
    let mut db = instance.db.write();
    let row = db.first("sys_user", "user_name", name)?;
    let right = !password.is_empty() && row.get("user_password") == password;
    let before = row.get("failed_attempts").parse().unwrap_or(0);
    let failures = if right { 0 } else { before + 1 };
    if failures != before && !row.is("locked_out") {
        let locked = (failures >= MOST_FAILED_ATTEMPTS).to_string();
        db.put(row.with([("failed_attempts", failures.to_string().as_str()), ("locked_out", &locked)]));
    }
    User::signed_in(&db, row.id()).filter(|_| right && !row.is("password_needs_reset"))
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
