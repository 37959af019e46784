//! The guard above this process, as seen from below.

use super::recovery;
use crate::os::{self, Identity, Liveness, Process};
use crate::tree::Marker;

#[derive(Clone, Copy, Debug)]
pub struct Running {
    pub inner: Identity,
    /// `None` if the guard could not write its record.
    pub outer: Option<Identity>,
}

impl Running {
    /// The guard that started this process's host, while either of its processes lives.
    pub fn above_us() -> Option<Self> {
        let inner: Identity = std::env::var(Marker::GUARD).ok()?.parse().ok()?;
        let outer = recovery::recorded().into_iter().find(|record| record.1 == inner).map(|record| record.0);
        Some(Self { inner, outer }).filter(|guard| guard.live_processes().next().is_some())
    }

    /// The inner process comes first.
    pub fn live_processes(&self) -> impl Iterator<Item = Identity> {
        [Some(self.inner), self.outer]
            .into_iter()
            .flatten()
            .filter(|guard| guard.liveness() == Liveness::Alive)
    }

    /// The guard's cgroup or systemd scope, if this process is in it.
    pub fn cgroup(&self) -> Option<String> {
        os::cgroup_of(rustix::process::getpid()).filter(|path| path.contains(&self.inner.to_string()))
    }

    /// What it would sweep, parents first. On macOS, orphans are left out.
    pub fn tracked(&self) -> Vec<Process> {
        self.live_processes().next().map(|reaper| os::descendants(reaper.pid())).unwrap_or_default()
    }
}
