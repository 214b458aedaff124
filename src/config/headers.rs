//! Reads `SNOWGATE_UPSTREAM_HEADERS`. No message repeats a value, which is a secret.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};

/// We set these ourselves, for each user or request.
const OURS: [&str; 7] =
    ["authorization", "cookie", "host", "accept", "content-type", "content-length", "transfer-encoding"];

/// `Name: value` or `Name=value`, with commas or line breaks between them, or else a JSON object.
pub(super) fn parse(text: &str) -> Result<HeaderMap, String> {
    let malformed = || "not headers such as X-Api-Key: abc, X-Team: desk".to_owned();
    let pairs: Vec<(String, String)> = match text.starts_with('{') {
        true => serde_json::from_str::<BTreeMap<_, _>>(text).map_err(|_| malformed())?.into_iter().collect(),
        false => {
            let pair = |entry: &str| entry.split_once([':', '=']).map(|(name, value)| (name.into(), value.into()));
            let entries = text.split([',', '\n']).filter(|entry| !entry.trim().is_empty());
            entries.map(pair).collect::<Option<_>>().ok_or_else(|| malformed() + "; a value with a comma needs JSON")?
        }
    };
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let name = HeaderName::try_from(name.trim()).map_err(|_| malformed())?;
        if OURS.contains(&name.as_str()) {
            return Err(format!("{name} cannot be set, since each request has its own"));
        }
        let mut value =
            HeaderValue::try_from(value.trim()).ok().filter(|value| !value.is_empty()).ok_or_else(malformed)?;
        value.set_sensitive(true);
        headers.append(name, value);
    }
    Ok(headers)
}
