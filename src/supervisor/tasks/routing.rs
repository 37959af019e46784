//! A plugin's `task` call, from the policy to its reply.

use anyhow::Result;

use super::{
    Routed, earlier, enclosing, fail, keeper_spec, move_to_background, record, send_follow_up, still_running,
};
use crate::job::{EndedBy, Job, JobKey, Runner, Slot, TaskStatus};
use crate::keeper::control;
use crate::output::Limits;
use crate::policy::{self, Mode};
use crate::protocol::host::{Event, Question, TaskCall, TaskResult};
use crate::protocol::keeper::Start;
use crate::render;
use crate::supervisor::Supervisor;
use crate::supervisor::peers::{Asker, Served, now};
use crate::supervisor::waits::Awaited;

impl Supervisor {
    pub fn route_task(&mut self, asker: Asker, call: TaskCall) -> Served {
        let scope = self.scope(&call.session);
        if let Some(running) = earlier(&self.store, &scope, &call)?.filter(Job::is_running) {
            return self.follow_up(&running, call.prompt);
        }
        if call.always_background {
            return self.start_task(asker, &call, Routed { background: true, rule: "task_bg".into() });
        }
        let settings = self.config(&call.session).subagents;
        let forced = self.store.forced_mode(&call.session)?;
        let decision = policy::route(settings.rules(), forced, &call.agent, "subagent", call.asked);
        let rule = decision.rule.to_string();
        match decision.mode {
            Mode::Ask if self.can_ask() => {
                let question = Question {
                    session: call.session.clone(),
                    title: render::task::picker_title(
                        &call.agent,
                        call.description.as_deref().unwrap_or(&call.prompt),
                    ),
                    options: vec![Mode::Background.to_string(), Mode::Foreground.to_string()],
                    timeout_ms: settings.picker_timeout().map(|time| time.as_millis() as u64),
                };
                self.put_question(asker, question, Some((call, rule)))
            }
            Mode::Ask => self.start_task(
                asker,
                &call,
                Routed { background: false, rule: format!("{rule}: ask, with nobody to ask") },
            ),
            mode => self.start_task(asker, &call, Routed { background: mode == Mode::Background, rule }),
        }
    }

    pub fn start_picked_task(
        &mut self,
        asker: Asker,
        call: TaskCall,
        rule: &str,
        choice: Option<&str>,
    ) -> Served {
        let choice = choice.and_then(|choice| choice.parse::<Mode>().ok());
        let rule =
            format!("{rule}: ask, {}", if choice.is_some() { "answered by the user" } else { "unanswered" });
        self.start_task(asker, &call, Routed { background: choice == Some(Mode::Background), rule })
    }

    fn start_task(&mut self, asker: Asker, call: &TaskCall, routed: Routed) -> Served {
        let (scope, config) = (self.scope(&call.session), self.config(&call.session));
        let parent = self.task_in(&call.session).cloned().or_else(|| enclosing(&self.store));
        let job = record(&self.store, scope, call, routed, parent.as_ref(), &config)?;
        let spec = keeper_spec(&self.store, &job, call, Start::Background)?;
        if let Some(Err(error)) = spec.map(|spec| self.start_task_keeper(&spec)) {
            fail(&self.store, &job, &error)?;
        }
        self.task_requests.insert(job.key, asker.request);
        self.defer(asker, Awaited::Task { key: job.key, as_json: call.always_background })
    }

    fn follow_up(&mut self, job: &Job, prompt: String) -> Served {
        if job.has_keeper() {
            send_follow_up(job, &prompt)?;
        } else {
            let child_session = job.task.as_ref().and_then(|task| task.child_session.clone());
            self.tell_those(
                |peer| peer.is_plugin,
                &Event::SendToTask { task_id: job.id.clone(), child_session, prompt },
            );
        }
        now(task_result(job, render::task::followed_up(job)))
    }

    /// The reply is due once the task has ended, or goes on without its caller.
    pub fn settle_task(&mut self, key: JobKey, as_json: bool) -> Served {
        let job = self.live.get(&key).map_or_else(|| self.store.job(key), |live| Ok(live.job.clone()))?;
        let Some(task) = &job.task else { return Ok(None) };
        let is_released =
            if task.runner == Runner::Native { task.slot == Slot::Held } else { task.background };
        let text = match job.result() {
            None if !is_released => return Ok(None),
            _ if as_json => render::task::started_json(&job),
            None => render::task::backgrounded(&job),
            Some(_) => {
                render::task::result(&job, self.host, still_running(&self.store, &job), Limits::REPLY.bytes)
            }
        };
        if job.result().is_some() {
            self.store.mark_read(&job, &job.scope)?;
        }
        now(task_result(&job, text))
    }

    pub fn stop_task(&mut self, key: JobKey, by: EndedBy) {
        let stopping = self.store.job(key).and_then(|job| control::begin_stop(&self.store, &job, by, None));
        if let Err(error) = stopping {
            self.warn(format!("a task could not be stopped: {error:#}"));
        }
    }

    pub fn foreground_tasks(&self, session: &str) -> Vec<Job> {
        let can_move = |job: &&Job| {
            job.task.as_ref().is_some_and(|task| !task.background && task.runner != Runner::Native)
        };
        self.jobs_of(session).filter(can_move).cloned().collect()
    }

    pub fn move_tasks(&mut self, session: &str) -> usize {
        let config = self.config(session);
        let moves: Vec<Result<Job>> = self
            .foreground_tasks(session)
            .iter()
            .map(|job| move_to_background(&self.store, job, &config))
            .collect();
        moves
            .into_iter()
            .filter_map(|moved| moved.map_err(|error| self.warn(format!("{error:#}"))).ok())
            .count()
    }

    /// The calls that waited for these went with the supervisor before us, so they report as notices.
    pub fn free_orphaned_tasks(&mut self, session: &str) {
        let mut config = self.config(session);
        config.subagents.security.max_concurrent_bg_tasks = None;
        for job in self.foreground_tasks(session) {
            let is_waited_for = self.task_requests.contains_key(&job.key) || job.call_id.is_none();
            if !is_waited_for && let Err(error) = self.store.move_task(&job, &config) {
                self.warn(format!("{error:#}"));
            }
        }
    }
}

fn task_result(job: &Job, text: String) -> Option<TaskResult> {
    let task = job.task.as_ref()?;
    let status = task.status(job.result());
    Some(TaskResult {
        text,
        is_error: job.result().is_some() && status != TaskStatus::Completed,
        task_id: job.id.clone(),
        status: status.to_string(),
        background: task.background,
        child_session: task.child_session.clone(),
        usage: task.usage.clone(),
    })
}
