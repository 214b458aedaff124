//! The gateway as a process: shutdown, logs, metrics and traces.
#![cfg(unix)]

use std::sync::Arc;
use std::time::Duration;

use axum::routing::post;
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value;
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use prost::Message;
use serde_json::json;
use snowgate_sim::{Fault, Options, Sim};

use crate::harness::{Outcome, Process, User, eventually, free_port, http, mock};
use crate::limits::Door;

#[tokio::test]
async fn sigterm_fails_readiness_and_keeps_serving_for_the_delay() {
    let sim = Sim::start(Options::default()).unwrap();
    let gateway = Process::serve(sim.url(), &[("SNOWGATE_DRAIN_DELAY", "600")]).await;
    let get = async |path: &str| Outcome::of(http().get(format!("{}{path}", gateway.url))).await.status;
    assert_eq!(get("/ready").await, 200);
    gateway.terminate();
    eventually("readiness fails", async || get("/ready").await == 503).await;
    assert_eq!(get("/health").await, 200);
    let late = gateway.user("agent").call("whoami", json!({})).await;
    assert_eq!((late.is_error(), late.header("connection")), (false, "close"));
}

#[tokio::test]
async fn a_call_in_flight_finishes_before_the_exit() {
    let door = Door::start().await;
    let mut gateway = Process::serve(&door.url, &[]).await;
    let admin = gateway.user("admin");
    let call = tokio::spawn(async move { admin.call("whoami", json!({})).await });
    eventually("the call is in flight", async || door.holding() > 0).await;
    gateway.terminate();
    eventually("the port closes", async || http().get(&gateway.url).send().await.is_err()).await;
    door.open.cancel();
    call.await.unwrap().ok();
    gateway.exited().await;
}

#[tokio::test]
async fn a_write_whose_client_left_is_finished_and_audited_before_the_exit() {
    let sim = Sim::start(Options::default()).unwrap();
    let mut gateway = Process::serve(sim.url(), &[("SNOWGATE_LOG", "debug")]).await;
    sim.inject(Fault::SlowReply(Duration::from_millis(500)).on("POST", "/table/incident"));
    let agent = gateway.user("agent");
    let call =
        tokio::spawn(
            async move { agent.confirm("create_incident", json!({"short_description": "Private words"})).await },
        );
    eventually("the write has begun", async || !sim.query("incident", "short_description=Private words").is_empty())
        .await;
    call.abort();
    gateway.terminate();
    gateway.exited().await;
    let audit: Vec<_> = gateway.lines().into_iter().filter(|line| line["target"] == "audit").collect();
    let said = |key: &str| audit[0][key].as_str().unwrap();
    assert_eq!(audit.len(), 1);
    assert_eq!(
        ["user", "tool", "table", "gate", "outcome"].map(said),
        ["agent", "create_incident", "incident", "auto", "done"]
    );
    assert!(!gateway.log().contains("Private") && !gateway.log().contains("demo-agent"));
}

fn attribute<'a>(span: &'a Span, key: &str) -> &'a str {
    match span.attributes.iter().find(|it| it.key == key).and_then(|it| it.value.as_ref()?.value.as_ref()) {
        Some(any_value::Value::StringValue(text)) => text,
        _ => panic!("{} has no {key}", span.name),
    }
}

#[tokio::test]
async fn one_trace_runs_from_the_client_to_the_instance_and_no_signal_holds_a_secret() {
    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let exports = Arc::new(Mutex::new(Vec::<(String, Bytes)>::new()));
    let keep = exports.clone();
    let collect = async move |uri: http::Uri, body: Bytes| keep.lock().push((uri.path().into(), body));
    let collector = mock(axum::Router::new().fallback(post(collect))).await;
    let (sim, port) = (Sim::start(Options::default()).unwrap(), free_port().to_string());
    let settings = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.as_str()),
        ("SNOWGATE_METRICS_PORT", &port),
        ("SNOWGATE_LOG", "debug"),
    ];
    let mut gateway = Process::serve(sim.url(), &settings).await;
    sim.record();

    let token = sim.mint_token("agent");
    let agent = User::new(&gateway.url, &token);
    let params = json!({"name": "list_incidents", "arguments": {"text": "confidential"}});
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    // The sampled flag is off, as Copilot Studio sends it.
    Outcome::of(agent.post().header("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-00")).json(&message))
        .await
        .ok();
    let sent = sim.requests();
    agent.call("list_incidents", json!({"state": "confidential"})).await.error("E_INVALID_PARAMS");
    assert!(agent.call("confidential", json!({})).await.is_error());

    let scrape =
        Outcome::of(http().get(format!("http://127.0.0.1:{port}/metrics"))).await.body.as_str().unwrap().to_owned();
    for series in [
        r#"mcp_server_operation_duration_seconds_count{gen_ai_tool_name="list_incidents",mcp_method_name="tools/call"} 1"#,
        r#"snowgate_error_code="E_INVALID_PARAMS""#,
        r#"snowgate_upstream_request_duration_seconds_count{http_request_method="GET",http_response_status_code="200"}"#,
        "snowgate_upstream_wait_duration_seconds_count",
        "snowgate_calls_active 0",
        r#"snowgate_refusals_total{reason="overload"} 0"#,
    ] {
        assert!(scrape.contains(series), "{series} is not in:\n{scrape}");
    }
    assert_eq!(Outcome::of(http().get(format!("{}/metrics", gateway.url))).await.status, 404);
    gateway.terminate();
    gateway.exited().await;

    let exports = exports.lock();
    let bodies = |path: &'static str| exports.iter().filter(move |(at, _)| at == path).map(|(_, body)| body.clone());
    let resources =
        bodies("/v1/traces").flat_map(|body| ExportTraceServiceRequest::decode(body).unwrap().resource_spans);
    let spans = resources
        .flat_map(|it| it.scope_spans)
        .flat_map(|it| it.spans)
        .filter(|span| hex::encode(&span.trace_id) == TRACE);
    let (calls, children): (Vec<_>, Vec<_>) = spans.partition(|span| span.name == "tools/call list_incidents");
    let [call] = calls.as_slice() else { panic!("{calls:?}") };
    assert_eq!(hex::encode(&call.parent_span_id), "00f067aa0ba902b7");
    assert_eq!(attribute(call, "gen_ai.tool.name"), "list_incidents");
    assert_eq!(children.len(), sent.len());
    for child in &children {
        assert_eq!(child.parent_span_id, call.span_id);
        assert!(!attribute(child, "servicenow.transaction.id").is_empty());
        let header = format!("00-{TRACE}-{}-01", hex::encode(&child.span_id));
        assert!(sent.iter().any(|request| request.header("traceparent") == Some(&header)));
    }
    assert!(gateway.lines().iter().any(|line| line["trace_id"] == TRACE && line["tool"] == "list_incidents"));
    let resources =
        bodies("/v1/metrics").flat_map(|body| ExportMetricsServiceRequest::decode(body).unwrap().resource_metrics);
    assert!(
        resources
            .flat_map(|it| it.scope_metrics)
            .flat_map(|it| it.metrics)
            .any(|it| it.name == "mcp.server.operation.duration")
    );

    let exported = exports.iter().map(|(_, body)| String::from_utf8_lossy(body).into_owned());
    for signal in exported.chain([scrape, gateway.log()]) {
        assert!(!signal.contains(&token) && !signal.contains("confidential"), "{signal}");
    }
}
