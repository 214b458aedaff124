//! The endpoint, as real clients and proxies meet it.

use serde_json::{Value, json};
use snowgate_sim::Fault;

use crate::harness::{Outcome, World, http};

const PUBLIC: (&str, &str) = ("SNOWGATE_PUBLIC_URL", "https://mcp.example.com/mcp");
const WHOAMI: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"whoami"}}"#;

#[tokio::test]
async fn takes_copilot_studios_requests_as_captured() {
    let world = World::start().await;
    world.sim.record();
    let agent = world.user("agent");
    let send = async |body: &'static str| {
        let request = agent.post().header("accept", "application/json");
        Outcome::of(request.header("content-type", "application/json; charset=utf-8").body(body)).await
    };
    let hello = send(
        r#"{"jsonrpc":"2.0","id":"1","method":"initialize","params":{"protocolVersion":"2024-11-05","capabilities":{},
        "sessionContext":{},"clientInfo":{"name":"mcs","version":"1.0.0","agentName":"Helpdesk","channelId":"pva-studio"}}}"#,
    )
    .await;
    assert_eq!((hello.status, hello.header("content-type"), &hello.body["id"]), (200, "application/json", &json!("1")));
    assert_eq!(hello.body["result"]["protocolVersion"], "2024-11-05");
    assert!(hello.body["result"]["instructions"].as_str().unwrap().contains("ServiceNow"));
    assert_eq!(hello.header("mcp-session-id"), "");
    for notification in [
        r#"{"jsonrpc":"2.0","id":null,"method":"notifications/initialized"}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
    ] {
        let accepted = send(notification).await;
        assert_eq!((accepted.status, accepted.body), (202, json!("")));
    }
    let list = send(r#"{"jsonrpc":"2.0","id":"2","method":"tools/list","params":{}}"#).await;
    assert!(list.body["result"]["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == "whoami"));
    assert_eq!(world.sim.requests().len(), 0, "the handshake is repeated on every turn");

    let get = || http().get(format!("{}/mcp", world.url));
    assert_eq!(Outcome::of(get()).await.status, 401);
    assert_eq!(Outcome::of(get().bearer_auth("demo-agent")).await.status, 405);
}

#[tokio::test]
async fn speaks_every_revision_on_one_endpoint() {
    let world = World::start().await;
    let agent = world.user("agent");
    for (revision, structured) in
        [("2024-11-05", false), ("2025-03-26", false), ("2025-06-18", true), ("2025-11-25", true)]
    {
        let params =
            json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
        assert_eq!(Outcome::of(agent.post().json(&hello)).await.body["result"]["protocolVersion"], revision);
        let request = agent.post().header("mcp-protocol-version", revision).header("mcp-session-id", "left-over");
        let call = Outcome::of(request.body(WHOAMI)).await;
        assert_eq!(call.body["result"].get("structuredContent").cloned(), structured.then_some(call.ok()));
    }
    let found = agent.modern("server/discover", json!({})).await.body["result"].clone();
    assert_eq!(found["supportedVersions"].as_array().unwrap().len(), 5);
    assert!(found["instructions"].is_string());
    assert_eq!(agent.modern("tools/list", json!({})).await.body["result"]["cacheScope"], "private");
    assert_eq!(agent.modern("tools/call", json!({"name": "whoami"})).await.ok()["record"]["user_name"], "agent");
}

#[tokio::test]
async fn a_lone_call_typed_into_curl_works_at_either_spelling() {
    let world = World::start().await;
    let with_nulls = "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"whoami\",\"arguments\":null}}";
    for (path, body) in [("/mcp", WHOAMI), ("/mcp/", WHOAMI), ("/mcp", with_nulls)] {
        let request = world.user("agent").at(path).post().header("content-type", "application/x-www-form-urlencoded");
        assert_eq!(Outcome::of(request.body(body)).await.ok()["record"]["user_name"], "agent");
    }
}

#[tokio::test]
async fn a_wrong_request_is_told_what_to_send() {
    let world = World::start().await;
    let agent = world.user("agent");
    let deep = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"a":{}"#, "[".repeat(100_000));
    for (body, advice) in [
        ("", r#""method":"tools/call""#),
        ("{'a': 1}", r#""method":"tools/call""#),
        (r#"{"method":"tools/list"}"#, r#""jsonrpc":"2.0""#),
        (&deep, "recursion limit"),
        ("[]", "one JSON-RPC message"),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"tool":"whoami"}}"#, r#""name":"#),
        (r#"{"jsonrpc":"2.0","id":1,"method":"whoami"}"#, "tools/call"),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"who_am_i"}}"#, "Did you mean whoami"),
    ] {
        let reply = Outcome::of(agent.post().body(body.to_owned())).await.body;
        assert!(reply["error"]["message"].as_str().unwrap().contains(advice), "{reply}");
    }
    assert_eq!(agent.call("nothing", json!({})).await.body["error"]["code"], -32602);
    let lost = Outcome::of(http().get(&world.url)).await;
    assert!(lost.status == 404 && lost.body.as_str().unwrap().contains("/mcp"));
}

#[tokio::test]
async fn serves_only_its_own_names_except_to_probes() {
    let world = World::with(&[PUBLIC]).await;
    let call = async |host: &str| Outcome::of(world.user("agent").post().header("host", host).body(WHOAMI)).await;
    for host in ["mcp.example.com", "MCP.example.com:443", "localhost:8000", "[::1]:1"] {
        call(host).await.ok();
    }
    for host in ["other.example.com", "mcp.example.com.other.example", "localhost.other.example"] {
        let refused = call(host).await;
        assert!(refused.status == 403 && refused.body.to_string().contains("SNOWGATE_PUBLIC_URL"), "{refused:?}");
    }
    for path in ["/health", "/ready"] {
        assert_eq!(Outcome::of(http().get(format!("{}{path}", world.url)).header("host", "pod-7")).await.status, 200);
    }
}

#[tokio::test]
async fn only_allowed_origins_may_call() {
    let local = World::start().await;
    let listed =
        local.replica(&[("SNOWGATE_ALLOWED_ORIGINS", "https://App.example.com/, http://dev.example.com:*")]).await;
    for (gateway, origin, allowed) in [
        (&local.gateway, "http://localhost:6274", true),
        (&local.gateway, "https://app.example.com", false),
        (&local.gateway, "null", false),
        (&listed, "https://app.example.com", true),
        (&listed, "http://dev.example.com:3000", true),
        (&listed, "https://app.example.com:8443", false),
        (&listed, "http://localhost:6274", false),
    ] {
        let reply = Outcome::of(gateway.user("agent").post().header("origin", origin).body(WHOAMI)).await;
        let expected = if allowed { (200, origin) } else { (403, "") };
        assert_eq!((reply.status, reply.header("access-control-allow-origin")), expected, "{origin}");
    }
    let preflight = http().request(http::Method::OPTIONS, format!("{}/mcp", listed.url));
    let preflight =
        preflight.header("origin", "https://app.example.com").header("access-control-request-method", "POST");
    let reply = Outcome::of(preflight.header("access-control-request-headers", "authorization")).await;
    assert_eq!((reply.status, reply.header("access-control-allow-headers")), (200, "authorization"));
}

#[tokio::test]
async fn paths_only_narrow() {
    let world = World::start().await;
    let at = |path| world.user("agent").at(path);
    let all = at("/mcp").tools().await;
    assert_eq!(at("/mcp/itsm").tools().await, all);
    let reading: Vec<Value> = all.into_iter().filter(|tool| tool["annotations"]["readOnlyHint"] == true).collect();
    assert_eq!(at("/mcp/readonly").tools().await, reading);
    assert_eq!(at("/mcp/itsm/readonly/").tools().await, reading);
    for (path, why) in
        [("/mcp/records", "SNOWGATE_TOOLSETS"), ("/mcp/read-only", "not a toolset"), ("/mcp/readonly/itsm", "use /mcp")]
    {
        let refused = at(path).call("whoami", json!({})).await;
        assert!(refused.status == 404 && refused.body.to_string().contains(why), "{refused:?}");
    }
}

#[tokio::test]
async fn a_missing_token_leads_to_the_instances_sign_in() {
    let world = World::with(&[PUBLIC]).await;
    world.sim.record();
    let get = async |path: &str| Outcome::of(http().get(format!("{}{path}", world.url))).await;
    for path in ["/mcp", "/mcp/itsm/readonly"] {
        let challenge = Outcome::of(http().post(format!("{}{path}", world.url)).body(WHOAMI)).await;
        let metadata = format!("/.well-known/oauth-protected-resource{path}");
        assert_eq!(challenge.status, 401);
        assert!(
            challenge
                .header("www-authenticate")
                .contains(&format!("resource_metadata=\"https://mcp.example.com{metadata}\""))
        );
        assert_eq!(get(&metadata).await.body["resource"], format!("https://mcp.example.com{path}"));
    }
    let resource = get("/.well-known/oauth-protected-resource").await.body;
    assert_eq!(resource["resource"], PUBLIC.1);
    let server = get("/.well-known/oauth-authorization-server").await.body;
    assert_eq!(server["issuer"], resource["authorization_servers"][0]);
    assert_eq!(server["authorization_endpoint"], format!("{}/oauth_auth.do", world.sim.url()));
    assert_eq!(server["token_endpoint"], format!("{}/oauth_token.do", world.sim.url()));
    assert_eq!(server.get("registration_endpoint"), None);
    for header in ["Basic YTpi", "Bearer", "Bearer two words"] {
        let request = http().post(format!("{}/mcp", world.url)).header("authorization", header);
        assert_eq!(Outcome::of(request.body(WHOAMI)).await.status, 401, "{header}");
    }
    assert_eq!(world.sim.requests().len(), 0);
}

#[tokio::test]
async fn a_dead_token_is_a_401_and_other_failures_are_tool_errors() {
    let world = World::start().await;
    let token = world.sim.mint_token("agent");
    world.sim.expire_token(&token);
    let dead = world.bearer(&token).call("whoami", json!({})).await;
    assert_eq!(dead.status, 401);
    assert!(
        dead.header("www-authenticate").starts_with("Bearer ")
            && dead.header("www-authenticate").contains("invalid_token")
    );
    assert_eq!(dead.header("set-cookie"), "");
    assert_eq!(world.bearer(&token).modern("tools/call", json!({"name": "whoami"})).await.status, 401);

    world.sim.inject(Fault::Throttle { retry_after: Some(1800) }.on("", "").always());
    let throttled = world.user("agent").call("whoami", json!({})).await;
    assert_eq!(throttled.status, 200);
    throttled.error("E_RATE_LIMITED");
}

#[tokio::test]
async fn progress_comes_ahead_of_the_result_and_only_when_asked_for() {
    let world = World::with(&[("SNOWGATE_TOOLSETS", "dev")]).await;
    let admin = world.user("admin");
    let mut params = json!({"name": "search_scripts", "arguments": {"text": "IncidentRouting"}});
    assert_eq!(admin.rpc("tools/call", params.clone()).await.header("content-type"), "application/json");
    params["_meta"] = json!({"progressToken": "p"});
    for outcome in [admin.rpc("tools/call", params.clone()).await, admin.modern("tools/call", params).await] {
        outcome.ok();
        let reports = outcome.notifications.iter().map(|it| &it["params"]).filter(|it| it["progressToken"] == "p");
        let reports: Vec<_> = reports.map(|it| it["progress"].as_f64().unwrap()).collect();
        assert!(!reports.is_empty() && reports.is_sorted_by(|a, b| a < b), "{reports:?}");
    }
}
