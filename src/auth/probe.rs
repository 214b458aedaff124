//! What `doctor` can learn of a sign-in mode without anybody signing in.

use super::outbound::OutboundError;
use super::{Authenticator, Mode};

pub struct Probed {
    pub name: &'static str,
    pub claim: &'static str,
    pub fix: &'static str,
    pub outcome: Result<(), String>,
}

impl Authenticator {
    pub async fn probe(&self) -> Vec<Probed> {
        let mut probes = Vec::new();
        if let Mode::Jwt(validator) | Mode::Exchange(validator, _) = &self.mode {
            for keys in &validator.issuers {
                probes.push(Probed {
                    name: "issuer_keys",
                    claim: "The issuer publishes its signing keys",
                    fix: "SNOWGATE_JWT_ISSUER must be a token's iss, letter for letter. Or set SNOWGATE_JWT_JWKS_URL.",
                    outcome: keys.refresh().await.map_err(|error| format!("{}: {error}", keys.issuer)),
                });
            }
        }
        let answer = match &self.mode {
            Mode::Exchange(_, exchange) => exchange.probe().await,
            Mode::Broker(broker) => broker.probe().await,
            Mode::Passthrough | Mode::Jwt(_) => return probes,
        };
        probes.push(Probed {
            name: "token_endpoint",
            // An instance refuses a wrong secret just as it does the empty grant, so that cannot be claimed.
            claim: "The token endpoint answers the gateway's client",
            fix: "Check SNOWGATE_CLIENT_ID and SNOWGATE_CLIENT_SECRET, and that the endpoint can be reached from here.",
            outcome: match answer {
                Ok(()) | Err(OutboundError::Refused(_)) => Ok(()),
                Err(OutboundError::Outage(cause)) => Err(cause),
            },
        });
        probes
    }
}
