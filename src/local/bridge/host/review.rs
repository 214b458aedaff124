//! The tab's review queue. A command is shown once, and runs at most once, after a yes to that very card.

use serde_json::{Value, json};
use servicenow::text::brief;

use super::tab::Tab;
use super::{Job, random_hex};
use crate::local::bridge::{BridgeError, REVIEW_TIME, effect};

pub(super) enum Approved {
    /// The tab ran the command from its own copy of the card.
    Ran(Result<Value, BridgeError>),
    /// The tab leaves it to us to send the action.
    NotRun,
}

/// Takes the card down, however its review ends.
struct Card<'a>(&'a Tab, &'a str);

impl Drop for Card<'_> {
    fn drop(&mut self) {
        self.0.tell(&json!({"action": "cancelReview", "reviewId": self.1, "reason": "COMPLETED_OR_TIMED_OUT"}));
    }
}

pub(super) async fn hold(job: &Job, id: &str) -> Result<Approved, BridgeError> {
    let Job { order, tab, session, .. } = job;
    let (mut request, request_id) = (effect::card(order), tab.next_id());
    let hash = payload_hash(&session.url, &request["command"], &request["params"]);
    let mut proof = json!({"reviewId": id, "nonce": random_hex(16), "payloadHash": hash, "agentRequestId": request_id});
    let client = json!({
        "name": "Snowgate",
        "version": env!("CARGO_PKG_VERSION"),
        "hostKind": "standalone",
        "pid": std::process::id(),
    });
    let more = json!({
        "action": "reviewRequest", "instanceOrigin": origin(&session.url), "instance": session, "client": client,
        "expiresIn": REVIEW_TIME.as_secs(),
    });
    [&proof, &more]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten()
        .for_each(|(key, value)| request[key] = value.clone());

    // Only the first answer is expected, so a repeated approval finds nobody waiting.
    let (_card, mut decision, mut result) = (Card(tab, id), tab.expect(id), tab.expect(&request_id));
    tab.tell(&request);
    let decision = tokio::select! {
        decision = decision.within(REVIEW_TIME) => decision.map_err(|fault| match fault.code.as_str() {
            "E_TIMEOUT" => BridgeError::new("E_TIMEOUT", "Nobody answered the review in the helper tab, so nothing \
             ran"),
            _ => fault,
        }),
        // A tab that is paused turns the card away at once.
        early = result.within(2 * REVIEW_TIME) => early.and(Err(BridgeError::new("E_COMMAND_FAILED", "The helper tab showed no review"))),
    };
    let decision = decision.map_err(BridgeError::not_started)?;
    if decision["nonce"] != proof["nonce"] {
        return Err(BridgeError::new("E_REPLAY_DETECTED", "The approval belongs to another review, so nothing ran")
            .not_started());
    }
    if decision["payloadHash"] != proof["payloadHash"] {
        return Err(
            BridgeError::new("E_COMMAND_FAILED", "The approval is for another command, so nothing ran").not_started()
        );
    }
    if decision["approved"] != true {
        let feedback = decision["userFeedback"].as_str().map(|text| brief(text, 1000));
        let rejected = BridgeError::new("E_USER_REJECTED", "The user rejected this in the helper tab, and nothing ran");
        return Err(rejected.with("userFeedback", feedback).with("reviewId", id));
    }
    effect::gate(order).map(|gate| tab.mode(session, gate)).transpose()?;
    proof["action"] = "executeApproved".into();
    tab.tell(&proof);
    Ok(match result.within(order.timeout()).await {
        Ok(reply) if reply["approvedNotExecuted"] == true => Approved::NotRun,
        outcome => Approved::Ran(outcome),
    })
}

/// An address's origin as SN Utils spells it.
pub fn origin(address: &str) -> String {
    let address = address.trim().to_lowercase();
    let parsed = url::Url::parse(&address).ok().filter(url::Url::has_host);
    parsed.map_or_else(|| address.trim_end_matches('/').into(), |url| url.origin().ascii_serialization())
}

fn payload_hash(address: &str, command: &Value, params: &Value) -> String {
    let payload = json!([1, origin(address), command, params.as_object().cloned().unwrap_or_default()]);
    servicenow::digest::sha256(&servicenow::digest::canonical_json(&payload))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_as_sn_utils_does() {
        for (address, command, params, hash) in [
            (
                "https://acmedev.service-now.com",
                "run_background_script",
                json!({"script": "gs.print(6 * 7);"}),
                "58790244567be2f081a27c7a3dc1b79ac1ea540b8c89932e2b5d3dc81230f15a",
            ),
            (
                " HTTPS://AcmeDev.Service-Now.com:443/nav_to.do?x=1 ",
                "delete_record",
                json!({"table": "u_widget", "sys_id": "0123456789abcdef0123456789abcdef", "dryRun": false}),
                "b5d1c14803c18cb6ead53f64f803620eaa7bc21e14f3cafaff2e4ad298afdee9",
            ),
            (
                "https://acmetest.service-now.com:8443",
                "rest_request",
                json!({
                    "method": "PATCH",
                    "endpoint": "/api/x_acme/v1/a",
                    "body": {"b": [2.50, 1.0, null], "Z": "é\n\"q\"", "10": true, "9": {}},
                }),
                "67fc52d131ef1427ea3e21bb3460349737d269503976f519e42c478fae9c5a42",
            ),
        ] {
            assert_eq!(payload_hash(address, &json!(command), &params), hash);
        }
    }
}
