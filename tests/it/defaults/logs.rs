use std::process::Stdio;

use serde_json::{Value, json};
use snowgate_sim::{Options, Sim};

use crate::harness::{Outcome, Process, User, eventually, free_port, http, snowgate};

#[tokio::test]
async fn each_call_is_logged_with_who_asked_for_which_records() {
    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let sim = Sim::start(Options::default()).unwrap();
    let gateway = Process::serve(sim.url(), &[]).await;
    let agent = gateway.user("agent");
    let calls = [
        ("get_incident", json!({"number": "INC0010002"})),
        ("list_incidents", json!({"assignment_group": "Network", "limit": 1})),
        ("add_work_note", json!({"number": "INC0010002", "note": "Private words", "confirm": true})),
        ("get_incident", json!({"number": "Private words"})),
    ];
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let params = json!({"name": name, "arguments": arguments});
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let request = agent.post().header("user-agent", "Desk/1").header("x-request-id", index);
        Outcome::of(request.header("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-00")).json(&message)).await;
    }
    agent.call("whoami", json!({})).await.ok();
    let lines = || -> Vec<Value> { gateway.lines().into_iter().filter(|line| line["tool"].is_string()).collect() };
    eventually("the calls and the audit line are logged", async || lines().len() == 6).await;
    let lines = lines();
    for line in &lines[..5] {
        assert_eq!([&line["user"], &line["client"], &line["table"]], ["agent", "Desk/1", "incident"], "{line}");
        assert_eq!([&line["user_id"], &line["trace_id"]], [&sim.id("sys_user", "agent"), TRACE]);
    }
    assert_eq!([&lines[0]["records"], &lines[2]["number"], &lines[3]["records"]], ["INC0010002"; 3]);
    assert_eq!([&lines[2]["request_id"], &lines[3]["request_id"]], ["2", "2"]);
    assert_eq!((&lines[1]["count"], &lines[4]["error"]), (&json!(1), &json!("E_NOT_FOUND")));
    assert_eq!(["request_id", "trace_id"].map(|key| lines[5][key].as_str().unwrap().len()), [16, 32]);
    assert!(!gateway.log().contains("Private"));
}

#[tokio::test]
async fn refusals_are_logged_with_their_reason_at_a_bounded_rate() {
    let gateway = Process::serve("http://127.0.0.1:9", &[]).await;
    let client = http();
    for _ in 0..300 {
        Outcome::of(client.post(format!("{}/mcp", gateway.url))).await;
    }
    Outcome::of(gateway.user("agent").post().header("origin", "https://other.example.com")).await;
    let count = |reason: &str| gateway.lines().iter().filter(|line| line["reason"] == reason).count();
    eventually("another reason is still logged", async || count("origin") == 1).await;
    assert!((10..150).contains(&count("unauthenticated")));
    assert!(gateway.log().contains("There is no token."));
}

#[tokio::test]
async fn a_stalled_log_reader_stops_writes_and_never_reads() {
    let sim = Sim::start(Options::default()).unwrap();
    let port = free_port().to_string();
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = snowgate();
    command.args(["serve", "--instance-url", sim.url(), "--port", &port, "--rate-limit", "0"]);
    command.stdin(Stdio::null()).stderr(writer);
    let _gateway = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
    let url = format!("http://127.0.0.1:{port}");
    eventually("it listens", async || http().get(&url).send().await.is_ok()).await;
    let agent = User::new(&url, "demo-agent");
    // More than a pipe holds.
    let padding = "x".repeat(64);
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "none"}});
    for _ in 0..250 {
        Outcome::of(agent.post().header("user-agent", &padding).header("x-request-id", &padding).json(&message)).await;
    }
    agent.call("list_incidents", json!({})).await.ok();
    let note = async || {
        let note = json!({"number": "INC0010002", "note": "Seen", "allow_duplicate": true});
        agent.confirm("add_work_note", note).await
    };
    eventually("writes are refused", async || note().await.text().contains("audit log cannot be written")).await;

    std::thread::spawn(move || std::io::copy(&mut &reader, &mut std::io::sink()));
    eventually("writes go on", async || !note().await.is_error()).await;
}
