//! A login's secrets: one entry of the OS keyring, or a variable where there is none. Every call here may block.

use serde::{Deserialize, Serialize};
use servicenow::error::{Code, Error, Result};

use super::file::{Entry, Method, variable_suffix};
use crate::config::read_secret;

/// Stored as JSON. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Secrets {
    pub password: String,
    pub client_secret: String,
    pub refresh_token: String,
    /// Kept so that each command need not ask for a token first.
    pub access_token: String,
    /// Unix time.
    pub expires_at: i64,
}

pub fn password_variable(name: &str) -> String {
    format!("SN_PASSWORD_{}", variable_suffix(name))
}

pub fn password_from_environment(name: &str) -> Option<String> {
    let variable = password_variable(name);
    let in_file = || read_secret(&std::env::var(format!("{variable}_FILE")).ok()?).ok();
    std::env::var(&variable).ok().filter(|password| !password.is_empty()).or_else(in_file)
}

/// Where one instance's secrets are kept. The address is part of the key, so changing it sends them nowhere new.
#[derive(Clone)]
pub(super) struct Slot {
    name: String,
    account: String,
    method: Method,
}

impl Slot {
    pub fn of(name: &str, entry: &Entry) -> Self {
        Self { name: name.into(), account: format!("{name}@{}", entry.url), method: entry.auth }
    }

    pub fn load(&self) -> Result<Secrets> {
        if let Some(password) = password_from_environment(&self.name).filter(|_| self.method == Method::Basic) {
            return Ok(Secrets { password, ..Secrets::default() });
        }
        let stored = self.entry().and_then(|entry| entry.get_password()).map_err(|cause| self.missing(&cause))?;
        serde_json::from_str(&stored).map_err(|_| self.missing(&"the keyring's entry is damaged"))
    }

    pub fn save(&self, secrets: &Secrets) -> keyring::Result<()> {
        let store = |secrets: &Secrets| self.entry()?.set_password(&serde_json::json!(secrets).to_string());
        // Windows holds 1,280 characters, which an access token in JWT form can exceed.
        store(secrets).or_else(|_| store(&Secrets { access_token: String::new(), ..secrets.clone() }))
    }

    pub fn delete(&self) -> keyring::Result<()> {
        match self.entry().and_then(|entry| entry.delete_credential()) {
            Err(keyring::Error::NoEntry | keyring::Error::NoDefaultStore) => Ok(()),
            outcome => outcome,
        }
    }

    fn entry(&self) -> keyring::Result<keyring::Entry> {
        keyring::Entry::new("snowgate", &self.account)
    }

    fn missing(&self, cause: &dyn std::fmt::Display) -> Error {
        let name = &self.name;
        let variable = match self.method {
            Method::Basic => format!("Set {}, or run", password_variable(name)),
            _ => "Unlock the keyring, or run".into(),
        };
        Code::Unauthorized.error(format!(
            "The keyring gives no sign-in for {name} ({cause}). {variable} `snowgate instance setup-auth {name}`."
        ))
    }
}

pub(super) fn keyring_exists() -> bool {
    keyring::Entry::store_status().is_ok()
}
