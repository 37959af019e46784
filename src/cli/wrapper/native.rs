//! What the wrappers share for hosts that background and report their commands by themselves.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Result;

use crate::cli::{exit_code, foreground};
use crate::job::{Launch, Report, Scope};
use crate::os::Process;
use crate::protocol::keeper::{Live, Spec, Start};
use crate::{config, keeper};

/// Nearest first. Inside a sandbox's PID namespace, the host is not among them.
pub fn ancestors() -> impl Iterator<Item = Process> {
    let parent = rustix::process::getppid().and_then(|pid| Process::of(pid).ok());
    std::iter::successors(parent, |process| Process::of(process.parent?).ok())
}

/// A launch with a title is a model's command, which is logged and listed if it lasts. Any other
/// keeps its streams as they are.
pub fn run_kept(mut launch: Launch, scope: Scope, variables: Vec<(&str, String)>) -> Result<ExitCode> {
    let config = config::load(None).config;
    let (start, live) = if launch.title.is_some() {
        launch.memory_limit = config.jobs.memory_limit;
        let threshold = config.jobs.background_after().map(|time| time.as_millis() as u64);
        (Start::ListAfter(threshold), foreground::streams())
    } else {
        (Start::ListAfter(None), Live::Untouched)
    };
    let mut spec = Spec { report: Report::Never, ..Spec::new(launch, scope, start, live) };
    spec.extra_env.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
    foreground::run(spec, config).map(exit_code)
}

pub fn run_plainly(launch: &Launch, variables: Vec<(&str, String)>) -> Result<ExitCode> {
    Err(keeper::explain(keeper::plain_command(launch).envs(variables).exec(), launch))
}
