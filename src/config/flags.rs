//! A command-line flag for each setting that is not secret.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::table::{SETTINGS, Scope, Setting};
use super::{Layer, Settings};

/// The flags of the gateway's commands.
pub type ServeFlags = Flags<true>;
/// The flags of the commands that run on the user's own machine.
pub type LocalFlags = Flags<false>;

#[derive(Clone, Debug, Default)]
pub struct Flags<const SERVE: bool>(Vec<(&'static str, String)>);

impl<const SERVE: bool> Flags<SERVE> {
    /// These flags, over the environment.
    pub fn settings(&self) -> Settings {
        Settings::default().or(Layer::Flag, self.0.iter().cloned()).or_environment()
    }

    fn offered() -> impl Iterator<Item = &'static Setting> {
        let other = if SERVE { Scope::Local } else { Scope::Serve };
        SETTINGS.iter().filter(move |setting| !setting.secret && setting.scope != other)
    }
}

impl<const SERVE: bool> Args for Flags<SERVE> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::offered().map(|setting| {
            let default = setting.default.map(|value| format!(", default {value}")).unwrap_or_default();
            let arg = Arg::new(setting.name)
                .long(setting.flag())
                .value_name("VALUE")
                .help(format!("{} [{}{default}]", setting.help, setting.name))
                .help_heading("Settings")
                .global(!SERVE);
            match setting.default {
                Some("false") => arg.num_args(0..=1).require_equals(true).default_missing_value("true"),
                _ => arg,
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const SERVE: bool> FromArgMatches for Flags<SERVE> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &Setting| Some((setting.name, matches.get_one::<String>(setting.name)?.clone()));
        Ok(Self(Self::offered().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
