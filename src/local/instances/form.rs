//! The one-time form in which a user adds an instance, so that no secret passes through a conversation.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router};
use http::header::ORIGIN;
use http::{HeaderMap, StatusCode};
use maud::{Markup, html};
use serde::Deserialize;
use servicenow::error::{Code, Error, Result};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::page::{self, Finish, Waiting};
use super::{Directory, Draft};
use crate::page::{alert, page};
use crate::seal::random_text;
use crate::tools::NewInstance;

/// Fewer than an instance allows before it locks the account.
const MOST_REFUSALS: u32 = 3;
const REGISTER: &str = "Register an OAuth client on the instance (safer; needs admin)";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    address: String,
    name: String,
    description: String,
    production: bool,
    user: String,
    password: String,
    register: bool,
    client_id: String,
    client_secret: String,
}

struct Served {
    directory: Arc<Directory>,
    origin: String,
    blank: Fields,
    finish: Finish,
    /// Held through each submission, so that a double click sends one password.
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    refusals: u32,
    closed: bool,
    in_browser: Option<AbortOnDropHandle<Response>>,
}

impl Directory {
    pub async fn open_form(self: &Arc<Self>, known: &NewInstance) -> Result<Waiting> {
        let (listener, origin) = page::listen(0).await?;
        let path = format!("/{}", random_text());
        let text = |value: &Option<String>| value.clone().unwrap_or_default();
        let blank = Fields {
            address: text(&known.url),
            name: text(&known.name),
            description: text(&known.description),
            production: known.production == Some(true),
            ..Fields::default()
        };
        Ok(Waiting::on(format!("{origin}{path}"), listener, |finish| {
            let served = Served { directory: self.clone(), origin, blank, finish, progress: Mutex::default() };
            let show = async |State(served): State<Arc<Served>>| served.form(&served.blank, None);
            Router::new().route(&path, get(show).post(submit)).with_state(Arc::new(served))
        }))
    }
}

async fn submit(State(served): State<Arc<Served>>, headers: HeaderMap, Form(fields): Form<Fields>) -> Response {
    if headers.get(ORIGIN).is_some_and(|origin| *origin != served.origin) {
        return page::failed(StatusCode::FORBIDDEN, "Another site sent this form.");
    }
    // A task of its own, since a browser drops the first request of a double click.
    let work = async move {
        let mut progress = served.progress.lock().await;
        if progress.closed {
            return page(
                StatusCode::GONE,
                "Already sent",
                html! { p { "This form has been used. You can close this tab." } },
            );
        }
        served.take(&fields, &mut progress).await.unwrap_or_else(|error| {
            progress.refusals += u32::from(error.code == Code::Unauthorized);
            progress.closed = progress.refusals >= MOST_REFUSALS;
            if !progress.closed {
                return served.form(&fields, Some(&error));
            }
            served.finish.with(Err(error.about("The form has closed, so that the account is not locked")))
        })
    };
    tokio::spawn(work).await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

impl Served {
    async fn take(&self, fields: &Fields, progress: &mut Progress) -> Result<Response> {
        let mut draft = Draft::new(&fields.address, &fields.name, &fields.description, fields.production)?;
        draft.entry.user = fields.user.trim().into();
        draft.entry.client_id = fields.client_id.trim().into();
        draft.secrets.password = fields.password.clone();
        draft.secrets.client_secret = fields.client_secret.trim().into();
        // An earlier try may still hold the callback's port.
        if progress.in_browser.take().is_some() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        if draft.entry.client_id.is_empty() || !fields.password.is_empty() {
            let saved = self.directory.add_with_password(draft, fields.register).await?;
            progress.closed = true;
            return Ok(self.finish.with(Ok(saved)));
        }
        let waiting = self.directory.add_in_browser(draft).await?;
        let (onward, finish) = (Redirect::to(&waiting.url), self.finish.clone());
        let outcome = tokio::spawn(async move { finish.with(waiting.outcome().await) });
        progress.in_browser = Some(AbortOnDropHandle::new(outcome));
        Ok(onward.into_response())
    }

    fn form(&self, fields: &Fields, error: Option<&Error>) -> Response {
        let body = html! {
            @if let Some(error) = error { (alert(&error.message)) }
            p {
                "Check the address: your password goes there, and into this computer's keyring. "
                "The assistant never sees it."
            }
            form method="post" {
                label {
                    "Instance"
                    input name="address" value=(fields.address) required placeholder="dev123456 or https://…";
                }
                label { "Short name (optional)" input name="name" value=(fields.name); }
                label { "Description (optional)" input name="description" value=(fields.description); }
                (checkbox("Production: start read-only", "production", fields.production))
                fieldset {
                    legend { "Sign in with a password" }
                    label { "User name" input name="user" value=(fields.user) autocomplete="username"; }
                    label { "Password" input name="password" type="password" autocomplete="current-password"; }
                    (checkbox(REGISTER, "register", fields.register))
                }
                details open[!fields.client_id.is_empty()] {
                    summary { "Or sign in on the instance's own page (SSO, MFA)" }
                    p {
                        "Leave the password empty, and name an OAuth client whose redirect URL is "
                        code { (self.directory.callback_url()) } "."
                    }
                    label { "Client id" input name="client_id" value=(fields.client_id); }
                    label { "Client secret" input name="client_secret" type="password" autocomplete="off"; }
                }
                button class="main" { "Connect" }
            }
        };
        let status = if error.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK };
        page(status, "Add a ServiceNow instance", body)
    }
}

fn checkbox(label: &str, name: &str, checked: bool) -> Markup {
    html! { label { input type="checkbox" name=(name) value="true" checked[checked]; " " (label) } }
}
