//! Page actions, each pinned to the upstream's instance. The tab by itself would take a page of any instance.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use servicenow::error::{Code, Error};
use servicenow::upstream::{Failure, PageAction};

use super::rest::read_saved;
use super::{Bridged, Order};

impl Bridged {
    pub(super) async fn page_action(
        &self,
        action: PageAction,
        writes: bool,
        timeout: Duration,
    ) -> Result<Value, Failure> {
        let within = |page: &Option<String>| match page {
            Some(text) => {
                format!("{}/*{}*", self.url, text.trim_start_matches(self.url.as_str()).trim_start_matches('/'))
            }
            None => format!("{}/*", self.url),
        };
        let (command, mut params) = match &action {
            PageAction::ReadForm { page } => ("get_form_state", json!({"url": within(page)})),
            PageAction::SetField { page, field, value, label } => {
                ("set_field", json!({"url": within(page), "field": field, "value": value, "displayValue": label}))
            }
            PageAction::RunUiAction { page, name, accept_dialogs } => {
                ("run_ui_action", json!({"url": within(page), "uiAction": name, "suppressDialogs": accept_dialogs}))
            }
            PageAction::Navigate { target, .. } if !target.starts_with('/') => {
                return Err(Failure::not_run(Error::invalid("The address does not lie within the instance.")));
            }
            // Only our own host can find the instance's page to reuse. With any other, the address opens in a new one.
            PageAction::Navigate { target, new_tab, discard_unsaved } => {
                let (url, within) = (format!("{}{target}", self.url), (!new_tab).then(|| within(&None)));
                ("navigate", json!({"url": url, "newTab": true, "within": within, "discardUnsaved": discard_unsaved}))
            }
            PageAction::Screenshot { page } => ("take_screenshot", json!({"url": within(page)})),
            PageAction::SearchCode { term, limit } => ("code_search", json!({"term": term, "limit": limit})),
        };
        params.as_object_mut().into_iter().for_each(|params| params.retain(|_, value| !value.is_null()));
        let mut result = self.order(Order::new(command, params), writes, timeout).await?;
        match action {
            PageAction::ReadForm { .. } if result["sysId"].is_null() => result["sysId"] = result["sys_id"].take(),
            PageAction::Screenshot { .. } => {
                let shown = result["tabUrl"].as_str().or(result["url"].as_str()).unwrap_or_default().to_owned();
                if !shown.starts_with(&format!("{}/", self.url)) {
                    return Err(Failure::not_run(Code::NotFound.error(format!("No page of {} is open.", self.url))));
                }
                if result["imageData"].is_null() {
                    result["imageData"] = STANDARD.encode(read_saved(&result).await?).into();
                }
                result["url"] = shown.into();
            }
            _ => {}
        }
        Ok(result)
    }
}
