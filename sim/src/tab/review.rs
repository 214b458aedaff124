//! The review queue, and the user who works through it.

use serde_json::{Value, json};

use super::{Shared, actions};

/// What happens to a card.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Verdict {
    #[default]
    Approve,
    Reject,
    /// The card stays in the queue.
    Ignore,
    ApproveTwice,
    WrongNonce,
    WrongHash,
}

pub fn decide(browser: &Shared, card: &Value) -> Vec<Value> {
    let mut browser = browser.lock();
    let verdict = browser.switches.verdict;
    let approved = !matches!(verdict, Verdict::Reject | Verdict::Ignore);
    browser.reviews.insert(card["reviewId"].to_string(), (card.clone(), approved));
    let mut answer = json!({"action": "reviewResponse", "approved": approved});
    for key in ["reviewId", "nonce", "payloadHash", "agentRequestId"] {
        answer[key] = card[key].clone();
    }
    match verdict {
        Verdict::Approve => {}
        Verdict::Reject => answer["userFeedback"] = "Not on a Friday.".into(),
        Verdict::Ignore => return Vec::new(),
        Verdict::ApproveTwice => return vec![answer.clone(), answer],
        Verdict::WrongNonce => answer["nonce"] = "0".repeat(32).into(),
        Verdict::WrongHash => answer["payloadHash"] = "0".repeat(64).into(),
    }
    vec![answer]
}

/// Runs scripts, single deletes and UI actions from the card itself, and leaves all else to the host.
pub async fn execute(browser: &Shared, frame: &Value) -> Option<Value> {
    let card = browser.lock().reviews.remove(&frame["reviewId"].to_string());
    let Some((card, _)) = card.filter(|(card, approved)| *approved && card["nonce"] == frame["nonce"]) else {
        return Some(actions::failure("E_REPLAY_DETECTED", "This review is not open."));
    };
    let (mut action, params) = (card["params"].clone(), &card["params"]);
    action["instance"] = card["instance"].clone();
    match card["command"].as_str()? {
        "run_background_script" => actions::act(browser, "agentRunBackgroundScript", &action).await,
        "run_ui_action" => actions::act(browser, "agentRunUiAction", &action).await,
        "delete_record" => {
            let endpoint = format!("/api/now/table/{}/{}", params["table"].as_str()?, params["sys_id"].as_str()?);
            (action["method"], action["endpoint"]) = ("DELETE".into(), endpoint.into());
            let reply = actions::act(browser, "agentRestApi", &action).await?;
            Some(if reply["success"] == true { json!({"success": true, "result": {"deleted": true}}) } else { reply })
        }
        _ => Some(json!({"success": true, "approvedNotExecuted": true})),
    }
}
