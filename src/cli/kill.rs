//! `tend kill`.

use std::process::ExitCode;

use anyhow::{Context, Result};

use super::caller::{self, Caller};
use super::say;
use crate::job::Job;
use crate::keeper::control;
use crate::os::{self, Signal};
use crate::protocol::keeper::ToKeeper;
use crate::render::listing;
use crate::store::Store;

const EXAMPLES: &str = "Examples:
  tend kill bg001 web
  tend kill bg001 --signal KILL
  tend kill web --signal USR1

TERM, INT, HUP, QUIT and KILL stop the job: what is left after the grace period is killed, and
the command returns once all is gone. Any other signal is only passed on.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Ids or names
    #[arg(required = true)]
    jobs: Vec<String>,
    /// The signal that its processes get first [default: TERM]
    #[arg(short, long, value_name = "SIG", value_parser = signal)]
    signal: Option<Signal>,
    #[arg(long)]
    json: bool,
}

fn signal(text: &str) -> Result<Signal> {
    os::parse_signal(text).context("use a name such as TERM, INT, HUP, KILL or USR1, or a number")
}

pub fn run(args: &Args, caller: &Caller) -> Result<ExitCode> {
    let store = caller::open_store()?;
    let jobs = args.jobs.iter().map(|job| store.find(job, &caller.scope)).collect::<Result<Vec<_>>>()?;
    let ending = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::KILL];
    let Some(signal) = args.signal.filter(|signal| !ending.contains(signal)) else {
        return stop_all(&store, &jobs, args.signal, args.json, caller);
    };
    for job in &jobs {
        control::ask(job, &ToKeeper::Signal { signal: signal.as_raw() })?;
    }
    let sent = |job: &Job| format!("Sent {} to {}.\n", os::signal_name(signal.as_raw()), job.id);
    if args.json {
        caller::print_jobs(&jobs)
    } else {
        caller::print(&jobs.iter().map(sent).collect::<String>())
    }
}

pub fn stop_all(
    store: &Store,
    jobs: &[Job],
    signal: Option<Signal>,
    json: bool,
    caller: &Caller,
) -> Result<ExitCode> {
    // Their grace periods overlap, in batches that the usual limit on open files allows.
    const AT_ONCE: usize = 200;
    let (mut stopped, mut text, mut is_clean) = (Vec::new(), String::new(), true);
    let mut jobs: Vec<&Job> = jobs.iter().collect();
    // Asked twice, a keeper would skip the grace period.
    jobs.sort_by_key(|job| job.key);
    jobs.dedup_by_key(|job| job.key);
    for batch in jobs.chunks(AT_ONCE) {
        let asked: Vec<_> =
            batch.iter().map(|job| control::begin_stop(store, job, caller.actor(), signal)).collect();
        for (before, stopping) in batch.iter().zip(asked) {
            match stopping.and_then(|stopping| stopping.finish(store)) {
                Ok(after) => {
                    // A job that ended by itself has a result that this does not show.
                    if after.result().is_some_and(|result| result.by == caller.actor())
                        || after.early_result.is_some()
                    {
                        caller.has_read(store, &after);
                    }
                    is_clean &= after.unstoppable.is_empty();
                    text.push_str(&listing::stopped(before, &after));
                    stopped.push(after);
                }
                Err(error) => {
                    is_clean = false;
                    say(&format!("{error:#}"));
                }
            }
        }
    }
    if json { caller::print_jobs(&stopped) } else { caller::print(&text) }?;
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
