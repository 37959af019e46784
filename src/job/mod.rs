//! What a job is, and the pure rules of its life. Nothing here does input or output.

mod ending;
mod launch;
pub mod life;
pub mod limits;
mod os_text;
mod scope;
mod task;
mod time;

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use ending::{EndedBy, Ending, Exit, Outcome};
pub use launch::{Input, Launch, Program};
pub use os_text::{OsText, optional_path};
pub use scope::{Host, Scope};
pub use task::{Runner, Slot, Task, TaskStatus, TokenUsage, Worktree};
pub use time::Timestamp;

use crate::os::Identity;

/// `bg001` for a command, `tsk_` and 12 letters or digits for a task. Unique in its session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct JobId(pub String);

impl JobId {
    pub fn command(number: i64) -> Self {
        Self(format!("bg{number:03}"))
    }

    pub fn new_task() -> Self {
        let letters: String = std::iter::repeat_with(fastrand::alphanumeric).take(12).collect();
        Self(format!("tsk_{letters}"))
    }

    /// Whether `text` has the shape of an id, so that it cannot serve as a name.
    pub fn looks_like(text: &str) -> bool {
        let numbered = |digits: &str| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit());
        text.starts_with("tsk_") || text.strip_prefix("bg").is_some_and(numbered)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A job's row in the store. Unique on the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey(pub i64);

/// How the model hears that a job has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// A caller is waiting for the result, or the host reports it itself.
    #[default]
    Never,
    /// At the model's next turn, or a shell's next `tend wait`.
    Quietly,
    /// At once, starting a turn if need be.
    Wake,
}

impl Report {
    /// For work in the background.
    pub fn usual(scope: &Scope) -> Self {
        if scope.has_model() { Self::Wake } else { Self::Quietly }
    }
}

/// The record of one command or task. Fields are only ever added, each with a default: a kept
/// keeper can outlive an upgrade.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub key: JobKey,
    pub id: JobId,
    pub scope: Scope,
    pub launch: Launch,
    pub started_at: Timestamp,
    /// The host's id of the tool call that started it.
    pub call_id: Option<String>,
    /// The process whose death, without a last record, makes the job lost: its keeper, or for a
    /// task that runs inside a host, that host.
    pub keeper: Identity,
    /// The command's first process, which leads its process group.
    pub pid: Option<i32>,
    #[serde(with = "optional_path")]
    pub log_path: Option<PathBuf>,
    pub report: Report,
    /// It is what a finished foreground command left running.
    pub leftover: bool,
    /// It has no owner: kept on purpose, or holding spared processes.
    pub kept: bool,
    pub stopping: bool,
    /// How the command itself ended, when processes of the job outlived it.
    pub early_result: Option<Ending>,
    /// How the last of its processes ended.
    pub ending: Option<Ending>,
    /// Processes that cleanup left alone, and ones that it could not stop.
    pub spared: Vec<String>,
    pub unstoppable: Vec<String>,
    pub output_bytes: u64,
    pub output_lines: u64,
    /// Why the log is missing or incomplete.
    pub log_problem: Option<String>,
    /// Worth knowing beside its result, such as the job that holds the port it wanted.
    pub hint: Option<String>,
    /// Where `tend tail --new` carries on, in bytes of output.
    pub read_offset: u64,
    pub task: Option<Task>,
}

impl Job {
    /// A running job that the store has yet to give a key and an id.
    pub fn new(scope: Scope, launch: Launch, keeper: Identity) -> Self {
        Self {
            key: JobKey::default(),
            id: JobId::default(),
            scope,
            kept: launch.keep,
            launch,
            started_at: Timestamp::now(),
            call_id: None,
            keeper,
            pid: None,
            log_path: None,
            report: Report::Never,
            leftover: false,
            stopping: false,
            early_result: None,
            ending: None,
            spared: Vec::new(),
            unstoppable: Vec::new(),
            output_bytes: 0,
            output_lines: 0,
            log_problem: None,
            hint: None,
            read_offset: 0,
            task: None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.ending.is_none()
    }

    /// What a caller waits for: the command's own end, even if processes linger.
    pub fn result(&self) -> Option<&Ending> {
        self.early_result.as_ref().or(self.ending.as_ref())
    }

    /// Whether a keeper runs it. Otherwise it is a task inside a host.
    pub fn has_keeper(&self) -> bool {
        self.task.as_ref().is_none_or(|task| matches!(task.runner, Runner::Child(_)))
    }

    /// Whether the model is still owed a result that a headless host should stay open for.
    pub fn is_awaited(&self) -> bool {
        self.report == Report::Wake && self.result().is_none() && !self.kept && !self.launch.is_service()
    }

    /// The id that names it from any session.
    pub fn global_id(&self) -> String {
        format!("{}:{}", self.scope.instance, self.id)
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.ending.as_ref().map_or_else(|| self.started_at.elapsed_ms(), |ending| ending.duration_ms)
    }
}
