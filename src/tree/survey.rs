//! One look at a process tree: who is in it, and what may be done to each.

use std::cell::RefCell;
use std::collections::{HashSet, VecDeque};
use std::io;

use rustix::process::{getpid, kill_process};

use super::{SpareList, registry};
use crate::os::{self, Children, Identity, Pid, Process, Role, Signal};

/// How often one look lists processes again because some had just died.
pub(super) const MAX_LISTINGS: usize = 8;

thread_local! {
    static DISOWNED: RefCell<Vec<Identity>> = const { RefCell::new(Vec::new()) };
}

/// A shell that `exec`s us leaves us its own children, which are not ours to end.
pub(super) fn disown_present_children() {
    DISOWNED.set(live_children().0.iter().map(|child| child.identity).collect());
}

/// What a teardown does with our own processes. Kept keepers are always left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A keeper ends its job. Jobs started inside it have their own owner, and stay.
    Job,
    /// The host is gone, so every keeper and supervisor is asked to finish.
    Host,
    /// A keeper was killed. What it left ends, and all other keepers stay.
    Strays,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Ordinary,
    /// One of ours, which ends its own tree when asked. Signalling that tree as well would run
    /// its traps twice.
    Delegate,
    /// A keeper that is not this teardown's business.
    Exempt,
    /// Matches the spare rule of this name.
    Spared(String),
}

impl Standing {
    fn of(process: &Process, scope: Scope, spare: &SpareList) -> Self {
        match (process.role(), scope) {
            (Some(Role::Kept), _) | (Some(Role::Job), Scope::Job) => Self::Exempt,
            (Some(Role::Job | Role::Keeper), Scope::Strays) => Self::Exempt,
            (Some(_), _) => Self::Delegate,
            (None, _) => {
                spare.rule_for(process).map_or(Self::Ordinary, |rule| Self::Spared(rule.name.clone()))
            }
        }
    }

    pub fn must_end(&self) -> bool {
        matches!(self, Self::Ordinary | Self::Delegate)
    }
}

pub(super) struct Member {
    pub process: Process,
    pub standing: Standing,
    /// The index of its parent among the members.
    pub parent: Option<usize>,
}

impl Member {
    /// Returns false if the process has gone meanwhile.
    pub fn signal(&self, signal: Signal) -> io::Result<bool> {
        if self.process.parent == Some(getpid()) {
            // Our child keeps its pid until we reap it. The short path matters against a process
            // that forks and exits in a loop.
            return Ok(kill_process(self.process.pid(), signal).map(|()| true)?);
        }
        self.process.identity.signal(signal)
    }
}

#[derive(Default)]
pub(super) struct Survey {
    /// Parents come first. Nothing below an exempt or spared process is listed.
    pub members: Vec<Member>,
    /// Something may have been missed, so an empty list proves nothing.
    pub unsettled: bool,
}

impl Survey {
    pub fn below_us(scope: Scope, spare: &SpareList, enter_delegates: bool) -> Self {
        let (mut tops, unsettled) = match registry::sampled_tops() {
            Some(tops) => (tops, false),
            None => live_children(),
        };
        DISOWNED.with_borrow(|disowned| tops.retain(|top| !disowned.contains(&top.identity)));
        Self { unsettled, ..Self::from_tops(tops, scope, spare, enter_delegates) }
    }

    pub fn from_tops(tops: Vec<Process>, scope: Scope, spare: &SpareList, enter_delegates: bool) -> Self {
        let mut survey = Self::default();
        if tops.is_empty() {
            return survey;
        }
        let children = Children::new();
        let mut queue: VecDeque<_> = tops.into_iter().map(|top| (top, None)).collect();
        while let Some((process, parent)) = queue.pop_front() {
            // Recovery can be started from inside the tree that it ends.
            if process.pid() == getpid() {
                continue;
            }
            let standing = Standing::of(&process, scope, spare);
            if standing == Standing::Ordinary || (standing == Standing::Delegate && enter_delegates) {
                // A child missed here turns up as an orphan once its parent has ended.
                let listed = children.of(&process).unwrap_or_default();
                let below = listed.into_iter().filter_map(|pid| Process::of(pid).ok()).filter(|child| {
                    !child.exited
                        && child.parent == Some(process.pid())
                        && child.identity.started_since(process.identity)
                });
                queue.extend(below.map(|child| (child, Some(survey.members.len()))));
            }
            survey.members.push(Member { process, standing, parent });
        }
        survey
    }
}

/// Our live children, and whether the list may be incomplete.
///
/// A dying child hands its own children to us, perhaps just after we read the list. So the list is
/// complete only once a reading brings no new dead.
fn live_children() -> (Vec<Process>, bool) {
    let mut live = Vec::new();
    if !os::has_children() {
        return (live, false);
    }
    let mut seen = HashSet::<Pid>::new();
    for _ in 0..MAX_LISTINGS {
        let Ok(listed) = Process::of(getpid()).and_then(|us| Children::new().of(&us)) else { break };
        let mut settled = true;
        for pid in listed.into_iter().filter(|&pid| seen.insert(pid)) {
            match Process::of(pid) {
                Ok(child) if !child.exited => live.push(child),
                Ok(_) => settled = false,
                Err(_) => return (live, true),
            }
        }
        if settled {
            return (live, false);
        }
    }
    (live, true)
}
