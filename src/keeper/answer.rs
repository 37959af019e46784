//! Letting the caller go: with the result, or because the command carries on as a job.

use std::io::Read;

use super::clients::Part;
use super::record::RAW_BYTES;
use super::run::Keeper;
use super::timers::Timer;
use crate::job::life::State;
use crate::job::{Job, Report};
use crate::os::{self, Role};
use crate::output::{Limits, LogReader, Truncated};
use crate::protocol::keeper::{Answer, FromKeeper, Live, Release};
use crate::render;
use crate::store::{Selection, Store};

impl Keeper {
    /// A command that is ending is left to give its result instead.
    pub fn move_to_background(&mut self, release: Release) {
        if self.state == State::Running && self.has_caller() {
            self.release(release);
        }
    }

    /// Makes the command a job of its own, and answers the caller.
    pub fn release(&mut self, release: Release) {
        os::set_role(if self.job.kept { Role::Kept } else { Role::Job });
        if self.spec.task.is_none() {
            // The model hears nothing of what the user's own commands and the host's hooks leave.
            let is_models = !matches!(self.spec.live, Live::Additions | Live::Untouched);
            let is_quiet = self.job.leftover && self.job.scope.has_model() && is_models;
            self.job.report = if is_quiet { Report::Quietly } else { self.spec.report };
        }
        [Timer::Threshold, Timer::PortProbe, Timer::ReadyLimit]
            .into_iter()
            .for_each(|it| self.timers.clear(it));
        self.save();
        self.answer(release);
        self.report_matches_soon();
    }

    pub fn answer(&mut self, release: Release) {
        if !self.has_caller() {
            return;
        }
        if self.spec.live == Live::Additions {
            self.send_additions();
        }
        let is_passed_through = matches!(self.spec.live, Live::Streams { .. } | Live::Untouched);
        let wants_output =
            !is_passed_through && !matches!(release, Release::Started) && self.spec.task.is_none();
        let output = wants_output.then(|| self.capture.excerpt(Limits::REPLY));
        let is_long = self.spec.log_above_bytes.is_some_and(|most| self.capture.total_bytes() > most);
        if is_long || output.as_ref().is_some_and(|output| output.truncated != Truncated::No || output.binary)
        {
            self.start_log();
            self.record.log_is_named = true;
        }
        self.note_log_problem();
        let answer = Answer {
            hints: self.hints(),
            release,
            job: self.record.is_listed().then(|| self.job.clone()),
            output,
            raw: self.spec.raw.then(|| self.raw_output()),
            log_path: self.job.log_path.clone(),
            log_problem: self.job.log_problem.clone(),
            warnings: std::mem::take(&mut self.record.warnings),
        };
        self.raw_start = Vec::new();
        self.spec.raw = false;
        let message = FromKeeper::Answer(Box::new(answer));
        for client in self.clients.iter_mut().filter(|client| client.part == Part::Caller) {
            client.connection.send(&message);
            client.part = Part::Answered;
        }
        // It only came for the time in the foreground.
        self.clients
            .iter_mut()
            .filter(|client| client.part == Part::Supervisor)
            .for_each(|it| it.part = Part::Dismissed);
    }

    fn raw_output(&self) -> (String, bool) {
        let total = self.capture.total_bytes();
        if total <= RAW_BYTES as u64 {
            return (String::from_utf8_lossy(&self.raw_start).into_owned(), false);
        }
        let half = RAW_BYTES / 2;
        let mut end = Vec::new();
        let log = self.job.log_path.as_ref().filter(|_| self.job.log_problem.is_none());
        if log.is_none_or(|log| {
            LogReader::open(log, total - half as u64).and_then(|mut it| it.read_to_end(&mut end)).is_err()
        }) {
            end = self.capture.since(total - half as u64, half).0.into_bytes();
        }
        (render::command::start_and_end(&self.raw_start[..half], &end, total), true)
    }

    fn hints(&mut self) -> Vec<String> {
        let job = self.job.clone();
        let mut hints = Vec::new();
        if self.record.is_listed() && self.spec.task.is_none() {
            let twin = self.record.store().and_then(|store| store.twin(&job)).ok().flatten();
            hints.extend(twin.as_ref().map(render::command::twin_hint));
        }
        hints.extend(job.hint);
        hints
    }

    /// Names the job that holds the port which this command failed to take.
    pub fn port_hint(&self) -> Option<String> {
        let end = self.capture.excerpt(Limits { lines: 60, bytes: 8192 }).text;
        let lower = end.to_lowercase();
        ["eaddrinuse", "already in use", "is in use", "address in use"]
            .iter()
            .find(|sign| lower.contains(**sign))?;
        let others: Vec<Job> = Store::read().and_then(|store| store.running(Selection::All)).ok()?;
        let others: Vec<Job> = others.into_iter().filter(|other| other.keeper != self.job.keeper).collect();
        let ports = super::control::ports(&others);
        let holders: Vec<(u16, &Job)> = others
            .iter()
            .zip(ports)
            .flat_map(|(job, ports)| ports.into_iter().map(move |port| (port, job)))
            .collect();
        let wanted = self.job.launch.ready_port.map(|port| port.to_string()).unwrap_or_default();
        let text = format!("{end} {} {wanted}", self.job.launch.command());
        let is_named =
            |port: u16| text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits == port.to_string());
        let is_same = |job: &Job| job.launch.command() == self.job.launch.command();
        // A program may name no port at all, and then a second copy of it is the one sure sign.
        let (port, holder) =
            holders.iter().find(|it| is_named(it.0)).or_else(|| holders.iter().find(|it| is_same(it.1)))?;
        Some(render::command::port_hint(*port, holder, &self.job.scope))
    }
}
