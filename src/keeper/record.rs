//! The keeper's dealings with the store and the log. A fault of either is told once and passed over.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::run::Keeper;
use super::timers::Timer;
use crate::job::{EndedBy, Job, JobId, Report, Slot};
use crate::os;
use crate::protocol::SupervisorClient;
use crate::protocol::host::Request;
use crate::protocol::keeper::Live;
use crate::store::{Folder, NoticeKind, Refusal, Store};

/// What a script gets of the output as it was written.
pub const RAW_BYTES: usize = 1024 * 1024;
/// How long the store stays open: a short job opens it once, and an idle keeper stays small.
const STORE_TIME: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default, PartialEq)]
enum Listing {
    /// No id, and nothing on disk.
    #[default]
    Unlisted,
    Stored,
    /// The store has failed, so the supervisor holds the record.
    Unstored,
}

#[derive(Default)]
pub struct Record {
    listing: Listing,
    store: Option<Store>,
    pub warnings: Vec<String>,
    /// A reply has named the log, so it stays though the command has no id.
    pub log_is_named: bool,
}

impl Record {
    pub fn is_listed(&self) -> bool {
        self.listing != Listing::Unlisted
    }

    pub fn store(&mut self) -> Result<&Store> {
        let store = match self.store.take() {
            Some(store) => store,
            None if self.listing == Listing::Stored => Store::reopen()?,
            None => Store::open()?,
        };
        let store = self.store.insert(store);
        self.warnings.extend(store.warning.take());
        Ok(store)
    }
}

impl Keeper {
    pub fn degraded_unless<T>(&mut self, result: Result<T, impl Display>, loss: &str) -> Option<T> {
        result.map_err(|error| self.record.warnings.push(format!("{loss}: {error:#}"))).ok()
    }

    pub fn is_queued(&self) -> bool {
        self.job.task.as_ref().is_some_and(|task| task.slot == Slot::Queued)
    }

    pub fn capture_output(&mut self, bytes: &[u8]) {
        if self.spec.raw {
            self.raw_start.extend(&bytes[..bytes.len().min(RAW_BYTES - self.raw_start.len())]);
        }
        if self.capture.needs_log() {
            self.start_log();
        }
        self.capture.feed(bytes);
    }

    pub fn start_log(&mut self) {
        if self.job.log_path.is_some() || self.job.log_problem.is_some() {
            return;
        }
        match Folder::prepare() {
            Ok(folder) => {
                let path = folder.log_of(self.job.keeper);
                self.capture.start_log(&path, self.config.jobs.log_cap_bytes);
                self.job.log_path = self.capture.has_log().then_some(path);
            }
            Err(error) => self.job.log_problem = Some(format!("{error:#}")),
        }
        self.note_log_problem();
    }

    pub fn note_log_problem(&mut self) {
        if let Some(error) = self.capture.log_error() {
            self.job.log_problem = Some(error.to_string());
        }
    }

    /// Fails only if the job must not start.
    pub fn list_before_start(&mut self) -> Result<()> {
        if let Some(key) = self.spec.task {
            let keeper = self.job.keeper;
            self.start_log();
            let log_path = self.job.log_path.clone();
            let task =
                self.record.store()?.update(key, |task| (task.keeper, task.log_path) = (keeper, log_path))?;
            let is_wanted =
                task.is_running() && task.task.as_ref().is_some_and(|task| task.stop_requested.is_none());
            (self.job, self.record.listing) = (task, Listing::Stored);
            anyhow::ensure!(is_wanted, "It was stopped before it began.");
            return Ok(());
        }
        match self.add(Some(self.config.jobs.max_running)) {
            // With neither an owner nor a record, nobody could find it again.
            Err(error) if self.job.kept => Err(error.context("a kept job needs the store")),
            Err(error) if error.is::<Refusal>() => Err(error),
            added => {
                self.fall_back_unless(added);
                Ok(())
            }
        }
    }

    fn add(&mut self, max_running: Option<u32>) -> Result<()> {
        self.start_log();
        // It enters as running, so that the store sees its end as a change.
        let mut job = Job { ending: None, early_result: None, ..self.job.clone() };
        let store = self.record.store()?;
        match store.add(&mut job, max_running) {
            Err(error) if store.is_stale() => {
                self.record.warnings.push(format!("{error:#}"));
                self.record.store = None;
                self.record.store()?.add(&mut job, max_running)?;
            }
            added => added?,
        }
        (self.job.key, self.job.id, self.record.listing) = (job.key, job.id, Listing::Stored);
        Ok(())
    }

