//! SHA-256 digests that stand in for tokens, plans and content.

use aws_lc_rs::digest::{Context, SHA256};
use canon_json::CanonJsonSerialize;
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Each part is framed by its length, so that moving bytes between parts changes the digest.
    pub fn of<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Self {
        let mut context = Context::new(&SHA256);
        for part in parts {
            context.update(&(part.as_ref().len() as u64).to_be_bytes());
            context.update(part.as_ref());
        }
        let mut bytes = [0; 32];
        bytes.copy_from_slice(context.finish().as_ref());
        Self(bytes)
    }

    /// The order of keys makes no difference.
    pub fn of_json(value: Value) -> Self {
        Self::of([canonical_json(&value)])
    }

    /// The first `bytes` bytes in hexadecimal.
    pub fn hex(&self, bytes: usize) -> String {
        hex::encode(&self.0[..bytes])
    }
}

/// RFC 8785: keys in order, and numbers as JavaScript writes them.
pub fn canonical_json(value: &Value) -> Vec<u8> {
    value.to_canon_json_vec().expect("a Value has only text keys and finite numbers")
}

/// The plain digest of some bytes in hexadecimal, as other programs compute it.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}

/// 128 random bits in hexadecimal, which is also the form of a sys_id.
pub fn random_id() -> String {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system's random numbers");
    hex::encode(bytes)
}
