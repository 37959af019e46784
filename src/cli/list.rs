//! `tend list`.

use std::process::ExitCode;

use anyhow::Result;

use super::caller::{self, Caller};
use super::say;
use crate::keeper::control;
use crate::render::{listing, words};
use crate::store::Selection;
use crate::{config, guard};

const FINISHED_SHOWN: usize = 20;
const FINISHED_IN_JSON: usize = 1000;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tend list\n  tend list --all --json")]
pub struct Args {
    /// Every host's and shell's jobs, kept ones included
    #[arg(short, long)]
    all: bool,
    /// How many finished jobs to show beside the running ones [default: 20, or 1000 as JSON]
    #[arg(short = 'n', long, value_name = "COUNT")]
    finished: Option<usize>,
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, caller: &Caller) -> Result<ExitCode> {
    guard::recover(&config::load(None).config.guard).iter().for_each(|line| say(line));
    let store = caller::open_store()?;
    let most = args.finished.unwrap_or(if args.json { FINISHED_IN_JSON } else { FINISHED_SHOWN });
    let mut jobs =
        store.list(if args.all { Selection::All } else { caller.selection() }, most.saturating_add(1))?;
    let finished: Vec<usize> = (0..jobs.len()).filter(|&index| !jobs[index].is_running()).collect();
    let has_more = finished.len() > most;
    if has_more {
        jobs.remove(finished[0]);
    }
    if args.json {
        return caller::print_json(&caller::views(&jobs));
    }
    let vitals = control::vitals(&jobs);
    let mut text = match &jobs[..] {
        [] if args.all || caller.is_model => "No jobs.\n".to_owned(),
        [] => match store.count_running()? {
            0 => "No jobs.\n".to_owned(),
            others => format!(
                "No jobs here; `tend list --all` shows {} elsewhere.\n",
                words::count(others as usize, "job")
            ),
        },
        _ if caller.is_model => {
            jobs.iter().zip(&vitals).map(|(job, it)| listing::compact(job, it, &caller.scope)).collect()
        }
        _ => listing::table(&jobs, &vitals, &caller.scope, caller::width()),
    };
    if has_more && args.finished.is_none() {
        text.push_str("Older jobs are left out; -n shows more.\n");
    }
    caller::print(&text)
}
