//! `tend task run`. Like `tend run`, it never moves to the background by itself.

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::cli::caller::{self, Caller};
use crate::cli::{exit_code, foreground, say};
use crate::job::limits::PROMPT_BYTES;
use crate::job::{Host, Job, Runner};
use crate::protocol::host::{ChildHost, RunnerCall, TaskCall};
use crate::protocol::keeper::Start;
use crate::render;
use crate::store::Store;
use crate::supervisor::tasks::{self, Routed};

#[derive(clap::Args)]
pub struct Args {
    /// The host to drive
    #[arg(long, value_parser = ["pi", "opencode", "claude", "codex"], required_unless_present = "resume")]
    host: Option<String>,
    /// The agent, whose name also picks its rights in subagents.grants
    #[arg(long, default_value = "general")]
    agent: String,
    /// The model, in the host's own notation
    #[arg(long)]
    model: Option<String>,
    /// Print the task's id and return
    #[arg(short, long)]
    background: bool,
    /// Send the prompt to this task, running or finished
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// Work in a git worktree of its own, and hand back a branch
    #[arg(long)]
    worktree: bool,
    /// The whole task [default: standard input]
    prompt: Option<String>,
}

fn read_prompt() -> Result<String> {
    ensure!(!std::io::stdin().is_terminal(), "give the prompt as an argument or on standard input");
    let mut prompt = Vec::new();
    std::io::stdin().take(PROMPT_BYTES as u64 + 1).read_to_end(&mut prompt)?;
    Ok(String::from_utf8_lossy(&prompt).into_owned())
}

pub fn run(args: Args, json: bool, caller: &Caller) -> Result<ExitCode> {
    caller.refuse_in_sandbox()?;
    let (config, store) = (caller::settings(), Store::open()?);
    let earlier = args.resume.as_deref().map(|id| super::find(id, caller)).transpose()?.map(|(_, job)| job);
    let host: Host =
        match (&args.host, earlier.as_ref().and_then(|job| job.task.as_ref()).map(|task| task.runner)) {
            (Some(host), _) => host.parse()?,
            (None, Some(Runner::Child(host))) => host,
            (None, _) => {
                anyhow::bail!("that task ran inside its host, and only that host's task tool can resume it")
            }
        };
    let child = ChildHost {
        host,
        program: None,
        env: None,
        model: args.model,
        thinking: None,
        parent_tools: None,
        trusted: None,
    };
    let call = TaskCall {
        session: caller.scope.session.clone(),
        call_id: None,
        agent: args.agent,
        prompt: args.prompt.map_or_else(read_prompt, Ok)?,
        description: None,
        cwd: std::env::current_dir().context("the working folder no longer exists")?.display().to_string(),
        asked: None,
        always_background: args.background,
        follow_up: args.resume,
        isolate: Some(args.worktree),
        runner: RunnerCall::Child(Box::new(child)),
    };
    if let Some(running) = tasks::earlier(&store, &caller.scope, &call)?.filter(Job::is_running) {
        tasks::send_follow_up(&running, &call.prompt)?;
        return if json {
            caller::print_jobs(&[running])
        } else {
            caller::print(&format!("{}\n", render::task::followed_up(&running)))
        };
    }
    let routed = Routed { background: args.background, rule: "tend task run".into() };
    let job = tasks::record(
        &store,
        caller.scope.clone(),
        &call,
        routed,
        tasks::enclosing(&store).as_ref(),
        &config,
    )?;
    let start = if args.background { Start::Background } else { Start::MoveAfter(None) };
    if let Some(spec) = tasks::keeper_spec(&store, &job, &call, start)? {
        // A keeper is a copy of this process, and must not inherit an open store.
        drop(store);
        if let Err(error) = foreground::wait_for_answer(spec, config) {
            tasks::fail(&Store::open()?, &job, &error)?;
        }
    }
    let store = Store::open()?;
    let job = store.current(job.key)?;
    if !args.background {
        caller.has_read(&store, &job);
    }
    show(&job, args.background, json)
}

fn show(job: &Job, background: bool, json: bool) -> Result<ExitCode> {
    let result = job.result().filter(|_| !background || job.pid.is_none());
    match result {
        _ if json => caller::print_jobs(std::slice::from_ref(job))?,
        None => caller::print(&format!("{}\n", job.id))?,
        Some(result) => {
            say(&format!("{} {}", job.id, render::notice::verdict(result)));
            caller::print(&format!("{}\n", render::task::outcome(job, usize::MAX).trim_end()))?
        }
    };
    Ok(exit_code(result.map_or(if background { 0 } else { foreground::MOVED }, |result| result.status())))
}
