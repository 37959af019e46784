//! Ending a tree without blocking: ask, wait out the grace period, kill, verify.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::SpareList;
use super::registry::Registry;
use super::survey::{Member, Scope, Standing, Survey};
use crate::os::{Identity, Process, Role, Signal, descendants};

/// Not every change wakes the caller (a keeper that turns kept sends no SIGCHLD), so the tree is
/// looked at again after a pause that grows with the time already spent.
const SHORTEST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Even with no time allowed for it, a killed process needs a moment to go.
const SHORTEST_VERIFY: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Plan {
    /// The polite request. With `KILL` there is no grace period.
    pub signal: Signal,
    pub grace: Duration,
    /// How long killed processes get to disappear before they are reported as unstoppable.
    pub verify: Duration,
    pub spare: SpareList,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Named {
    pub pid: i32,
    /// The program's name, or for a spared process the name of its rule. Never its arguments.
    pub name: String,
}

impl From<&Process> for Named {
    fn from(process: &Process) -> Self {
        Self { pid: process.pid().as_raw_pid(), name: process.name.clone() }
    }
}

/// Each list is in order of pid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// What this teardown signalled itself; what other keepers ended is in their reports.
    pub stopped: Vec<Named>,
    pub spared: Vec<Named>,
    pub unstoppable: Vec<Named>,
    /// Keepers of jobs that were asked to finish, and did.
    pub stopped_jobs: usize,
    /// Keepers without an owner, which live on.
    pub kept_jobs: usize,
}

