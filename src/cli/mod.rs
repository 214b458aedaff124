//! Parses a command, runs it and prints.

mod doctor;
#[cfg(feature = "local")]
mod local;
mod pairs;
mod render;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::json;
use servicenow::error::{Code, Error};

use crate::config::{LocalFlags, SETTINGS, ServeFlags, Settings};
use crate::dispatch::find_tool;
use crate::gates::Gates;
use crate::present::visible;
use crate::tools::Kind;
use crate::{app, mcp};

#[derive(Parser)]
#[command(version, about, max_term_width = 120)]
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
        /// The port to listen on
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
        /// Delay every reply by this many milliseconds
        #[arg(long, value_name = "MS", default_value_t = 0)]
        latency: u64,
        /// Also host the bridge, with a simulated browser tab that has an incident open
        #[arg(long)]
        tab: bool,
    },
    /// Serve MCP on standard input and output, for an editor or assistant on this machine
    #[cfg(feature = "local")]
    Stdio(LocalFlags),
    #[cfg(feature = "local")]
    #[command(flatten)]
    Local(local::Command),
    /// Check the set-up, and our assumptions, against a real instance
    Doctor {
        #[command(flatten)]
        command: doctor::Command,
        #[command(flatten)]
        common: Common,
    },
    /// Check that the gateway at HOST and PORT is alive
    Health,
    /// List every tool, or one tool's arguments
    Tools {
        /// The tool's name
        name: Option<String>,
        /// Print a tools/list result
        #[arg(long)]
        json: bool,
    },
    /// Print a shell's completion script
    Completions {
        /// Your shell
        shell: clap_complete::Shell,
    },
}

// What `doctor` and each command of a user's own machine also take.
#[derive(Args)]
struct Common {
    /// Print JSON, and errors as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    flags: LocalFlags,
}

#[cfg(not(feature = "local"))]
pub fn grammar(_: bool) -> clap::Command {
    Cli::command()
}

/// `in_full` adds what only help and completion need, which would slow down every start.
#[cfg(feature = "local")]
pub fn grammar(in_full: bool) -> clap::Command {
    Cli::command().mut_subcommands(|command| match local::Command::has_subcommand(command.get_name()) {
        true if in_full => local::help::complete(command),
        true => Common::augment_args(command),
        // They use no setting, but an alias may put one before every command.
        false if !in_full && matches!(command.get_name(), "tools" | "completions") => LocalFlags::augment_args(command),
        false => command,
    })
}

/// The program's arguments, with the command's name moved before any flags that stand ahead of it.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let mut place = 1;
    while let Some(flag) = arguments.get(place).and_then(|argument| argument.to_str()?.strip_prefix("--")) {
        let takes_value = SETTINGS.iter().any(|setting| setting.flag() == flag && setting.default != Some("false"));
        if matches!(flag, "" | "help" | "version") {
            return arguments;
        }
        place += 1 + usize::from(takes_value);
    }
    arguments.get_mut(1..=place).into_iter().for_each(|leading| leading.rotate_right(1));
    arguments
}

fn parse() -> clap::ArgMatches {
    let arguments = arguments();
    grammar(false).try_get_matches_from(&arguments).unwrap_or_else(|error| match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            // A tool's arguments are known to its help only by their names.
            let is_pair = |argument: &&OsString| argument.to_string_lossy().contains('=');
            let words = arguments.iter().take(1).chain(arguments.iter().skip(1).filter(|argument| !is_pair(argument)));
            grammar(true).try_get_matches_from(words).err().unwrap_or(error).exit()
        }
        _ => error.exit(),
    })
}

pub fn main() -> ExitCode {
    let matches = parse();
    let command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    let own = matches.subcommand().map_or(&matches, |(_, own)| own);
    // One thread answers more calls than an instance can, and wakes no other. `Session::run` gives a heavy call its own.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(command, own));
        // A thread may still be waiting for standard input.
        runtime.shutdown_background();
        crate::telemetry::close_log();
        outcome
    });
    outcome.unwrap_or_else(|error| complain(&error, matches!(own.try_get_one("json"), Ok(Some(&true)))))
}

#[cfg_attr(not(feature = "local"), expect(unused_variables))]
async fn run(command: Command, matches: &clap::ArgMatches) -> anyhow::Result<ExitCode> {
    match command {
        #[cfg(feature = "demo")]
        Command::Demo(flags) => app::demo(flags.settings()).await,
        Command::Serve(flags) => app::serve(&flags.settings().or_dotenv(Path::new(".env"))).await,
        #[cfg(feature = "demo")]
        Command::Sim { port, custom, generate, seed, latency, tab } => {
            app::sim(port, custom, generate.map(|incidents| (incidents, seed)), latency, tab).await
        }
        #[cfg(feature = "local")]
        Command::Stdio(flags) => app::stdio(&flags.settings()).await,
        #[cfg(feature = "local")]
        Command::Local(command) => return local::run(command, Common::from_arg_matches(matches)?).await,
        Command::Doctor { command, common } => return doctor::run(command, common).await,
        Command::Health => app::health(&Settings::default().or_environment()).await,
        Command::Tools { name, json } => tools(name.as_deref(), json),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut grammar(true), "snowgate", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

fn complain(error: &anyhow::Error, as_json: bool) -> ExitCode {
    // The reader has all that it wants, as with `| head`.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let message = format!("{error:#}");
    let mut json = error
        .downcast_ref()
        .map_or_else(|| crate::present::error(&Code::CommandFailed.error("")), crate::present::error);
    if !error.is::<Error>() || error.chain().count() > 1 {
        json["error"]["message"] = message.as_str().into();
    }
    if as_json {
        eprintln!("{json}");
    } else {
        let mut details = json["error"].as_object().cloned().unwrap_or_default();
        details.retain(|key, _| !matches!(key.as_str(), "code" | "message"));
        let lines: Vec<_> = message.lines().map(visible).collect();
        eprint!("snowgate: {}\n{}", lines.join("\n"), render::text(&details.into(), render::error_width()));
    }
    ExitCode::FAILURE
}

fn tools(name: Option<&str>, as_json: bool) -> anyhow::Result<()> {
    let policy = Settings::default().or_environment().read(|reader| reader.policy(&[], Gates::shared()))?;
    let one = name.map(|name| find_tool(name, policy.all_tools())).transpose()?;
    let tools = one.map_or_else(|| policy.all_tools().collect(), |tool| vec![tool]);
    let shown = match one {
        _ if as_json => {
            json!({"tools": mcp::tools_list(tools.iter().map(|tool| mcp::Listed::new(tool, &policy.site))).tools})
        }
        Some(tool) => {
            let arguments = tool.signature().parameters.iter().map(|parameter| {
                let mut about = parameter.description.clone();
                if let Kind::OneOf(values) = &parameter.kind {
                    about += &format!(" ({})", values.join(", "));
                }
                json!({"name": parameter.name, "needed": if parameter.required { "yes" } else { "" }, "about": about})
            });
            json!({"tool": tool.name, "about": tool.description, "arguments": arguments.collect::<Vec<_>>()})
        }
        None => {
            let rows = tools
                .iter()
                .map(|tool| json!({"toolset": tool.toolset.name(), "tool": tool.name, "about": tool.description}));
            json!({"records": rows.collect::<Vec<_>>()})
        }
    };
    Ok(render::print(&shown, as_json)?)
}
