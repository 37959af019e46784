//! The process table, as both systems show it.

use std::io;

use rustix::io::Errno;
use rustix::process::{WaitId, WaitIdOptions, waitid};

use super::identity::is_missing;
use super::{Children, Identity, Pid, Role, system};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub identity: Identity,
    /// The kernel's short name, at most 15 bytes on Linux. Never holds arguments.
    pub name: String,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    pub session: Option<Pid>,
    pub has_terminal: bool,
    /// Dead, and waiting to be reaped.
    pub exited: bool,
    /// It may have more threads than one.
    pub is_threaded: bool,
}

impl Process {
    /// Fails with `NotFound` if no process has this pid.
    pub fn of(pid: Pid) -> io::Result<Self> {
        system::process(pid).map_err(|error| if is_missing(&error) { Errno::NOENT.into() } else { error })
    }

    pub fn pid(&self) -> Pid {
        self.identity.pid()
    }

    pub fn role(&self) -> Option<Role> {
        system::role(self)
    }

    /// The value that a variable had when the process started its program.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = |entry: &String| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        system::environment(self.pid()).iter().find_map(value)
    }
}

/// One system call. Unreaped children count.
pub fn has_children() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(WaitId::All, peek), Err(Errno::CHILD))
}

/// The live processes below `root`, parents first.
pub fn descendants(root: Pid) -> Vec<Process> {
    let children = Children::new();
    let below = |parent: &Process| -> Vec<Process> {
        let listed = children.of(parent).unwrap_or_default().into_iter();
        let is_live_child = |child: &Process| !child.exited && child.parent == Some(parent.pid());
        listed.filter_map(|pid| Process::of(pid).ok()).filter(is_live_child).collect()
    };
    let mut found = Process::of(root).map(|root| below(&root)).unwrap_or_default();
    let mut next = 0;
    while let Some(more) = found.get(next).map(below) {
        found.extend(more);
        next += 1;
    }
    found
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Resident memory, summed, so pages that processes share count for each.
    pub memory_bytes: u64,
    /// Includes processes that have ended.
    pub cpu_ms: u64,
    pub processes: u32,
}

/// What one process costs.
#[derive(Default)]
pub(super) struct Cost {
    pub memory_bytes: u64,
    pub own_cpu_ms: u64,
    pub reaped_cpu_ms: u64,
}

/// What `tree`, the descendants of `root`, uses.
pub fn usage(root: Pid, tree: &[Process]) -> Usage {
    let mut total =
        Usage { cpu_ms: system::cost(root).unwrap_or_default().reaped_cpu_ms, ..Usage::default() };
    for cost in tree.iter().filter_map(|process| system::cost(process.pid())) {
        total.memory_bytes += cost.memory_bytes;
        total.cpu_ms += cost.own_cpu_ms + cost.reaped_cpu_ms;
        total.processes += 1;
    }
    total
}

/// Splits a block of NUL-terminated strings.
pub(super) fn strings(block: &[u8]) -> impl Iterator<Item = String> {
    block.split(|&byte| byte == 0).filter(|s| !s.is_empty()).map(|s| String::from_utf8_lossy(s).into_owned())
}
