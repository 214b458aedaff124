//! The address of an instance, as people type or paste it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use url::{Host, Url};

/// An origin and perhaps a path prefix, with no trailing slash.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct InstanceUrl(Arc<str>);

/// First path segments that belong to the platform, where a pasted link stops being the instance's address.
const PLATFORM_PATHS: [&str; 5] = ["api", "now", "sp", "esc", "kb"];

impl InstanceUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The form of one record.
    pub fn record(&self, table: &str, sys_id: &str) -> String {
        format!("{self}/{table}.do?sys_id={sys_id}")
    }
}

impl FromStr for InstanceUrl {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let typed = typed.trim();
        let full = if typed.contains("://") { typed.into() } else { format!("https://{typed}") };
        let url = Url::parse(&full)
            .map_err(|cause| format!("not an address such as https://example.service-now.com ({cause})"))?;
        let loopback = match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            None => false,
        };
        if url.scheme() != "https" && !(url.scheme() == "http" && loopback) {
            return Err("must start with https://, since tokens travel to it (http:// works only on loopback)".into());
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("must not hold a user name or password".into());
        }
        let mut address = url.origin().ascii_serialization();
        let segments = url.path().split('/').filter(|segment| !segment.is_empty());
        for segment in segments.take_while(|segment| !segment.ends_with(".do") && !PLATFORM_PATHS.contains(segment)) {
            address.extend(["/", segment]);
        }
        Ok(Self(address.into()))
    }
}

impl Serialize for InstanceUrl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for InstanceUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for InstanceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
