//! `SNOWGATE_AUTH=jwt`.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, get_current_timestamp};
use serde_json::{Value, json};

use super::PUBLIC;
use super::provider::{KEYS, Provider, key, sign};
use crate::harness::{Outcome, Replica, World, http};

async fn world(issuers: &str) -> World {
    World::with(&[
        PUBLIC,
        ("SNOWGATE_AUTH", "jwt"),
        ("SNOWGATE_JWT_ISSUER", issuers),
        ("SNOWGATE_JWT_AUDIENCE", "api://gateway, client-id"),
        ("SNOWGATE_JWT_SCOPE", "api://gateway/access_as_user"),
    ])
    .await
}

async fn ping(gateway: &Replica, token: &str) -> u16 {
    gateway.bearer(token).rpc("ping", json!({})).await.status
}

#[tokio::test]
async fn a_valid_token_is_forwarded_with_no_further_request_once_warm() {
    let (v1, v2) = (Provider::start().await, Provider::start().await);
    let world = world(&format!("{},{}", v1.url(), v2.url())).await;
    world.sim.update("sys_user", "agent", json!({"email": "agent@example.com"}));
    for token in
        [v1.token(json!({})), v2.token(json!({"aud": ["client-id"], "scp": null, "scope": ["access_as_user"]}))]
    {
        let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(&token).unwrap();
        let (audience, public) = (
            claims["aud"].as_str().unwrap_or("client-id"),
            rcgen::KeyPair::from_pem(&KEYS[0]).unwrap().public_key_pem(),
        );
        let trust = json!({"name": audience, "client_id": audience, "issuer": claims["iss"], "verification_keys": public, "user_claim": "upn"});
        world.sim.insert("oauth_oidc_entity", trust);
        assert_eq!(world.bearer(&token).call("whoami", json!({})).await.ok()["record"]["user_name"], "agent");
    }
    assert_eq!(ping(&world, &v1.token(json!({"oid": "someone else"}))).await, 200);
    assert_eq!(v1.0.lock().requests, 2, "the metadata and the keys, once");

    let resource =
        Outcome::of(http().get(format!("{}/.well-known/oauth-protected-resource/mcp", world.url))).await.body;
    assert_eq!(resource["authorization_servers"], json!([v1.url(), v2.url()]));
    assert_eq!(resource["scopes_supported"], json!(["api://gateway/access_as_user"]));
}

#[tokio::test]
async fn a_token_that_fails_never_reaches_the_instance() {
    let (provider, neighbour) = (Provider::start().await, Provider::start().await);
    neighbour.0.lock().published = vec![1];
    let world = world(&format!("{} {}", provider.url(), neighbour.url())).await;
    world.sim.record();
    let (good, claims, now) = (provider.token(json!({})), provider.claims(json!({})), get_current_timestamp());
    let [header, payload, signature] = good.split('.').collect::<Vec<_>>()[..] else { panic!() };
    let other_payload = URL_SAFE_NO_PAD.encode(provider.claims(json!({"oid": "admin"})).to_string());
    for (token, status, why) in [
        (provider.token(json!({"aud": "api://other"})), 401, "audience"),
        (provider.token(json!({"aud": null})), 401, "lacks"),
        (provider.token(json!({"iss": "https://other.example.com"})), 401, "issuer"),
        (provider.token(json!({"exp": now - 120})), 401, "expired"),
        (provider.token(json!({"exp": null})), 401, "lacks"),
        (provider.token(json!({"nbf": now + 600})), 401, "not valid yet"),
        (provider.token(json!({"scp": "openid"})), 403, "scope"),
        (provider.token(json!({"scp": null, "roles": ["access_as_user"]})), 403, "scope"),
        (format!("{header}.{other_payload}.{signature}"), 401, "signature"),
        (format!("{}.{payload}.", URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#)), 401, "not a signed JWT"),
        (
            sign(&claims, Algorithm::HS256, "0", &EncodingKey::from_secret(KEYS[0].as_bytes()).unwrap()),
            401,
            "algorithm",
        ),
        (sign(&claims, Algorithm::PS256, "0", &key(0)), 401, "algorithm"),
        (sign(&claims, Algorithm::RS256, "0", &key(1)), 401, "signature"),
        (sign(&claims, Algorithm::RS256, "1", &key(1)), 401, "does not publish"),
        ("demo-agent".into(), 401, "not a signed JWT"),
    ] {
        let refused = world.bearer(&token).call("whoami", json!({})).await;
        assert!(refused.status == status && refused.body.to_string().contains(why), "{why}: {refused:?}");
        assert!(refused.header("www-authenticate").contains("resource_metadata="));
    }
    assert_eq!(world.sim.requests().len(), 0);
}

#[tokio::test]
async fn follows_a_key_rotation_but_not_every_made_up_key_id() {
    let provider = Provider::start().await;
    let world = world(&provider.url()).await;
    assert_eq!(ping(&world, &provider.token(json!({}))).await, 200);
    provider.0.lock().published = vec![1];
    assert_eq!(ping(&world, &sign(&provider.claims(json!({})), Algorithm::RS256, "1", &key(1))).await, 200);
    let requests = provider.0.lock().requests;
    assert_eq!(ping(&world, &provider.token(json!({"oid": "signed with the old key"}))).await, 401);
    assert_eq!(provider.0.lock().requests, requests);
}

#[tokio::test]
async fn an_outage_of_the_provider_signs_nobody_out() {
    let provider = Provider::start().await;
    let (warm, cold) = (world(&provider.url()).await, world(&provider.url()).await);
    assert_eq!(ping(&warm, &provider.token(json!({}))).await, 200);
    provider.0.lock().down = true;
    assert_eq!(ping(&warm, &sign(&provider.claims(json!({})), Algorithm::RS256, "1", &key(1))).await, 503);
    assert_eq!(ping(&warm, &provider.token(json!({"oid": "new here"}))).await, 200);
    assert_eq!(ping(&cold, &provider.token(json!({}))).await, 503);
}
