//! Carrying out what `job::life` decides: draining, tearing down, holding and finishing.

use std::time::{Duration, Instant};

use super::run::Keeper;
use super::timers::Timer;
use crate::config;
use crate::job::life::{self, Effect, Event, Verdict};
use crate::job::{EndedBy, Ending, Timestamp};
use crate::os::{self, Role};
use crate::protocol::keeper::Release;
use crate::tree::{self, Progress, SpareList, Teardown};

/// How long descendants may go on writing into the result after the shell has exited.
const DRAIN_TIME: Duration = Duration::from_millis(100);

impl Keeper {
    pub fn step_teardown(&mut self) {
        let Some(teardown) = &mut self.teardown else { return };
        let report = match teardown.step(Instant::now()) {
            Progress::Pending { deadline } => return self.timers.set_at(Timer::Teardown, deadline),
            Progress::Done(report) => report,
        };
        self.teardown = None;
        self.timers.clear(Timer::Teardown);
        self.reap();
        let describe =
            |list: &[tree::Named]| list.iter().map(|it| format!("{} (pid {})", it.name, it.pid)).collect();
        (self.job.spared, self.job.unstoppable) = (describe(&report.spared), describe(&report.unstoppable));
        self.handle(Event::TeardownDone { spared: !report.spared.is_empty() });
    }

    pub fn handle(&mut self, event: Event) {
        let effect;
        (self.state, effect) = life::step(self.state, event);
        match effect {
            None => {}
            // What a task's host leaves behind is of no use to anyone.
            Some(Effect::StartDrainTimer) if self.spec.task.is_some() => {
                self.handle(Event::Stop(EndedBy::Itself))
            }
            Some(Effect::StartDrainTimer) => self.timers.set(Timer::Drain, DRAIN_TIME),
            Some(Effect::Linger(verdict)) => self.linger(verdict),
            Some(Effect::Teardown { spare }) => self.start_teardown(spare),
            Some(Effect::Hurry) => {
                self.teardown.iter_mut().for_each(Teardown::hurry);
                self.timers.set(Timer::Teardown, Duration::ZERO);
            }
            Some(Effect::Hold { result }) => self.hold(result),
            Some(Effect::Finish(verdict)) => self.finish(verdict),
        }
    }

    fn start_teardown(&mut self, spare: bool) {
        // The grace period and the spare list may have been edited since the command started.
        self.config = config::load(None).config;
        let mut plan = tree::Plan { signal: self.stop_signal, ..self.config.guard.plan(tree::Scope::Job) };
        if !spare {
            plan.spare = SpareList::strict();
        }
        self.teardown = Some(Teardown::start(plan, Instant::now()));
        self.timers.set(Timer::Teardown, Duration::ZERO);
    }

    fn ending(&self, verdict: Verdict) -> Ending {
        let duration_ms = self.started.elapsed().as_millis() as u64;
        Ending {
            by: verdict.by,
            exit: verdict.exit,
            at: Timestamp::now(),
            duration_ms,
            reason: self.stop_reason.clone(),
        }
    }

    fn linger(&mut self, verdict: Verdict) {
        self.drain();
        // A server that puts itself in the background can still become ready.
        if self.is_awaiting_ready() && verdict.exit.is_some_and(|exit| exit.code() == 0) {
            self.job.leftover = true;
        } else {
            self.give_early_result(verdict);
        }
    }

    fn give_early_result(&mut self, verdict: Verdict) {
        let result = self.ending(verdict);
        if self.has_caller() {
            self.job.leftover = true;
            self.release(Release::Ended(result));
        } else {
            self.job.early_result = Some(result);
            self.save();
        }
    }

    fn hold(&mut self, result: Option<Verdict>) {
        self.drain();
        self.disown();
        match result {
            Some(verdict) => self.give_early_result(verdict),
            None => self.save(),
        }
        self.confirm_stop();
    }

    /// From here on no reaper ends this keeper.
    pub fn disown(&mut self) {
        os::set_role(Role::Kept);
        (self.job.kept, self.job.stopping, self.owner_exit, self.spec.lease_ms) = (true, false, None, None);
        self.timers.clear(Timer::Lease);
    }

    fn finish(&mut self, verdict: Verdict) {
        self.drain();
        self.capture.close();
        let ending = self.ending(verdict);
        self.job.ending = Some(ending.clone());
        if !ending.succeeded() && matches!(verdict.by, EndedBy::Itself | EndedBy::NotReady) {
            self.job.hint = self.port_hint();
        }
        if verdict.by == EndedBy::OwnerDied && self.spec.outlives_caller && self.has_caller() {
            // A resumed session finds this call unanswered.
            self.job.report = self.spec.report;
        }
        // Nobody is left to see a command's result when its owner has died, so a record says it.
        if self.record.is_listed() || verdict.by == EndedBy::OwnerDied {
            self.save();
        }
        self.answer(Release::Ended(ending));
        self.confirm_stop();
        self.send_screens();
    }
}
