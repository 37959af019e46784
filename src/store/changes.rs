//! Telling others that a record has changed, and waiting to be told.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use anyhow::{Context, Result};

use super::{Folder, Store};
use crate::job::{Job, JobKey};
use crate::os::{self, Bell, Identity, Interest, Liveness};
use crate::protocol::SupervisorClient;
use crate::protocol::host::Request;

impl Store {
    /// For the supervisor of `owner`, which then calls `take_own_changes`.
    pub fn supervise(&mut self, owner: Identity) {
        self.supervised = Some(owner);
    }

    pub fn take_own_changes(&self) -> Vec<Job> {
        self.own_changes.take()
    }

    /// Failures are passed over: the record is safe, and a supervisor that starts later reads it.
    pub(super) fn announce(&self, changed: Vec<Job>) {
        let rings = !changed.is_empty();
        for job in changed {
            if self.supervised == Some(job.scope.owner) {
                self.own_changes.borrow_mut().push(job);
            } else if let Some(folder) = self.folder.as_ref().filter(|_| job.scope.has_model())
                && let Ok(mut supervisor) = SupervisorClient::connect(job.scope.owner, folder.path())
            {
                supervisor.tell(Request::Changed { key: job.key });
            }
        }
        if let Some(folder) = self.folder.as_ref().filter(|_| rings) {
            let _ = Bell::ring(&folder.bell());
        }
    }

    /// Blocks until `is_done` holds for one of the jobs, and gives it. `None` at the deadline.
    pub fn wait_for(
        &self,
        keys: &[JobKey],
        deadline: Option<Instant>,
        is_done: impl Fn(&Job) -> bool,
    ) -> Result<Option<Job>> {
        let mut changes: Option<Changes> = None;
        loop {
            let mut jobs = keys.iter().map(|&key| self.current(key)).collect::<Result<Vec<_>>>()?;
            if let Some(done) = jobs.iter().position(&is_done) {
                return Ok(Some(jobs.swap_remove(done)));
            }
            match &mut changes {
                _ if deadline.is_some_and(|deadline| Instant::now() >= deadline) => return Ok(None),
                // Looks again before waiting, since a change may have come in between.
                None => changes = Some(Changes::watch()?),
                Some(changes) => changes.wait(&jobs, deadline)?,
            }
        }
    }
}

/// Turns readable when any job's record changes.
pub struct Changes(Bell);

const CANNOT_WATCH: &str = "cannot watch the store for changes";

impl Changes {
    pub fn watch() -> Result<Self> {
        let path = Folder::locate()?.bell();
        if !path.exists() {
            Folder::prepare()?;
        }
        Bell::listen(&path).map(Self).context(CANNOT_WATCH)
    }

    /// After a failure it stays readable, and must be dropped.
    pub fn clear(&mut self) -> Result<()> {
        self.0.clear().context(CANNOT_WATCH)
    }

    /// Blocks until a record changes or the keeper of one of `jobs` dies, which changes none.
    pub fn wait(&mut self, jobs: &[Job], deadline: Option<Instant>) -> Result<()> {
        let mut exits: Vec<OwnedFd> = Vec::new();
        for job in jobs.iter().filter(|job| job.is_running()) {
            match job.keeper.exit_notice() {
                Ok(Some(exit)) => exits.push(exit),
                _ if job.keeper.liveness() == Liveness::Gone => return Ok(()),
                // In another namespace, or out of descriptors: its last record still rings.
                _ => {}
            }
        }
        let fds = exits.iter().map(AsFd::as_fd).chain([self.0.as_fd()]);
        os::poll(&fds.map(|fd| (fd, Interest::Read)).collect::<Vec<_>>(), deadline);
        drop(exits);
        self.clear()
    }
}

impl AsFd for Changes {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
