//! The host's parent. It cleans up when the host ends, or when the outer guard is killed.

use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Instant;

use super::cgroup::{self, Cgroup, Scope};
use super::{News, RELAYED, Tracking, log, recovery};
use crate::config::{Guard, LogLevel};
use crate::os::{self, Identity, Interest, Reaped, Role, Signal, Signals};
use crate::tree;

struct Inner<'a> {
    settings: &'a Guard,
    us: Identity,
    outer: Identity,
    line: &'a UnixStream,
    host: Identity,
    /// The host starts its program on the first byte, and exits if this closes first.
    gate: PipeWriter,
    cgroup: Option<Cgroup>,
}

pub(super) fn run(
    host: &mut Command,
    settings: &Guard,
    tracking: Tracking,
    outer: Identity,
    line: UnixStream,
) -> ! {
    os::set_role(Role::Guard);
    super::take_charge(settings, tracking);
    let last_news = Inner::fork_host(host, settings, outer, &line).and_then(Inner::guard);
    send(&line, &last_news.unwrap_or_else(|error| News::Failed { reason: error.to_string() }));
    os::exit_now(0)
}

fn send(mut line: &UnixStream, news: &News) {
    let text = serde_json::to_string(news).expect("news is plain data") + "\n";
    // If the outer guard has gone, the main loop learns of it by reading.
    let _ = line.write_all(text.as_bytes());
}

impl<'a> Inner<'a> {
    fn fork_host(
        host: &mut Command,
        settings: &'a Guard,
        outer: Identity,
        line: &'a UnixStream,
    ) -> io::Result<Self> {
        let us = Identity::current()?;
        let (mut waiting, gate) = io::pipe()?;
        let mut cgroup = Cgroup::create(us, settings);
        let forked = match cgroup.as_ref().map(Cgroup::fork_into) {
            Some(Ok(forked)) => forked,
            _ => {
                cgroup = None;
                os::fork()?
            }
        };
        let Some(pid) = forked else {
            drop(gate);
            match waiting.read_exact(&mut [0]) {
                Ok(()) => super::become_host(host, Some(us)),
                Err(_) => os::exit_now(1),
            }
        };
        // The host stays behind in the shell's job.
        rustix::process::setsid()?;
        Ok(Self { settings, us, outer, line, host: Identity::of(pid)?, gate, cgroup })
    }

    /// An error means that the host's program was not started.
    fn guard(self) -> io::Result<News> {
        let Self { settings, us, outer, line, host, .. } = self;
        super::release_descriptors(&[line.as_raw_fd(), self.gate.as_raw_fd()]);
        let signals = Signals::new(&[&RELAYED[..], &[Signal::CHILD]].concat())?;
        let request_scope = || self.cgroup.is_none().then(|| Scope::request(us, host, settings)).flatten();
        if settings.require_cgroup && self.cgroup.is_none() && !request_scope().is_some_and(Scope::granted) {
            return Ok(News::NoCgroup);
        }
        recovery::record(outer, us, self.cgroup.as_ref().map(Cgroup::folder), settings);
        send(line, &News::Started { host, inner: us });
        // If the host was killed at its gate, reaping it tells the rest.
        let _ = (&self.gate).write_all(b"!");

        // The host is on its way, so nothing from here on delays it.
        let scope = (!settings.require_cgroup).then(request_scope).flatten();
        log(settings, LogLevel::Debug, &format!("guard {us} started its host as pid {}", host.pid()));
        self.cgroup
            .as_ref()
            .map(Cgroup::folder)
            .inspect(|folder| cgroup::remove_abandoned_beside(folder, settings));
        os::release_memory();

        let status = self.await_end(&signals);
        drop(scope);
        let report = tree::sweep(settings.plan(tree::Scope::Host));
        drop(self.cgroup);
        recovery::forget(outer, us);
        let clean = super::announce(&report, settings);
        Ok(News::Ended { raw_status: status.map_or(0, ExitStatus::into_raw), clean })
    }

    /// The host's status, or `None` if the outer guard went first.
    fn await_end(&self, signals: &Signals) -> Option<ExitStatus> {
        let mut stopped = false;
        loop {
            while let Reaped::Child(pid, status) = os::reap_or_notice_pause() {
                if pid != self.host.pid() {
                    continue;
                }
                if let Some(signal) = status.stopped_signal() {
                    stopped = true;
                    send(self.line, &News::Stopped { signal });
                    continue;
                }
                if std::mem::take(&mut stopped) {
                    send(self.line, &News::Continued);
                    // Needed when the host alone was continued; harmless otherwise.
                    let _ = self.outer.signal(Signal::CONT);
                }
                if !status.continued() {
                    return Some(status);
                }
            }
            let sources = [(self.line.as_fd(), Interest::Read), (signals.as_fd(), Interest::Read)];
            // The outer guard never writes, so a readable line has been hung up.
            if os::poll(&sources, tree::next_sample())[0].read {
                log(self.settings, LogLevel::Warn, "the outer guard was killed; ending its host");
                return None;
            }
            tree::sample(Instant::now());
            for received in signals.drain().into_iter().filter(|received| received.signal != Signal::CHILD) {
                // A host that has gone, or become another user, is past signalling.
                let _ = self.host.signal(received.signal);
            }
        }
    }
}
