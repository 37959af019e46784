//! `tend __agent`: one task from its place in the queue to its stored result.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::conversation::Conversation;
use super::hosts::{self, Brief, Dialect};
use super::rights::Rights;
use super::transcript::Transcript;
use super::{FollowUp, Instructions, Invocation, LoadPlugin, worktree};
use crate::config::{self, Grant};
use crate::job::{Job, JobKey, Slot, Task, Timestamp, TokenUsage};
use crate::os::{Interest, Signal, Signals};
use crate::protocol::host::ChildHost;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::{Connection, Frame, KeeperClient};
use crate::store::{Changes, Selection, Store};

/// What reaches a driver from outside: follow-ups, and the signal to stop.
pub(super) struct Orders {
    input: Connection,
    signals: Signals,
    patience: Duration,
    pub prompts: VecDeque<String>,
    /// Set by the signal, which the child gets too. The rest of the grace period is for the record.
    pub deadline: Option<Instant>,
}

impl Orders {
    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, Interest)> {
        let input = self.input.interests().filter(|_| !self.input.has_ended());
        input.chain([(self.signals.as_fd(), Interest::Read)])
    }

    pub fn receive(&mut self) {
        if !self.signals.drain().is_empty() {
            self.deadline.get_or_insert_with(|| Instant::now() + self.patience);
        }
        self.input.transfer();
        while let Some(frame) = self.input.next_frame() {
            match frame {
                Frame::Message(FollowUp { prompt }) => self.prompts.push_back(prompt),
                // Plain text, from `tend send`.
                Frame::Malformed { line, .. } | Frame::Bytes(_, line) => {
                    self.prompts.push_back(String::from_utf8_lossy(&line).into_owned());
                }
            }
        }
        self.prompts.retain(|prompt| !prompt.trim().is_empty());
    }
}

struct Driver<'a> {
    store: &'a Store,
    job: &'a Job,
    child: &'a ChildHost,
    load_plugin: LoadPlugin,
    orders: Orders,
    transcript: Transcript,
    /// One for each run of the host, since a follow-up must not cost the answer before it.
    answers: Vec<String>,
}

/// Runs the task that the first line of input names. False if the task failed.
pub fn drive(load_plugin: LoadPlugin) -> Result<bool> {
    let mut input = Connection::over(std::io::stdin().as_fd().try_clone_to_owned()?, None)?;
    let Some(Frame::Message(Instructions { task: key, child })) = input.receive(None)? else {
        bail!("only a keeper starts this command; use `tend task run`");
    };
    let store = Store::reopen()?;
    let job = wait_for_slot(&store, key)?;
    let task = job.task.as_ref().context("the job is not a task")?;
    // Without its keeper there is no clock to start.
    if let Ok(mut keeper) = KeeperClient::connect(job.keeper) {
        keeper.connection.send(&ToKeeper::StartClock);
    }
    let config = config::load(None).config;
    let orders = Orders {
        input,
        signals: Signals::new(&[Signal::TERM, Signal::INT, Signal::HUP])?,
        patience: config.guard.term_grace() / 4,
        prompts: [task.prompt.clone()].into(),
        deadline: None,
    };
    let earlier = earlier_usage(&store, task)?.into_iter();
    let transcript = Transcript::new(job.id.clone(), task.child_session.clone(), earlier);
    let mut driver = Driver {
        store: &store,
        job: &job,
        child: &child,
        load_plugin,
        orders,
        transcript,
        answers: Vec::new(),
    };
    while let Some(prompt) = driver.orders.prompts.pop_front() {
        if let Err(error) = driver.work(task, &config, &prompt) {
            driver.transcript.failed(&format!("{error:#}"));
        }
        if !driver.record()? {
            return Ok(false);
        }
        // As late as can be, since whoever sent a follow-up has been told that it will be answered.
        driver.orders.receive();
    }
    Ok(true)
}

fn wait_for_slot(store: &Store, key: JobKey) -> Result<Job> {
    let mut changes: Option<Changes> = None;
    loop {
        let job = store.job(key)?;
        ensure!(job.is_running(), "the task has ended already");
        let Some(task) = job.task.as_ref().filter(|task| task.slot == Slot::Queued) else { return Ok(job) };
        // Looking at a holder whose keeper has died gives its slot away, which counts as a change.
        let tree = store.live_tree(task.root)?;
        match &mut changes {
            None => changes = Some(Changes::watch()?),
            Some(changes) => changes.wait(&tree, None)?,
        }
    }
}

