//! Adding, changing and listing job records.

use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{OptionalExtension, Params, params};

use super::Store;
use crate::job::{EndedBy, Ending, Job, JobId, JobKey, Launch, Scope};
use crate::os::Liveness;
use crate::{config, tree};

/// The store works, and says no.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the name {name:?} is taken by {id}, which is running: use `tend restart {id}` or another name")]
    NameTaken { name: String, id: String },
    #[error("{0} jobs are running already, which is the limit (jobs.max_running)")]
    TooMany(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    All,
    /// One session in one running host.
    Scope(&'a Scope),
    /// One session, in every host that has had it open.
    Session(&'a str),
    Instance(&'a str),
}

impl<'a> Selection<'a> {
    /// A condition on `jobs`, and its two parameters.
    pub(super) fn condition(self) -> (&'static str, [&'a str; 2]) {
        match self {
            Self::All => ("?1 = ?2", ["", ""]),
            Self::Scope(scope) => ("session = ?1 AND instance = ?2", [&scope.session, &scope.instance]),
            Self::Session(session) => ("session = ?1 AND ?2 = ''", [session, ""]),
            Self::Instance(instance) => ("instance = ?1 AND ?2 = ''", [instance, ""]),
        }
    }
}

fn fingerprint(launch: &Launch) -> String {
    Scope::digest([launch.cwd.0.as_encoded_bytes(), launch.command().as_bytes()].join(&0).as_slice(), 16)
}

impl Store {
    /// Gives a command its key and its session's next id. `max_running` is for one that has not started yet.
    pub fn add(&self, job: &mut Job, max_running: Option<u32>) -> Result<()> {
        if job.launch.name.is_some() {
            // A lost job must not keep its name.
            self.running(Selection::Scope(&job.scope))?;
        }
        self.write(|changed| {
            self.check_room(job, max_running)?;
            job.id = JobId::command(self.next_number(&job.scope.session)?);
            self.insert(job, changed)
        })
    }

    pub(super) fn check_room(&self, job: &Job, max_running: Option<u32>) -> Result<()> {
        let Scope { session, instance, .. } = &job.scope;
        if let Some(name) = &job.launch.name {
            let sql = "SELECT id FROM jobs INDEXED BY jobs_by_name WHERE name = ?1 AND session = ?2 AND running AND json_array_length(record, '$.spared') = 0";
            if let Some(id) = self.db.query_row(sql, [name, session], |row| row.get(0)).optional()? {
                return Err(Refusal::NameTaken { name: name.clone(), id }.into());
            }
        }
        if let Some(most) = max_running {
            let sql = "SELECT count(*) FROM jobs WHERE running AND instance = ?1";
            if self.db.query_row(sql, [instance], |row| row.get::<_, u32>(0))? >= most {
                return Err(Refusal::TooMany(most).into());
            }
        }
        Ok(())
    }

    pub(super) fn insert(&self, job: &mut Job, changed: &mut Vec<Job>) -> Result<()> {
        self.db.execute(
            "INSERT INTO jobs (id, session, instance, name, running, started_at, fingerprint, root, record)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            params![
                job.id.0,
                job.scope.session,
                job.scope.instance,
                job.launch.name,
                job.is_running(),
                job.started_at.0,
                fingerprint(&job.launch),
                job.task.as_ref().map(|task| task.root.to_string()),
                serde_json::to_string(job)?,
            ],
        )?;
        job.key = JobKey(self.db.last_insert_rowid());
        changed.push(job.clone());
        Ok(())
    }

    /// The one way to change a record. Gives it as it is afterwards.
    pub fn update(&self, key: JobKey, edit: impl FnOnce(&mut Job)) -> Result<Job> {
        self.write(|changed| {
            let before = self.job(key)?;
            let mut job = before.clone();
            edit(&mut job);
            if job != before {
                self.save(&job, changed)?;
                self.queue_result(&before, &job)?;
                if let Some(task) = job.task.as_ref().filter(|_| before.is_running() && !job.is_running()) {
                    self.admit_queued(task.root, changed)?;
                }
            }
            Ok(job)
        })
    }

    pub(super) fn save(&self, job: &Job, changed: &mut Vec<Job>) -> Result<()> {
        let mut update =
            self.db.prepare_cached("UPDATE jobs SET running = ?2, record = ?3 WHERE key = ?1")?;
        update.execute(params![job.key.0, job.is_running(), serde_json::to_string(job)?])?;
        changed.push(job.clone());
        Ok(())
    }

    /// Writes a last record, unless there is one. The first reason to stop a task is the true one.
    pub fn end(&self, key: JobKey, by: EndedBy, reason: Option<String>) -> Result<Job> {
        self.update(key, |job| {
            let by = job.task.as_ref().and_then(|task| task.stop_requested).unwrap_or(by);
            job.ending.get_or_insert_with(|| Ending::since(job.started_at, by, reason));
        })
    }

    /// Writes a last record that could not be written in time, and whose result has gone another way.
    pub fn record_late(&self, job: &Job) -> Result<()> {
        self.write(|changed| {
            // Someone may have taken it for lost meanwhile.
            self.drop_notices(job, "true")?;
            self.save(job, changed)
        })
    }

    /// As recorded. `current` also notices that it is lost.
    pub fn job(&self, key: JobKey) -> Result<Job> {
        self.select("key = ?1", [key.0])?.pop().context("the job is no longer in the store")
    }

    pub fn current(&self, key: JobKey) -> Result<Job> {
        Ok(self.checked(self.job(key)?))
    }

    /// Oldest first.
    pub fn running(&self, selection: Selection) -> Result<Vec<Job>> {
        let (condition, values) = selection.condition();
        let keys =
            format!("key IN (SELECT key FROM jobs INDEXED BY running_jobs WHERE running) AND {condition}");
        let condition =
            if matches!(selection, Selection::All) { keys } else { format!("running AND {condition}") };
        let jobs = self.select(&format!("{condition} ORDER BY key"), values)?;
        Ok(jobs.into_iter().map(|job| self.checked(job)).filter(Job::is_running).collect())
    }

    /// All that run and the latest `finished` others, oldest first.
    pub fn list(&self, selection: Selection, finished: usize) -> Result<Vec<Job>> {
        let mut jobs = self.running(selection)?;
        let (condition, values) = selection.condition();
        let limit = i64::try_from(finished).unwrap_or(i64::MAX);
        jobs.extend(
            self.select(&format!("NOT running AND {condition} ORDER BY key DESC LIMIT {limit}"), values)?,
        );
        // One that ended between the two queries is in both; the later record stays.
        jobs.sort_by_key(|job| (job.key, job.is_running()));
        jobs.dedup_by_key(|job| job.key);
        Ok(jobs)
    }

    pub fn count_running(&self) -> Result<u32> {
        Ok(self.db.query_row("SELECT count(*) FROM jobs WHERE running", [], |row| row.get(0))?)
    }

    /// Another job of its owner that runs the same command in the same folder.
    pub fn twin(&self, job: &Job) -> Result<Option<Job>> {
        let condition = "running AND instance = ?1 AND fingerprint = ?2 AND key != ?3 LIMIT 1";
        let twin =
            self.select(condition, params![job.scope.instance, fingerprint(&job.launch), job.key.0])?.pop();
        Ok(twin.filter(|twin| twin.keeper.liveness() == Liveness::Alive))
    }

    pub(super) fn select(&self, condition: &str, values: impl Params) -> Result<Vec<Job>> {
        let attempt = || {
            let sql = format!("SELECT key, record FROM jobs WHERE {condition}");
            let mut query = self.db.prepare_cached(&sql)?;
            let jobs = query.query_and_then(values, |row| {
                let job: Job =
                    serde_json::from_str(row.get_ref(1)?.as_str()?).context("a job's record is damaged")?;
                Ok(Job { key: JobKey(row.get(0)?), ..job })
            })?;
            jobs.collect::<Result<_>>()
        };
        attempt().map_err(|error| self.set_aside_if_corrupt(error))
    }

    /// If its keeper is gone without a last record, records that and ends what it left.
    pub(super) fn checked(&self, mut job: Job) -> Job {
        if !job.is_running() || job.keeper.liveness() != Liveness::Gone {
            return job;
        }
        // The keeper may have written its last record after ours was read.
        if let Some(ended) = self.job(job.key).ok().filter(|again| !again.is_running()) {
            return ended;
        }
        let by = if job.has_keeper() { EndedBy::KeeperDied } else { EndedBy::OwnerDied };
        if job.has_keeper() {
            let guard = config::load(None).config.guard;
            // Their output has nowhere to go, and whoever is asking waits meanwhile.
            let plan = tree::Plan { grace: Duration::from_millis(200), ..guard.plan(tree::Scope::Strays) };
            tree::end_survivors(tree::Marker::Job(job.keeper), plan);
        }
        // In a read-only home it is shown as lost without being recorded so.
        self.end(job.key, by, None).unwrap_or_else(|_| {
            job.ending = Some(Ending::since(job.started_at, by, None));
            job
        })
    }
}
