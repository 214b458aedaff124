//! The user's end of a relay. It trusts the gateway with nothing: each action is checked as if it were asked for here.

mod sign_in;

use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{SinkExt, StreamExt};
use http::StatusCode;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::session::Client;
use servicenow::upstream::{Failure, PageAction, Upstream};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

pub use self::sign_in::Credential;
use self::sign_in::unreachable;
use crate::dispatch::{Connection, Policy, View};
use crate::gates::Gate;
use crate::relay::{Hello, MAX_MESSAGE_BYTES, Outcome, PageRequest, REPLACED, SILENCE_LIMIT};
use crate::tools::page_classes;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(40);

type Socket = WebSocketStream<reqwest::Upgraded>;

struct Relay<'a> {
    browser: &'a (dyn Fn() -> Result<Connection> + Sync),
    policy: &'a Policy,
}

/// Serves the gateway's page actions until a newer relay comes or the sign-in ends. `browser` gives the way to the instance
/// for each action, with the gates as they are then, and `say` is told the news.
pub async fn connect(
    browser: impl Fn() -> Result<Connection> + Sync,
    policy: &Policy,
    mut credential: Credential,
    say: impl Fn(&str),
) -> Result<()> {
    let (relay, mut since, mut pause) = (Relay { browser: &browser, policy }, None, FIRST_PAUSE);
    let instance = browser()?.upstream.instance().clone();
    let mut refused = false;
    loop {
        let ended = match dial(&mut credential, refused, since).await {
            Ok((socket, hello)) if hello.instance == instance.as_str() => {
                (since, pause, refused) = (Some(hello.since), FIRST_PAUSE, false);
                say(&format!("Connected to {} as {}.", credential.gateway, hello.user_name));
                relay.serve(socket, &hello).await
            }
            Ok((_, hello)) => {
                return Err(Error::invalid(format!(
                    "The gateway serves {}, and not {instance}. Name its instance with --instance.",
                    hello.instance
                )));
            }
            Err(error) => error,
        };
        match ended.code {
            Code::Unauthorized if !refused => refused = true,
            Code::Unavailable | Code::Timeout | Code::RateLimited => {
                say(&format!("{} Trying again.", ended.message));
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            Code::Conflict => {
                say(&ended.message);
                return Ok(());
            }
            _ => return Err(ended),
        }
    }
}

/// The upgrade goes through our usual client, and so through its proxy and certificate settings.
async fn dial(credential: &mut Credential, renew: bool, since: Option<i64>) -> Result<(Socket, Hello)> {
    let url =
        format!("{}/bridge{}", credential.gateway, since.map(|since| format!("?since={since}")).unwrap_or_default());
    let authorization = credential.header(renew).await?;
    let request = credential.transport.client(&url)?.get(&url).header("authorization", authorization);
    let request =
        request.header("connection", "upgrade").header("upgrade", "websocket").header("sec-websocket-version", "13");
    let open = async {
        let response = request.header("sec-websocket-key", generate_key()).send().await.map_err(unreachable)?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => {}
            StatusCode::UNAUTHORIZED => {
                return Err(
                    Code::Unauthorized.error("The gateway no longer accepts the sign-in, and it cannot be renewed.")
                );
            }
            StatusCode::NOT_FOUND => {
                return Err(Code::Disabled.error(
                    "There is no /bridge at that address. The gateway's SNOWGATE_TOOLSETS must include browser.",
                ));
            }
            status if status.is_server_error() => {
                return Err(Code::Unavailable.error(format!("The gateway answered HTTP {status}.")));
            }
            status => return Err(Code::CommandFailed.error(format!("The gateway answered HTTP {status}."))),
        }
        let mut socket =
            WebSocketStream::from_raw_socket(response.upgrade().await.map_err(unreachable)?, Role::Client, None).await;
        let hello = serde_json::from_str(&next_text(&mut socket).await?)
            .map_err(|_| Code::CommandFailed.error("That is not a Snowgate gateway."))?;
        Ok((socket, hello))
    };
    timeout(CONNECT_TIMEOUT, open).await.unwrap_or_else(|_| Err(Code::Timeout.error("The gateway did not answer.")))
}

