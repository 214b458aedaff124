//! An instance that is slow, throttles or drops connections, and clients that give up or never finish.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use snowgate_sim::{Fault, Options, Sim};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::{Machine, Outcome, Replica, User, Valkey, World, eventually, http};
use crate::limits::Door;

async fn list(user: &User) -> Outcome {
    user.call("list_incidents", json!({"limit": 1})).await
}

#[tokio::test]
async fn a_request_keeps_its_slot_when_its_call_gives_up() {
    let door = Door::start().await;
    let settings = [("SNOWGATE_UPSTREAM_CONCURRENCY", "2"), ("SNOWGATE_CALL_TIMEOUT", "1")];
    let gateway = Replica::start(&door.url, &settings).await;
    let admin = gateway.user("admin");
    let first = tokio::spawn(async move { list(&admin).await });
    eventually("both slots are taken", async || door.holding() == 2).await;
    first.abort();
    // These wait, or are refused, until past the first call's deadline.
    for _ in 0..3 {
        list(&gateway.user("employee")).await.error("E_RATE_LIMITED");
    }
    assert!(list(&gateway.user("employee")).await.error("E_RATE_LIMITED").contains("Nothing was done"));
    assert_eq!(door.holding(), 2);
    door.open.cancel();
    eventually("the slots are free again", async || !list(&gateway.user("employee")).await.is_error()).await;
}

#[tokio::test]
async fn parallel_first_calls_share_their_set_up() {
    let world = World::start().await;
    world.sim.switch(|switches| switches.latency = Duration::from_millis(200));
    world.sim.record();
    let agent = world.user("agent");
    for outcome in join_all([(); 5].map(|()| agent.call("list_incidents", json!({"category": "Network"})))).await {
        outcome.ok();
    }
    let count = |part: &str| world.sim.requests().iter().filter(|request| request.path.contains(part)).count();
    assert_eq!(["/ui/meta/incident", "/table/sys_user"].map(count), [1, 1]);
}

#[tokio::test]
async fn a_user_who_is_told_to_wait_is_not_sent_again_and_others_go_on() {
    let world = World::start().await;
    let agent = world.user("agent");
    list(&agent).await.ok();
    world.sim.inject(Fault::Throttle { retry_after: Some(60) }.on("GET", "/table/incident"));
    world.sim.record();
    for _ in 0..20 {
        let refused = list(&agent).await;
        refused.error("E_RATE_LIMITED");
        assert!(refused.json()["error"]["retry_after"].as_u64().unwrap() <= 61);
    }
    assert_eq!(world.sim.requests().len(), 1);
    list(&world.user("admin")).await.ok();
}

#[tokio::test]
async fn the_limit_comes_down_while_the_instance_has_no_room() {
    let world = World::start().await;
    let users = ["agent", "admin", "agent.sydney"].map(|name| world.user(name));
    join_all(users.iter().map(list)).await;
    world.sim.inject(Fault::Throttle { retry_after: None }.on("GET", "/table/incident").times(12));
    for _ in 0..6 {
        list(&users[0]).await.error("E_RATE_LIMITED");
    }
    world.sim.switch(|switches| switches.latency = Duration::from_millis(50));
    world.sim.record();
    join_all(users.iter().cycle().take(12).map(list)).await.iter().for_each(|outcome| drop(outcome.ok()));
    let requests = world.sim.requests();
    let open_at = |moment| requests.iter().filter(|request| request.start <= moment && moment < request.end).count();
    assert!(requests.iter().all(|request| open_at(request.start) <= 3));
}

#[test]
fn a_users_own_machine_has_a_limit_too() {
    let sim = Sim::start(Options::default()).unwrap();
    sim.switch(|switches| switches.latency = Duration::from_millis(10));
    sim.record();
    let machine = Machine::with_token(&sim, "agent").env("SNOWGATE_UPSTREAM_CONCURRENCY", "2");
    machine.json(&["call", "get_incident_context", "number=INC0010001"]);
    let requests = sim.requests();
    let open_at = |moment| requests.iter().filter(|request| request.start <= moment && moment < request.end).count();
    assert!(requests.iter().all(|request| open_at(request.start) <= 2));
}

/// Passes bytes on to `behind`. A connection from before the count of `restarts` rose is closed at its next use.
async fn balancer(behind: &str, restarts: Arc<AtomicUsize>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let behind = behind.replace("http://", "");
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut from_client, mut to_client) = client.into_split();
            let (mut from_instance, mut to_instance) = TcpStream::connect(&behind).await.unwrap().into_split();
            let (restarts, born) = (restarts.clone(), restarts.load(Ordering::Relaxed));
            tokio::spawn(async move { tokio::io::copy(&mut from_instance, &mut to_client).await });
            tokio::spawn(async move {
                let mut bytes = vec![0; 1 << 14];
                while let Ok(count @ 1..) = from_client.read(&mut bytes).await
                    && restarts.load(Ordering::Relaxed) == born
                {
                    to_instance.write_all(&bytes[..count]).await.unwrap();
                }
            });
        }
    });
    url
}

