//! Tasks that run inside the host. The plugin starts and stops them when told, and reports back.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::job::{EndedBy, Ending, Job, JobId, JobKey, Runner, Slot};
use crate::output::CappedLog;
use crate::policy;
use crate::protocol::host::{Event, TaskEnded};
use crate::render;
use crate::supervisor::Supervisor;
use crate::supervisor::sessions::unknown_tool;

/// A plugin that has not confirmed a stop by then is taken to have done it.
const STOP_TIME: Duration = Duration::from_secs(10);
const LOG_BYTES: u64 = 1024 * 1024;

fn child_session(job: &Job) -> Option<&str> {
    job.task.as_ref().filter(|_| !job.has_keeper())?.child_session.as_deref()
}

impl Supervisor {
    /// The running task whose child session this is.
    pub fn task_in(&self, session: &str) -> Option<&Job> {
        self.live.values().map(|live| &live.job).find(|job| child_session(job) == Some(session))
    }

    fn hosted(&mut self, id: &JobId) -> Option<Job> {
        self.observe_own_changes();
        let named = self.live.values().map(|live| &live.job).find(|job| &job.id == id && !job.has_keeper());
        named.or_else(|| self.task_in(&id.0)).cloned()
    }

    /// Tells the host what the task's record now calls for.
    pub fn steer_task(&mut self, key: JobKey) {
        let Some(live) = self.live.get_mut(&key).filter(|live| !live.job.has_keeper()) else { return };
        let job = live.job.clone();
        let Some(task) = &job.task else { return };
        let child_session = task.child_session.clone();
        match task.stop_requested {
            Some(by) if task.slot == Slot::Queued => self.end_hosted_task(&job, by),
            Some(_) if !live.is_stopping => {
                // A host's own subagent stops only at its next tool call.
                (live.is_stopping, live.deadline) =
                    (true, (task.runner == Runner::Plugin).then(|| Instant::now() + STOP_TIME));
                self.tell_all(&Event::StopTask { task_id: job.id, child_session });
            }
            None if task.slot == Slot::Held && !live.is_started => {
                live.is_started = true;
                live.deadline = job
                    .launch
                    .timeout_ms
                    .and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms)));
                let request = self.task_requests.get(&key).copied();
                // After a crash of ours, one that has its child session is running already.
                if task.runner == Runner::Plugin && (request.is_some() || child_session.is_none()) {
                    let start = Event::StartTask {
                        task_id: job.id.clone(),
                        request: request.unwrap_or(0),
                        session: job.scope.session.clone(),
                        agent: task.agent.clone(),
                        prompt: task.prompt.clone(),
                        child_session,
                        isolate: task.isolate,
                    };
                    self.tell_those(|peer| peer.is_plugin, &start);
                }
            }
            _ => {}
        }
    }

    pub fn expire_tasks(&mut self) {
        let now = Instant::now();
        let due = self.live.values_mut().filter_map(|live| {
            live.deadline.take_if(|at| *at <= now).map(|_| (live.job.clone(), live.is_stopping))
        });
        for (job, is_stopping) in due.collect::<Vec<_>>() {
            if is_stopping {
                self.end_hosted_task(&job, EndedBy::Failure)
            } else {
                self.stop_task(job.key, EndedBy::Timeout)
            }
        }
    }

    /// Without waiting for the host, which may be gone.
    pub fn end_hosted_task(&mut self, job: &Job, by: EndedBy) {
        self.tell_all(&Event::StopTask {
            task_id: job.id.clone(),
            child_session: child_session(job).map(Into::into),
        });
        if let Err(error) = self.store.end(job.key, by, None) {
            self.live.remove(&job.key);
            self.warn(format!("the end of {} could not be recorded: {error:#}", job.id));
        }
    }

    pub fn task_started(&mut self, id: &JobId, child_session: String) -> Result<()> {
        let job = self.hosted(id).with_context(|| format!("{id} is not running"))?;
        let log_path = self.store.folder().map(|folder| folder.logs().join(format!("{}.log", job.id)));
        self.session(&child_session).closed_by = None;
        self.store.update(job.key, |job| {
            job.log_path = log_path;
            job.task.iter_mut().for_each(|task| task.child_session = Some(child_session.clone()));
        })?;
        self.observe_own_changes();
        Ok(())
    }

    pub fn task_progress(&mut self, id: &JobId, message: &str) -> Result<()> {
        if let Some((job, Some(path))) = self.hosted(id).map(|job| (job.clone(), job.log_path)) {
            CappedLog::open_append(&path, LOG_BYTES)?
                .append(render::task::progress_line(&job, message).as_bytes());
        }
        Ok(())
    }

    pub fn task_ended(&mut self, ended: TaskEnded) -> Result<()> {
        // One that was taken as stopped may still be confirmed.
        let Some(job) = self.hosted(&ended.task_id) else { return Ok(()) };
        let is_ours = job.task.as_ref().is_some_and(|task| task.runner == Runner::Plugin);
        let unfinished =
            child_session(&job).filter(|_| is_ours).map(|child| self.awaited(child)).unwrap_or_default();
        let cut_short =
            unfinished.first().map(|job| format!("It ended before its own {} had reported.", job.id));
        let error = ended.error.or(cut_short);
        self.store.update(job.key, |job| {
            let Some(task) = &mut job.task else { return };
            let by = match (task.stop_requested, ended.aborted, &error) {
                (Some(by), ..) => by,
                (None, Some(true), _) => EndedBy::User,
                (None, _, Some(_)) => EndedBy::Failure,
                (None, _, None) => EndedBy::Itself,
            };
            (task.answer, task.error, task.usage) = (ended.answer, error, ended.usage);
            task.denied = ended.denied.unwrap_or_default();
            let exit = (by == EndedBy::Itself).then_some(crate::job::Exit::Code(0));
            job.ending = Some(Ending { exit, ..Ending::since(job.started_at, by, None) });
        })?;
        Ok(())
    }

    /// Nothing that a task started outlives it.
    pub fn close_child_session(&mut self, ended: &Job) {
        self.task_requests.remove(&ended.key);
        if let Some(child) = child_session(ended).filter(|child| self.task_in(child).is_none()) {
            self.stop_session(child, EndedBy::SessionEnd);
        }
    }

    /// Why the child session may not use this tool.
    pub fn check_tool(&mut self, session: &str, tool: &str) -> Option<String> {
        let job = self.task_in(session).cloned().or_else(|| super::enclosing(&self.store))?;
        if job.task.as_ref()?.stop_requested.is_some() {
            return Some(render::task::STOPPED.into());
        }
        // A foreground task of a background one is in the background too.
        let above = |job: &Job| self.store.job(job.task.as_ref()?.parent?).ok();
        let root_session = job.task.as_ref()?.root_session.clone();
        std::iter::successors(Some(job), above)
            .find(|job| job.task.as_ref().is_some_and(|task| task.background))?;
        let names = self.config(&root_session).subagents.security.blocked_tools_in_bg;
        let offered = [self.session(&root_session).tools.clone(), vec![tool.to_owned()]].concat();
        let blocked = policy::blocked_tools(&names, self.host, &offered);
        blocked.unknown.iter().for_each(|name| self.warn(unknown_tool(name)));
        blocked.blocks(tool).then(|| render::task::blocked_tool(tool))
    }
}
