//! Forking, reaping and leaving.

use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, WaitOptions};

use super::{Identity, Pid, Process, Signal, signals, system};

/// What one of our own processes is for. Reapers read it without the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum Role {
    /// Keeps a foreground command, and is part of whatever job it runs inside.
    #[strum(serialize = "tend-keeper")]
    Keeper,
    /// Keeps a job that has an owner of its own.
    #[strum(serialize = "tend-job")]
    Job,
    /// Keeps a job that has no owner.
    #[strum(serialize = "tend-kept")]
    Kept,
    #[strum(serialize = "tend-supervisor")]
    Supervisor,
    #[strum(serialize = "tend-guard")]
    Guard,
}

pub fn role_of(pid: Pid) -> Option<Role> {
    Process::of(pid).ok()?.role()
}

pub fn uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Gives the child's pid in the parent and `None` in the child. The caller must have one thread.
///
/// The child has the signal dispositions that this process had before any `Signals` existed.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock can be held in the child.
    fork_with(|| unsafe { libc::fork() })
}

/// Like `fork`, for a child that is born in the cgroup with this folder and soon starts a program.
pub fn fork_into_cgroup(folder: BorrowedFd<'_>) -> io::Result<Option<Pid>> {
    fork_with(|| system::fork_into_cgroup(folder))
}

fn fork_with(call: impl FnOnce() -> libc::pid_t) -> io::Result<Option<Pid>> {
    // Until the child has dropped our handlers, its signals would be reported as ours.
    signals::while_blocked(|| match call() {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            signals::restore();
            Ok(None)
        }
        child => Ok(Pid::from_raw(child)),
    })
}

/// Exits without destructors or flushing, which in a forked child belong to the parent.
pub fn exit_now(code: i32) -> ! {
    system::forget_role();
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}

/// Ends this process as if `signal` had killed it, without a core file of its own.
pub fn die_by(signal: Signal) -> ! {
    // A core file would only be clutter, so a refusal changes nothing.
    let _ = rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    signals::raise_with_default_action(signal);
    exit_now(128 + signal.as_raw())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaped {
    Child(Pid, ExitStatus),
    /// There are children, and none has anything to report.
    SomeLeft,
    NoChildren,
}

/// Collects one dead child, without blocking.
pub fn reap() -> Reaped {
    wait(WaitOptions::NOHANG)
}

/// Like `reap`, but also reports a child that has stopped or been continued.
pub fn reap_or_notice_pause() -> Reaped {
    wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED)
}

/// Blocks until this child has ended, and reaps it. `None` if it was reaped before.
pub fn await_child(pid: Pid) -> Option<ExitStatus> {
    let ended = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(pid), WaitOptions::empty()));
    ended.ok()?.map(|(_, status)| ExitStatus::from_raw(status.as_raw()))
}

/// Kills and reaps a child of our own making, unless it was reaped before.
pub fn end_child(child: Identity) {
    if Identity::of(child.pid()).is_ok_and(|holder| holder == child) && child.signal(Signal::KILL).is_ok() {
        await_child(child.pid());
    }
}

fn wait(options: WaitOptions) -> Reaped {
    match rustix::process::wait(options) {
        Ok(Some((pid, status))) => Reaped::Child(pid, ExitStatus::from_raw(status.as_raw())),
        Err(Errno::CHILD) => Reaped::NoChildren,
        Ok(None) | Err(_) => Reaped::SomeLeft,
    }
}

/// Closes every descriptor above standard error that is not in `keep`.
///
/// For a forked child that never returns to the code which owns those descriptors.
pub fn close_inherited(keep: &[RawFd]) {
    if system::close_all_except(keep).is_ok() {
        return;
    }
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2 && !keep.contains(fd)) {
        // SAFETY: the caller never uses or drops the descriptor's owner again.
        unsafe { libc::close(fd) };
    }
}