async fn next_text(socket: &mut Socket) -> Result<String> {
    loop {
        match timeout(SILENCE_LIMIT, socket.next()).await {
            Ok(Some(Ok(Message::Text(text)))) => return Ok(text.to_string()),
            Ok(Some(Ok(Message::Close(Some(frame))))) if u16::from(frame.code) == REPLACED => {
                return Err(Code::Conflict.error("A newer relay of yours has taken over, so this one ends."));
            }
            Ok(Some(Ok(Message::Ping(_) | Message::Pong(_)))) => {}
            _ => return Err(Code::Unavailable.error("The connection to the gateway closed.")),
        }
    }
}

impl Relay<'_> {
    /// Gives the reason why it ended. Actions still under review are then withdrawn.
    async fn serve(&self, mut socket: Socket, hello: &Hello) -> Error {
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                text = next_text(&mut socket) => match text.map(|text| serde_json::from_str::<(u64, Value)>(&text)) {
                    Ok(Ok((id, page_request))) => running.push(async move { (id, self.answer(page_request, hello).await) }),
                    Ok(Err(_)) => {}
                    Err(ended) => return ended,
                },
                Some((id, outcome)) = running.next() => {
                    let mut text = serde_json::to_string(&(id, outcome)).unwrap_or_default();
                    if text.len() > MAX_MESSAGE_BYTES {
                        let large = Code::TooLarge.error("The page's picture is over 15 MB. Make the window smaller.");
                        text = json!((id, Outcome::Err(Failure::not_run(large).into()))).to_string();
                    }
                    socket.send(Message::text(text)).await.ok();
                }
            }
        }
    }

    async fn answer(&self, page_request: Value, hello: &Hello) -> Outcome {
        let unknown = |_| {
            Failure::not_run(Code::Disabled.error("The Snowgate on your machine does not know this action. Update it."))
        };
        let PageRequest { action, timeout } = serde_json::from_value(page_request).map_err(unknown)?;
        let (upstream, writes) = self.check(&action, hello).await.map_err(Failure::not_run)?;
        Ok(upstream.page(action, writes, timeout).await?)
    }

    async fn check(&self, action: &PageAction, hello: &Hello) -> Result<(Arc<dyn Upstream>, bool)> {
        let here = |error: Error| error.about("On your own machine");
        let tool = match action {
            PageAction::ReadForm { .. } => "get_form_state",
            PageAction::SetField { .. } => "set_form_field",
            PageAction::RunUiAction { .. } => "run_ui_action",
            PageAction::Navigate { .. } => "navigate",
            PageAction::Screenshot { .. } => "take_screenshot",
            PageAction::SearchCode { .. } => return Err(Code::Disabled.error("Code search is not relayed.")),
        };
        if self.policy.disabled_tools.contains(tool) {
            return Err(here(Code::Disabled.error(format!("SNOWGATE_DISABLED_TOOLS names {tool}."))));
        }
        let Connection { upstream, gates, .. } = (self.browser)()?;
        let (session, _) = Client::default().open(upstream.clone(), self.policy.call_timeout);
        if session.identity().await?.me()?.sys_id != hello.user_id {
            return Err(Code::Acl.error(format!(
                "Your browser is not signed in as {}. Change that, and type /token.",
                hello.user_name
            )));
        }
        let classes = page_classes(&session, action).await?;
        let policy = Policy { gates, ..self.policy.clone() };
        let gate = policy.gate_at(&session, &classes, View::default()).await.map_err(here)?;
        if !upstream.clear(gate.clearance(&classes)).await && gate == Gate::Approve {
            return Err(here(
                Code::Disabled.error("this needs your approval, and the helper tab cannot be made to ask."),
            ));
        }
        Ok((upstream, !classes.is_empty()))
    }
}
