use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;
use snowgate::config::{Layer, ServeConfig, Settings};
use snowgate_sim::{Options, Sim};

use crate::harness::{KEYS, Machine, Outcome, Pairs, Process, Replica, User, World, free_port, http, mock, snowgate};

const INSTANCE: (&str, &str) = ("SERVICENOW_INSTANCE_URL", "http://127.0.0.1:9");

fn faults(pairs: Pairs) -> String {
    let settings = Settings::default().or(Layer::Environment, pairs.iter().copied().chain([INSTANCE]));
    ServeConfig::read(&settings).err().map(|faults| faults.to_string()).unwrap_or_default()
}

#[test]
fn a_setting_that_cannot_be_honoured_stops_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let site = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let (misspelt, shortened) = (site("a", "[incidnet]\nshow = ['x']"), site("b", "[change]\nshow = ['x']"));
    for (name, value, fault) in [
        ("SNOWGATE_WRITE_GATE", "off", "did you mean SNOWGATE_GATE_WRITE?"),
        ("SNOWGATE_AUTH_MODE", "broker", "SNOWGATE_AUTH_MODE is not a setting"),
        ("SNOWGATE_PORT", "9000", "did you mean PORT?"),
        ("snowgate_read_only", "true", "did you mean SNOWGATE_READ_ONLY?"),
        ("SNOWGATE_CLIENT_ID", "gateway", "has no effect with SNOWGATE_AUTH=passthrough"),
        ("SNOWGATE_JWT_SCOPE", "mcp", "has no effect"),
        ("SNOWGATE_SITE_FILE", &misspelt, "Did you mean [incident]?"),
        ("SNOWGATE_SITE_FILE", &shortened, "Did you mean [change_request]?"),
        ("SNOWGATE_KEYS_FILE", "no-such-file", "SNOWGATE_KEYS_FILE: cannot use"),
        ("SNOWGATE_UPSTREAM_HEADERS", "Authorization: Basic abc", "cannot be set"),
    ] {
        let said = faults(&[(name, value)]);
        assert!(said.contains(fault), "{name}: {said}");
    }
    let keys = site("keys", &format!("{}\r\n", KEYS.1));
    assert_eq!(faults(&[("SNOWGATE_KEYS_FILE", &keys), ("SNOWGATE_GATE_DELETE", "approve")]), "");
    assert!(faults(&[("SNOWGATE_KEYS_FILE", &keys), KEYS]).contains("are both set"));
    Machine::new().run(&["context", "--instance", ""]).fails("--instance has no value");
}

#[tokio::test]
async fn the_start_line_says_what_is_on_and_kubernetes_names_are_let_be() {
    let links = [
        ("SNOWGATE_SERVICE_HOST", "10.0.0.1"),
        ("SNOWGATE_SERVICE_PORT_HTTP", "80"),
        ("SNOWGATE_PORT", "tcp://10.0.0.1:80"),
        ("SNOWGATE_METRICS_PORT", "tcp://10.0.0.2:9464"),
        ("SNOWGATE_VALKEY_PORT_6379_TCP_ADDR", "10.0.0.3"),
    ];
    let start = Process::serve(INSTANCE.1, &links).await.lines().remove(0);
    assert_eq!([&start["auth"], &start["toolsets"]], ["passthrough", "itsm"]);
    assert_eq!(start["gates"], "write=auto code=off rights=off delete=off script=off raw=off deploy=off");
}

