//! `tend keep`.

use std::process::ExitCode;

use anyhow::Result;

use super::caller::{self, Caller};
use crate::keeper::control;
use crate::output::plain;
use crate::protocol::keeper::ToKeeper;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tend keep web      afterwards, `tend list --all` shows it from anywhere")]
pub struct Args {
    /// An id or a name
    job: String,
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, caller: &Caller) -> Result<ExitCode> {
    let (store, job) = caller.find(&args.job)?;
    control::ask(&job, &ToKeeper::Keep)?;
    if args.json {
        return caller::print_jobs(&[store.job(job.key)?]);
    }
    caller::print(&format!(
        "{} will outlive its owner. `tend kill {}` stops it from anywhere.\n",
        job.id,
        plain(&job.global_id())
    ))
}
