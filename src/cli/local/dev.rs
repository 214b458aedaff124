//! `run` and `search`: a developer's two most common calls.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::shell::{Consent, Shell};
use crate::cli::pairs::read_text;

#[derive(Args)]
pub struct Run {
    #[arg(required_unless_present = "file")]
    script: Option<String>,
    /// Take the script from a file, or from standard input with -
    #[arg(long, value_name = "PATH", conflicts_with = "script")]
    file: Option<String>,
    /// The application to run in [default: global]
    #[arg(long)]
    scope: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Search {
    text: String,
    /// Only these tables, or `all`
    #[arg(long, value_delimiter = ',')]
    tables: Option<Vec<String>>,
    #[arg(long)]
    limit: Option<usize>,
    /// Leave out inactive records
    #[arg(long)]
    active_only: bool,
}

impl Run {
    pub async fn run(self, shell: &Shell) -> anyhow::Result<ExitCode> {
        let script = self.file.as_deref().map(read_text).transpose()?.or(self.script);
        shell.run("run_script", json!({"script": script, "scope": self.scope}), &self.consent).await
    }
}

impl Search {
    pub async fn run(self, shell: &Shell) -> anyhow::Result<ExitCode> {
        let arguments =
            json!({"text": self.text, "tables": self.tables, "limit": self.limit, "active_only": self.active_only});
        shell.run("search_scripts", arguments, &Consent::default()).await
    }
}
