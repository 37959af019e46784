//! A job as `--json` prints it. Fields are added, never changed.

use serde::Serialize;

use crate::job::{Exit, Host, Job, Outcome, Slot, Task, TaskStatus, TokenUsage};
use crate::os::{self, Usage};

/// What a running job's processes listen on and use now.
#[derive(Clone, Debug, Default)]
pub struct Vitals {
    pub ports: Vec<u16>,
    pub usage: Option<Usage>,
}

#[derive(Debug, Serialize)]
pub struct JobView {
    pub id: String,
    pub name: Option<String>,
    pub command: String,
    pub running: bool,
    pub state: String,
    pub outcome: Option<Outcome>,
    pub exit_code: Option<i32>,
    /// The signal that ended its first process.
    pub signal: Option<String>,
    pub ended_by: Option<&'static str>,
    pub reason: Option<String>,
    pub ports: Vec<u16>,
    pub memory_bytes: Option<u64>,
    pub cpu_ms: Option<u64>,
    pub log_path: Option<String>,
    pub log_problem: Option<String>,
    pub cwd: String,
    pub pid: Option<i32>,
    pub started_at: String,
    pub ended_at: Option<String>,
    pub duration_ms: u64,
    pub kept: bool,
    /// Its command has ended, and processes that it started have not.
    pub leftover: bool,
    pub spared: Vec<String>,
    pub unstoppable: Vec<String>,
    pub host: Host,
    pub instance: String,
    pub session: String,
    pub global_id: String,
    #[serde(flatten)]
    pub task: Option<TaskView>,
}

/// The names are those of bg-subagents' records, where it has one.
#[derive(Debug, Serialize)]
pub struct TaskView {
    pub task_id: String,
    pub status: TaskStatus,
    pub subagent_type: String,
    pub prompt: String,
    pub mode: &'static str,
    pub rule: String,
    pub queued: bool,
    pub depth: u32,
    pub child_session: Option<String>,
    pub result: Option<String>,
    pub error: Option<TaskError>,
    pub usage: Option<TokenUsage>,
    pub denied: Vec<String>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    pub changes: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct TaskError {
    pub code: &'static str,
    pub message: String,
}

impl JobView {
    pub fn new(job: &Job, vitals: &Vitals) -> Self {
        let ending = job.ending.as_ref();
        Self {
            id: job.id.0.clone(),
            name: job.launch.name.clone(),
            command: job.launch.command().into_owned(),
            running: job.is_running(),
            state: super::words::state(job),
            outcome: ending.map(|ending| ending.outcome()),
            exit_code: ending.or(job.result()).and_then(|ending| ending.exit_code()),
            signal: ending.and_then(|ending| match ending.exit? {
                Exit::Signal(signal) => Some(os::signal_name(signal)),
                Exit::Code(_) => None,
            }),
            ended_by: ending.map(|ending| ending.by.into()),
            reason: ending.and_then(super::words::cause),
            ports: vitals.ports.clone(),
            memory_bytes: vitals.usage.as_ref().map(|usage| usage.memory_bytes),
            cpu_ms: vitals.usage.as_ref().map(|usage| usage.cpu_ms),
            log_path: job.log_path.as_ref().map(|path| path.display().to_string()),
            log_problem: job.log_problem.clone(),
            cwd: job.launch.cwd.lossy().into_owned(),
            pid: job.pid,
            started_at: job.started_at.to_string(),
            ended_at: ending.map(|ending| ending.at.to_string()),
            duration_ms: job.elapsed_ms(),
            kept: job.kept,
            leftover: job.leftover || job.early_result.is_some(),
            spared: job.spared.clone(),
            unstoppable: job.unstoppable.clone(),
            host: job.scope.host,
            instance: job.scope.instance.clone(),
            session: job.scope.session.clone(),
            global_id: job.global_id(),
            task: job.task.as_ref().map(|task| TaskView::new(job, task)),
        }
    }
}

impl TaskView {
    pub fn new(job: &Job, task: &Task) -> Self {
        let code = job.result().map_or("failure", |ending| ending.by.into());
        Self {
            task_id: job.id.0.clone(),
            status: task.status(job.result()),
            subagent_type: task.agent.clone(),
            prompt: task.prompt.clone(),
            mode: super::task::mode(task),
            rule: task.rule.clone(),
            queued: task.slot == Slot::Queued && job.is_running(),
            depth: task.depth,
            child_session: task.child_session.clone(),
            result: task.answer.clone(),
            error: super::task::failure(job).map(|message| TaskError { code, message }),
            usage: task.usage.clone(),
            denied: task.denied.clone(),
            branch: task.worktree.as_ref().map(|worktree| worktree.branch.clone()),
            worktree: task.worktree.as_ref().map(|worktree| worktree.path.lossy().into_owned()),
            changes: task.worktree.as_ref().and_then(|worktree| worktree.summary.clone()),
        }
    }
}
