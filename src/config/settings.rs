//! Every setting and its default. The comments on fields become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::units::{optional_positive, optional_size, seconds, seconds_or_never, size, whole};
use crate::job::Host;
use crate::policy::{Mode, Rules};
use crate::tree::SpareList;

/// The settings of tend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub jobs: Jobs,
    pub guard: Guard,
    pub subagents: Subagents,
    pub mcp: Mcp,
}

/// Shell commands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Jobs {
    /// A model's command moves to the background after this long. 0 or less means never.
    #[serde(deserialize_with = "seconds_or_never")]
    #[schemars(extend("type" = ["number", "string"]))]
    pub background_after_seconds: f64,
    /// Run commands in a login shell.
    pub login_shell: bool,
    /// Past this size a job's log keeps its start and its end.
    #[serde(deserialize_with = "size")]
    #[schemars(extend("type" = ["integer", "string"]))]
    pub log_cap_bytes: u64,
    /// The most background jobs that one host may have running.
    #[serde(deserialize_with = "whole::<_, _, 1>")]
    pub max_running: u32,
    /// A job whose processes together use more memory than this is ended.
    #[serde(deserialize_with = "optional_size")]
    #[schemars(extend("type" = ["integer", "string", "null"]))]
    pub memory_limit: Option<u64>,
    /// How long to wait for a job's port or ready line.
    #[serde(deserialize_with = "seconds")]
    #[schemars(extend("type" = ["number", "string"]))]
    pub ready_timeout_seconds: f64,
    /// How long a headless host is held open for its jobs and tasks.
    #[serde(deserialize_with = "seconds")]
    #[schemars(extend("type" = ["number", "string"]))]
    pub headless_wait_seconds: f64,
    /// Stop the session's jobs when Pi reloads.
    pub stop_on_reload: bool,
    /// Stop the session's jobs on Claude Code's /clear.
    pub stop_on_clear: bool,
    /// Finished commands and their logs are removed after this many days.
    #[serde(deserialize_with = "whole::<_, _, 0>")]
    pub retention_days: u32,
    /// The oldest finished commands are removed while all logs together are larger than this.
    #[serde(deserialize_with = "size")]
    #[schemars(extend("type" = ["integer", "string"]))]
    pub retention_bytes: u64,
    pub keys: JobKeys,
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            background_after_seconds: 30.0,
            login_shell: false,
            log_cap_bytes: 1 << 30,
            max_running: 2000,
            memory_limit: None,
            ready_timeout_seconds: 60.0,
            headless_wait_seconds: 600.0,
            stop_on_reload: true,
            stop_on_clear: false,
            retention_days: 14,
            retention_bytes: 4 << 30,
            keys: JobKeys::default(),
        }
    }
}

impl Jobs {
    pub fn background_after(&self) -> Option<Duration> {
        (self.background_after_seconds > 0.0).then(|| Duration::from_secs_f64(self.background_after_seconds))
    }

    pub fn ready_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.ready_timeout_seconds)
    }

    pub fn headless_wait(&self) -> Duration {
        Duration::from_secs_f64(self.headless_wait_seconds)
    }

    pub fn retention(&self) -> Duration {
        days(self.retention_days)
    }
}

/// Keys in Pi, in its own notation. An empty string binds nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, deny_unknown_fields)]
pub struct JobKeys {
    /// Moves the running commands to the background.
    pub background: String,
}

impl Default for JobKeys {
    fn default() -> Self {
        Self { background: "ctrl+alt+b".into() }
    }
}

