//! `tend task`, which is also `/task` in every host.

mod list;
mod run;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::caller::{self, Caller};
use super::{kill, status};
use crate::job::Job;
use crate::keeper::control;
use crate::output::Limits;
use crate::policy::Mode;
use crate::render;
use crate::store::{LookupError, Store};
use crate::supervisor::tasks;

const EXAMPLES: &str = "Examples:
  tend task list --status=running --since=1h
  tend task logs tsk_a1b2c3d4e5f6 --tail=50
  tend task run --host codex 'Review src/store for races'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[arg(long, global = true)]
    no_color: bool,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List running and past tasks
    List(list::Args),
    /// Show a task, the rule that routed it, and its result
    Show { id: String },
    /// Print a task's events as JSON lines
    Logs {
        id: String,
        /// Only the last N; 0 means all
        #[arg(long, value_name = "N", default_value_t = 0)]
        tail: usize,
    },
    /// Stop a task and all that it started
    Kill { id: String },
    /// Move a running task to the background, without restarting it
    MoveBg { id: String },
    /// Force where this session's tasks run, or go back to the rules
    Policy {
        #[arg(value_parser = ["bg", "fg", "default", "background", "foreground"], ignore_case = true)]
        mode: Option<String>,
    },
    /// Run a headless host as a subagent
    Run(run::Args),
    #[command(external_subcommand)]
    Unknown(Vec<String>),
}

pub fn run(args: Args, caller: &Caller) -> Result<ExitCode> {
    if args.no_color {
        anstream::ColorChoice::Never.write_global();
    }
    match args.verb.unwrap_or_else(|| Verb::List(list::Args::default())) {
        Verb::List(filter) => list::run(&filter, args.json, caller),
        Verb::Show { id } => find(&id, caller).and_then(|_| status::show(&id, args.json, caller)),
        Verb::Logs { id, tail } => logs(&find(&id, caller)?.1, tail),
        Verb::Kill { id } => {
            find(&id, caller).and_then(|(store, job)| kill::stop_all(&store, &[job], None, args.json, caller))
        }
        Verb::MoveBg { id } => find(&id, caller).and_then(|(store, job)| move_bg(&store, &job, args.json)),
        Verb::Policy { mode } => policy(mode.as_deref(), args.json, caller),
        Verb::Run(call) => run::run(call, args.json, caller),
        Verb::Unknown(words) => {
            let help = <Args as clap::Args>::augment_args(clap::Command::new("tend task")).render_help();
            bail!("there is no task command {:?}\n\n{help}", words.first().map_or("", String::as_str))
        }
    }
}

fn find(id: &str, caller: &Caller) -> Result<(Store, Job)> {
    let (store, job) = caller.find(id).map_err(|error| match error.downcast() {
        Ok(LookupError::Unknown(id)) => LookupError::UnknownTask(id).into(),
        Ok(other) => other.into(),
        Err(other) => other,
    })?;
    ensure!(
        job.task.is_some(),
        "{id} is a command, not a task; use `tend status`, `tend tail` or `tend kill`"
    );
    Ok((store, job))
}

fn logs(job: &Job, tail: usize) -> Result<ExitCode> {
    // One that has not begun has no log, and its record still has events.
    let log = control::read_output(job, Limits { lines: usize::MAX, bytes: 16 << 20 }).unwrap_or_default();
    let events = render::task::events(job, &log.text);
    let skipped = if tail == 0 { 0 } else { events.len().saturating_sub(tail) };
    caller::print(&events[skipped..].iter().map(|event| format!("{event}\n")).collect::<String>())
}

fn move_bg(store: &Store, job: &Job, json: bool) -> Result<ExitCode> {
    let moved = tasks::move_to_background(store, job, &caller::settings())?;
    let change = match &job.task {
        _ if json => return caller::print_jobs(&[moved]),
        _ if !moved.is_running() => "has already ended",
        Some(task) if task.background => "is already in the background",
        _ => "was moved to the background",
    };
    caller::print(&format!("{} {change}.\n", job.id))
}

fn policy(mode: Option<&str>, json: bool, caller: &Caller) -> Result<ExitCode> {
    let store = Store::open()?;
    if let Some(mode) = mode {
        store.force_mode(&caller.scope.session, mode.parse::<Mode>().ok())?;
    }
    match store.forced_mode(&caller.scope.session)? {
        forced if json => caller::print_json(&json!({"session": caller.scope.session, "override": forced})),
        Some(mode) => caller::print(&format!("This session's tasks run in the {mode}.\n")),
        None => caller::print("This session's tasks follow the policy in the settings.\n"),
    }
}
