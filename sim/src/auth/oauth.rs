//! The OAuth endpoints and their sign-in page. Clients are rows of `oauth_entity`.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::*;
use serde_json::{Value, json};
use url::Url;

use super::{
    basic, check_password, jwt,
    tokens::{Code, Grant, Purpose, now, opaque},
};
use crate::{
    http::{Reply, Request, lookup},
    instance::Instance,
    store::Row,
    user::User,
    xml::escape,
};

const CODE_SECONDS: i64 = 60;

/// `None` for a path that is not one of these endpoints.
pub fn route(instance: &Instance, request: &Request) -> Option<Reply> {
    // Every kind of failure looks alike.
    let denied = || Reply::json(401, &json!({"error_description": "access_denied", "error": "server_error"}));
    Some(match request.path.as_str() {
        "/oauth_auth.do" => authorize(instance, request).unwrap_or_else(|problem| Reply::html(400, problem)),
        "/oauth_token.do" => token(instance, request).map_or_else(denied, |tokens| Reply::json(200, &tokens)),
        "/oauth_revoke_token.do" | "/oauth_revoke.do" => {
            let form = request.form();
            instance.tokens.lock().expire(request.param("token").or(lookup(&form, "token")).unwrap_or_default());
            Reply::empty(200)
        }
        "/api/now/oauth/jwks" => jwt::public_keys().map_or_else(|| Reply::empty(500), |keys| Reply::json(200, &keys)),
        _ => return None,
    })
}

fn client(instance: &Instance, id: &str) -> Option<Arc<Row>> {
    instance.db.read().first("oauth_entity", "client_id", id).filter(|client| client.is("active"))
}

/// GET shows the page, which posts back to the same address.
fn authorize(instance: &Instance, request: &Request) -> Result<Reply, &'static str> {
    let client = request
        .param("client_id")
        .and_then(|id| client(instance, id))
        .ok_or("unauthorized_client: unknown client_id")?;
    let state = request.param("state").ok_or("Missing State parameter in request")?;
    request.param("response_type").filter(|kind| *kind == "code").ok_or("unsupported_response_type")?;
    let challenge = request.param("code_challenge");
    if (challenge.is_some() || client.is("public_client"))
        && challenge.and(request.param("code_challenge_method")) != Some("S256")
    {
        return Err("invalid_request: a code_challenge with the method S256 is needed");
    }
    // An address that is not registered is not refused: the first registered one takes its place.
    let mut registered = client.get("redirect_url").split(',').map(str::trim);
    let redirect = registered
        .clone()
        .find(|each| Some(*each) == request.param("redirect_uri"))
        .or(registered.next())
        .unwrap_or_default();
    let mut back = Url::parse(redirect).map_err(|_| "invalid_request: the client has no redirect URL")?;

    let page = |notice| {
        let page = include_str!("../../data/pages/sign-in.html").replace("{notice}", notice);
        Ok(Reply::html(200, page.replace("{client}", &escape(client.get("name")))))
    };
    if request.method != "POST" {
        return page("");
    }
    let form = request.form();
    let field = |name| lookup(&form, name).unwrap_or_default();
    let answer = if field("decision") == "deny" {
        ("error", "access_denied".to_owned())
    } else {
        let Some(user) = check_password(instance, field("user_name"), field("user_password")) else {
            return page("User name or password invalid");
        };
        let (code, client, challenge) = (opaque(), client.id().to_owned(), challenge.map(str::to_owned));
        let grant =
            Code { user: user.id, client, redirect: redirect.to_owned(), challenge, expires: now() + CODE_SECONDS };
        instance.tokens.lock().codes.insert(code.clone(), grant);
        ("code", code)
    };
    back.query_pairs_mut().append_pair(answer.0, &answer.1).append_pair("state", state);
    Ok(Reply::empty(302).header("Location", back))
}

fn token(instance: &Instance, request: &Request) -> Option<Value> {
    let form = request.form();
    let field = |name| lookup(&form, name);
    let in_form = || Some((field("client_id")?.to_owned(), field("client_secret").unwrap_or_default().to_owned()));
    let decoded = |text: String| percent_encoding::percent_decode_str(&text).decode_utf8_lossy().into_owned();
    let (id, secret) = basic(request).map(|(id, secret)| (decoded(id), decoded(secret))).or_else(in_form)?;
    let client =
        client(instance, &id).filter(|client| client.is("public_client") || client.get("client_secret") == secret)?;
    let switches = *instance.switches.lock();

    let (user, with_refresh) = match field("grant_type")? {
        "authorization_code" => {
            let code = instance.tokens.lock().codes.remove(field("code")?)?;
            let proof = field("code_verifier")
                .map(|verifier| BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())));
            let bound =
                code.client == client.id() && field("redirect_uri") == Some(&code.redirect) && code.challenge == proof;
            (bound && code.expires > now()).then_some((code.user, true))?
        }
        "refresh_token" => {
            let grant = instance.tokens.lock().live(field("refresh_token")?, Purpose::Refresh)?.clone();
            (grant.client == client.id()).then_some((grant.user, true))?
        }
        "password" if instance.db.read().property("glide.oauth.inbound.ropc.grant_type.disabled") != "true" => {
            (check_password(instance, field("username")?, field("password")?)?.id, true)
        }
        "urn:ietf:params:oauth:grant-type:jwt-bearer" if client.class() == "oauth_jwt" => {
            let db = instance.db.read();
            (jwt::subject(&db, &client, field("assertion")?, &mut instance.tokens.lock().used)?, false)
        }
        _ => return None,
    };
    let user = User::signed_in(&instance.db.read(), &user)?;
    let grant = |purpose, seconds: i64| Grant {
        purpose,
        user: user.id.clone(),
        client: client.id().to_owned(),
        expires: now() + seconds,
    };
    let life = |field| client.get(field).parse().ok();

    let access =
        grant(Purpose::Access, switches.access_token_seconds.map(i64::from).or(life("access_token_lifespan"))?);
    let claims = json!({"iss": instance.url, "sub": user.id, "aud": id, "iat": now(), "exp": access.expires, "scope": "useraccount", "jti": opaque()});
    let mut tokens = instance.tokens.lock();
    let (token, left) = tokens
        .issue(access, || if client.get("token_format") == "jwt" { jwt::sign(&claims) } else { Some(opaque()) })?;
    let mut reply =
        json!({"access_token": token, "scope": "useraccount", "token_type": "Bearer", "expires_in": (left - 1).max(0)});
    if with_refresh && (!client.is("public_client") || switches.refresh_for_public_clients) {
        reply["refresh_token"] =
            tokens.issue(grant(Purpose::Refresh, life("refresh_token_lifespan")?), || Some(opaque()))?.0.into();
    }
    Some(reply)
}
