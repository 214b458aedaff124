//! Values that travel through a client and come back unread and unchanged, so that no replica has to remember them.
//!
//! Clients store these, so the format is fixed: `v1.` and then, in URL-safe base64, a 4-byte key id, a 12-byte nonce
//! and the AES-256-GCM-SIV ciphertext of the JSON `[expiry in Unix seconds, value]`.

use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hkdf;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use servicenow::digest::Digest;

const VERSION: &str = "v1.";
const ID_LEN: usize = 4;
const SHORTEST_KEY: usize = 32;

/// The first key seals, and every key opens.
#[derive(Clone, Debug)]
pub struct KeyRing {
    first: SecretString,
    others: Vec<SecretString>,
}

impl KeyRing {
    /// Reads a comma list of keys.
    pub fn parse(text: &str) -> Result<Self, String> {
        let keys: Vec<_> = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|key| !key.is_empty()).collect();
        match keys.split_first() {
            Some((first, others)) if keys.iter().all(|key| key.len() >= SHORTEST_KEY) => {
                Ok(Self { first: (*first).into(), others: others.iter().map(|key| (*key).into()).collect() })
            }
            _ => Err(format!("each key needs at least {SHORTEST_KEY} random characters: try `openssl rand -hex 32`")),
        }
    }

    pub fn of_password(password: &str) -> Self {
        Self { first: password.into(), others: Vec::new() }
    }

    /// A ring for values that need not outlive this process.
    pub fn ephemeral() -> Self {
        Self { first: random_text().into(), others: Vec::new() }
    }

    /// Each `kind` has keys of its own, and `scope` is authenticated, so a value opens only as what and where it was sealed.
    pub fn sealer(&self, kind: &str, scope: &str) -> Sealer {
        let derive = |key: &SecretString| {
            let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, b"snowgate v1").extract(key.expose_secret().as_bytes());
            let info = [kind.as_bytes()];
            let material = secret.expand(&info, &AES_256_GCM_SIV).expect("one key is within HKDF's output limit");
            let [a, b, c, d, ..] = Digest::of(["key id", key.expose_secret()]).0;
            ([a, b, c, d], LessSafeKey::new(UnboundKey::from(material)))
        };
        Sealer { keys: std::iter::once(&self.first).chain(&self.others).map(derive).collect(), scope: scope.into() }
    }
}

/// Seals and opens one kind of value.
pub struct Sealer {
    keys: Vec<([u8; ID_LEN], LessSafeKey)>,
    scope: String,
}

impl Sealer {
    pub fn seal(&self, value: &impl Serialize, life: Duration) -> String {
        let (id, key) = &self.keys[0];
        let nonce: [u8; NONCE_LEN] = random();
        let expiry = Timestamp::now().as_second().saturating_add_unsigned(life.as_secs());
        let mut bytes = serde_json::to_vec(&(expiry, value)).expect("sealed values are plain data");
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(&self.scope), &mut bytes)
            .expect("sealed values are far below the cipher's limit");
        format!("{VERSION}{}", URL_SAFE_NO_PAD.encode([id.as_slice(), &nonce, &bytes].concat()))
    }

    /// `None` for anything altered, expired, of another kind or sealed with a key that has left the ring.
    pub fn open<T: DeserializeOwned>(&self, sealed: &str) -> Option<T> {
        let mut bytes = URL_SAFE_NO_PAD.decode(sealed.strip_prefix(VERSION)?).ok()?;
        let (id, rest) = bytes.split_first_chunk_mut::<ID_LEN>()?;
        let (nonce, rest) = rest.split_first_chunk_mut::<NONCE_LEN>()?;
        let (_, key) = self.keys.iter().find(|(known, _)| known == id)?;
        let plain = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(&self.scope), rest).ok()?;
        let (expiry, value): (i64, T) = serde_json::from_slice(plain).ok()?;
        (Timestamp::now().as_second() < expiry).then_some(value)
    }
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system provides random numbers");
    bytes
}

/// 256 random bits, as 43 characters that are safe in URLs and cookies.
pub fn random_text() -> String {
    URL_SAFE_NO_PAD.encode(random::<32>())
}

/// Compares secrets in a time that says nothing about where they differ.
pub fn same_secret(a: &str, b: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(&Digest::of([a]).0, &Digest::of([b]).0).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "0123456789abcdef0123456789abcdef";
    const NEW: &str = "fedcba9876543210fedcba9876543210";
    const MINUTE: Duration = Duration::from_secs(60);

    fn sealer(keys: &str) -> Sealer {
        KeyRing::parse(keys).unwrap().sealer("kind", "here")
    }

    #[test]
    fn opens_only_as_what_and_where_it_was_sealed() {
        let sealed = sealer(OLD).seal(&7, MINUTE);
        assert_eq!(sealer(&format!("{NEW}, {OLD}")).open(&sealed), Some(7));
        let ring = KeyRing::parse(OLD).unwrap();
        for other in [sealer(NEW), ring.sealer("other", "here"), ring.sealer("kind", "there")] {
            assert_eq!(other.open::<u8>(&sealed), None);
        }
        assert_eq!(sealer(OLD).open::<u8>(&sealer(OLD).seal(&7, Duration::ZERO)), None);
    }

    #[test]
    fn any_change_or_cut_is_refused() {
        let sealer = sealer(OLD);
        let sealed = sealer.seal(&7, MINUTE);
        for at in 0..sealed.len() {
            let other = if sealed.as_bytes()[at] == b'A' { "B" } else { "A" };
            assert_eq!(sealer.open::<u8>(&[&sealed[..at], other, &sealed[at + 1..]].concat()), None);
            assert_eq!(sealer.open::<u8>(&sealed[..at]), None);
        }
    }

    #[test]
    fn a_value_in_the_first_format_still_opens() {
        assert_eq!(
            sealer(OLD)
                .open::<String>("v1.hAn3yle1u8fBoktVPQkDl-VpjFDRTIlLLlTZQ741NvITLTB2cHzdrDb77yZMMbaaYo2HPyIygQirN--u")
                .as_deref(),
            Some("kept")
        );
    }
}
