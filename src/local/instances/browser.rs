//! Signing in on the instance's own page: the authorization code flow with PKCE. We never see the password.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use http::StatusCode;
use oauth2::{AuthorizationCode, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl};
use servicenow::error::{Code, Error, Result};
use servicenow::text::quoted;

use super::file::Method;
use super::page::{self, Waiting};
use super::{Directory, Draft, Saved, oauth};
use crate::oauth::OauthClient;

impl Directory {
    /// The redirect URL that an OAuth client needs for signing in in the browser.
    pub fn callback_url(&self) -> String {
        format!("http://127.0.0.1:{}/callback", self.callback_port)
    }

    /// Listens for the instance's answer, and gives the address to send the user to.
    pub async fn add_in_browser(self: &Arc<Self>, mut draft: Draft) -> Result<Waiting> {
        self.check_draft(&draft).await?;
        draft.entry.auth = Method::Browser;
        let (listener, _) =
            page::listen(self.callback_port).await.map_err(|error| error.about("SNOWGATE_CALLBACK_PORT"))?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state) =
            self.code_client(&draft)?.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge).url();
        let (state, verifier) = (state.into_secret(), verifier.into_secret());

        let directory = self.clone();
        Ok(Waiting::on(url.into(), listener, |finish| {
            let callback = move |Query(answer): Query<HashMap<String, String>>| async move {
                if answer.get("state") != Some(&state) {
                    return page::failed(StatusCode::FORBIDDEN, "This answer belongs to another sign-in.");
                }
                finish.with(directory.redeem(draft, &answer, &verifier).await)
            };
            Router::new().route("/callback", get(callback))
        }))
    }

    fn code_client(&self, draft: &Draft) -> Result<OauthClient> {
        let redirect = RedirectUrl::new(self.callback_url()).map_err(|cause| Error::invalid(cause.to_string()))?;
        Ok(oauth::client(&draft.entry, &draft.secrets)?.set_redirect_uri(redirect))
    }

    async fn redeem(&self, mut draft: Draft, answer: &HashMap<String, String>, verifier: &str) -> Result<Saved> {
        let Some(code) = answer.get("code") else {
            let why = quoted(answer.get("error").map_or("no code", String::as_str));
            return Err(Code::UserRejected.error(format!("The instance did not allow the sign-in: {why}.")));
        };
        let client = self.code_client(&draft)?;
        let request = client.exchange_code(AuthorizationCode::new(code.clone()));
        let endpoint = oauth::TokenEndpoint { transport: &self.transport, entry: &draft.entry };
        let reply = request.set_pkce_verifier(PkceCodeVerifier::new(verifier.into())).request_async(&endpoint).await;
        if !oauth::keep(reply, &mut draft.secrets)? {
            let why = "The instance refused the code. Check the client's secret, or that it is a public client.";
            return Err(Code::Unauthorized.error(why));
        }
        self.verify(&mut draft).await?;
        let brief = "The instance gave no refresh token, so this sign-in ends soon. Use a client that has a secret.";
        let notes = Vec::from_iter(draft.secrets.refresh_token.is_empty().then(|| brief.into()));
        self.save(draft, notes).await
    }
}
