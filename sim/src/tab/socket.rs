//! The tab's connection, which it opens again after every close unless a host told it to stand by.

use std::{io, time::Duration};

use futures::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::tungstenite::{Message, client::IntoClientRequest, protocol::WebSocketConfig};

use super::{Shared, actions};

const ORIGIN: &str = "chrome-extension://simulated";
/// The real tab waits a second.
const RETRY: Duration = Duration::from_millis(100);
const MOST_FRAMES_KEPT: usize = 10_000;

pub fn spawn(port: u16, browser: Shared) -> io::Result<oneshot::Sender<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (stop, stopped) = oneshot::channel();
    std::thread::Builder::new().name("helper tab".into()).spawn(move || {
        runtime.spawn(async move {
            let mut resumes = false;
            while !browser.lock().close_codes.iter().any(|code| matches!(code, 4001 | 4002)) {
                resumes |= converse(port, resumes, &browser).await.is_some();
                browser.lock().socket = None;
                browser.lock().reviews.clear();
                tokio::time::sleep(RETRY).await;
            }
        });
        let _ = runtime.block_on(stopped);
    })?;
    Ok(stop)
}

/// `None` if no host was there.
async fn converse(port: u16, resumes: bool, browser: &Shared) -> Option<()> {
    let query = if resumes && !browser.lock().switches.legacy { "?resume=1" } else { "" };
    let mut request = format!("ws://127.0.0.1:{port}/{query}").into_client_request().ok()?;
    request.headers_mut().insert("origin", ORIGIN.parse().ok()?);
    let limits = WebSocketConfig::default().max_frame_size(None).max_message_size(None);
    let (mut socket, _) = tokio_tungstenite::connect_async_with_config(request, Some(limits), true).await.ok()?;
    let (sender, mut queue) = mpsc::unbounded_channel();
    {
        let mut browser = browser.lock();
        browser.socket = Some(sender.clone());
        browser.greetings().iter().for_each(|frame| browser.say(frame));
    }
    loop {
        tokio::select! {
            outgoing = queue.recv() => match outgoing.flatten() {
                Some(text) => drop(socket.send(Message::text(text)).await),
                None => return Some(()),
            },
            incoming = socket.next() => match incoming {
                Some(Ok(Message::Text(text))) => drop(tokio::spawn(answer(browser.clone(), text.to_string(), sender.clone()))),
                Some(Ok(Message::Close(frame))) => browser.lock().close_codes.extend(frame.map(|frame| u16::from(frame.code))),
                Some(Ok(_)) => {}
                _ => return Some(()),
            },
        }
    }
}

async fn answer(browser: Shared, text: String, socket: mpsc::UnboundedSender<Option<String>>) {
    let Ok(frame) = serde_json::from_str::<Value>(&text) else { return };
    let drops = {
        let mut browser = browser.lock();
        if browser.heard.len() < MOST_FRAMES_KEPT {
            browser.heard.push(frame.clone());
        }
        browser.switches.drop_after.take_if(|sign| text.contains(sign.as_str())).is_some()
    };
    for reply in actions::answer(&browser, &frame).await {
        socket.send((!drops).then(|| reply.to_string())).ok();
    }
}
