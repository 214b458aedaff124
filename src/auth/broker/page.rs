//! The two pages that a person sees: the question, and the reason why a sign-in cannot go on.

use axum::response::{Html, IntoResponse, Response};
use html_escape::encode_text as escape;
use http::StatusCode;
use http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_FRAME_OPTIONS};
use servicenow::upstream::InstanceUrl;
use url::Url;

use super::clients::Client;
use super::protocol::Problem;
use super::redirects;

/// `form-action` is left out, since Chromium applies it to every redirect that follows the form.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn consent(
    client: &Client,
    destination: &Url,
    read_only: bool,
    instance: &InstanceUrl,
    form: &str,
) -> Response {
    let name = escape(&client.name);
    let rights = if read_only {
        "Read what you can read. It cannot change anything."
    } else {
        "Read and change what you can, in your name."
    };
    let host = match redirects::is_local(destination) {
        true => "A program on this computer".into(),
        false => escape(destination.host_str().unwrap_or_default()),
    };
    let caution = if client.preset { "" } else { "The application chose its own name, and nobody has checked it. " };
    let (instance, destination) = (escape(instance.as_str()), escape(destination.as_str()));
    page(
        "Allow access to ServiceNow?",
        &format!(
            r#"<p><strong><bdi>{name}</bdi></strong> asks to use ServiceNow as you.</p>
<dl>
<dt>Instance</dt><dd>{instance}</dd>
<dt>It could</dt><dd>{rights}</dd>
<dt>Access goes to</dt><dd><strong>{host}</strong><br><small>{destination}</small></dd>
</dl>
<p>{caution}Allow this only if you have just started to connect it yourself, and not if someone sent you the link.</p>
<form method="post" action="authorize">
<input type="hidden" name="request" value="{form}">
<button name="decision" value="deny">Cancel</button>
<button name="decision" value="allow" class="main">Allow and sign in</button>
</form>"#
        ),
    )
}

/// A problem that is shown to the person, since there is no checked address to report it to.
pub(super) struct Stopped(Problem);

impl From<Problem> for Stopped {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for Stopped {
    fn into_response(self) -> Response {
        let body =
            format!("<p>{}</p>\n<p>Go back to your application and connect again.</p>", escape(&self.0.description));
        (StatusCode::BAD_REQUEST, page("The sign-in cannot go on", &body)).into_response()
    }
}

fn page(title: &str, body: &str) -> Response {
    let style = include_str!("page.css");
    let html = format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<main>
<h1>{title}</h1>
{body}
</main>
</html>"#
    );
    ([(CONTENT_SECURITY_POLICY, POLICY), (X_FRAME_OPTIONS, "DENY"), (REFERRER_POLICY, "no-referrer")], Html(html))
        .into_response()
}
