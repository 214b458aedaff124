//! The names under which the gateway may be reached.

use std::net::IpAddr;
use std::str::FromStr;

use url::Url;

/// Whether a host, as a URL writes it, is this machine.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Reads an address that tokens or keys travel to.
pub fn secure_url(typed: &str) -> Result<Url, String> {
    let url = Url::parse(typed).ok().filter(Url::has_host).ok_or("not an address such as https://host.example.com")?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if url.host_str().is_some_and(is_loopback) => Ok(url),
        _ => Err("must start with https:// (http:// works only on loopback)".into()),
    }
}

/// Where clients find the gateway: an origin and perhaps a proxy's path prefix, without `/mcp`.
#[derive(Clone, Debug)]
pub struct PublicUrl {
    pub base: String,
    pub host: String,
}

impl FromStr for PublicUrl {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let url = secure_url(&if typed.contains("://") { typed.into() } else { format!("https://{typed}") })?;
        let mut base = url.origin().ascii_serialization();
        let segments: Vec<_> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let prefix = segments.iter().rposition(|segment| *segment == "mcp").unwrap_or(segments.len());
        segments[..prefix].iter().for_each(|segment| base.extend(["/", segment]));
        Ok(Self { base, host: url.host_str().unwrap_or_default().into() })
    }
}

/// The web origins whose pages may call the gateway. None listed means loopback, on any port.
#[derive(Clone, Debug, Default)]
pub struct Origins(pub(super) Vec<String>);

impl Origins {
    /// One entry: an origin, an origin with `:*` for any port, or `*`.
    pub(super) fn entry(typed: &str) -> Result<String, String> {
        if typed == "*" {
            return Ok(typed.into());
        }
        let (origin, any_port) = typed.strip_suffix(":*").map_or((typed, ""), |origin| (origin, ":*"));
        let url = Url::parse(origin).ok().filter(|url| url.host_str().is_some_and(|host| !host.contains('*')));
        let url = url.ok_or_else(|| format!("'{typed}' is not an origin such as https://app.example.com"))?;
        Ok(format!("{}://{}{any_port}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort]))
    }

    pub fn allow(&self, origin: &str) -> bool {
        let Some((scheme, host)) =
            Url::parse(origin).ok().and_then(|url| Some((url.scheme().to_owned(), url.host()?.to_string())))
        else {
            return false;
        };
        if self.0.is_empty() {
            return is_loopback(&host);
        }
        let any_port = format!("{scheme}://{host}:*");
        self.0.iter().any(|allowed| [origin, &any_port, "*"].contains(&allowed.as_str()))
    }
}
