//! `approve` over HTTP, where the question and its answer may reach different replicas.

use serde_json::{Value, json};

use crate::harness::{KEYS, Outcome, Pairs, User, Valkey, World};

const APPROVE: Pairs = &[KEYS, ("SNOWGATE_GATE_WRITE", "approve")];

fn create(text: &str) -> Value {
    json!({"name": "create_incident", "arguments": {"short_description": text, "confirm": true, "allow_duplicate": true}})
}

/// The state of a reply that must be a question.
#[track_caller]
fn state(asked: &Outcome) -> String {
    assert_eq!(asked.body["result"]["resultType"], "input_required", "{}", asked.body);
    asked.body["result"]["requestState"].as_str().unwrap().into()
}

async fn answer(user: &User, text: &str, state: &str, response: Value) -> Outcome {
    let mut params = create(text);
    (params["requestState"], params["inputResponses"]) = (state.into(), json!({"approve": response}));
    user.modern("tools/call", params).await
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

#[tokio::test]
async fn a_yes_on_another_replica_writes_once() {
    let world = World::with(APPROVE).await;
    let other = world.replica(APPROVE).await;
    let written = || world.sim.query("incident", "short_description=Lift stuck").len();
    let asked = world.user("agent").modern("tools/call", create("Lift stuck")).await;
    let question = asked.body["result"]["inputRequests"]["approve"]["params"]["message"].as_str().unwrap();
    assert!(question.contains("create_incident") && question.contains("Lift stuck"), "{question}");
    assert_eq!(written(), 0);

    let renewed = other.bearer(&world.sim.mint_token("agent"));
    assert_eq!(answer(&renewed, "Lift stuck", &state(&asked), yes()).await.ok()["status"], "done");
    state(&answer(&renewed, "Lift stuck", &state(&asked), yes()).await);
    assert_eq!(written(), 1);
}

#[tokio::test]
async fn an_approval_holds_for_one_user_and_one_plan() {
    let world = World::with(APPROVE).await;
    let (agent, admin) = (world.user("agent"), world.user("admin"));
    let sealed = state(&agent.modern("tools/call", create("Lift stuck")).await);
    state(&answer(&admin, "Lift stuck", &sealed, yes()).await);
    state(&answer(&agent, "Lift stuck again", &sealed, yes()).await);
    state(&answer(&agent, "Lift stuck", "v1.made-up", yes()).await);
    for no in [
        json!({"action": "decline"}),
        json!({"action": "accept"}),
        json!({"action": "accept", "content": {"approve": false}}),
    ] {
        answer(&agent, "Lift stuck", &sealed, no).await.error("E_USER_REJECTED");
    }
    assert!(world.sim.query("incident", "short_descriptionSTARTSWITHLift stuck").is_empty());
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_is_refused() {
    let world = World::with(APPROVE).await;
    let message = world.user("agent").rpc("tools/call", create("Lift stuck")).await.error("E_DISABLED");
    assert!(message.contains("2026-07-28"), "{message}");
    assert!(world.sim.query("incident", "short_description=Lift stuck").is_empty());
}

#[tokio::test]
#[ignore = "needs valkey-server on PATH"]
async fn through_valkey_an_approval_is_used_once_on_any_replica() {
    let valkey = Valkey::start().await;
    let settings = [APPROVE, &[valkey.setting()]].concat();
    let world = World::with(&settings).await;
    let other = world.replica(&settings).await;
    let sealed = state(&world.user("agent").modern("tools/call", create("Lift stuck")).await);
    assert_eq!(answer(&world.user("agent"), "Lift stuck", &sealed, yes()).await.ok()["status"], "done");
    state(&answer(&other.user("agent"), "Lift stuck", &sealed, yes()).await);
    assert_eq!(world.sim.query("incident", "short_description=Lift stuck").len(), 1);
}
