//! JWTs that the instance signs, and those of others that it accepts.

use std::{collections::HashSet, sync::LazyLock};

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
};
use base64::prelude::*;
use jsonwebtoken::{
    Algorithm, DecodingKey, EncodingKey, Header, Validation,
    jwk::{Jwk, JwkSet},
};
use serde_json::Value;

use crate::store::{Db, Row};

const KEY_ID: &str = "simulator-1";

/// Made on first use, since that is slow and few runs need it.
static KEY: LazyLock<Option<EncodingKey>> = LazyLock::new(|| {
    let der = KeyPair::generate(KeySize::Rsa2048).ok()?.as_der().ok()?;
    let label = "PRIVATE KEY";
    let pem = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der.as_ref()));
    EncodingKey::from_rsa_pem(pem.as_bytes()).ok()
});

pub fn sign(claims: &Value) -> Option<String> {
    let mut header = Header::new(Algorithm::RS256);
    header.kid = Some(KEY_ID.into());
    jsonwebtoken::encode(&header, claims, KEY.as_ref()?).ok()
}

pub fn public_keys() -> Option<Value> {
    let mut key = Jwk::from_encoding_key(KEY.as_ref()?, Algorithm::RS256).ok()?;
    key.common.key_id = Some(KEY_ID.into());
    serde_json::to_value(JwkSet { keys: vec![key] }).ok()
}

/// The sys_id of the user that a token names, if this `oauth_jwt` or `oauth_oidc_entity` row vouches for it.
pub fn subject(db: &Db, entity: &Row, token: &str, used: &mut HashSet<String>) -> Option<String> {
    let header = jsonwebtoken::decode_header(token).ok()?;
    let keys = entity.get("verification_keys");
    let key = match serde_json::from_str::<JwkSet>(keys) {
        Ok(set) => DecodingKey::from_jwk(header.kid.map_or(set.keys.first(), |id| set.find(&id))?),
        Err(_) if header.alg == Algorithm::ES256 => DecodingKey::from_ec_pem(keys.as_bytes()),
        Err(_) => DecodingKey::from_rsa_pem(keys.as_bytes()),
    };
    let mut validation = Validation::new(header.alg);
    validation.leeway = 0;
    validation.set_required_spec_claims(&["exp", "aud", "iss"]);
    validation.set_audience(&[entity.get("client_id")]);
    validation.set_issuer(&[entity.get(if entity.class() == "oauth_jwt" { "client_id" } else { "issuer" })]);
    let claims = jsonwebtoken::decode::<Value>(token, &key.ok()?, &validation).ok()?.claims;
    if entity.is("enable_jti_verification") && !used.insert(claims["jti"].as_str()?.to_owned()) {
        return None;
    }
    let user = db.first("sys_user", entity.get("user_field"), claims[entity.get("user_claim")].as_str()?)?;
    Some(user.id().to_owned())
}