/// Cleanup, and tend's own log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Guard {
    /// When false, the launcher starts the host unguarded.
    pub enabled: bool,
    /// The longest wait between SIGTERM and SIGKILL.
    #[serde(deserialize_with = "whole::<_, _, 0>")]
    pub term_grace_ms: u64,
    /// The longest wait after SIGKILL before a process is reported as unstoppable.
    #[serde(deserialize_with = "whole::<_, _, 0>")]
    pub kill_verify_ms: u64,
    /// What cleanup leaves running and reports. An empty list spares nothing.
    pub spare: SpareList,
    /// At the next start, end what a killed guard left behind.
    pub stale_recovery: bool,
    /// How often descendants are sampled on macOS.
    #[serde(deserialize_with = "whole::<_, _, 1>")]
    pub registry_interval_ms: u64,
    /// Whether to add a cgroup as a second net on Linux.
    pub backend: Backend,
    /// Refuse to start the host without a cgroup.
    pub require_cgroup: bool,
    /// The start of the name of that cgroup or systemd scope.
    pub systemd_unit_prefix: String,
    /// The least severe messages that tend's own log records.
    pub log_level: LogLevel,
    /// Where that log goes, if not to the state folder.
    pub log_file: Option<PathBuf>,
    /// Copy that log to stderr.
    pub log_to_stderr: bool,
}

impl Default for Guard {
    fn default() -> Self {
        Self {
            enabled: true,
            term_grace_ms: 2000,
            kill_verify_ms: 1000,
            spare: SpareList::default(),
            stale_recovery: true,
            registry_interval_ms: 1000,
            backend: Backend::Auto,
            require_cgroup: false,
            systemd_unit_prefix: "tend".into(),
            log_level: LogLevel::Warn,
            log_file: None,
            log_to_stderr: false,
        }
    }
}

impl Guard {
    pub fn term_grace(&self) -> Duration {
        Duration::from_millis(self.term_grace_ms)
    }

    pub fn kill_verify(&self) -> Duration {
        Duration::from_millis(self.kill_verify_ms)
    }

    pub fn registry_interval(&self) -> Duration {
        Duration::from_millis(self.registry_interval_ms)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Backend {
    Auto,
    #[serde(alias = "systemd", alias = "systemd-cgroup")]
    Cgroup,
    #[serde(alias = "subreaper", alias = "none")]
    ProcessGroup,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
    Off,
}

/// Subagents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Subagents {
    /// Where each agent runs. "*" covers agents that no other rule does.
    pub default_mode_by_agent_name: BTreeMap<String, Mode>,
    /// Where each type of agent ("subagent", "tool") runs.
    pub default_mode_by_agent_type: BTreeMap<String, Mode>,
    /// How long the picker of "ask" waits before it chooses the foreground. 0 waits for ever.
    #[serde(deserialize_with = "whole::<_, _, 0>")]
    pub picker_timeout_ms: u64,
    /// How many tasks run at once. The rest queue.
    #[serde(deserialize_with = "whole::<_, _, 1>")]
    pub max_running: u32,
    /// How deep tasks may nest. At 1 a task cannot start tasks.
    #[serde(deserialize_with = "whole::<_, _, 0>")]
    pub max_depth: u32,
    /// The most tasks that one host may start, at all depths, until none is running.
    #[serde(deserialize_with = "whole::<_, _, 1>")]
    pub max_total: u32,
    /// The agents that work in a git worktree of their own. "*" covers the rest.
    pub worktree_by_agent_name: BTreeMap<String, bool>,
    /// What each agent may do in a child host that cannot inherit its parent's rules. "*" covers the rest.
    pub grants: BTreeMap<String, Grant>,
    pub security: Security,
    pub history: History,
    pub keys: TaskKeys,
}

impl Default for Subagents {
    fn default() -> Self {
        Self {
            default_mode_by_agent_name: BTreeMap::new(),
            default_mode_by_agent_type: BTreeMap::new(),
            picker_timeout_ms: 2000,
            max_running: 4,
            max_depth: 2,
            max_total: 100,
            worktree_by_agent_name: BTreeMap::new(),
            grants: BTreeMap::new(),
            security: Security::default(),
            history: History::default(),
            keys: TaskKeys::default(),
        }
    }
}

impl Subagents {
    pub fn rules(&self) -> Rules<'_> {
        Rules { by_name: &self.default_mode_by_agent_name, by_type: &self.default_mode_by_agent_type }
    }

