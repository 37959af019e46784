//! Between a plugin and its supervisor: one JSON object a line, both ways.
//!
//! A plugin starts `tend __supervisor` and sends `hello`, then `open` for each session. Each
//! request carries an `id` and gets exactly one `reply`, whose `ok` has the type that the
//! request's comment names. Other clients reach a running supervisor through its socket
//! (`tend __attach` relays to it), and may ask for anything that starts no program.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::{JobKeys, TaskKeys};
use crate::job::{Host, Job, JobId, JobKey, Outcome, Timestamp, TokenUsage};
use crate::output::Excerpt;
use crate::policy::Mode;

pub type RequestId = u64;
pub type Variables = BTreeMap<String, String>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub id: RequestId,
    #[serde(flatten)]
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Request {
    /// First on every connection that wants events. Replies `Notes`.
    Hello(Hello),
    /// Starts or resumes a session, and may be repeated. Replies `Opened`.
    Open(Open),
    /// Stops the session's jobs, unless a setting exempts the reason. Replies `Notes` once they are gone.
    Close { session: String, reason: CloseReason },
    /// Runs a command. `progress` events come first. Replies `RunResult`.
    Run(Box<Run>),
    /// Interrupts a `run`, `task`, `hold` or `ask` that has not replied yet, which then does. Replies null.
    Cancel { request: RequestId },
    /// Moves the session's foreground commands and tasks to the background. Replies how many.
    Background { session: String },
    /// Replies the session's waiting notices as one `Delivery`, or null. They stay in the inbox, and
    /// come again, until confirmed. `seen` confirms first. With `only_waking`, for an idle agent,
    /// quiet notices come only beside one that wakes.
    Take { session: String, seen: Vec<i64>, only_waking: bool },
    /// The host has stored these notices in the conversation. Replies null.
    Confirm { notices: Vec<i64> },
    /// For a headless run or a task's session whose turn has ended. Replies true when a notice that
    /// wakes is waiting, and false when nothing is left to wait for or the time limit has passed.
    Hold { session: String },
    /// The conversation was compacted: queues a quiet reminder of what still runs. Replies null.
    Compacted { session: String },
    /// Routes and starts a subagent. Replies `TaskResult`: in the foreground, when it ends or is moved.
    Task(Box<TaskCall>),
    /// A task inside the host has its child session. Replies null.
    TaskStarted { task_id: JobId, child_session: String },
    /// A line for the log of a task inside the host. Replies null.
    TaskProgress { task_id: JobId, message: String },
    /// A task inside the host has ended, also after `stop_task`. Replies null.
    TaskEnded(TaskEnded),
    /// Replies why `tool` is blocked in this child session, or null.
    CheckTool { session: String, tool: String },
    /// Puts a question to the user. Replies the choice, or null if there is nobody to ask.
    Ask(Question),
    /// Answers a `question` event; null if it was dismissed or timed out. Replies null.
    Answer { question: u64, choice: Option<String> },

    /// From the store: this job's record has changed.
    #[cfg_attr(test, ts(skip))]
    Changed { key: JobKey },
    /// From a keeper that cannot use the store.
    #[cfg_attr(test, ts(skip))]
    Unstored { job: Box<Job>, output: Excerpt },
    /// From the keeper of a shell wrapper's command; the connection is a keeper's from here on.
    #[cfg_attr(test, ts(skip))]
    Foreground { session: String },
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Hello {
    pub version: String,
    pub host: Host,
    /// This client can put `question` events to a person.
    pub interactive: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Notes {
    /// For the user: warnings, or what a cleanup stopped, spared and could not stop.
    pub notes: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Open {
    pub session: String,
    pub file: Option<String>,
    /// The project's folder, if the host trusts it. Its settings are read only then.
    pub project: Option<String>,
    /// The host's `PI_LANE_*` and `PBB_*` variables as they are now.
    pub identity: Option<Variables>,
    /// The host's tools, to check `blocked_tools_in_bg` against.
    pub tools: Option<Vec<String>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Opened {
    /// For every `tend` that the plugin or a shell wrapper starts in this session. `run` adds them itself.
    pub variables: Variables,
    /// Holds `tend` and `pbb`, for the PATH. `run` adds it itself.
    pub bin_folder: Option<String>,
    pub job_keys: JobKeys,
    pub task_keys: TaskKeys,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum CloseReason {
    Quit,
    New,
    Resume,
    Fork,
    Reload,
    Clear,
    Deleted,
}

/// Who runs a command. Only a model's own call moves to the background by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Each `progress` event replaces the last.
    Model,
    /// Codemode. The result has `raw`.
    Script,
    /// `!` and `!!`. Each `progress` event adds to the last, and `text` is only what is left to add.
    User,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Run {
    pub session: String,
    pub origin: Origin,
    pub call_id: Option<String>,
    pub command: String,
    pub prefix: Option<String>,
    pub shell: String,
    pub cwd: String,
    pub env: Variables,
    pub background: Option<bool>,
    /// Seconds.
    pub timeout: Option<f64>,
}

/// Present when the text is only the end of the output.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Truncation {
    pub by_lines: bool,
    pub partial_line: bool,
    pub total_lines: u64,
    pub total_bytes: u64,
    pub shown_lines: u64,
    pub shown_bytes: u64,
    pub log_path: Option<String>,
    pub log_error: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RunResult {
    /// What the model reads.
    pub text: String,
    pub is_error: bool,
    /// The cleaned output alone.
    pub output: String,
    pub truncation: Option<Truncation>,
    /// The output as it was written, up to 1 MiB; past that, its start and its end.
    pub raw: Option<String>,
    pub raw_truncated: bool,
    /// Null while the command goes on in the background.
    pub outcome: Option<Outcome>,
    pub exit_code: Option<i32>,
    pub duration_ms: u64,
    /// The job that it became, or that holds what it left running.
    pub job_id: Option<JobId>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Delivery {
    /// Ascending, and never reused on this machine.
    pub notices: Vec<i64>,
    /// What the model reads.
    pub text: String,
    pub wake: bool,
    /// What people see: one for each notice.
    pub cards: Vec<Card>,
}

/// The field names are those of pi-background-bash's `details`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Card {
    /// Such as `↳ bg001 done.`
    pub heading: String,
    pub is_error: bool,
    pub is_task: bool,
    pub job_id: Option<JobId>,
    /// Safe to draw.
    pub command: String,
    pub outcome: Option<Outcome>,
    pub exit_code: Option<i32>,
    pub tool_call_id: Option<String>,
    pub started_at: Option<String>,
    pub duration_ms: u64,
    pub body: String,
    pub cwd: String,
    pub session_id: String,
    pub session_key: String,
    pub instance_id: String,
    pub global_job_id: String,
    pub pbb_cursor: u64,
}

/// One line of a widget or sidebar. Its texts are safe to draw.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Row {
    pub id: JobId,
    pub is_task: bool,
    /// `$ command`, or a task's `agent: description`.
    pub label: String,
    pub agent: Option<String>,
    pub status: String,
    pub running: bool,
    pub background: bool,
    pub started_at: Timestamp,
    /// Null while it runs.
    pub duration_ms: Option<u64>,
    pub child_session: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct TaskCall {
    pub session: String,
    pub call_id: Option<String>,
    pub agent: String,
    pub prompt: String,
    pub description: Option<String>,
    pub cwd: String,
    /// What the call asked for, which counts only where no rule applies.
    pub asked: Option<Mode>,
    /// A `task_bg` call: not routed, and answered with `{task_id, status}`.
    pub always_background: bool,
    /// A follow-up for this task, running or finished: its id or its child session's.
    pub follow_up: Option<String>,
    /// Run it in a git worktree of its own.
    pub isolate: Option<bool>,
    pub runner: RunnerCall,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RunnerCall {
    /// The plugin runs it on `start_task`, and reports with `task_started` and `task_ended`.
    Plugin,
    /// The host runs and reports it. The reply comes once it has a slot; `task_ended` frees that.
    Native,
    /// A headless host under a keeper.
    Child(Box<ChildHost>),
}

/// A headless host to drive as a subagent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct ChildHost {
    pub host: Host,
    /// The program and its first arguments, if not the host's usual name on the PATH.
    pub program: Option<Vec<String>>,
    /// The whole environment, if not the caller's.
    pub env: Option<Variables>,
    /// The parent's model and thinking level, for an agent that names none.
    pub model: Option<String>,
    pub thinking: Option<String>,
    /// The parent's active tools, which a child of the same host inherits at most. Without them
    /// the child is read-only, unless the user's settings grant its agent more.
    pub parent_tools: Option<Vec<String>>,
    /// The parent trusts the project, so the project's agent definitions may be used.
    pub trusted: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct TaskResult {
    /// What the model reads.
    pub text: String,
    pub is_error: bool,
    pub task_id: JobId,
    pub status: String,
    pub background: bool,
    pub child_session: Option<String>,
    pub usage: Option<TokenUsage>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct TaskEnded {
    /// The task's id, or its child session's.
    pub task_id: JobId,
    pub answer: Option<String>,
    pub error: Option<String>,
    /// Someone stopped it in the host itself.
    pub aborted: Option<bool>,
    pub usage: Option<TokenUsage>,
    pub denied: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Question {
    pub session: String,
    pub title: String,
    /// With none, the answer is free text.
    pub options: Vec<String>,
    /// The supervisor keeps the time and sends `question_closed`; this is for a countdown.
    pub timeout_ms: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Reply {
        id: RequestId,
        #[cfg_attr(test, ts(type = "unknown"))]
        ok: serde_json::Value,
        error: Option<String>,
    },
    /// At most every 100 ms, and left out while the client is not reading.
    Progress {
        request: RequestId,
        text: String,
        truncation: Option<Truncation>,
    },
    /// A notice that wakes is waiting: `take` it now if the agent is idle, else at its next step.
    Wake {
        session: String,
    },
    /// The session's running jobs, then its latest finished ones. `more` running ones are left
    /// out. `blocking` counts foreground work that `background` would move.
    Rows {
        session: String,
        rows: Vec<Row>,
        more: usize,
        blocking: usize,
    },
    /// For the user, once: something is degraded or was cut short.
    Warning {
        text: String,
    },
    /// For people only: a background job or task has ended.
    Toast {
        session: String,
        text: String,
        is_error: bool,
    },
    Question {
        id: u64,
        question: Question,
    },
    QuestionClosed {
        id: u64,
    },
    /// Run this task now, in `child_session` if it resumes one. With `isolate`, first run
    /// `tend __worktree create ID`, which prints the folder, and `tend __worktree finish ID` last.
    StartTask {
        task_id: JobId,
        request: RequestId,
        session: String,
        agent: String,
        prompt: String,
        child_session: Option<String>,
        isolate: bool,
    },
    /// A follow-up for a task that is running inside the host.
    SendToTask {
        task_id: JobId,
        child_session: Option<String>,
        prompt: String,
    },
    /// Abort the task's child session, then send `task_ended`.
    StopTask {
        task_id: JobId,
        child_session: Option<String>,
    },
}
