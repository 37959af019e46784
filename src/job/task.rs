//! What a job has in addition when it is a subagent.

use serde::{Deserialize, Serialize};

use super::{EndedBy, Ending, Host, JobKey, OsText, Timestamp};
use crate::os::Identity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    /// A child session that our plugin drives inside the host.
    Plugin,
    /// The host's own subagent, which the host runs and reports.
    Native,
    /// A headless host under a keeper.
    Child(Host),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    Queued,
    Held,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct TokenUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    pub path: OsText,
    pub branch: String,
    /// The commit that the branch started from.
    pub base: String,
    /// What the task changed, and whether the folder was left in place. Set when the task ends.
    pub summary: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub agent: String,
    pub prompt: String,
    pub runner: Runner,
    pub background: bool,
    /// The routing rule that chose between background and foreground.
    pub rule: String,
    /// When it moved from the foreground to the background.
    pub moved_at: Option<Timestamp>,
    /// The owner of the topmost task. Slots and counts are shared by all below it.
    pub root: Identity,
    /// The topmost task's session.
    pub root_session: String,
    pub parent: Option<JobKey>,
    /// 1 for a task that the user's own session started.
    pub depth: u32,
    pub slot: Slot,
    /// How many of its tree may run at once, as set when it was asked for.
    pub max_running: u32,
    /// Asked to stop. Only the host can stop a task that runs inside it.
    pub stop_requested: Option<EndedBy>,
    /// The child's conversation, by which a follow-up resumes it.
    pub child_session: Option<String>,
    pub isolate: bool,
    pub worktree: Option<Worktree>,
    pub answer: Option<String>,
    pub error: Option<String>,
    pub usage: Option<TokenUsage>,
    /// Permissions that it asked for and did not get.
    pub denied: Vec<String>,
}

/// The statuses that bg-subagents documents. They follow from the record and are not stored.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum TaskStatus {
    Running,
    Completed,
    Killed,
    KilledOnDisconnect,
    Error,
    Cancelled,
    /// Running in the foreground.
    Passthrough,
    RejectedLimit,
}

impl Task {
    pub fn status(&self, ending: Option<&Ending>) -> TaskStatus {
        let Some(ending) = ending else {
            return if self.background { TaskStatus::Running } else { TaskStatus::Passthrough };
        };
        match ending.by {
            EndedBy::Itself if ending.succeeded() && self.error.is_none() => TaskStatus::Completed,
            EndedBy::Itself
            | EndedBy::Failure
            | EndedBy::Timeout
            | EndedBy::MemoryLimit
            | EndedBy::NotReady
            | EndedBy::KeeperDied => TaskStatus::Error,
            EndedBy::Caller => TaskStatus::Cancelled,
            EndedBy::User | EndedBy::Model if self.slot == Slot::Queued => TaskStatus::Cancelled,
            EndedBy::User | EndedBy::Model | EndedBy::Restart | EndedBy::Signal => TaskStatus::Killed,
            EndedBy::SessionEnd | EndedBy::OwnerDied => TaskStatus::KilledOnDisconnect,
            EndedBy::Limit => TaskStatus::RejectedLimit,
        }
    }
}