    fn fall_back_unless(&mut self, stored: Result<()>) {
        if self
            .degraded_unless(stored, "this job is not recorded, so `tend` commands cannot find it")
            .is_none()
        {
            if self.job.id == JobId::default() {
                self.job.id = JobId(format!("pid{}", self.job.keeper.pid()));
            }
            self.record.listing = Listing::Unstored;
        }
    }

    /// Writes the record, giving the command an id and a log first if it has none.
    pub fn save(&mut self) {
        if !self.record.is_listed() && self.spec.task.is_none() {
            let added = self.add(None);
            self.fall_back_unless(added);
        }
        self.note_log_problem();
        (self.job.output_bytes, self.job.output_lines) =
            (self.capture.total_bytes(), self.capture.total_lines());
        let key = self.spec.task.unwrap_or(self.job.key);
        if self.record.listing != Listing::Unstored {
            let own = self.job.clone();
            match self.record.store().and_then(|store| store.update(key, |stored| merge(own, stored))) {
                Ok(stored) => return self.job = stored,
                // A later write may work, so it stays listed as it is.
                Err(error) => {
                    self.record.warnings.push(format!("the job's record is out of date: {error:#}"))
                }
            }
        }
        // With no supervisor either, only the caller hears of it.
        let _ = self.tell_supervisor();
    }

    fn tell_supervisor(&mut self) -> Result<()> {
        let folder = Folder::locate().map(|folder| folder.path().to_owned()).unwrap_or_default();
        let mut supervisor = SupervisorClient::connect(self.job.scope.owner, &folder)?;
        let output = self.capture.excerpt(crate::output::Limits::REPLY);
        supervisor.tell(Request::Unstored { job: Box::new(self.job.clone()), output });
        let deadline = Instant::now() + Duration::from_secs(1);
        supervisor.connection.finish_sending(Some(deadline)).context("the supervisor is not reading")
    }

    /// False if the notice could not be queued.
    pub fn notify(&mut self, kind: NoticeKind, text: &str) -> bool {
        let job = self.job.clone();
        let is_heard =
            job.report != Report::Never && job.scope.has_model() && self.record.listing == Listing::Stored;
        is_heard && self.record.store().and_then(|store| store.notify(&job, kind, text)).unwrap_or(false)
    }

    pub fn put_store_away_soon(&mut self) {
        if self.record.store.is_some() && !self.timers.is_set(Timer::Store) {
            self.timers.set(Timer::Store, STORE_TIME);
        }
    }

    pub fn put_store_away(&mut self) {
        if self.record.store.take().is_some() {
            os::release_memory();
        }
    }

    pub fn tidy_store(&mut self) {
        let Some(log): Option<PathBuf> = self.job.log_path.clone() else { return };
        if !self.record.is_listed() && !self.record.log_is_named {
            // Nothing refers to it; if it cannot be removed now, retention does it.
            let _ = std::fs::remove_file(log);
            return;
        }
        let size = if self.spec.live == Live::Untouched { 0 } else { self.capture.total_bytes() };
        // A session's end waits for its keepers, so they do no chores then.
        let is_unhurried = self.job.ending.as_ref().is_some_and(|ending| ending.by == EndedBy::Itself);
        if is_unhurried && Folder::locate().is_ok_and(|folder| folder.is_prune_due(size, &self.config)) {
            let config = self.config.clone();
            // Whoever ends next tries again.
            let _ = self.record.store().and_then(|store| store.prune(&config, Some(&log)));
        }
    }
}

/// Others change parts of the record too: what has been read, and a task's routing and result.
fn merge(own: Job, stored: &mut Job) {
    let Some(task) = &stored.task else {
        return *stored = Job { read_offset: stored.read_offset, ..own };
    };
    let (has_failed, stop_requested) = (task.error.is_some(), task.stop_requested);
    let settle = |mut ending: crate::job::Ending| {
        if ending.by == EndedBy::Itself && (has_failed || !ending.succeeded()) {
            ending.by = EndedBy::Failure;
        }
        if ending.by != EndedBy::Itself {
            ending.by = stop_requested.unwrap_or(ending.by);
        }
        ending
    };
    *stored = Job {
        ending: stored.ending.take().or(own.ending.map(settle)),
        early_result: own.early_result.map(settle),
        pid: own.pid,
        kept: own.kept,
        stopping: own.stopping,
        spared: own.spared,
        unstoppable: own.unstoppable,
        output_bytes: own.output_bytes,
        output_lines: own.output_lines,
        log_problem: own.log_problem,
        ..stored.clone()
    };
}
