//! `tend status`.

use std::process::ExitCode;

use anyhow::Result;

use super::caller::{self, Caller};
use crate::keeper::control;
use crate::render::{listing, task};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tend status bg001\n  tend status web --json")]
pub struct Args {
    /// An id or a name
    job: String,
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, caller: &Caller) -> Result<ExitCode> {
    show(&args.job, args.json, caller)
}

pub fn show(reference: &str, json: bool, caller: &Caller) -> Result<ExitCode> {
    let (store, job) = caller.find(reference)?;
    // A task's answer is shown here; a command's output is not.
    if job.task.is_some() {
        caller.has_read(&store, &job);
    }
    let jobs = [job];
    match &jobs[0] {
        _ if json => caller::print_jobs(&jobs),
        job if job.task.is_some() => caller::print(&task::details(job)),
        job => caller::print(&listing::details(job, &control::vitals(&jobs)[0])),
    }
}
