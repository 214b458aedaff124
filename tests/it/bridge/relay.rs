//! A user's browser, reached through the gateway.

use serde_json::json;
use snowgate_sim::{Sim, TabSwitches};

use super::{Desk, Running, wait};
use crate::harness::{EVERYTHING, KEYS, Outcome, Pairs, Process, User, World, eventually, free_port, http};

/// A machine whose browser shows an incident that is named after its user.
fn desk(sim: &Sim, user: &str, settings: Pairs) -> Desk {
    let token = sim.mint_token(user);
    let own = [("SERVICENOW_INSTANCE_URL", sim.url()), ("SERVICENOW_TOKEN", &token)];
    let desk = Desk::on(sim.clone(), user, TabSwitches::default(), &[&own, settings].concat());
    desk.open_form("incident", &desk.incident(user));
    desk
}

fn relay(desk: &Desk, gateway: &str) -> Running {
    Running(desk.machine.command(&["bridge", "connect", &format!("{gateway}/mcp")]).spawn().unwrap())
}

async fn form(user: &User) -> Outcome {
    user.call("get_form_state", json!({"fields": ["short_description"]})).await
}

/// Waits until the user's form can be read, and gives its text.
async fn text(user: &User) -> String {
    eventually("the relay answers", async || !form(user).await.is_error()).await;
    form(user).await.ok()["fields"]["short_description"].as_str().unwrap().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_user_reaches_only_their_own_browser_and_only_while_it_is_theirs() {
    let world = World::with(EVERYTHING).await;
    let [agent, admin] = ["agent", "admin"].map(|user| desk(&world.sim, user, &[]));
    let _relays = [relay(&agent, &world.url), relay(&admin, &world.url)];
    assert_eq!([text(&world.user("agent")).await, text(&world.user("admin")).await], ["agent", "admin"]);
    assert!(form(&world.user("employee")).await.error("E_BROWSER_DISCONNECTED").contains("snowgate bridge connect"));

    let token = world.sim.mint_token("agent");
    form(&world.bearer(&token)).await.ok();
    world.sim.expire_token(&token);
    assert_eq!(world.bearer(&token).call("take_screenshot", json!({})).await.status, 401);

    agent.tab.sign_in("dev", &world.sim, "admin");
    assert!(form(&world.user("agent")).await.error("E_ACL").contains("not signed in as agent"));
    let upgrade =
        http().get(format!("{}/bridge", world.url)).header("connection", "upgrade").header("upgrade", "websocket");
    assert_eq!(
        Outcome::of(
            upgrade.header("sec-websocket-version", "13").header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==")
        )
        .await
        .status,
        401
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_users_machine_keeps_its_own_gates_whatever_the_gateway_allows() {
    let world = World::with(EVERYTHING).await;
    let desk = desk(&world.sim, "admin", &[("SNOWGATE_GATE_WRITE", "off")]);
    let (_relay, admin) = (relay(&desk, &world.url), world.user("admin"));
    text(&admin).await;
    for (tool, arguments) in
        [("set_form_field", json!({"field": "urgency", "value": "1"})), ("run_ui_action", json!({"name": "save"}))]
    {
        assert!(admin.confirm(tool, arguments).await.error("E_DISABLED").contains("On your own machine"));
    }
    desk.tab.switch(|switches| switches.verdict = snowgate_sim::Verdict::Reject);
    admin.confirm("run_ui_action", json!({"name": "resolve_incident"})).await.error("E_USER_REJECTED");
    admin.confirm("navigate", json!({"url": "cache.do"})).await.error("E_USER_REJECTED");
    assert!(
        ["agentSetField", "agentRunUiAction", "agentNavigate"].iter().all(|action| desk.tab.heard(action).is_empty())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_newest_relay_replaces_the_old_and_one_without_a_live_token_ends() {
    let world = World::with(EVERYTHING).await;
    let [laptop, desktop] = ["agent"; 2].map(|user| desk(&world.sim, user, &[]));
    let mut old = relay(&laptop, &world.url);
    text(&world.user("agent")).await;
    let _new = relay(&desktop, &world.url);
    wait("the old relay ends", || old.0.try_wait().unwrap().is_some_and(|status| status.success()));
    text(&world.user("agent")).await;
    assert!(!desktop.tab.heard("agentGetFormState").is_empty());

    let dead = laptop.machine.env("SNOWGATE_GATEWAY_TOKEN", "expired");
    dead.run(&["bridge", "connect", &world.url]).fails("cannot be renewed");
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_broker_the_relay_signs_in_by_itself() {
    use std::io::BufRead;

    let (sim, port) = (Sim::start(Default::default()).unwrap(), free_port().to_string());
    let url = format!("http://127.0.0.1:{port}");
    sim.insert("oauth_entity", json!({"name": "Gateway", "client_id": "id", "client_secret": "s", "redirect_url": format!("{url}/oauth/callback")}));
    let broker = [
        KEYS,
        ("PORT", &port),
        ("SNOWGATE_AUTH", "broker"),
        ("SNOWGATE_PUBLIC_URL", &url),
        ("SNOWGATE_CLIENT_ID", "id"),
        ("SNOWGATE_CLIENT_SECRET", "s"),
    ];
    let settings = [EVERYTHING, &broker].concat();
    let gateway = Process::serve(sim.url(), &settings).await;
    let desk = Desk::on(sim.clone(), "agent", TabSwitches::default(), &[]);
    let mut relay = relay(&desk, &url);
    let mut news = std::io::BufReader::new(relay.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = news.find_map(|line| Some(line.split_once("go to ")?.1.to_owned())).unwrap();
    crate::sign_in::broker::browse(&url, &address).await;
    assert!(news.next().unwrap().ends_with("as agent."));

    sim.expire_access_tokens();
    drop(gateway);
    let _restarted = Process::serve(sim.url(), &settings).await;
    assert!(news.any(|line| line.ends_with("as agent.")), "it refreshes, and connects again");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs valkey-server on PATH"]
async fn through_valkey_any_replica_serves_and_none_is_needed() {
    let (sim, port, folder) =
        (Sim::start(Default::default()).unwrap(), free_port().to_string(), tempfile::tempdir().unwrap());
    let start_valkey = || {
        let mut server = std::process::Command::new("valkey-server");
        server
            .args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--loglevel", "warning"])
            .current_dir(&folder);
        Running(server.spawn().unwrap())
    };
    let (valkey, url) = (start_valkey(), format!("redis://127.0.0.1:{port}"));
    let settings = [EVERYTHING, &[KEYS, ("SNOWGATE_VALKEY_URL", &url), ("SNOWGATE_RATE_LIMIT", "0")]].concat();
    let (a, b) = (Process::serve(sim.url(), &settings).await, Process::serve(sim.url(), &settings).await);

    // A load balancer that prefers the first replica.
    let behind = [&a, &b].map(|replica| replica.url.replace("http://", ""));
    let front = crate::network::listen(move |mut client| {
        let [first, second] = behind.clone().map(tokio::net::TcpStream::connect);
        async move {
            tokio::io::copy_bidirectional(&mut client, &mut first.await.or(second.await).ok()?).await.ok().map(drop)
        }
    });
    let front = format!("http://127.0.0.1:{}", front.await);
    let [agent, admin] = ["agent", "admin"].map(|user| desk(&sim, user, &[]));
    let _relays = [relay(&agent, &front), relay(&admin, &b.url)];
    let each_reads_their_own = async |replica: &Process| {
        for user in ["agent", "admin"] {
            assert_eq!(text(&replica.user(user)).await, user);
        }
        form(&replica.user("employee")).await.error("E_BROWSER_DISCONNECTED");
    };
    each_reads_their_own(&a).await;
    each_reads_their_own(&b).await;
    agent.tab.switch(|switches| switches.screenshot_bytes = 10_000_000);
    assert_eq!(
        b.user("agent").call("take_screenshot", json!({})).await.body["result"]["content"][1]["data"]
            .as_str()
            .unwrap()
            .len(),
        13_333_336
    );

    drop(a);
    each_reads_their_own(&b).await;
    let c = Process::serve(sim.url(), &settings).await;
    each_reads_their_own(&c).await;

    drop(valkey);
    assert_eq!(text(&b.user("agent")).await, "agent");
    assert!(form(&c.user("agent")).await.error("E_UNAVAILABLE").contains("Valkey"));
    c.user("agent").call("list_incidents", json!({})).await.ok();
    let _valkey = start_valkey();
    each_reads_their_own(&c).await;

    let (mut relays, laptop) = (_relays, desk(&sim, "agent", &[]));
    let _newer = relay(&laptop, &c.url);
    wait("the older relay, at another replica, ends", || relays[0].0.try_wait().unwrap().is_some());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a minute"]
async fn a_relay_ends_once_its_token_is_revoked() {
    let world = World::with(EVERYTHING).await;
    let desk = desk(&world.sim, "agent", &[("SNOWGATE_GATEWAY_TOKEN", "demo-agent")]);
    let mut relay = relay(&desk, &world.url);
    text(&world.user("agent")).await;
    world.sim.expire_token("demo-agent");
    tokio::time::sleep(std::time::Duration::from_secs(50)).await;
    wait("the relay ends", || relay.0.try_wait().unwrap().is_some_and(|status| !status.success()));
    form(&world.bearer(&world.sim.mint_token("agent"))).await.error("E_BROWSER_DISCONNECTED");
}