/// What each earlier task used in the conversation that this one resumes.
fn earlier_usage(store: &Store, task: &Task) -> Result<Vec<TokenUsage>> {
    let mut used = Vec::new();
    if task.child_session.is_some() {
        store.each_task(Selection::All, Timestamp(0), |other| {
            used.extend(
                other.task.filter(|other| other.child_session == task.child_session).and_then(|t| t.usage),
            );
            true
        })?;
    }
    Ok(used)
}

impl Driver<'_> {
    fn work(&mut self, task: &Task, config: &config::Config, prompt: &str) -> Result<()> {
        let (job, child) = (self.job, self.child);
        let agents = super::list(job.launch.cwd.path(), child.trusted == Some(true));
        let agent = agents.find(&task.agent)?;
        // It may have been moved since its last run.
        let background = self.store.job(job.key)?.task.is_some_and(|task| task.background);
        let rights =
            Rights::of(child.host, agent, child.parent_tools.as_deref(), background, &config.subagents);

        let folder = self.folder(task)?;
        let outcome =
            self.converse(&Brief { job, child, agent, rights: &rights, folder: &folder, config }, prompt);
        if task.isolate {
            self.transcript.log(&worktree::finish(self.store, job.key)?);
        }
        outcome
    }

    fn folder(&self, task: &Task) -> Result<PathBuf> {
        if task.isolate {
            worktree::create(self.store, self.job.key)
        } else {
            Ok(self.job.launch.cwd.path().into())
        }
    }

    fn converse(&mut self, brief: &Brief, prompt: &str) -> Result<()> {
        let host = self.child.host;
        let mut dialect = hosts::for_host(host)?;
        let command = self.command(brief, &mut *dialect)?;
        let mut conversation = Conversation::start(self.job, &mut *dialect, command, prompt)?;
        self.transcript.log(&format!("started {} on {host}", brief.agent.name));
        let mut stored_session = None;
        loop {
            let status = conversation.step(&mut self.orders, &mut self.transcript)?;
            if self.transcript.session != stored_session {
                stored_session.clone_from(&self.transcript.session);
                self.edit_task(|task| task.child_session.clone_from(&stored_session))?;
            }
            match (status, self.orders.deadline) {
                (Some(_), Some(_)) => return Ok(()),
                (Some(_), None) if self.transcript.error.is_some() => return Ok(()),
                (Some(status), None) => return conversation.verdict(status, &host.to_string()),
                (None, Some(deadline)) if Instant::now() >= deadline => return Ok(()),
                (None, _) => {}
            }
        }
    }

    fn command(&self, brief: &Brief, dialect: &mut dyn Dialect) -> Result<Command> {
        let host = self.child.host;
        let args = dialect.arguments(brief, self.transcript.session.as_deref())?;
        // The plugin looks after commands and tasks, which a lesser grant cannot start.
        let mut invocation = match brief.rights.grant {
            Grant::Full => (self.load_plugin)(host, args)?,
            Grant::ReadOnly | Grant::Write => Invocation { args, env: Vec::new() },
        };
        dialect.adjust(brief, &mut invocation)?;
        let mut command = brief.command()?;
        command.args(invocation.args).envs(invocation.env);
        Ok(command)
    }

    fn edit_task(&self, edit: impl FnOnce(&mut Task)) -> Result<()> {
        self.store.update(self.job.key, |job| job.task.as_mut().map_or((), edit)).map(drop)
    }

    /// False if the task has failed or was stopped.
    fn record(&mut self) -> Result<bool> {
        self.answers.extend(self.transcript.answer.take());
        let Transcript { session, error, denied, .. } = &self.transcript;
        // The keeper knows who stopped it, which is the true reason.
        let was_stopped = self.orders.deadline.is_some();
        let mut has_failed = was_stopped;
        let stored = self.edit_task(|task| {
            task.child_session.clone_from(session);
            task.answer = (!self.answers.is_empty()).then(|| self.answers.join("\n\n"));
            (task.usage, task.denied) = (self.transcript.usage(), denied.clone());
            // The child's supervisor stores an error if it had to cut the child's own jobs short.
            task.error = error.clone().filter(|_| !was_stopped).or(task.error.take());
            has_failed |= task.error.is_some();
        });
        stored.context("cannot store the task's result")?;
        Ok(!has_failed)
    }
}
