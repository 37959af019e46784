//! The supervisor's copy of its host's running jobs, kept up to date from the store.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getpid, getrlimit};

use super::Supervisor;
use super::delivery::Loose;
use crate::job::{EndedBy, Ending, Job, JobKey, Report, Timestamp};
use crate::keeper::control;
use crate::os::{Identity, Liveness, Process};
use crate::output::Excerpt;
use crate::protocol::host::Event;
use crate::render::{notice, words};
use crate::store::{Selection, Store};

const FINISHED_KEPT: usize = 10;
/// Jobs that began together often end together, so the first result waits a moment for the rest.
const SIBLING_MS: i64 = 1000;
const MERGE_TIME: Duration = Duration::from_millis(250);
const MERGE_LIMIT: Duration = Duration::from_secs(1);

pub struct Live {
    pub job: Job,
    pub keeper_exit: Option<OwnedFd>,
    /// For a task inside the host: the host has been told to start it, or to stop it.
    pub is_started: bool,
    pub is_stopping: bool,
    /// When such a task times out, or is taken as stopped.
    pub deadline: Option<Instant>,
}

impl Supervisor {
    /// Oldest first.
    pub fn jobs_of<'a>(&'a self, session: &'a str) -> impl Iterator<Item = &'a Job> {
        self.live.values().map(|live| &live.job).filter(move |job| job.scope.session == session)
    }

    pub fn load_jobs(&mut self, session: &str) {
        let scope = self.scope(session);
        // A store that cannot be read has been reported, and its jobs come by the socket.
        for job in self.store.running(Selection::Scope(&scope)).unwrap_or_default() {
            self.observe(job);
        }
    }

    pub fn reload(&mut self, key: JobKey) {
        // A keeper has used the store, so it works again. Tasks in memory would be lost by a change.
        if key != JobKey::default()
            && self.store.is_stale()
            && (self.store.folder().is_some() || self.live.values().all(|live| live.job.task.is_none()))
            && let Ok(store) = Store::open()
        {
            self.store = store;
            self.store.supervise(self.owner);
        }
        if let Ok(job) = self.store.current(key) {
            self.observe(job);
        }
    }

    pub fn observe_own_changes(&mut self) -> bool {
        let changed = self.store.take_own_changes();
        changed.iter().for_each(|job| self.reload(job.key));
        !changed.is_empty()
    }