#[test]
fn setup_writes_its_flags_into_a_new_entry_and_an_old_one() {
    let machine = Machine::new();
    let entry =
        || serde_json::from_str::<serde_json::Value>(&machine.read(".cursor/mcp.json")).unwrap()["mcpServers"].take();
    machine.run(&["setup", "--client", "cursor", "--read-only"]).ok();
    assert_eq!(entry()["snowgate"]["args"], json!(["stdio", "--read-only"]));

    let own = json!({"command": "snowgate", "args": ["stdio", "--toolsets", "all", "--log", "debug"]});
    machine.write(".cursor/mcp.json", json!({"mcpServers": {"snowgate": own}}).to_string());
    machine.run(&["setup", "--client", "cursor", "--toolsets", "itsm", "--read-only"]).ok();
    assert_eq!(entry()["snowgate"]["args"], json!(["stdio", "--log", "debug", "--toolsets=itsm", "--read-only"]));

    let gateway = ["setup", "--client", "cursor", "--name", "desk", "--url", "http://127.0.0.1:9"];
    machine.run(&[&gateway[..], &["--gate-write", "off"]].concat()).fails("--gate-write cannot be put");
    machine.run(&[&gateway[..], &["--read-only", "--toolsets", "itsm"]].concat()).ok();
    assert_eq!(entry()["desk"]["url"], "http://127.0.0.1:9/mcp/itsm/readonly");
}

#[cfg(unix)]
#[tokio::test]
async fn a_demo_with_a_public_address_takes_only_the_tokens_that_it_prints() {
    let port = free_port().to_string();
    let mut command = snowgate();
    command.args(["demo", "--port", &port, "--public-url", "https://demo.example.com"]).stdout(Stdio::piped());
    let mut demo = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
    let printed = std::fs::File::from(demo.stdout.take().unwrap().into_owned_fd().unwrap());
    let mut lines = BufReader::new(printed).lines().map(Result::unwrap);
    let token = lines
        .find_map(|line| line.split_whitespace().next().filter(|word| word.starts_with("admin-")).map(String::from));
    let url = format!("http://127.0.0.1:{port}");
    assert_eq!(User::new(&url, &token.unwrap()).call("whoami", json!({})).await.ok()["record"]["user_name"], "admin");
    assert_eq!(User::new(&url, "demo-admin").call("whoami", json!({})).await.status, 401);
}

#[tokio::test]
async fn a_proxy_that_wants_its_own_header_is_named_and_then_given_it() {
    let sim = Sim::start(Options::default()).unwrap();
    let behind = sim.url().to_owned();
    let proxy = mock(axum::Router::new().fallback(async move |request: axum::extract::Request| {
        if request.headers().get("x-key").is_none_or(|key| key != "a=b") {
            return http::Response::builder().status(403).body(r#"{"message":"Forbidden"}"#.into()).unwrap();
        }
        let onward = http().get(format!("{behind}{}", request.uri())).headers(request.headers().clone());
        http::Response::from(onward.send().await.unwrap())
    }))
    .await;
    let list = async |gateway: Replica| -> Outcome { gateway.user("agent").call("list_incidents", json!({})).await };
    assert!(list(Replica::start(&proxy, &[]).await).await.error("E_UNAVAILABLE").contains("SNOWGATE_UPSTREAM_HEADERS"));
    for headers in ["X-Team: desk, X-Key: a=b", "x-key=a=b", r#"{"X-Key": "a=b"}"#] {
        list(Replica::start(&proxy, &[("SNOWGATE_UPSTREAM_HEADERS", headers)]).await).await.ok();
    }
}

#[tokio::test]
async fn that_header_also_goes_on_token_requests() {
    let settings = [
        KEYS,
        ("SNOWGATE_AUTH", "broker"),
        ("SNOWGATE_PUBLIC_URL", "http://127.0.0.1:9"),
        ("SNOWGATE_CLIENT_ID", "gateway"),
        ("SNOWGATE_CLIENT_SECRET", "secret"),
        ("SNOWGATE_UPSTREAM_HEADERS", "X-Key: abc"),
    ];
    let world = World::start().await;
    world.sim.record();
    let machine = settings
        .iter()
        .fold(Machine::with_token(&world.sim, "agent"), |machine, (name, value)| machine.env(name, value));
    machine.run(&["doctor", "--gateway"]);
    let requests = world.sim.requests();
    assert!(requests.iter().any(|request| request.path == "/oauth_token.do"));
    assert!(requests.iter().all(|request| request.header("x-key") == Some("abc")));
}
