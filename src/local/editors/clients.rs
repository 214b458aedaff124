//! Where each MCP client keeps its servers, and how it spells an entry.

use std::path::PathBuf;

use clap::ValueEnum;
use etcetera::BaseStrategy;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(alias = "vs-code", alias = "code")]
    Vscode,
    Windsurf,
    Codex,
}

pub enum Server {
    /// The program to start, and its flags, each as `--name=value` or `--name`.
    Local(String, Vec<String>),
    Gateway(String),
}

impl Client {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// The user's own file, and a folder that shows that the client is installed.
    pub fn user_file(self) -> anyhow::Result<(PathBuf, PathBuf)> {
        let native = etcetera::base_strategy::choose_native_strategy()?;
        let home = native.home_dir();
        let apps = if cfg!(target_os = "macos") { native.data_dir() } else { native.config_dir() };
        let moved = |variable: &str| std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let (folder, file) = match self {
            Self::ClaudeCode => match moved("CLAUDE_CONFIG_DIR") {
                Some(folder) => (folder, ".claude.json"),
                None => return Ok((home.join(".claude.json"), home.join(".claude"))),
            },
            Self::ClaudeDesktop => (apps.join("Claude"), "claude_desktop_config.json"),
            Self::Cursor => (home.join(".cursor"), "mcp.json"),
            Self::Vscode => (apps.join("Code").join("User"), "mcp.json"),
            Self::Windsurf => (home.join(".codeium").join("windsurf"), "mcp_config.json"),
            Self::Codex => (moved("CODEX_HOME").unwrap_or(home.join(".codex")), "config.toml"),
        };
        Ok((folder.join(file), folder))
    }

    pub fn project_file(self) -> Option<&'static str> {
        match self {
            Self::ClaudeCode => Some(".mcp.json"),
            Self::Cursor => Some(".cursor/mcp.json"),
            Self::Vscode => Some(".vscode/mcp.json"),
            Self::Codex => Some(".codex/config.toml"),
            Self::ClaudeDesktop | Self::Windsurf => None,
        }
    }

    /// The key that holds the servers.
    pub fn section(self) -> &'static str {
        match self {
            Self::Vscode => "servers",
            Self::Codex => "mcp_servers",
            _ => "mcpServers",
        }
    }

    /// `None` where the client's file cannot name such a server.
    pub fn entry(self, server: &Server) -> Option<Value> {
        let typed = matches!(self, Self::ClaudeCode | Self::Vscode);
        Some(match server {
            Server::Local(program, flags) => {
                let args = [&["stdio".to_owned()], &flags[..]].concat();
                match typed {
                    true => json!({"type": "stdio", "command": program, "args": args}),
                    false => json!({"command": program, "args": args}),
                }
            }
            Server::Gateway(_) if self == Self::ClaudeDesktop => return None,
            Server::Gateway(url) if self == Self::Windsurf => json!({"serverUrl": url}),
            Server::Gateway(url) if typed => json!({"type": "http", "url": url}),
            Server::Gateway(url) => json!({"url": url}),
        })
    }
}