#[tokio::test]
async fn a_retry_takes_a_new_connection() {
    let sim = Sim::start(Options::default()).unwrap();
    let restarts = Arc::new(AtomicUsize::new(0));
    let gateway = Replica::start(&balancer(sim.url(), restarts.clone()).await, &[]).await;
    let agent = gateway.user("agent");
    sim.switch(|switches| switches.latency = Duration::from_millis(50));
    join_all([(); 8].map(|()| list(&agent))).await;
    restarts.fetch_add(1, Ordering::Relaxed);
    for _ in 0..4 {
        list(&agent).await.ok();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn large_replies_take_turns_and_all_arrive() {
    let world = World::with(&[("SNOWGATE_UPSTREAM_CONCURRENCY", "4")]).await;
    world.sim.update("incident", "INC0010002", json!({"description": "x".repeat(1_200_000)}));
    let agent = world.user("agent");
    for outcome in join_all([(); 6].map(|()| agent.call("get_incident", json!({"number": "INC0010002"})))).await {
        assert!(outcome.ok()["incomplete"]["description"].is_string());
    }
}

#[tokio::test]
async fn shutdown_waits_for_no_client_that_never_finishes_its_request() {
    let gateway = Replica::start("http://127.0.0.1:9", &[("SNOWGATE_CALL_TIMEOUT", "1")]).await;
    let mut clients = Vec::new();
    for start in [
        "",
        "POST /mcp HT",
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer x\r\nContent-Length: 9\r\n\r\n{",
    ] {
        let mut client = TcpStream::connect(gateway.url.replace("http://", "")).await.unwrap();
        client.write_all(start.as_bytes()).await.unwrap();
        clients.push(client);
    }
    Outcome::of(http().get(format!("{}/health", gateway.url))).await;
    gateway.stop().await;
    // The body's own timeout would have answered it.
    assert!(clients[2].try_read(&mut [0; 16]).is_err());
}

#[cfg(unix)]
#[tokio::test]
async fn idle_connections_do_not_silence_health_under_a_low_limit_on_files() {
    let port = crate::harness::free_port().to_string();
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", r#"ulimit -n 200 && exec "$0" serve"#, env!("CARGO_BIN_EXE_snowgate")]).env_clear();
    command.envs([("SERVICENOW_INSTANCE_URL", "http://127.0.0.1:9"), ("PORT", &port), ("SNOWGATE_LOG", "error")]);
    let _gateway = command.current_dir(env!("CARGO_TARGET_TMPDIR")).kill_on_drop(true).spawn().unwrap();
    let address = format!("127.0.0.1:{port}");
    eventually("it listens", async || TcpStream::connect(&address).await.is_ok()).await;
    let mut idle = Vec::new();
    for _ in 0..210 {
        idle.push(TcpStream::connect(&address).await.unwrap());
    }
    assert_eq!(Outcome::of(http().get(format!("http://{address}/health"))).await.status, 200);
    assert_eq!(idle[0].read(&mut [0; 16]).await.unwrap_or(0), 0);
    assert!(idle[209].try_read(&mut [0; 16]).is_err());
}

#[test]
fn an_export_waits_out_a_fault_and_an_interrupted_one_leaves_no_file() {
    let sim = Sim::start(Options::default()).unwrap();
    let machine = Machine::with_token(&sim, "admin");
    let export = ["query", "incident", "--all", "-o", "out/all.jsonl"];
    sim.inject(Fault::Throttle { retry_after: Some(0) }.on("GET", "/table/incident").times(2));
    sim.inject(Fault::BadGateway.on("GET", "/table/incident").times(2));
    machine.run(&export).ok();
    assert_eq!(machine.read("out/all.jsonl").lines().count(), sim.query("incident", "").len());

    std::fs::remove_file(machine.path("out/all.jsonl")).unwrap();
    sim.inject(Fault::Throttle { retry_after: Some(600) }.on("GET", "/table/incident"));
    let mut waiting = machine.command(&export).spawn().unwrap();
    std::io::Read::read_exact(waiting.stderr.as_mut().unwrap(), &mut [0; 8]).unwrap();
    waiting.kill().unwrap();
    waiting.wait().unwrap();
    assert_eq!(std::fs::read_dir(machine.path("out")).unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs valkey-server on PATH"]
async fn through_valkey_twins_on_two_replicas_are_stored_once_and_writes_go_on_without_it() {
    let valkey = Valkey::start().await;
    let world = World::with(&[valkey.setting()]).await;
    let other = world.replica(&[valkey.setting()]).await;
    let (here, there) = (world.user("agent"), other.user("agent"));
    let stored =
        |text: &str| world.sim.journal("incident", "INC0010002", "work_notes").iter().filter(|it| *it == text).count();
    world.sim.switch(|switches| switches.latency = Duration::from_millis(100));
    for (text, twins) in [("Shared", [&here, &there]), ("Alone", [&here, &here])] {
        let note = json!({"number": "INC0010002", "note": text});
        let outcomes = join_all(twins.map(|user| user.confirm("add_work_note", note.clone()))).await;
        assert_eq!(outcomes.iter().filter(|outcome| outcome.ok()["status"] == "done").count(), 1);
        assert_eq!(stored(text), 1);
    }
    drop(valkey);
    for (index, user) in [&here, &there].into_iter().enumerate() {
        let note = json!({"number": "INC0010002", "note": format!("Without {index}")});
        join_all([(); 2].map(|()| user.confirm("add_work_note", note.clone())))
            .await
            .iter()
            .for_each(|it| drop(it.ok()));
        assert_eq!(stored(&format!("Without {index}")), 1);
        list(user).await.ok();
    }
}
