//! One command's life. A keeper is the parent of its command and of all that the command leaves
//! behind, watches the job's owner itself, and writes the job's record itself. It has one thread,
//! one `poll` and no tick.

mod alerts;
mod answer;
mod clients;
mod command;
pub mod control;
mod effects;
mod pipes;
mod record;
mod run;
mod timers;

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

pub use command::{explain, is_not_found, plain_command};

use crate::config::Config;
use crate::os::{self, Role};
use crate::protocol::keeper::{Live, Spec};
use crate::protocol::{Connection, Frame, KeeperClient};

/// Starts a keeper as a copy of this process, which must have one thread and no open store.
/// The command can inherit this process's streams.
pub fn fork(spec: Spec, config: Config) -> Result<(KeeperClient, os::Pid)> {
    let (ours, theirs) = UnixStream::pair().context("cannot make a socket for the keeper")?;
    if let Some(pid) = os::fork().context("cannot start a keeper")? {
        return Ok((KeeperClient { connection: Connection::new(ours)? }, pid));
    }
    drop(ours);
    os::set_role(Role::Keeper);
    // An untouched command stays on its caller's terminal, so its keeper leaves only afterwards.
    if spec.live != Live::Untouched {
        leave_caller();
    }
    if let Ok(caller) = Connection::new(theirs) {
        run::keep(spec, caller, config);
    }
    os::exit_now(0)
}

/// Starts a keeper as a new process, which waits to be sent its `Spec`. The caller reaps it.
pub fn spawn_idle() -> Result<(KeeperClient, os::Pid)> {
    let (ours, theirs) = UnixStream::pair().context("cannot make a socket for the keeper")?;
    let mut keeper = Command::new(os::own_program());
    keeper
        .arg0("tend")
        .arg("__keeper")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let child = keeper.spawn().context("cannot start a keeper")?;
    Ok((KeeperClient { connection: Connection::new(ours)? }, os::Pid::from_child(&child)))
}

/// Starts a keeper as a new process, from a program with threads.
pub fn spawn(spec: &Spec) -> Result<KeeperClient> {
    let (mut keeper, pid) = spawn_idle()?;
    keeper.connection.send(spec);
    std::thread::Builder::new()
        .stack_size(64 * 1024)
        .spawn(move || rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::empty()))?;
    Ok(keeper)
}

/// The keeper that `spawn_idle` starts.
pub fn serve() -> Result<()> {
    os::set_role(Role::Keeper);
    leave_caller();
    let mut caller = Connection::over(std::io::stdin().as_fd().try_clone_to_owned()?, None)?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let spec = match caller.receive::<Spec>(None)? {
        Some(Frame::Message(spec)) => spec,
        Some(Frame::Malformed { cause, .. }) => bail!(cause),
        Some(Frame::Bytes(..)) | None => return Ok(()),
    };
    run::keep(spec, caller, crate::config::load(None).config);
    Ok(())
}

/// A session of its own has no terminal, and gets none of the signals meant for the caller's group.
fn leave_caller() {
    // Fails only if it has been done already.
    let _ = rustix::process::setsid();
}
