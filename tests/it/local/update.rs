//! `snowgate update`, against a stand-in for GitHub's releases.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::routing::get;
use http::{HeaderMap, Uri};
use serde_json::json;

use crate::harness::{Machine, Ran, mock};

const NEW_PROGRAM: &str = "#!/bin/sh\necho new\n";

/// Gives a machine that takes its updates from a repository with release 9.0.0, and the count of requests to that.
async fn published(intact: bool) -> (Machine, Arc<AtomicUsize>) {
    let machine = Machine::new();
    let name = format!("snowgate-{}", self_update::get_target());
    machine.write(&format!("{name}/snowgate"), NEW_PROGRAM);
    let archive = Command::new("tar").args(["-cz", &name]).current_dir(machine.path("")).output().unwrap().stdout;
    let sum = hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, if intact { &archive } else { b"" }));
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let answer = move |uri: Uri, headers: HeaderMap| async move {
        counted.fetch_add(1, Ordering::Relaxed);
        let host = headers["host"].to_str().unwrap();
        let asset = |file: String| json!({"url": format!("http://{host}/{file}"), "name": file});
        let assets = [asset(format!("{name}.tar.gz.sha256")), asset(format!("{name}.tar.gz"))];
        let release =
            json!({"tag_name": "v9.0.0", "name": "9", "created_at": "2027-01-01T00:00:00Z", "assets": assets});
        match uri.path().trim_start_matches("/api/v3/repos/owner/snowgate") {
            "/releases" => json!([release]).to_string().into_bytes(),
            "/releases/tags/v9.0.0" => release.to_string().into_bytes(),
            path if path.ends_with(".sha256") => format!("{sum} *{name}.tar.gz\n\n").into_bytes(),
            _ => archive,
        }
    };
    let url = mock(Router::new().fallback(get(answer))).await;
    (machine.env("SNOWGATE_REPOSITORY", &format!("{url}/owner/snowgate")), requests)
}

fn update_a_copy(machine: &Machine) -> Ran {
    // By another process, since a file that this one has open for writing could be busy in a child of another test.
    Command::new("cp").arg(env!("CARGO_BIN_EXE_snowgate")).arg(machine.path("copy")).status().unwrap();
    machine.prepare(Command::new(machine.path("copy"))).arg("update").output().unwrap().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn replaces_the_program_with_the_latest_release() {
    let (machine, _) = published(true).await;
    assert_eq!(machine.json(&["update", "--check"])["latest"], "9.0.0");
    update_a_copy(&machine).ok();
    assert_eq!(machine.read("copy"), NEW_PROGRAM);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_download_changes_nothing() {
    let (machine, _) = published(false).await;
    update_a_copy(&machine).fails("nothing was changed");
    assert!(machine.path("copy").metadata().unwrap().len() > 1_000_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn looks_for_releases_only_for_those_who_ask_and_once_a_day() {
    let (machine, requests) = published(true).await;
    assert_eq!(machine.run(&["instance", "list"]).stderr, "");
    let machine = machine.env("SNOWGATE_UPDATE_CHECK", "true");
    assert!(machine.run(&["instance", "list"]).stderr.contains("9.0.0 is out"));
    assert_eq!(machine.run(&["instance", "list"]).stderr, "");
    assert_eq!(requests.load(Ordering::Relaxed), 1);
}
