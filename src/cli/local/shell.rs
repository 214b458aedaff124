//! One command's way to the tools: it previews a write, asks, calls and prints.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use serde_json::Value;
use servicenow::error::{Code, Result};

use super::pictures;
use super::terminal::{self, Terminal};
use crate::Object;
use crate::app::Workstation;
use crate::cli::render;
use crate::config::Settings;
use crate::dispatch::{Answer, LocalCall, confirms, find_tool};
use crate::local::instances::Waiting;
use crate::tools::{Tool, catalogue};

/// The exit code of a write that the instance applied only in part.
const PARTIAL: u8 = 3;

pub struct Shell {
    pub station: Workstation,
    pub settings: Settings,
    pub json: bool,
}

#[derive(Args, Default)]
pub struct Consent {
    /// Write without showing the preview and asking
    #[arg(long)]
    confirm: bool,
    /// Only show the preview
    #[arg(long, conflicts_with = "confirm")]
    dry_run: bool,
}

impl Shell {
    pub fn print(&self, value: &Value) -> anyhow::Result<ExitCode> {
        render::print(value, self.json)?;
        Ok(if value["status"] == "partial" { PARTIAL.into() } else { ExitCode::SUCCESS })
    }

    /// Calls a tool and prints its result.
    pub async fn run(&self, tool: &str, arguments: Value, consent: &Consent) -> anyhow::Result<ExitCode> {
        let mut answer = self.answer(tool, arguments, consent).await?;
        if let Some(picture) = (!self.json).then(|| pictures::draw(tool, &mut answer.json)).flatten() {
            std::io::stdout().write_all(picture.as_bytes())?;
        }
        let code = self.print(&answer.json)?;
        if let Some(form) = self.station.directory.take_form().await {
            self.wait_for(form).await?;
        }
        Ok(code)
    }

    pub async fn wait_for(&self, page: Waiting) -> Result<crate::local::instances::Saved> {
        eprintln!("Go on in your browser. If it did not open, go to {}", page.url);
        page.outcome().await
    }

    /// Calls a tool. At a terminal, a write that was not confirmed is shown, and made if the user agrees.
    pub async fn answer(&self, name: &str, arguments: Value, consent: &Consent) -> Result<Answer> {
        let tool = find_tool(name, catalogue())?;
        let takes = |name: &str| tool.signature().parameters.iter().any(|parameter| parameter.name == name);
        let mut arguments = arguments.as_object().cloned().unwrap_or_default();
        if takes("confirm") && (consent.confirm || consent.dry_run) {
            arguments.insert("confirm".into(), consent.confirm.into());
        }
        if !takes("confirm") || arguments.contains_key("confirm") {
            return self.call(tool, arguments, false).await;
        }
        let asks = terminal::can_ask();
        if asks && takes("check") {
            arguments.insert("check".into(), true.into());
        }
        let preview = self.call(tool, arguments.clone(), false).await?;
        let Some(mut shown) = preview.json.as_object().filter(|_| preview.json["status"] == "preview").cloned() else {
            return Ok(preview);
        };
        if !asks {
            eprintln!("Nothing was written. Add --confirm to write.");
            return Ok(preview);
        }
        arguments.extend([("confirm".into(), true.into()), ("preview_id".into(), preview.json["preview_id"].clone())]);
        shown.retain(|key, _| !matches!(key.as_str(), "status" | "preview_id" | "next"));
        let seen_whole = !shown.contains_key("incomplete");
        if !terminal::confirm(render::text(&shown.into(), render::width()), format!("Run {name}?")).await {
            return Err(Code::UserRejected.error("Nothing was written."));
        }
        self.call(tool, arguments, seen_whole).await
    }

    /// With `approved`, the user has just agreed to the very preview that the arguments name.
    async fn call(&self, tool: &Tool, arguments: Object, approved: bool) -> Result<Answer> {
        let (writes, terminal) = (confirms(&arguments), Arc::new(Terminal::new(approved)));
        let call =
            LocalCall { tool: tool.name, arguments, asker: Some(&*terminal), progress: Some(terminal.progress()) };
        tokio::select! {
            outcome = self.station.calls.call(call) => outcome,
            Ok(()) = tokio::signal::ctrl_c(), if writes => {
                eprintln!("Stopping, once a write that has started is finished.");
                self.station.calls.dispatcher.finish_writes().await;
                Err(Code::OutcomeUnknown.error("Interrupted. Read the record to see whether it was written."))
            }
        }
    }
}
