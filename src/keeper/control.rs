//! Acting on a job from another process.

use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::job::{EndedBy, Job};
use crate::os::{self, Liveness, Pid, Role, Signal};
use crate::output::{self, Excerpt, Limits};
use crate::protocol::KeeperClient;
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::render::Vitals;
use crate::store::Store;

/// How long a host gets to abort a task that runs inside it.
const HOST_STOP_TIME: Duration = Duration::from_secs(15);

pub fn connect(job: &Job) -> Result<KeeperClient> {
    ensure!(job.is_running(), "{} has ended", job.id);
    ensure!(job.has_keeper(), "{} is a task that runs inside its host", job.id);
    KeeperClient::connect(job.keeper).map_err(|error| match (error.kind(), job.keeper.liveness()) {
        (_, Liveness::Gone) => anyhow!("{} has ended", job.id),
        (ErrorKind::PermissionDenied, _) | (_, Liveness::Elsewhere) => {
            anyhow!("{} cannot be reached from this sandbox or container: {error}", job.id)
        }
        _ => anyhow!("the keeper of {} cannot be reached: {error}", job.id),
    })
}

pub fn ask(job: &Job, request: &ToKeeper) -> Result<FromKeeper> {
    connect(job)?.ask(request).with_context(|| job.id.to_string())
}

/// A stop that has been asked for. Several can be under way at once.
pub struct Stopping {
    job: Job,
    keeper: Option<KeeperClient>,
}

/// Asks without waiting. `signal` is the first one that its processes get.
pub fn begin_stop(store: &Store, job: &Job, by: EndedBy, signal: Option<Signal>) -> Result<Stopping> {
    let mut stopping = Stopping { job: job.clone(), keeper: None };
    if !job.is_running() {
        return Ok(stopping);
    }
    if job.task.is_some() {
        store.update(job.key, |job| {
            if let Some(task) = &mut job.task {
                task.stop_requested = task.stop_requested.or(Some(by));
            }
        })?;
    }
    if job.has_keeper() {
        match connect(job) {
            Ok(mut keeper) => {
                keeper.connection.send(&ToKeeper::Stop { by, signal: signal.map(Signal::as_raw) });
                stopping.keeper = Some(keeper);
            }
            // A task's keeper that is still starting finds the request in the record.
            Err(_) if job.pid.is_none() && job.task.is_some() => {}
            // A keeper without a socket takes SIGTERM as a request to stop.
            Err(error) if job.keeper.liveness() != Liveness::Gone => {
                let is_keeper =
                    matches!(os::role_of(job.keeper.pid()), Some(Role::Keeper | Role::Job | Role::Kept));
                ensure!(is_keeper && job.keeper.signal(Signal::TERM).unwrap_or(false), error);
            }
            Err(_) => {}
        }
    }
    Ok(stopping)
}

impl Stopping {
    /// Blocks until the job's processes are gone or spared, and gives its record.
    pub fn finish(self, store: &Store) -> Result<Job> {
        if let Some(mut keeper) = self.keeper {
            match keeper.reply() {
                Ok(Some(FromKeeper::Stopped { job: Some(job) })) => return Ok(*job),
                Err(error) => return Err(error.context(format!("cannot stop {}", self.job.id))),
                Ok(_) => {}
            }
        }
        let deadline = Instant::now() + HOST_STOP_TIME;
        let has_stopped = |job: &Job| !job.is_running() || !job.spared.is_empty();
        let stopped = store.wait_for(&[self.job.key], Some(deadline), has_stopped)?;
        stopped.with_context(|| format!("{} was asked to stop and has not yet", self.job.id))
    }
}

pub fn stop(store: &Store, job: &Job, by: EndedBy, signal: Option<Signal>) -> Result<Job> {
    begin_stop(store, job, by, signal)?.finish(store)
}

/// Or why there is none.
pub fn log_path(job: &Job) -> Result<&Path, String> {
    let cause = job.log_problem.as_deref().unwrap_or("it has not begun");
    job.log_path.as_deref().ok_or_else(|| format!("{} has no log: {cause}", job.id))
}

/// The cleaned end of a job's log, or why there is none.
pub fn read_output(job: &Job, limits: Limits) -> Result<Excerpt, String> {
    let path = log_path(job)?;
    let (mut output, _) = output::tail(path, limits, 0, None)
        .map_err(|error| format!("Its log {} cannot be read: {error}", path.display()))?;
    // The keeper has counted the lines, so the log need not be read for that.
    if output.total_lines.is_none() && output.total_bytes == job.output_bytes && output.last_line > 0 {
        output.first_line = job.output_lines.saturating_sub(output.last_line) + 1;
        (output.last_line, output.total_lines) = (job.output_lines, Some(job.output_lines));
    }
    Ok(output)
}

/// Only a process that can be seen from here has a pid that means anything.
fn root(job: &Job) -> Option<Pid> {
    (job.is_running() && job.has_keeper() && job.keeper.liveness() == Liveness::Alive)
        .then(|| job.keeper.pid())
}

/// The TCP ports that each job's processes listen on.
pub fn ports(jobs: &[Job]) -> Vec<Vec<u16>> {
    vitals(jobs).into_iter().map(|vitals| vitals.ports).collect()
}

/// What each job's processes listen on and use now.
pub fn vitals(jobs: &[Job]) -> Vec<Vitals> {
    let roots: Vec<Option<Pid>> = jobs.iter().map(root).collect();
    let trees: Vec<_> = roots.iter().map(|root| root.map(os::descendants).unwrap_or_default()).collect();
    let usages = roots.iter().zip(&trees).map(|(root, tree)| root.map(|root| os::usage(root, tree)));
    os::listening_ports(&trees)
        .into_iter()
        .zip(usages)
        .map(|(ports, usage)| Vitals { ports, usage })
        .collect()
}
