//! Between a keeper and its clients. The first client is its caller; others come by its socket.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::host::Variables;
use crate::job::{EndedBy, Ending, Job, JobKey, Launch, Report, Scope};
use crate::output::Excerpt;

/// Everything that a keeper needs to run one command.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spec {
    pub launch: Launch,
    pub scope: Scope,
    pub call_id: Option<String>,
    /// The command's whole environment, if not the keeper's own.
    pub env: Option<Variables>,
    /// Set on top of that.
    pub extra_env: Variables,
    pub start: Start,
    pub live: Live,
    /// The answer carries the output as it was written.
    pub raw: bool,
    /// Longer output gets a log, for a caller that shows less of it than the answer holds.
    pub log_above_bytes: Option<u64>,
    /// How the model hears of its end once no caller waits.
    pub report: Report,
    /// The supervisor may move or stop it while it is in the foreground, though it did not start it.
    pub announce: bool,
    /// It moves to the background if its caller goes, as the caller is a supervisor that may crash.
    pub outlives_caller: bool,
    /// The task that it runs, which is in the store already.
    pub task: Option<JobKey>,
    /// Written to its input first. Never stored.
    pub first_input: Option<String>,
    /// It ends when no client has sent `Lease` and stayed connected for this long.
    pub lease_ms: Option<u64>,
}

impl Spec {
    pub fn new(launch: Launch, scope: Scope, start: Start, live: Live) -> Self {
        Self {
            report: Report::usual(&scope),
            // A `tend` that the command runs must find the same owner.
            extra_env: scope.variables().map(|(name, value)| (name.to_owned(), value)).into(),
            launch,
            scope,
            call_id: None,
            env: None,
            start,
            live,
            raw: false,
            log_above_bytes: None,
            announce: false,
            outlives_caller: false,
            task: None,
            first_input: None,
            lease_ms: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// The caller is answered at once, or when the readiness condition is met.
    Background,
    /// The caller waits. After the time, if any, the command moves to the background.
    MoveAfter(Option<u64>),
    /// The caller waits to the end. After the time, if any, the command gets an id and a log.
    ListAfter(Option<u64>),
}

/// What the caller sees of the output while it waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Live {
    Nothing,
    /// The latest cleaned tail, at most every 100 ms.
    Tail,
    /// The cleaned text since the last frame, bounded, at most every 100 ms.
    Additions,
    /// Every byte. `merged` keeps the order of two streams that go to one place.
    Streams {
        merged: bool,
    },
    /// The command has the caller's own streams and environment, and nothing is logged.
    Untouched,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToKeeper {
    /// Ends the whole tree, `signal` first. Answered by `Stopped`.
    Stop {
        by: EndedBy,
        signal: Option<i32>,
    },
    /// Passes a signal to the tree and ends nothing.
    Signal {
        signal: i32,
    },
    /// Answers the caller now and carries on.
    Background,
    /// Answered by `Done` or `Refused`, as is `Signal`.
    Keep,
    /// Answered by `Screen` for a terminal, else by `Done`.
    Send {
        text: String,
        close: bool,
    },
    /// Answered by `Screen`.
    Screen,
    /// Makes this connection the terminal: bytes both ways. Repeated when its size changes.
    Attach {
        rows: u16,
        columns: u16,
    },
    Lease,
    /// From the driver of a queued task: it has a slot, so its time limit starts now.
    StartClock,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromKeeper {
    /// First on every connection to its socket.
    Hello {
        version: String,
    },
    Progress {
        output: Excerpt,
    },
    /// The caller's last message.
    Answer(Box<Answer>),
    /// The job is gone, or holds only spared processes. Its record is written.
    Stopped {
        job: Option<Box<Job>>,
    },
    Screen {
        text: String,
    },
    Done,
    /// For the caller, it means that nothing was started.
    Refused {
        reason: String,
        not_found: bool,
    },
}

/// Why the caller need not wait any longer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Release {
    Ended(Ending),
    Started,
    Ready,
    /// The threshold passed.
    MovedAfter(u64),
    MovedOnRequest,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    pub release: Release,
    /// Absent for a short command that left nothing behind.
    pub job: Option<Job>,
    /// The end of the output so far, unless the caller has had it all.
    pub output: Option<Excerpt>,
    /// As written, and whether its middle is left out.
    pub raw: Option<(String, bool)>,
    #[serde(with = "crate::job::optional_path")]
    pub log_path: Option<PathBuf>,
    pub log_problem: Option<String>,
    /// For whoever reads the result: a taken port, a second copy of a running command.
    pub hints: Vec<String>,
    /// For the user: what is degraded.
    pub warnings: Vec<String>,
}
