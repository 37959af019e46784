//! The process that the shell waits for. It stands in for the host: it passes signals on, stops
//! when the host stops, and takes over the cleanup if the inner guard is killed.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use rustix::process::{getpgid, getpgrp};

use super::witness::Witness;
use super::{Ending, News, NoCgroup, RELAYED, Tracking, cgroup, inner, log, pause, recovery};
use crate::config::{Guard, LogLevel};
use crate::os::{self, Identity, Interest, Pid, Reaped, Role, Signal, Signals};
use crate::tree::{self, Marker};

/// An error means that the host was not started.
pub(super) fn run(
    host: &mut Command,
    settings: &Guard,
    tracking: Tracking,
) -> io::Result<Result<Ending, NoCgroup>> {
    let us = Identity::current()?;
    os::set_role(Role::Guard);
    super::take_charge(settings, tracking);
    let signals = Signals::new(&[&RELAYED[..], &[Signal::CHILD]].concat())?;
    let (line, inner_end) = UnixStream::pair()?;
    let Some(inner_pid) = os::fork()? else {
        drop(line);
        inner::run(host, settings, tracking, us, inner_end)
    };
    drop(inner_end);
    let mut outer = Outer {
        signals,
        witness: Witness::start(),
        line,
        unread: Vec::new(),
        inner_pid,
        host: None,
        status: None,
    };
    let inner = loop {
        match outer.next_news() {
            Some(News::Started { host, inner }) => {
                outer.host = Some(host);
                break inner;
            }
            Some(News::NoCgroup) => return Ok(Err(NoCgroup)),
            Some(News::Failed { reason }) => return Err(io::Error::other(reason)),
            Some(_) => {}
            // It was killed before the host could start, which is as if the host had been.
            None => return Ok(Ok(Ending { status: outer.reap_inner(), clean: true })),
        }
    };
    super::release_streams();
    Ok(Ok(outer.follow_inner().unwrap_or_else(|| outer.take_over(settings, us, inner))))
}

fn killed() -> ExitStatus {
    ExitStatus::from_raw(Signal::KILL.as_raw())
}

struct Outer {
    signals: Signals,
    witness: Option<Witness>,
    line: UnixStream,
    unread: Vec<u8>,
    inner_pid: Pid,
    host: Option<Identity>,
    /// The host's, once we have reaped it ourselves.
    status: Option<ExitStatus>,
}

impl Outer {
    /// `None` if the inner guard went before it had cleaned up.
    fn follow_inner(&mut self) -> Option<Ending> {
        loop {
            match self.next_news()? {
                News::Stopped { signal } => {
                    // The signal that stopped the host must not be passed on after our own stop.
                    self.relay_signals();
                    if let Some(host) = self.host.filter(|_| !self.has_news()) {
                        pause::stop_with(host, Signal::from_named_raw(signal).unwrap_or(Signal::STOP));
                    }
                }
                News::Ended { raw_status, clean } => {
                    self.reap_inner();
                    return Some(Ending { status: ExitStatus::from_raw(raw_status), clean });
                }
                _ => {}
            }
        }
    }

    fn reap_inner(&self) -> ExitStatus {
        os::await_child(self.inner_pid).unwrap_or(killed())
    }

    fn has_news(&self) -> bool {
        let now = Some(std::time::Instant::now());
        !self.unread.is_empty() || os::poll(&[(self.line.as_fd(), Interest::Read)], now)[0].read
    }

    /// Relays signals while it waits, once there is a host. `None` when the inner guard has gone.
    fn next_news(&mut self) -> Option<News> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                return serde_json::from_slice(&line).ok();
            }
            if self.host.is_some() {
                let sources = [(self.line.as_fd(), Interest::Read), (self.signals.as_fd(), Interest::Read)];
                if !os::poll(&sources, None)[0].read {
                    self.relay_signals();
                    continue;
                }
            }
            let mut chunk = [0; 512];
            let length = self.line.read(&mut chunk).ok().filter(|&length| length > 0)?;
            self.unread.extend(&chunk[..length]);
        }
    }

    /// Passes on what the host did not get by itself, as a member of our process group.
    fn relay_signals(&mut self) {
        let Some(host) = self.host else { return };
        let (mut ours, mut group_wide) = (Vec::new(), Vec::new());
        loop {
            let mut fresh = self.signals.drain();
            fresh.retain(|received| received.signal != Signal::CHILD);
            if fresh.is_empty() {
                break;
            }
            ours.extend(fresh);
            match self.witness.as_mut().and_then(Witness::seen) {
                Some(seen) => group_wide.extend(seen),
                None => self.witness = None,
            }
        }
        let shares_our_group = getpgid(Some(host.pid())) == Ok(getpgrp());
        for received in ours {
            let reached_host = match self.witness {
                Some(_) => group_wide.contains(&received.signal),
                // Only a terminal signals without a sender, and it addresses the group.
                None => received.sender.is_none() && received.signal != Signal::HUP,
            };
            let wakes_us = received.signal == Signal::CONT && received.sender == Some(self.inner_pid);
            if !(wakes_us || (reached_host && shares_our_group)) {
                // A host that has gone, or become another user, is past signalling.
                let _ = host.signal(received.signal);
            }
        }
    }

    fn take_over(&mut self, settings: &Guard, us: Identity, inner: Identity) -> Ending {
        log(settings, LogLevel::Warn, "the inner guard was killed; the outer one has taken over");
        // Its descriptors close before it hands its children to us.
        self.reap_inner();
        self.await_host();
        self.witness = None;
        let report = match tree::next_sample() {
            None => tree::sweep(settings.plan(tree::Scope::Host)),
            // The registry died with the inner guard, and orphans do not come to us.
            Some(_) => tree::end_survivors(Marker::Guard(inner), settings.plan(tree::Scope::Host)),
        };
        cgroup::folder_for(inner, settings).inspect(|folder| cgroup::remove(folder));
        recovery::forget(us, inner);
        let status = self.status.unwrap_or(killed());
        Ending { status, clean: super::announce(&report, settings) }
    }

    fn await_host(&mut self) {
        let Some(host) = self.host else { return };
        let exit = host.exit_notice().ok().flatten();
        loop {
            let gone = host.liveness() != os::Liveness::Alive;
            while let Reaped::Child(pid, status) = os::reap_or_notice_pause() {
                match status.stopped_signal().and_then(Signal::from_named_raw) {
                    _ if pid != host.pid() || status.continued() => {}
                    Some(stop) => pause::stop_with(host, stop),
                    None => self.status = Some(status),
                }
            }
            if gone || self.status.is_some() {
                return;
            }
            let sources = exit.iter().map(AsFd::as_fd).chain([self.signals.as_fd()]);
            os::poll(&sources.map(|fd| (fd, Interest::Read)).collect::<Vec<_>>(), None);
            self.relay_signals();
        }
    }
}
