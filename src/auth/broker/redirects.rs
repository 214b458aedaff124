//! Where a browser may be sent with a code.

use url::Url;

use crate::config::is_loopback;

/// With the client's `state`, this must fit in a cookie.
const MAX_BYTES: usize = 512;

/// The addresses of well-known clients. A final `*` stands for the rest of the path.
const WELL_KNOWN: [&str; 12] = [
    "https://claude.ai/api/mcp/auth_callback",
    "https://claude.com/api/mcp/auth_callback",
    "https://vscode.dev/redirect",
    "https://insiders.vscode.dev/redirect",
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "https://chatgpt.com/connector/oauth/*",
    "https://chatgpt.com/connector_platform_oauth_redirect",
    "https://global.consent.azure-apim.net/redirect",
    "https://global.consent.azure-apim.net/redirect/*",
    "https://teams.microsoft.com/api/platform/v1.0/oAuthRedirect",
    "https://teams.microsoft.com/api/platform/v1.0/oAuthConsentRedirect",
];

/// An address with nothing in it that could mislead the person who reads it on the consent page.
pub(super) fn parse(uri: &str) -> Option<Url> {
    let plain =
        |url: &Url| url.has_host() && url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    Url::parse(uri).ok().filter(|url| uri.len() <= MAX_BYTES && plain(url))
}

pub(super) fn is_local(url: &Url) -> bool {
    url.scheme() == "http" && url.host_str().is_some_and(is_loopback)
}

/// Whether a client that registers itself may use `uri`.
pub(super) fn allowed(uri: &str, operators: &[String]) -> bool {
    let Some(url) = parse(uri) else { return false };
    // The parsed form is what a browser would visit, with any dot segments resolved.
    let fits =
        |pattern: &str| pattern.strip_suffix('*').map_or(uri == pattern, |prefix| url.as_str().starts_with(prefix));
    is_local(&url) || WELL_KNOWN.into_iter().chain(operators.iter().map(String::as_str)).any(fits)
}

/// An exact match, except that a program on the user's machine takes whichever port is free.
pub(super) fn matches(registered: &str, requested: &str) -> bool {
    let portless = |uri| parse(uri).filter(is_local).and_then(|mut url| url.set_port(None).ok().map(|()| url));
    registered == requested || portless(registered).is_some_and(|url| Some(url) == portless(requested))
}
