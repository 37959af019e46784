//! Requests whose replies wait for something: a cleanup, a notice or a task.

use std::time::{Duration, Instant};

use super::Supervisor;
use super::peers::{Asker, Served, now};
use crate::job::{EndedBy, Input, Job, JobKey};
use crate::keeper::control;
use crate::protocol::host::Notes;
use crate::render::{notice, words};
use crate::store::NoticeKind;

/// Nothing announces that a job has begun to listen.
const PORT_INTERVAL: Duration = Duration::from_millis(500);

pub enum Awaited {
    Cleanup {
        sessions: Vec<String>,
        jobs: Vec<JobKey>,
        until: Instant,
    },
    Notice {
        session: String,
    },
    /// `as_json` is for `task_bg`.
    Task {
        key: JobKey,
        as_json: bool,
    },
}

pub struct Wait {
    pub asker: Asker,
    pub awaited: Awaited,
    /// When to look again if nothing else happens.
    pub look_at: Option<Instant>,
}

impl Supervisor {
    pub fn defer(&mut self, asker: Asker, awaited: Awaited) -> Served {
        if let Awaited::Notice { session } = &awaited {
            self.load_jobs(session);
        }
        self.waits.push(Wait { asker, awaited, look_at: None });
        Ok(None)
    }

    pub fn settle_waits(&mut self) {
        for mut wait in std::mem::take(&mut self.waits) {
            let served = match &wait.awaited {
                Awaited::Cleanup { sessions, jobs, until } => {
                    wait.look_at = Some(*until);
                    self.settle_cleanup(sessions, jobs, *until)
                }
                Awaited::Notice { session } => self.settle_hold(session, &mut wait.look_at),
                Awaited::Task { key, as_json } => self.settle_task(*key, *as_json),
            };
            match served {
                Ok(None) => self.waits.push(wait),
                served => self.reply_if_due(wait.asker, served),
            }
        }
    }

    pub fn cancel_wait(&mut self, asker: Asker) {
        let Some(index) = self.waits.iter().position(|wait| wait.asker == asker) else { return };
        match self.waits[index].awaited {
            Awaited::Cleanup { .. } => {}
            Awaited::Notice { ref session } => {
                self.sessions.entry(session.clone()).and_modify(|session| session.hold_until = None);
                self.waits.remove(index);
                self.reply(asker, false);
            }
            // The reply comes when it has stopped.
            Awaited::Task { key, .. } => self.stop_task(key, EndedBy::Caller),
        }
    }

    fn settle_cleanup(&mut self, sessions: &[String], jobs: &[JobKey], until: Instant) -> Served {
        let has_work = |session: &String| {
            self.jobs_of(session).any(|job| !job.kept)
                || self.calls.values().any(|call| &call.session == session)
        };
        if sessions.iter().any(has_work) && Instant::now() < until {
            return Ok(None);
        }
        let jobs: Vec<Job> = jobs.iter().filter_map(|&key| self.store.job(key).ok()).collect();
        now(Notes { notes: notice::cleanup(&jobs) })
    }

    fn settle_hold(&mut self, session: &str, look_at: &mut Option<Instant>) -> Served {
        if look_at.is_none_or(|at| at <= Instant::now()) {
            self.ask_about_endless_jobs(session);
            *look_at = Some(Instant::now() + PORT_INTERVAL);
        }
        if self.session(session).wake_at.is_some() {
            return Ok(None);
        }
        if self.newest_waking(session).is_some() {
            return now(true);
        }
        let limit = self.config(session).jobs.headless_wait();
        let until = *self.session(session).hold_until.get_or_insert(Instant::now() + limit);
        let awaited = self.awaited(session);
        if !awaited.is_empty() && Instant::now() < until {
            let has_commands = awaited.iter().any(|job| job.task.is_none());
            *look_at = Some(look_at.filter(|_| has_commands).map_or(until, |at| at.min(until)));
            return Ok(None);
        }
        if !awaited.is_empty() {
            let cause = cut_short(&awaited, limit);
            if let Some(job) = super::tasks::enclosing(&self.store) {
                self.store.update(job.key, |job| {
                    job.task
                        .iter_mut()
                        .for_each(|task| task.error = Some(format!("its work was cut short: {cause}")));
                })?;
            }
            self.warn(cause);
        }
        self.session(session).hold_until = None;
        now(false)
    }

    /// The jobs whose results the session is held open for.
    pub fn awaited(&self, session: &str) -> Vec<Job> {
        let is_endless =
            |job: &Job| self.sessions.get(session).is_some_and(|session| session.endless.contains(&job.key));
        self.jobs_of(session).filter(|job| job.is_awaited() && !is_endless(job)).cloned().collect()
    }

    fn ask_about_endless_jobs(&mut self, session: &str) {
        let commands: Vec<Job> = self.awaited(session).into_iter().filter(|job| job.task.is_none()).collect();
        for (job, ports) in commands.iter().zip(control::ports(&commands)) {
            let sign = match ports.first() {
                Some(port) => format!("listens on port {port}"),
                None if matches!(job.launch.input, Input::Pipe | Input::Terminal) => "takes input".to_owned(),
                None => continue,
            };
            self.session(session).endless.insert(job.key);
            // If the model cannot be asked, the job is still not worth the whole limit.
            let _ = self.store.notify(job, NoticeKind::Server, &sign);
        }
    }
}

fn cut_short(jobs: &[Job], limit: Duration) -> String {
    let names: Vec<String> =
        jobs.iter().take(10).map(|job| format!("{} ({})", job.id, words::label(job, 60))).collect();
    let limit = words::seconds(limit.as_millis() as u64);
    format!("gave up after {limit}s (jobs.headless_wait_seconds) on {}", names.join(", "))
}
