//! `tend pi`, `tend opencode`, `tend claude` and `tend codex`: the host, guarded, with its plugin.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use crate::{config, guard, setup};

#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Passed to the host as they are
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub fn run(host: &str, args: Args) -> anyhow::Result<ExitCode> {
    let launch = setup::launch(host, args.args)?;
    let mut command = Command::new(launch.program);
    command.args(launch.args).envs(launch.env);
    // The plugin reports problems in the settings, where the host's screen will not cover them.
    guard::run(command, &config::load(None).config.guard)?.exit()
}