impl Report {
    /// A keeper that stays only to hold spared processes is reported as those.
    fn add_kept(&mut self, keeper: &Process, spare: &SpareList) {
        let held =
            descendants(keeper.pid()).into_iter().filter(|process| process.parent == Some(keeper.pid()));
        let named = |process| {
            spare.rule_for(&process).map(|rule| Named { name: rule.name.clone(), ..(&process).into() })
        };
        match held.map(named).collect::<Option<Vec<_>>>() {
            Some(spared) if !spared.is_empty() => self.spared.extend(spared),
            _ => self.kept_jobs += 1,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Step again on the next SIGCHLD, or at the deadline.
    Pending { deadline: Instant },
    /// Some of the dead may still have to be reaped.
    Done(Report),
}

pub struct Teardown {
    plan: Plan,
    /// Set when the tree is a dead reaper's instead of ours.
    survivors: Option<Registry>,
    started: Instant,
    kill_at: Instant,
    /// Delegates need their own grace and verification before they can finish.
    kill_delegates_at: Instant,
    asked: HashSet<Identity>,
    asked_keepers: HashSet<Identity>,
    signalled: HashMap<Identity, Named>,
    /// Other users' processes: waiting for them would gain nothing.
    refused: HashSet<Identity>,
    /// When the first KILL went out, or the latest one to a delegate.
    verify_from: Option<Instant>,
    killed_delegates: bool,
}

impl Teardown {
    /// Sends the plan's signal to the tree below this process. Call `step` next.
    pub fn start(plan: Plan, now: Instant) -> Self {
        Self::start_on(None, plan, now)
    }

    pub(super) fn start_on(survivors: Option<Registry>, mut plan: Plan, now: Instant) -> Self {
        plan.verify = plan.verify.max(SHORTEST_VERIFY);
        let mut teardown = Self {
            survivors,
            started: now,
            kill_at: now + plan.grace,
            kill_delegates_at: now + plan.grace + plan.verify,
            asked: HashSet::new(),
            asked_keepers: HashSet::new(),
            signalled: HashMap::new(),
            refused: HashSet::new(),
            verify_from: None,
            killed_delegates: false,
            plan,
        };
        if teardown.plan.signal == Signal::KILL {
            teardown.hurry();
        }
        let survey = teardown.survey(now);
        teardown.act(&survey, now);
        teardown
    }

    /// Gives up the rest of the grace period: the next step kills.
    pub fn hurry(&mut self) {
        (self.kill_at, self.kill_delegates_at) = (self.started, self.started);
    }

    pub fn step(&mut self, now: Instant) -> Progress {
        let survey = self.survey(now);
        let awaited =
            |member: &&Member| member.standing.must_end() && !self.refused.contains(&member.process.identity);
        let remaining: Vec<_> = survey.members.iter().filter(awaited).collect();
        let delegates_have_time =
            !self.killed_delegates && remaining.iter().any(|member| member.standing == Standing::Delegate);
        let out_of_time = self.verify_from.is_some_and(|from| now >= from + self.plan.verify);
        if (remaining.is_empty() && !survey.unsettled) || (out_of_time && !delegates_have_time) {
            return Progress::Done(self.report(&survey));
        }
        self.act(&survey, now);
        let pause =
            ((now - self.verify_from.unwrap_or(self.started)) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let phases = [self.kill_at, self.kill_delegates_at].into_iter().filter(|&phase| phase > now);
        Progress::Pending { deadline: phases.fold(now + pause, Instant::min) }
    }

    fn survey(&mut self, now: Instant) -> Survey {
        let Plan { scope, spare, .. } = &self.plan;
        let enter_delegates = now >= self.kill_delegates_at;
        match &mut self.survivors {
            Some(registry) => Survey::from_tops(registry.refresh(), *scope, spare, enter_delegates),
            None => Survey::below_us(*scope, spare, enter_delegates),
        }
    }

    fn act(&mut self, survey: &Survey, now: Instant) {
        if now >= self.kill_at {
            self.verify_from.get_or_insert(now);
        }
        let mut asked_now = vec![false; survey.members.len()];
        for (index, member) in survey.members.iter().enumerate() {
            let identity = member.process.identity;
            match member.standing {
                Standing::Exempt | Standing::Spared(_) => {}
                Standing::Delegate if now >= self.kill_delegates_at => {
                    if !std::mem::replace(&mut self.killed_delegates, true) {
                        self.verify_from = Some(now);
                    }
                    self.send(member, Signal::KILL);
                }
                Standing::Delegate => self.ask(member, Signal::TERM),
                Standing::Ordinary if now >= self.kill_at => self.send(member, Signal::KILL),
                // A newcomer below a process that was asked earlier may be its clean-up at work.
                Standing::Ordinary if member.parent.is_some_and(|parent| !asked_now[parent]) => {}
                Standing::Ordinary => {
                    asked_now[index] = !self.asked.contains(&identity);
                    self.ask(member, self.plan.signal);
                }
            }
        }
    }

    /// Each process is asked once. A stopped one cannot act on it until it is continued.
    fn ask(&mut self, member: &Member, signal: Signal) {
        if self.asked.insert(member.process.identity) {
            self.send(member, signal);
            self.send(member, Signal::CONT);
        }
    }

    fn send(&mut self, member: &Member, signal: Signal) {
        let process = &member.process;
        match (member.signal(signal), process.role()) {
            (Ok(true), None) => {
                self.signalled.insert(process.identity, process.into());
            }
            (Ok(true), Some(Role::Job)) => {
                self.asked_keepers.insert(process.identity);
            }
            (Err(error), _) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                self.refused.insert(process.identity);
            }
            // Gone already, or a passing failure that the KILL rounds make up for.
            _ => {}
        }
    }

    fn report(&mut self, survey: &Survey) -> Report {
        let mut report = Report::default();
        for Member { process, standing, .. } in &survey.members {
            self.signalled.remove(&process.identity);
            self.asked_keepers.remove(&process.identity);
            match standing {
                Standing::Ordinary | Standing::Delegate => report.unstoppable.push(process.into()),
                Standing::Spared(rule) => report.spared.push(Named { name: rule.clone(), ..process.into() }),
                Standing::Exempt if process.role() == Some(Role::Kept) => {
                    report.add_kept(process, &self.plan.spare)
                }
                Standing::Exempt => {}
            }
        }
        report.stopped = self.signalled.values().cloned().collect();
        report.stopped_jobs = self.asked_keepers.len();
        for list in [&mut report.stopped, &mut report.spared, &mut report.unstoppable] {
            list.sort_unstable_by_key(|process| process.pid);
        }
        report
    }
}