    pub fn picker_timeout(&self) -> Option<Duration> {
        (self.picker_timeout_ms > 0).then(|| Duration::from_millis(self.picker_timeout_ms))
    }

    pub fn uses_worktree(&self, agent: &str) -> bool {
        for_agent(&self.worktree_by_agent_name, agent)
    }

    pub fn grant(&self, agent: &str) -> Grant {
        for_agent(&self.grants, agent)
    }
}

fn for_agent<T: Copy + Default>(by_name: &BTreeMap<String, T>, agent: &str) -> T {
    by_name.get(agent).or(by_name.get("*")).copied().unwrap_or_default()
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Grant {
    /// Read files only.
    #[default]
    ReadOnly,
    /// Also edit files.
    Write,
    /// Also run commands.
    Full,
}

/// Limits on background tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Security {
    /// A background task past this number is rejected, not queued.
    #[serde(deserialize_with = "optional_positive")]
    pub max_concurrent_bg_tasks: Option<u32>,
    /// A task that runs longer than this is ended.
    #[serde(deserialize_with = "optional_positive")]
    pub timeout_per_task_ms: Option<u64>,
    /// Tools that a background task may not use.
    pub blocked_tools_in_bg: Vec<String>,
}

/// Limits on stored tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// The oldest finished tasks are removed while their records together are larger than this.
    #[serde(deserialize_with = "whole::<_, _, 1>")]
    pub rotation_size_mb: u64,
    /// Finished tasks are removed after this many days.
    #[serde(deserialize_with = "whole::<_, _, 0>")]
    pub retention_days: u32,
}

impl Default for History {
    fn default() -> Self {
        Self { rotation_size_mb: 10, retention_days: 30 }
    }
}

impl History {
    pub fn max_bytes(&self) -> u64 {
        self.rotation_size_mb << 20
    }

    pub fn retention(&self) -> Duration {
        days(self.retention_days)
    }
}

/// Keys in OpenCode, in its own notation. An empty string binds nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, deny_unknown_fields)]
pub struct TaskKeys {
    /// Lists the background tasks.
    pub background_tasks: String,
    /// Lists the foreground tasks.
    pub foreground_tasks: String,
    /// Lists all tasks and jobs.
    pub all_tasks: String,
    /// Opens the policy editor.
    pub policy_editor: String,
}

impl Default for TaskKeys {
    fn default() -> Self {
        Self {
            background_tasks: "ctrl+b".into(),
            foreground_tasks: "ctrl+f".into(),
            all_tasks: "down".into(),
            policy_editor: "ctrl+shift+p".into(),
        }
    }
}

/// The MCP server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mcp {
    /// How long jobs wait for the host to start the server again.
    #[serde(deserialize_with = "whole::<_, _, 0>")]
    pub grace_period_ms: u64,
    /// The host that runs a task when the call names none.
    #[serde(deserialize_with = "agent_host")]
    #[schemars(with = "Option<String>", extend("enum" = ["pi", "opencode", "claude", "codex", null]))]
    pub default_host: Option<Host>,
}

impl Default for Mcp {
    fn default() -> Self {
        Self { grace_period_ms: 10_000, default_host: None }
    }
}

fn agent_host<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Host>, D::Error> {
    let Some(name) = Option::<String>::deserialize(input)? else { return Ok(None) };
    match name.to_lowercase().parse() {
        Ok(host @ (Host::Pi | Host::Opencode | Host::Claude | Host::Codex)) => Ok(Some(host)),
        _ => Err(serde::de::Error::custom(format!("{name:?} is not pi, opencode, claude or codex"))),
    }
}

fn days(count: u32) -> Duration {
    Duration::from_hours(24) * count
}