    pub fn keeper_exited(&mut self, key: JobKey) {
        // Its last word may still wait at the socket.
        self.accept_peers();
        let visitors = self.peers.iter().filter(|(_, peer)| !peer.is_plugin && !peer.listens);
        visitors.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.serve_peer(id));
        if !self.live.contains_key(&key) {
            return;
        }
        // Only a loss that could be recorded has its notice in the store.
        let recorded = self.store.current(key).and_then(|_| self.store.job(key));
        recorded.into_iter().for_each(|job| self.observe(job));
        let is_gone = |live: &&Live| live.job.keeper.liveness() == Liveness::Gone;
        if let Some(job) = self.live.get(&key).filter(is_gone).map(|live| live.job.clone()) {
            let ending = Some(Ending::since(job.started_at, EndedBy::KeeperDied, None));
            self.observe_unstored(Job { ending, ..job }, Excerpt::default());
        }
    }

    pub fn observe_unstored(&mut self, mut job: Job, output: Excerpt) {
        if job.key == JobKey::default() {
            job.key = unstored_key(job.keeper);
        } else if self.store.update(job.key, |stored| *stored = job.clone()).is_ok() {
            return;
        } else if !job.is_running() {
            self.unrecorded.push(job.clone());
        }
        // Each message comes by a connection of its own, so a later one can be read first.
        let finished = &self.session(&job.scope.session).finished;
        let has_ended = finished.iter().any(|known| (known.key, known.keeper) == (job.key, job.keeper));
        let has_result = self.live.get(&job.key).is_some_and(|live| live.job.result().is_some());
        if has_ended || (has_result && job.result().is_none()) {
            return;
        }
        if !has_result && job.result().is_some() && job.report != Report::Never {
            // Above any id that the store will give.
            let id = Timestamp::now().0 * 1000 + self.serial() as i64 % 1000;
            self.loose.push(Loose { id, job: job.clone(), output });
        }
        self.observe(job);
    }

    pub fn record_late(&mut self) {
        self.unrecorded.retain(|job| self.store.record_late(job).is_err());
    }

    fn observe(&mut self, job: Job) {
        if job.scope.owner != self.owner {
            return;
        }
        let before = self.live.remove(&job.key);
        let session = self.session(&job.scope.session);
        session.inbox_changed = true;
        session.rows_changed |= before.as_ref().is_none_or(|before| before.job != job);
        let closed_by = session.closed_by;
        if !job.is_running() {
            return self.observe_end(job);
        }
        let key = job.key;
        let live = match before {
            Some(before) if before.job.keeper == job.keeper => Live { job, ..before },
            _ => {
                if let Some(by) = closed_by {
                    self.stop_with_session(&job, by);
                }
                let keeper_exit = self.watch_keeper(&job);
                Live { job, keeper_exit, is_started: false, is_stopping: false, deadline: None }
            }
        };
        self.live.insert(key, live);
        self.steer_task(key);
    }

    fn watch_keeper(&self, job: &Job) -> Option<OwnedFd> {
        // A child's exit is signalled. Commands and clients need descriptors more than the others do.
        let is_child = Process::of(job.keeper.pid())
            .is_ok_and(|keeper| keeper.identity == job.keeper && keeper.parent == Some(getpid()));
        let watched = self.live.values().filter(|live| live.keeper_exit.is_some());
        let has_room =
            || getrlimit(Resource::Nofile).current.is_none_or(|most| watched.count() < most as usize / 2);
        match (job.has_keeper() && !is_child && has_room()).then(|| job.keeper.exit_notice())? {
            Ok(Some(exit)) => Some(exit),
            // It has just gone, and a descriptor that is always ready says so.
            Ok(None) => std::io::pipe().ok().map(|(ended, _)| ended.into()),
            // Its last record is announced all the same; only its being killed goes unseen.
            Err(_) => None,
        }
    }

    fn observe_end(&mut self, job: Job) {
        let id = job.scope.session.clone();
        if self.session(&id).finished.iter().any(|known| known.key == job.key) {
            return;
        }
        let is_sibling =
            |other: &Job| other.is_awaited() && (other.started_at.0 - job.started_at.0).abs() < SIBLING_MS;
        let has_siblings = job.report == Report::Wake && self.jobs_of(&id).any(is_sibling);
        let session = self.session(&id);
        let latest = *session.wake_by.get_or_insert(Instant::now() + MERGE_LIMIT);
        session.wake_at = has_siblings.then(|| latest.min(Instant::now() + MERGE_TIME));
        session.endless.remove(&job.key);
        session.finished.truncate(FINISHED_KEPT - 1);
        session.finished.push_front(job.clone());
        if let Some(ending) =
            job.ending.as_ref().filter(|_| job.report == Report::Wake && session.closed_by.is_none())
        {
            let text = format!("{} {} {}", job.id, notice::verdict(ending), words::label(&job, 60));
            self.tell_all(&Event::Toast { session: id, text, is_error: !ending.succeeded() });
        }
        self.close_child_session(&job);
    }

    pub fn stop_with_session(&mut self, job: &Job, by: EndedBy) {
        if !job.has_keeper() {
            return self.end_hosted_task(job, by);
        }
        // A keeper that cannot be reached still ends with the host, which it watches itself.
        if !job.kept && control::begin_stop(&self.store, job, by, None).is_err() {
            self.warn(format!("{} could not be told to stop", job.id));
        }
    }
}

/// No stored job has a negative key.
fn unstored_key(keeper: Identity) -> JobKey {
    JobKey(-i64::from(keeper.pid().as_raw_pid()))
}
