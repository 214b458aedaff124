//! Parses a command, runs it and prints.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{ServeFlags, Settings};
use crate::tools::catalogue;
use crate::{app, mcp};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try the gateway, with every toolset, on a built-in simulated instance
    #[cfg(feature = "demo")]
    Demo(ServeFlags),
    /// Run the gateway for one instance; also reads ./.env
    Serve(ServeFlags),
    /// Run the simulated instance alone, on loopback
    #[cfg(feature = "demo")]
    Sim {
        #[arg(long, default_value_t = 8001)]
        port: u16,
        /// Simulate a customised site
        #[arg(long)]
        custom: bool,
        /// Generate a large instance with this many incidents
        #[arg(long, value_name = "INCIDENTS")]
        generate: Option<usize>,
        /// The seed of the generated instance
        #[arg(long, default_value_t = 1, requires = "generate")]
        seed: u64,
    },
    /// Check that the gateway at HOST and PORT is alive
    Health,
    /// List every tool
    Tools {
        /// Print a tools/list result
        #[arg(long)]
        json: bool,
    },
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    match runtime.and_then(|runtime| runtime.block_on(run(command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("snowgate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        #[cfg(feature = "demo")]
        Command::Demo(flags) => app::demo(flags.settings()).await,
        Command::Serve(flags) => app::serve(&flags.settings().or_dotenv(Path::new(".env"))).await,
        #[cfg(feature = "demo")]
        Command::Sim { port, custom, generate, seed } => {
            app::sim(port, custom, generate.map(|incidents| (incidents, seed))).await
        }
        Command::Health => app::health(&Settings::default().or_environment()).await,
        Command::Tools { json } => tools(json),
    }
}

fn tools(json: bool) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    if json {
        let list = mcp::tools_list(catalogue().iter().map(mcp::Listed::from));
        return Ok(writeln!(out, "{}", serde_json::json!({"tools": list.tools}))?);
    }
    for tool in catalogue() {
        writeln!(out, "{:<12} {:<30} {}", tool.toolset.name(), tool.name, tool.description)?;
    }
    Ok(())
}
