//! Follows one Codex thread: wakes it when a notice waits, and ends its jobs when Codex unloads it.
//! Under Codex's daemon, threads share one process, so that process's end alone would come too late.

mod thread;

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};

use super::link::Link;
use crate::job::{Host, Scope};
use crate::os::{self, FileWatch, Interest, Liveness, Process};
use crate::protocol::host::{CloseReason, Notes, Request};
use crate::setup::codex::{home, thread_address};
use thread::Thread;

/// A supervisor that keeps failing is not started for ever. The thread's next command starts over.
const MOST_SUPERVISORS: usize = 5;
/// Linux refuses an argument of 128 KiB.
const MESSAGE_BYTES: usize = 120 * 1024;

pub fn follow() -> Result<ExitCode> {
    let variable = |name| std::env::var(name).with_context(|| format!("{name} is not set"));
    let owner = variable("TEND_OWNER")?.parse().map_err(anyhow::Error::msg)?;
    let scope = Scope::new(owner, Host::Codex, Some(variable("TEND_SESSION")?));
    let Ok(presence) = os::listen(&thread_address(&scope)) else { return Ok(ExitCode::SUCCESS) };
    if os::fork()?.is_some() {
        return Ok(ExitCode::SUCCESS);
    }
    // Codex ends a command's process group with the call.
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    let thread = Thread { home: home()?, id: scope.session.clone() };
    let unloaded = thread.unload_notice()?;
    for _ in 0..MOST_SUPERVISORS {
        let served = Link::greet(scope.clone()).and_then(|link| serve(link, &thread, &presence, &unloaded));
        if served.is_ok() || owner.liveness() == Liveness::Gone {
            break;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(mut link: Link, thread: &Thread, presence: &UnixListener, unloaded: &PipeReader) -> Result<()> {
    link.open(None)?;
    // Set while a notice waits for the end of a turn, in which the model may yet read the result itself.
    let mut turn: Option<FileWatch> = None;
    let mut is_due = true;
    loop {
        is_due |= link.was_woken()?;
        if std::mem::take(&mut is_due) {
            turn = wake_if_idle(&mut link, thread, turn)?;
            continue;
        }
        let mut sources = vec![(unloaded.as_fd(), Interest::Read), (presence.as_fd(), Interest::Read)];
        sources.extend(turn.iter().map(|turn| (turn.as_fd(), Interest::Read)));
        sources.extend(link.client.connection.interests());
        let ready = os::poll(&sources, None);
        if ready[0].read {
            let close = Request::Close { session: thread.id.clone(), reason: CloseReason::New };
            return link.client.ask::<Notes>(close).map(drop);
        }
        if ready[1].read {
            // A caller only wants to know that we are here.
            let _ = os::accept(presence);
        }
        is_due = turn.is_some() && ready[2].read;
    }
}

/// Gives what to wait on if the thread is busy.
fn wake_if_idle(link: &mut Link, thread: &Thread, turn: Option<FileWatch>) -> Result<Option<FileWatch>> {
    if let Some(transcript) = thread.transcript() {
        let turn = turn.map_or_else(|| FileWatch::new(&transcript), Ok)?;
        turn.clear();
        if thread::is_busy(&transcript)? {
            return Ok(Some(turn));
        }
    }
    if let Some(delivery) = link.take(true)?
        && queue(&link.scope, &delivery.text)
    {
        link.confirm(&delivery)?;
    }
    Ok(None)
}

/// On failure the notice stays, for the next wake-up or the MCP server's next reply.
fn queue(scope: &Scope, mut text: &str) -> bool {
    // The same release as the one that runs. A login shell's PATH may hold another, or none.
    let Ok(running) = Process::of(scope.owner.pid()) else { return false };
    let program = os::arguments(running.pid()).into_iter().next().unwrap_or_default();
    while !text.is_empty() {
        let (message, rest) = text.split_at(text.floor_char_boundary(MESSAGE_BYTES));
        let mut codex = Command::new(&program);
        codex.envs(running.variable("PATH").map(|path| ("PATH", path))).stdin(Stdio::null());
        codex.args(["queue", "--thread", &scope.session]).arg(format!("--message={message}"));
        if !codex.status().is_ok_and(|status| status.success()) {
            return false;
        }
        text = rest;
    }
    true
}
