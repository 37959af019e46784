//! How a job ended. Why, by whom and with what code are three separate facts.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use super::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Exit,
    Timeout,
    Abort,
    Error,
    Lost,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EndedBy {
    /// Nothing of ours stopped it.
    Itself,
    Timeout,
    User,
    Model,
    /// The call that waited for it was interrupted, or its caller went away.
    Caller,
    Restart,
    /// Its session ended while the host went on.
    SessionEnd,
    /// Its host or shell quit or died.
    OwnerDied,
    /// Its keeper was told to stop by a signal.
    Signal,
    MemoryLimit,
    /// Its readiness condition was not met in time.
    NotReady,
    /// A limit on tasks refused it.
    Limit,
    /// It could not be started, or a task's agent failed.
    Failure,
    /// Its keeper was killed before it could write a last record.
    KeeperDied,
}

impl EndedBy {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Itself => Outcome::Exit,
            Self::Timeout | Self::NotReady => Outcome::Timeout,
            Self::User
            | Self::Model
            | Self::Caller
            | Self::Restart
            | Self::SessionEnd
            | Self::OwnerDied
            | Self::Signal => Outcome::Abort,
            Self::MemoryLimit | Self::Limit | Self::Failure => Outcome::Error,
            Self::KeeperDied => Outcome::Lost,
        }
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// As a shell reports it.
    pub fn code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
        }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or_else(|| Self::Code(status.code().unwrap_or(1)), Self::Signal)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub by: EndedBy,
    pub exit: Option<Exit>,
    pub at: Timestamp,
    pub duration_ms: u64,
    /// The cause in words, for a failure.
    pub reason: Option<String>,
}

impl Ending {
    /// An ending with no exit status, for work that began at `started_at`.
    pub fn since(started_at: Timestamp, by: EndedBy, reason: Option<String>) -> Self {
        Self { by, exit: None, at: Timestamp::now(), duration_ms: started_at.elapsed_ms(), reason }
    }

    pub fn outcome(&self) -> Outcome {
        self.by.outcome()
    }

    /// The command's own exit code. A command that we stopped has none worth reporting.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit.filter(|_| self.by == EndedBy::Itself).map(Exit::code)
    }

    pub fn succeeded(&self) -> bool {
        self.exit_code() == Some(0)
    }

    /// What `tend run` and `tend wait` exit with. Never 0 for work that was cut short.
    pub fn status(&self) -> i32 {
        let own = self.exit.map(Exit::code);
        match self.outcome() {
            Outcome::Exit => own.unwrap_or(0),
            Outcome::Timeout => 124,
            Outcome::Abort => own.filter(|&code| code != 0).unwrap_or(143),
            Outcome::Error | Outcome::Lost => own.filter(|&code| code != 0).unwrap_or(1),
        }
    }
}
