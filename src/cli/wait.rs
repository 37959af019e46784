//! `tend wait`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::caller::{self, Caller};
use super::{exit_code, say};
use crate::job::{Job, JobKey};
use crate::keeper::control;
use crate::output::Limits;
use crate::render::{notice, task, words};
use crate::store::Store;

const EXAMPLES: &str = "Examples:
  tend wait bg001 && deploy
  tend wait --any bg001 bg002

Exit status: the job's, or that of the first one named that failed; 124 if --timeout passed.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Ids or names [default: all that run here or have an unread result, except services, leftovers and kept jobs]
    jobs: Vec<String>,
    /// Return when the first one ends
    #[arg(long)]
    any: bool,
    /// Give up after this long. The jobs go on.
    #[arg(long, value_name = "TIME", value_parser = super::run::positive_time)]
    timeout: Option<Duration>,
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, caller: &Caller) -> Result<ExitCode> {
    let store = caller::open_store()?;
    let mut jobs = args.jobs.iter().map(|job| store.find(job, &caller.scope)).collect::<Result<Vec<_>>>()?;
    if args.jobs.is_empty() {
        jobs = outstanding(&store, caller)?;
    }
    let deadline = args.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let keys: Vec<JobKey> = jobs.iter().map(|job| job.key).collect();
    let mut ended = Vec::new();
    let mut has_timed_out = false;
    for group in keys.chunks(if args.any { keys.len().max(1) } else { 1 }) {
        let job = store.wait_for(group, deadline, |job| job.result().is_some())?;
        has_timed_out |= job.is_none();
        ended.extend(job);
    }
    show(&ended, args, caller, &store)?;
    if has_timed_out {
        let left = jobs
            .iter()
            .filter(|job| !ended.iter().any(|done| done.key == job.key))
            .map(|job| job.id.0.as_str());
        say(&format!("still running: {}", left.collect::<Vec<_>>().join(" ")));
        return Ok(exit_code(124));
    }
    let mut statuses = ended.iter().filter_map(Job::result).map(|result| result.status());
    Ok(exit_code(statuses.find(|&status| status != 0).unwrap_or(0)))
}

/// A job that failed a moment before the wait began must count as one that fails during it.
fn outstanding(store: &Store, caller: &Caller) -> Result<Vec<Job>> {
    // This command may have become a job itself.
    let own_keeper = std::env::var(crate::tree::Marker::JOB).ok().and_then(|keeper| keeper.parse().ok());
    let mut jobs = store.running(caller.selection())?;
    jobs.retain(|job| job.result().is_none());
    jobs.extend(store.unread(&caller.scope)?);
    jobs.sort_by_key(|job| job.key);
    jobs.dedup_by_key(|job| job.key);
    jobs.retain(|job| {
        !job.leftover && !job.kept && !job.launch.is_service() && Some(job.keeper) != own_keeper
    });
    Ok(jobs)
}

fn show(ended: &[Job], args: &Args, caller: &Caller, store: &Store) -> Result<()> {
    // A model gets here all that the notice would have told it, within one reply.
    let share = |whole: usize| whole * 9 / 10 / ended.len().max(1);
    let limits = match caller.is_model {
        true => {
            Limits { lines: share(Limits::REPLY.lines).max(2), bytes: share(Limits::REPLY.bytes).max(200) }
        }
        false => Limits { lines: 10, ..Limits::REPLY },
    };
    let describe = |job: &Job| {
        let body = match job.result()? {
            _ if job.task.is_some() => task::outcome(job, limits.bytes),
            result => notice::result_body(job, result, &control::read_output(job, limits), limits),
        };
        Some(format!("{} {} {}\n{body}\n", job.id, words::state(job), words::label(job, 100)))
    };
    if args.json && args.jobs.is_empty() && !args.any {
        // Whoever names no job cannot know how many there will be.
        caller::print_json(&caller::views(ended))?;
    } else if args.json {
        caller::print_jobs(ended)?;
    } else {
        caller::print(&ended.iter().filter_map(describe).collect::<Vec<_>>().join("\n"))?;
    }
    ended.iter().for_each(|job| caller.has_read(store, job));
    Ok(())
}
