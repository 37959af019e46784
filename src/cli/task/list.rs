//! `tend task list`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use strum::VariantNames;

use crate::cli::caller::{self, Caller};
use crate::config::parse_time;
use crate::job::{Job, TaskStatus, Timestamp};
use crate::os::Liveness;
use crate::render;
use crate::store::Selection;

const FINISHED_SHOWN: usize = 50;
const FINISHED_IN_JSON: usize = 1000;

#[derive(Default, clap::Args)]
pub struct Args {
    /// running, completed, killed, killed_on_disconnect, error, cancelled, passthrough or rejected_limit
    #[arg(long, value_parser = status)]
    status: Option<TaskStatus>,
    /// Part of the agent's name, in any case
    #[arg(long)]
    agent: Option<String>,
    /// An ISO 8601 time or date, or an age such as 30m, 1h or 7d
    #[arg(long, value_name = "TIME", value_parser = since)]
    since: Option<Timestamp>,
    /// Also the tasks of other hosts that are running now
    #[arg(short, long)]
    all: bool,
    /// How many finished tasks to show beside the running ones [default: 50, or 1000 as JSON]
    #[arg(short = 'n', long, value_name = "COUNT")]
    finished: Option<usize>,
}

fn status(text: &str) -> Result<TaskStatus> {
    text.parse().ok().with_context(|| format!("use one of {}", TaskStatus::VARIANTS.join(", ")))
}

fn since(text: &str) -> Result<Timestamp> {
    let local = || text.parse::<DateTime>().and_then(|time| TimeZone::system().to_timestamp(time));
    let age = || parse_time(text).ok().filter(|_| text.ends_with(char::is_alphabetic));
    match text.parse::<jiff::Timestamp>().or_else(|_| local()) {
        Ok(time) => Some(Timestamp(time.as_millisecond())),
        Err(_) => {
            age().map(|age| Timestamp(Timestamp::now().0.saturating_sub_unsigned(age.as_millis() as u64)))
        }
    }
    .context("use an ISO 8601 time such as 2026-04-01T00:00:00Z, or an age such as 60s, 30m, 1h or 7d")
}

pub fn run(args: &Args, json: bool, caller: &Caller) -> Result<ExitCode> {
    let store = caller::open_store()?;
    let (agent, since) = (args.agent.as_deref().map(str::to_lowercase), args.since.unwrap_or(Timestamp(0)));
    let is_wanted = |job: &Job| {
        job.task.as_ref().is_some_and(|task| {
            let is_ours = task.root == caller.scope.owner || job.scope.session == caller.scope.session;
            job.started_at >= since
                && args.status.is_none_or(|status| status == task.status(job.result()))
                && agent.as_ref().is_none_or(|agent| task.agent.to_lowercase().contains(agent))
                && (args.all
                    || is_ours
                    || !caller.scope.has_model()
                    || task.root.liveness() == Liveness::Gone)
        })
    };
    let mut jobs = store.running(Selection::All)?;
    jobs.retain(is_wanted);
    jobs.reverse();
    let most = jobs.len().saturating_add(args.finished.unwrap_or(if json {
        FINISHED_IN_JSON
    } else {
        FINISHED_SHOWN
    }));
    if !matches!(args.status, Some(TaskStatus::Running | TaskStatus::Passthrough)) {
        store.each_task(Selection::All, since, |job| {
            if is_wanted(&job) {
                jobs.retain(|listed| listed.key != job.key);
                jobs.push(job);
            }
            jobs.len() <= most
        })?;
    }
    let more = if jobs.len() > most && args.finished.is_none() {
        "Older tasks are left out; -n shows more.\n"
    } else {
        ""
    };
    jobs.truncate(most);
    match &jobs[..] {
        _ if json => caller::print_json(&caller::views(&jobs)),
        [] => caller::print("No tasks.\n"),
        _ => caller::print(&format!("{}{more}", render::task::table(&jobs, caller::width()))),
    }
}
