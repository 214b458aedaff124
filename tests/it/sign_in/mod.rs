//! The ways to sign in beyond passthrough.

mod broker;
mod exchange;
mod jwt;
mod provider;

use snowgate::config::{ServeConfig, Settings, Source};

const PUBLIC: (&str, &str) = ("SNOWGATE_PUBLIC_URL", "https://mcp.example.com");

#[test]
fn a_mode_with_missing_settings_names_them_all() {
    for (given, missing) in [
        (vec![("SNOWGATE_AUTH", "jwt")], vec!["PUBLIC_URL", "JWT_ISSUER", "JWT_AUDIENCE"]),
        (
            vec![("SNOWGATE_AUTH", "exchange")],
            vec!["JWT_ISSUER", "CLIENT_ID", "CLIENT_SECRET", "EXCHANGE_SCOPE", "EXCHANGE_TOKEN_URL"],
        ),
        (
            vec![("SNOWGATE_AUTH", "exchange"), ("SNOWGATE_EXCHANGE", "jwt-bearer")],
            vec!["EXCHANGE_KEY", "EXCHANGE_USER_CLAIM"],
        ),
        (vec![("SNOWGATE_AUTH", "Broker")], vec!["PUBLIC_URL", "KEYS", "CLIENT_ID", "CLIENT_SECRET"]),
        (vec![("SNOWGATE_AUTH", "jwt"), ("SNOWGATE_JWT_ALGORITHMS", "HS256")], vec!["JWT_ALGORITHMS"]),
        (vec![("SNOWGATE_JWT_ISSUER", "https://id.example.com")], vec!["JWT_ISSUER"]),
    ] {
        let faults = ServeConfig::read(&Settings::default().or(Source::Environment, given)).err().unwrap().to_string();
        assert!(missing.iter().all(|name| faults.contains(&format!("- SNOWGATE_{name}"))), "{faults}");
    }
}
