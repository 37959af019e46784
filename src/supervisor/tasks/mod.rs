//! Making a task from a call. The supervisor, `tend task run` and the MCP server all do it here.

mod hosted;
mod routing;

use anyhow::{Context, Result, bail, ensure};

use crate::agents;
use crate::config::Config;
use crate::job::limits::PROMPT_BYTES;
use crate::job::{EndedBy, Job, JobKey, Launch, Program, Report, Runner, Scope, Slot, Task};
use crate::keeper::control;
use crate::os::Identity;
use crate::protocol::host::{RunnerCall, TaskCall};
use crate::protocol::keeper::{Spec, Start, ToKeeper};
use crate::render::words;
use crate::store::{LookupError, Store};

/// Where a task runs, and the rule that said so.
pub struct Routed {
    pub background: bool,
    pub rule: String,
}

/// The task that this process works for, if it is below a child host.
pub fn enclosing(store: &Store) -> Option<Job> {
    let key = JobKey(std::env::var("TEND_TASK").ok()?.parse().ok()?);
    store.job(key).ok().filter(|job| job.task.is_some() && job.is_running())
}

/// The earlier task that a call follows up, if it names one.
pub fn earlier(store: &Store, scope: &Scope, call: &TaskCall) -> Result<Option<Job>> {
    let Some(reference) = call.follow_up.as_deref().filter(|reference| !reference.is_empty()) else {
        return Ok(None);
    };
    let found = match store.find(reference, scope) {
        Err(error) if error.is::<LookupError>() => store.task_of_child(&scope.session, reference)?,
        found => Some(found?),
    };
    // Another conversation's child has that conversation's rights.
    let is_ours =
        |job: &Job| job.task.is_some() && (job.scope.session == scope.session || !scope.has_model());
    let found = found.filter(is_ours);
    found
        .with_context(|| {
            format!("there is no task {reference:?} in this session; `tend task list` shows them")
        })
        .map(Some)
}

/// Hands a follow-up to a child host that is still running.
pub fn send_follow_up(job: &Job, prompt: &str) -> Result<()> {
    control::ask(job, &ToKeeper::Send { text: agents::follow_up_line(prompt), close: false }).map(drop)
}

/// Records the task: with a slot, queued, or already ended by a limit. A finished task that the
/// call follows up is resumed. `parent` is the task that made the call.
pub fn record(
    store: &Store,
    scope: Scope,
    call: &TaskCall,
    routed: Routed,
    parent: Option<&Job>,
    config: &Config,
) -> Result<Job> {
    let size = call.prompt.len();
    ensure!(size <= PROMPT_BYTES, "the prompt has {size} bytes, above the limit of {PROMPT_BYTES}");
    ensure!(!call.prompt.trim().is_empty(), "the prompt is empty");
    let earlier = earlier(store, &scope, call)?;
    let resumed = earlier.as_ref().and_then(|job| job.task.clone());
    // A host finds a conversation by its folder, and the conversation keeps its agent's rights.
    let cwd = earlier.map_or_else(|| call.cwd.as_str().into(), |job| job.launch.cwd);
    let agent = resumed.as_ref().map_or(&call.agent, |earlier| &earlier.agent).clone();
    let (runner, keeper) = match &call.runner {
        RunnerCall::Plugin => (Runner::Plugin, scope.owner),
        RunnerCall::Native => (Runner::Native, scope.owner),
        RunnerCall::Child(child) => {
            agents::check(&agent, child, cwd.path())?;
            // Until its keeper takes over, it is lost if we are.
            (Runner::Child(child.host), Identity::current()?)
        }
    };
    match &resumed {
        Some(earlier) if earlier.runner != runner => {
            bail!("that task ran in another host, which alone can resume it")
        }
        Some(earlier) if earlier.child_session.is_none() => {
            bail!("that task never began a conversation; start a new one")
        }
        _ => {}
    }
    let above = parent.and_then(|parent| parent.task.as_ref());
    let task = Task {
        agent,
        prompt: call.prompt.clone(),
        runner,
        background: routed.background,
        rule: routed.rule,
        moved_at: None,
        root: above.map_or(scope.owner, |above| above.root),
        root_session: above.map_or(&scope.session, |above| &above.root_session).clone(),
        parent: parent.map(|parent| parent.key),
        depth: above.map_or(1, |above| above.depth + 1),
        slot: Slot::Queued,
        max_running: config.subagents.max_running,
        stop_requested: None,
        isolate: call.isolate == Some(true)
            || config.subagents.uses_worktree(&call.agent)
            || resumed.as_ref().is_some_and(|earlier| earlier.isolate),
        child_session: resumed.as_ref().and_then(|earlier| earlier.child_session.clone()),
        worktree: resumed.and_then(|earlier| earlier.worktree),
        answer: None,
        error: None,
        usage: None,
        denied: Vec::new(),
    };
    let title = call.description.as_deref().filter(|title| !title.trim().is_empty()).unwrap_or(&call.prompt);
    let launch = Launch {
        title: Some(words::line(title, 200)),
        timeout_ms: config.subagents.security.timeout_per_task_ms,
        ..Launch::new(Program::Argv(Vec::new()), cwd)
    };
    let is_reported = routed.background && runner != Runner::Native;
    let mut job = Job::new(scope, launch, keeper);
    (job.call_id, job.task) = (call.call_id.clone(), Some(task));
    job.report = if is_reported { Report::usual(&job.scope) } else { Report::Never };
    store.add_task(&mut job, config)?;
    Ok(job)
}

/// What to give a keeper, if the recorded task is a child host and can start. A failure ends the task.
pub fn keeper_spec(store: &Store, job: &Job, call: &TaskCall, start: Start) -> Result<Option<Spec>> {
    let (RunnerCall::Child(child), true) = (&call.runner, job.is_running()) else { return Ok(None) };
    match agents::spec(job, child, start) {
        Ok(spec) => {
            Ok(Some(Spec { launch: Launch { timeout_ms: job.launch.timeout_ms, ..spec.launch }, ..spec }))
        }
        Err(error) => fail(store, job, &error).map(|()| None),
    }
}

/// Ends a recorded task that could not be started, which frees its slot.
pub fn fail(store: &Store, job: &Job, error: &anyhow::Error) -> Result<()> {
    store.end(job.key, EndedBy::Failure, Some(format!("{error:#}"))).map(drop)
}

/// Moves one running task to the background without restarting it.
pub fn move_to_background(store: &Store, job: &Job, config: &Config) -> Result<Job> {
    let runner = job.task.as_ref().with_context(|| format!("{} is not a task", job.id))?.runner;
    ensure!(runner != Runner::Native, "{} is the host's own subagent; use the host's key to move it", job.id);
    let moved = store.move_task(job, config)?;
    // Only a keeper that `tend task run` waits on has a caller to let go.
    if let Ok(mut keeper) = control::connect(&moved) {
        keeper.connection.send(&ToKeeper::Background);
    }
    Ok(moved)
}

/// How many other tasks of its session still run.
pub fn still_running(store: &Store, job: &Job) -> usize {
    let tree = job.task.as_ref().and_then(|task| store.tree(task.root).ok()).unwrap_or_default();
    tree.iter().filter(|other| other.scope.session == job.scope.session && other.key != job.key).count()
}
