//! `tend restart`.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::caller::{self, Caller};
use crate::job::{EndedBy, Input, Launch};
use crate::keeper::control;

const EXAMPLES: &str = "Example:
  tend restart web

The new job has a new id and the same name, folder and options. It belongs to whoever restarts it,
and gets their environment, since no environment is ever stored.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An id or a name
    job: String,
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, caller: &Caller) -> Result<ExitCode> {
    caller.refuse_in_sandbox()?;
    let (store, mut job) = caller.find(&args.job)?;
    ensure!(
        job.task.is_none(),
        "{} is a task; send it a follow-up with `tend task run --resume {0}`",
        job.id
    );
    // An old id of a job that has been restarted before means the one that now has its name.
    if let Some(name) = job.launch.name.as_ref().filter(|_| !job.is_running()) {
        job = store.find(name, &job.scope)?;
    }
    let cwd = job.launch.cwd.path();
    ensure!(cwd.is_dir(), "its folder {} no longer exists, so it was left as it is", cwd.display());
    let stopped = control::stop(&store, &job, EndedBy::Restart, None)?;
    ensure!(
        stopped.unstoppable.is_empty(),
        "{} could not be stopped: {}",
        job.id,
        stopped.unstoppable.join(", ")
    );
    drop(store);
    let input = if job.launch.input == Input::Inherited { Input::Closed } else { job.launch.input };
    let keep = job.kept && job.spared.is_empty();
    super::run::start_job(Launch { input, keep, ..job.launch }, caller, caller::settings(), args.json)
}
