//! The way out to the instance: addresses, proxies, certificates, and replies that never end well.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use parking_lot::Mutex;
use serde_json::json;
use servicenow::error::Code;
use servicenow::upstream::{Failure, Reply, Request, Transport, Upstream};
use snowgate::bearer::{Bearer, Token};
use snowgate_sim::{Fault, Options, Sim};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::harness::{Replica, World, mock};

async fn send(instance: &str, request: Request) -> Result<Reply, Failure> {
    let instance = instance.parse().unwrap();
    let token = Token::new(&instance, "demo-agent").unwrap();
    Bearer::new(Transport::default(), instance, token).send(request).await
}

/// Runs `serve` for each connection, and gives the port.
pub async fn listen<F: Future<Output = Option<()>> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    port
}

/// The server at `plain` behind TLS from a private authority: its new address, and the authority's PEM file.
pub async fn behind_tls(plain: &str) -> (String, tempfile::NamedTempFile) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "Test authority");
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let mut leaf = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
    leaf.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    let leaf = leaf.signed_by(&key, &authority).unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = tls.with_single_cert(vec![leaf.der().clone()], key.serialize_der().try_into().unwrap()).unwrap();
    let (acceptor, behind) = (TlsAcceptor::from(Arc::new(tls)), plain.replace("http://", ""));
    let port = listen(move |stream| {
        let (accepted, connected) = (acceptor.accept(stream), TcpStream::connect(behind.clone()));
        async move { copy_bidirectional(&mut accepted.await.ok()?, &mut connected.await.ok()?).await.ok().map(drop) }
    })
    .await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, authority.pem()).unwrap();
    (format!("https://localhost:{port}"), file)
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named() {
    let sim = Sim::start(Options::default()).unwrap();
    let (url, file) = behind_tls(sim.url()).await;
    let trusting = Replica::start(&url, &[("SNOWGATE_CA_FILE", file.path().to_str().unwrap())]).await;
    trusting.user("agent").call("whoami", json!({})).await.ok();
    let doubting = Replica::start(&url, &[]).await;
    let message = doubting.user("agent").call("whoami", json!({})).await.error("E_UNAVAILABLE");
    assert!(message.contains("certificate") && message.contains("SNOWGATE_CA_FILE"), "{message}");
}

#[tokio::test]
async fn goes_through_a_proxy_that_never_sees_the_token() {
    let sim = Sim::start(Options::default()).unwrap();
    let (url, file) = behind_tls(sim.url()).await;
    let heard = Arc::new(Mutex::new(String::new()));
    let (log, behind) = (heard.clone(), url.replace("https://", ""));
    let port = listen(move |stream| {
        let (log, behind) = (log.clone(), behind.clone());
        async move {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut head).await.ok()? > 2 {}
            log.lock().push_str(&head);
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
            copy_bidirectional(&mut stream, &mut TcpStream::connect(behind).await.ok()?).await.ok().map(drop)
        }
    })
    .await;
    let proxy = format!("http://me:pw@127.0.0.1:{port}");
    let settings = [
        ("HTTPS_PROXY", proxy.as_str()),
        ("SNOWGATE_CA_FILE", file.path().to_str().unwrap()),
        ("NO_PROXY", "localhost"),
    ];

    for direct in [Replica::start(&url, &settings).await, Replica::start(sim.url(), &settings[..2]).await] {
        direct.user("agent").call("whoami", json!({})).await.ok();
    }
    assert_eq!(*heard.lock(), "");
    let proxied = Replica::start(&url, &settings[..2]).await;
    proxied.user("agent").call("whoami", json!({})).await.ok();
    let heard = heard.lock();
    assert!(
        heard.starts_with("CONNECT localhost:") && heard.contains("Basic bWU6cHc=") && !heard.contains("demo-"),
        "{heard}"
    );
}

#[tokio::test]
async fn the_instances_address_may_be_typed_or_pasted() {
    let world = World::start().await;
    for typed in ["/", "/nav_to.do?uri=home.do"] {
        let gateway = Replica::start(&format!("{}{typed}", world.sim.url()), &[]).await;
        gateway.user("agent").call("whoami", json!({})).await.ok();
    }
    let prefixed = format!("{}/snow", mock(Router::new().route("/snow/api/x", get(async || "here"))).await);
    assert_eq!(send(&prefixed, Request::get("/api/x")).await.unwrap().body, "here");
    for outside in ["/../api/x", "/%2e%2e/api/x", "x/api"] {
        assert_eq!(send(&prefixed, Request::get(outside)).await.unwrap_err().error.code, Code::InvalidParams);
    }
}

#[tokio::test]
async fn forwards_the_token_verbatim_and_keeps_no_cookies() {
    let world = World::start().await;
    world.user("admin").call("whoami", json!({})).await.ok();
    world.sim.record();
    world.user("employee").call("whoami", json!({})).await.ok();
    assert!(!world.sim.requests().is_empty());
    for request in world.sim.requests() {
        assert_eq!((request.header("authorization"), request.header("cookie")), (Some("Bearer demo-employee"), None));
        assert_eq!(request.header("accept-encoding"), Some("gzip"));
    }
}

#[tokio::test]
async fn follows_no_redirect_and_reads_no_endless_reply() {
    let chunk = || Ok::<_, std::io::Error>(bytes::Bytes::from_static(&[b' '; 1 << 20]));
    let endless = move || async move { axum::body::Body::from_stream(futures::stream::repeat_with(chunk)) };
    let router =
        Router::new().route("/moved", get(async || Redirect::temporary("/endless"))).route("/endless", get(endless));
    let url = mock(router).await;
    assert_eq!(send(&url, Request::get("/moved")).await.unwrap().status, 307);
    assert_eq!(send(&url, Request::get("/endless")).await.unwrap_err().error.code, Code::TooLarge);
}

#[tokio::test]
async fn tells_a_request_never_sent_from_a_reply_lost() {
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let refused =
        send(&format!("http://{}", unheard.local_addr().unwrap()), Request::get("/?q=private")).await.unwrap_err();
    assert!(!refused.may_have_run && !refused.error.message.contains("private"), "{refused:?}");

    let sim = Sim::start(Options::default()).unwrap();
    let read = || Request::get("/api/now/table/incident");
    sim.inject(Fault::DisconnectAfter);
    let lost = send(sim.url(), read()).await.unwrap_err();
    assert_eq!((lost.may_have_run, lost.error.code), (true, Code::Unavailable));
    sim.inject(Fault::SlowReply(Duration::from_secs(60)));
    let late = send(sim.url(), Request { timeout: Duration::from_millis(50), ..read() }).await.unwrap_err();
    assert_eq!((late.may_have_run, late.error.code), (true, Code::Timeout));
}
