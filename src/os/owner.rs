//! Who owns work that is started outside any host.

use std::io;
use std::path::Path;

use rustix::process::getpid;

use super::{Identity, Process, arguments};

const POSIX_SHELLS: [&str; 6] = ["bash", "sh", "zsh", "dash", "ksh", "ash"];

pub fn is_posix_shell(program: &Path) -> bool {
    program.file_name().is_some_and(|name| POSIX_SHELLS.iter().any(|known| name == *known))
}

/// The leader of our terminal session, else our parent.
pub fn default_owner() -> io::Result<Identity> {
    let us = Process::of(getpid())?;
    let leader = us.session.filter(|&leader| us.has_terminal && leader != getpid());
    if let Some(leader) = leader.and_then(|leader| Process::of(leader).ok()).filter(|it| !it.exited) {
        return Ok(leader.identity);
    }
    let mut owner =
        Process::of(us.parent.ok_or_else(|| io::Error::other("this process has no visible parent"))?)?;
    // The subshell of `id=$(tend run --background … | jq .id)` ends at once, and its script goes on.
    while let Some(script) = script_of(&owner) {
        owner = script;
    }
    Ok(owner.identity)
}

/// A subshell is a copy of its parent, arguments and all.
fn script_of(subshell: &Process) -> Option<Process> {
    let words = arguments(subshell.pid());
    let parent = subshell.parent.filter(|_| words.first().is_some_and(|it| is_posix_shell(it.as_ref())))?;
    Process::of(parent).ok().filter(|_| arguments(parent) == words)
}
