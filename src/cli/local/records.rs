//! Short forms of the `records` tools.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use servicenow::upstream::escape;

use super::export;
use super::shell::{Consent, Shell, refuse_empty};
use crate::cli::pairs::{Pairs, read_text};
use crate::tools::Export;
use crate::tools::shared::ListArgs;

#[derive(Subcommand)]
pub enum Command {
    /// List the records of a table
    Query(Query),
    /// Show a table's fields
    Schema {
        table: String,
        /// Only these, with all their choices
        #[arg(long)]
        fields: Option<String>,
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Get, create, update or delete one record
    #[command(subcommand)]
    Record(Record),
    /// Create a script include, business rule or the like
    #[command(subcommand)]
    Artifact(Artifact),
    /// Call any REST API of the instance
    Rest(Rest),
}

#[derive(Args)]
pub struct Query {
    table: String,
    /// An encoded query, such as 'active=true^priority<=2'
    query: Option<String>,
    /// A comma list
    #[arg(long, value_delimiter = ',')]
    fields: Option<Vec<String>>,
    /// Words to search for
    #[arg(long)]
    text: Option<String>,
    /// A field, or -field for descending
    #[arg(long, allow_hyphen_values = true)]
    order_by: Option<String>,
    #[arg(long, conflicts_with = "all")]
    limit: Option<usize>,
    /// The next_cursor of the last page
    #[arg(long, conflicts_with = "all")]
    cursor: Option<String>,
    /// Stored values (sys_ids, choice values) in place of labels
    #[arg(long)]
    stored: bool,
    /// Stream every row, as JSON Lines
    #[arg(long)]
    all: bool,
    /// With --all: as CSV
    #[arg(long, requires = "all", conflicts_with = "json")]
    csv: bool,
    /// With --all: to this file
    #[arg(long, short, requires = "all", value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Located {
    table: String,
    /// A sys_id, number, name or link
    id: String,
}

#[derive(Subcommand)]
pub enum Record {
    /// Show a record
    Get {
        #[command(flatten)]
        record: Located,
        /// A comma list
        #[arg(long)]
        fields: Option<String>,
        /// Stored values (sys_ids, choice values) in place of labels
        #[arg(long)]
        stored: bool,
        /// Read on in a long field
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Create a record
    Create {
        table: String,
        #[command(flatten)]
        new: New,
    },
    /// Change a record. One FIELD without a value takes it from --value, --file PATH or standard input
    Update {
        #[command(flatten)]
        record: Located,
        #[command(flatten)]
        change: Change,
    },
    /// Delete a record
    Delete {
        #[command(flatten)]
        record: Located,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Subcommand)]
pub enum Artifact {
    /// Create one. --file PATH gives its script
    Create {
        /// Such as sys_script_include, or 'business rule'
        table: String,
        name: String,
        #[command(flatten)]
        new: New,
    },
}

#[derive(Args)]
pub struct New {
    #[command(flatten)]
    values: Pairs,
    /// The application to create it in
    #[arg(long)]
    scope: Option<String>,
    /// Write even if it repeats the last ten minutes
    #[arg(long)]
    allow_duplicate: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    values: Pairs,
    #[arg(long, allow_hyphen_values = true)]
    value: Option<String>,
    /// Fields to empty, as a comma list
    #[arg(long)]
    clear: Option<String>,
    /// Text that stands exactly once in the script, or in --field
    #[arg(long, requires = "replace", allow_hyphen_values = true)]
    find: Option<String>,
    #[arg(long, requires = "find", allow_hyphen_values = true)]
    replace: Option<String>,
    #[arg(long, requires = "find")]
    field: Option<String>,
    /// Write only if sys_mod_count is still this
    #[arg(long)]
    expected_version: Option<u32>,
    /// Add a note even if it repeats the last ten minutes
    #[arg(long)]
    allow_duplicate: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Rest {
    /// Starts with /api/
    path: String,
    #[arg(long, short = 'X')]
    method: Option<String>,
    /// JSON
    #[arg(long)]
    body: Option<String>,
    /// Take the body from a file, or from standard input with -
    #[arg(long, conflicts_with = "body", value_name = "PATH")]
    file: Option<String>,
    /// A parameter to add to the path; several may be joined by commas
    #[arg(long, value_name = "NAME=VALUE")]
    query: Vec<String>,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(shell: &Shell, command: Command) -> anyhow::Result<ExitCode> {
    let (tool, arguments, consent) = match command {
        Command::Query(query) if query.all => return query.export(shell).await,
        Command::Query(Query { table, query, fields, text, order_by, limit, cursor, stored, .. }) => {
            let arguments = json!({
                "table": table, "query": query, "fields": fields, "text": text, "order_by": order_by,
                "limit": limit, "cursor": cursor, "stored": stored,
            });
            ("query_records", arguments, None)
        }
        Command::Schema { table, fields, cursor } => {
            ("describe_table", json!({"table": table, "fields": fields, "cursor": cursor}), None)
        }
        Command::Record(Record::Get { record: Located { table, id }, fields, stored, cursor }) => (
            "get_record",
            json!({"table": table, "id": id, "fields": fields, "stored": stored, "cursor": cursor}),
            None,
        ),
        Command::Record(Record::Create { table, new }) => {
            let arguments = json!({"table": table, "values": new.values.read()?, "scope": new.scope, "allow_duplicate": new.allow_duplicate});
            ("create_record", arguments, Some(new.consent))
        }
        Command::Record(Record::Update { record: Located { table, id }, change }) => {
            let values = change.values.read_or_one(change.value)?;
            // `field=$UNSET` must neither wipe the field nor pass for a write.
            if let Some((name, _)) =
                values.iter().find(|(_, value)| value.as_str().is_some_and(|text| text.trim().is_empty()))
            {
                bail!("{name} has no value; to empty it, use --clear {name}");
            }
            let arguments = json!({
                "table": table, "id": id, "values": values, "clear": change.clear, "find": change.find, "replace": change.replace,
                "field": change.field, "expected_version": change.expected_version, "allow_duplicate": change.allow_duplicate,
            });
            ("update_record", arguments, Some(change.consent))
        }
        Command::Record(Record::Delete { record: Located { table, id }, consent }) => {
            ("delete_record", json!({"table": table, "id": id}), Some(consent))
        }
        Command::Artifact(Artifact::Create { table, name, new }) => {
            let mut values = new.values.with_file_for("script").read()?;
            let arguments = json!({
                "table": table, "name": name, "script": values.shift_remove("script"), "values": values, "scope": new.scope,
                "allow_duplicate": new.allow_duplicate,
            });
            ("create_artifact", arguments, Some(new.consent))
        }
        Command::Rest(Rest { mut path, method, body, file, query, consent }) => {
            for pair in query.iter().flat_map(|pairs| split_at_commas(pairs)) {
                let (name, value) = crate::cli::pairs::split(pair)?;
                path += &format!("{}{}={}", if path.contains('?') { '&' } else { '?' }, escape(name), escape(value));
            }
            let body = file.as_deref().map(read_text).transpose()?.or(body);
            ensure!(body.is_none() || method.is_some(), "a body needs a --method, such as POST");
            ("rest_request", json!({"path": path, "method": method, "body": body}), Some(consent))
        }
    };
    shell.run(tool, arguments, &consent.unwrap_or_default()).await
}

/// Splits `a=1,b=2`. A comma in a value, as in `sysparm_fields=a,b` or `sysparm_query=stateIN1,2^active=true`, stays.
fn split_at_commas(pairs: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut start = 0;
    for (at, _) in pairs.match_indices(',') {
        let rest = &pairs[at + 1..];
        let after_name = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
        let may_hold_pairs = pairs[start..].starts_with("sysparm_query=") && !rest.starts_with("sysparm_");
        if after_name.starts_with('=') && after_name.len() < rest.len() && !may_hold_pairs {
            found.push(&pairs[start..at]);
            start = at + 1;
        }
    }
    found.push(&pairs[start..]);
    found
}

impl Query {
    async fn export(self, shell: &Shell) -> anyhow::Result<ExitCode> {
        let Self { table, query, fields, text, order_by, stored, csv, output, .. } = self;
        let session = shell.station.calls.session_for("query_records").await?;
        refuse_empty(&json!({"query": query, "text": text, "order_by": order_by, "fields": fields}))?;
        let args = ListArgs { text, query, order_by, fields, ..ListArgs::default() };
        let begin = async || {
            session.restart_deadline();
            Export::begin(session.clone(), &table, &args, stored).await
        };
        let export = export::patiently(begin).await?;
        match output {
            Some(path) => export::to_file(export, csv, &path).await?,
            None => export::stream(export, csv, std::io::stdout()).await?,
        }
        session.take_notes().iter().for_each(|note| eprintln!("{}", crate::present::visible(note)));
        Ok(ExitCode::SUCCESS)
    }
}
