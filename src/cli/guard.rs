//! `tend guard`: any program, guarded.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use crate::config;
use crate::guard::{self, Tracking};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  tend guard -- aider --model sonnet\n  tend guard -- make test")]
pub struct Args {
    /// Track descendants by sampling, as on macOS
    #[arg(long, hide = true)]
    sampled: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let loaded = config::load(None);
    loaded.problems.iter().for_each(|problem| eprintln!("tend: {problem}"));
    let mut host = Command::new(&args.command[0]);
    host.args(&args.command[1..]);
    let tracking = if args.sampled { Tracking::Sampled } else { Tracking::Best };
    guard::run_tracking(host, &loaded.config.guard, tracking)?.exit()
}
