//! The keeper's loop: it turns what happens into events for `job::life`.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::alerts::Alerts;
use super::clients::Client;
use super::command;
use super::pipes::Pipes;
use super::record::Record;
use super::timers::{Timer, Timers};
use crate::config::Config;
use crate::job::life::{Event, State};
use crate::job::{EndedBy, Ending, Job};
use crate::os::{self, Identity, Interest, Liveness, Pid, Reaped, Signal, Signals};
use crate::output::Capture;
use crate::protocol::keeper::{FromKeeper, Release, Spec, Start};
use crate::protocol::{Connection, keeper_address};
use crate::tree::{self, SpareList, Teardown};

/// How often the command's exit is looked for, where no signal announces it.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// More than any pipe holds, so that a writer that never stops cannot hold the result up.
const DRAIN_BYTES: usize = 2 * 1024 * 1024;

pub(super) struct Keeper {
    pub spec: Spec,
    pub config: Config,
    pub job: Job,
    pub record: Record,
    pub state: State,
    pub started: Instant,
    pub pipes: Pipes,
    pub capture: Capture,
    /// The start of the output as it was written, if the caller wants that.
    pub raw_start: Vec<u8>,
    pub alerts: Alerts,
    pub timers: Timers,
    pub clients: Vec<Client>,
    pub stop_signal: Signal,
    /// Why it is being stopped, in words, where the cause is not obvious.
    pub stop_reason: Option<String>,
    pub owner_exit: Option<OwnedFd>,
    pub listener: Option<UnixListener>,
    pub teardown: Option<Teardown>,
    signals: Option<Signals>,
    shell: Option<Pid>,
    buffer: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Source {
    Owner,
    Output(usize),
    Input,
    Client(usize),
    Listener,
    Signals,
}

/// Runs one command to the end of its last process.
pub fn keep(spec: Spec, mut caller: Connection, config: Config) {
    match Keeper::new(spec, config) {
        Ok(mut keeper) => {
            keeper.clients.push(Client::caller(caller));
            match keeper.begin() {
                Ok(()) => keeper.watch_over(),
                Err(error) => keeper.refuse(&error),
            }
            keeper.take_leave();
        }
        Err(error) => caller.send(&FromKeeper::Refused { reason: format!("{error:#}"), not_found: false }),
    }
}

impl Keeper {
    fn new(spec: Spec, config: Config) -> Result<Self> {
        spec.launch.check()?;
        let me = Identity::current().context("a keeper cannot identify its own process")?;
        let mut job = Job::new(spec.scope.clone(), spec.launch.clone(), me);
        job.call_id.clone_from(&spec.call_id);
        Ok(Self {
            alerts: Alerts::new(&spec.launch)?,
            spec,
            config,
            job,
            record: Record::default(),
            state: State::Running,
            started: Instant::now(),
            pipes: Pipes::default(),
            capture: Capture::new(),
            raw_start: Vec::new(),
            timers: Timers::default(),
            clients: Vec::new(),
            stop_signal: Signal::TERM,
            stop_reason: None,
            owner_exit: None,
            listener: None,
            signals: None,
            shell: None,
            teardown: None,
            buffer: Vec::new(),
        })
    }

    fn begin(&mut self) -> Result<()> {
        tree::take_charge(self.config.guard.registry_interval());
        // A job that can be refused for its name or number is listed before it starts. A
        // foreground command starts first: it keeps its caller's descriptors, and waits for nothing.
        let is_listed_first = self.spec.start == Start::Background
            || self.spec.task.is_some()
            || self.job.launch.name.is_some();
        if is_listed_first {
            self.settle_in();
            self.list_before_start()?;
        }
        let (shell, pipes) = command::start(&self.spec, self.job.keeper)?;
        (self.shell, self.pipes, self.job.pid) = (Some(shell), pipes, Some(shell.as_raw_pid()));
        self.spec.env = None;
        if !is_listed_first {
            super::leave_caller();
            self.settle_in();
        }
        self.drop_callers_streams();
        if let Some(text) = self.spec.first_input.take() {
            self.pipes.queue(text.as_bytes());
        }
        self.start_timers();
        if self.spec.start == Start::Background && !self.job.launch.is_service() {
            self.release(Release::Started);
        } else if is_listed_first {
            self.save();
        }
        self.announce_foreground();
        // The command may have ended, or the owner died, before we listened.
        self.reap();
        self.check_owner();
        Ok(())
    }

    /// A failure here costs a feature, never the command.
    fn settle_in(&mut self) {
        let streams = self.pipes.outputs().map(|(_, fd)| fd).chain(self.pipes.input());
        let connections =
            self.clients.iter().flat_map(|client| client.connection.interests().map(|(fd, _)| fd));
        os::close_inherited(&streams.chain(connections).map(|fd| fd.as_raw_fd()).collect::<Vec<_>>());
        os::hide_arguments();
        let signals = Signals::new(&[Signal::CHILD, Signal::TERM, Signal::INT, Signal::HUP]);
        self.signals = self.degraded_unless(signals, "the keeper cannot take signals");
        if !self.job.kept {
            let exit = self.job.scope.owner.exit_notice();
            self.owner_exit = self.degraded_unless(exit, "the job cannot watch its owner").flatten();
        }
        let listener =
            os::listen(&keeper_address(self.job.keeper)).and_then(|it| it.set_nonblocking(true).map(|()| it));
        // Without one it can still be stopped, by a signal.
        self.listener = listener.ok();
    }

    /// Whoever reads the caller's output must see its end when the caller exits, and the folder
    /// must be free to be unmounted.
    fn drop_callers_streams(&self) {
        use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            // These cannot fail with an open descriptor and an existing folder.
            let _ =
                (dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null), std::env::set_current_dir("/"));
        }
    }

    fn start_timers(&mut self) {
        if !self.is_queued() {
            self.timers.set_ms(Timer::Timeout, self.spec.launch.timeout_ms);
        }
        if let Start::MoveAfter(after_ms) | Start::ListAfter(after_ms) = self.spec.start {
            self.timers.set_ms(Timer::Threshold, after_ms);
        }
        self.timers.set_ms(Timer::Lease, self.spec.lease_ms);
        self.start_alerts();
    }

    fn watch_over(&mut self) {
        while self.state != State::Ended {
            self.put_store_away_soon();
            let sample_at = tree::next_sample();
            let look_at = self.signals.is_none().then(|| Instant::now() + LOOK_INTERVAL);
            for source in self.wait([self.timers.next(), sample_at, look_at].into_iter().flatten().min()) {
                self.attend(source);
            }
            let now = Instant::now();
            if look_at.is_some() || sample_at.is_some_and(|at| at <= now) {
                tree::sample(now);
                self.reap();
            }
            while let Some(timer) = self.timers.take_due(now).filter(|_| self.state != State::Ended) {
                self.ring(timer);
            }
            self.drop_ended_clients();
        }
    }

    fn wait(&self, deadline: Option<Instant>) -> Vec<Source> {
        let mut watched: Vec<(Source, (BorrowedFd<'_>, Interest))> = Vec::new();
        watched.extend(self.owner_exit.iter().map(|fd| (Source::Owner, (fd.as_fd(), Interest::Read))));
        if !self.is_caller_behind() {
            watched.extend(
                self.pipes.outputs().map(|(index, fd)| (Source::Output(index), (fd, Interest::Read))),
            );
        }
        let input = self.pipes.input().filter(|_| self.pipes.has_unwritten());
        watched.extend(input.map(|fd| (Source::Input, (fd, Interest::Write))));
        // A command's own end comes before a request to stop it that arrives with it.
        watched.extend(self.signals.iter().map(|fd| (Source::Signals, (fd.as_fd(), Interest::Read))));
        for (index, client) in self.clients.iter().enumerate() {
            watched.extend(client.connection.interests().map(|interest| (Source::Client(index), interest)));
        }
        watched.extend(self.listener.iter().map(|fd| (Source::Listener, (fd.as_fd(), Interest::Read))));
        os::poll_labelled(watched, deadline)
    }

    fn attend(&mut self, source: Source) {
        match source {
            Source::Owner => self.owner_died(),
            Source::Output(index) => drop(self.read_output(index)),
            Source::Input => self.pipes.write(),
            Source::Client(index) => self.serve_client(index),
            Source::Listener => self.accept_client(),
            Source::Signals => {
                let received = self.signals.as_ref().map(Signals::drain).unwrap_or_default();
                self.reap();
                if received.iter().any(|it| it.signal != Signal::CHILD) {
                    self.check_owner();
                    self.handle(Event::Stop(EndedBy::Signal));
                }
            }
        }
    }

    fn ring(&mut self, timer: Timer) {
        match timer {
            Timer::Drain => self.handle(Event::DrainTimeOver),
            Timer::Timeout => self.handle(Event::Stop(EndedBy::Timeout)),
            Timer::Threshold => match self.spec.start {
                Start::MoveAfter(Some(after_ms)) => self.move_to_background(Release::MovedAfter(after_ms)),
                _ => self.save(),
            },
            Timer::Teardown => self.reap(),
            Timer::Lease => self.handle(Event::Stop(EndedBy::SessionEnd)),
            Timer::Progress => self.send_progress(),
            Timer::Screen => self.send_screens(),
            Timer::PortProbe => self.probe_port(),
            Timer::ReadyLimit => self.give_up_on_ready(),
            Timer::Watch => self.report_matches(),
            Timer::Prompt => self.look_for_prompt(),
            Timer::Memory => self.check_memory(),
            Timer::Store => self.put_store_away(),
        }
    }

    /// The true reason for a stop that an owner's death has caused at one remove.
    pub fn check_owner(&mut self) {
        if !self.job.kept && self.job.scope.owner.liveness() == Liveness::Gone {
            self.owner_died();
        }
    }

    fn owner_died(&mut self) {
        self.owner_exit = None;
        self.handle(Event::Stop(EndedBy::OwnerDied));
    }

    fn read_output(&mut self, index: usize) -> usize {
        let mut buffer = std::mem::take(&mut self.buffer);
        if let Some(stream) = self.pipes.read(index, &mut buffer) {
            self.capture_output(&buffer);
            self.pass_on(stream, &buffer);
            self.match_output(&buffer);
        } else {
            buffer.clear();
        }
        self.buffer = buffer;
        self.buffer.len()
    }

    /// Takes in what has been written so far.
    pub fn drain(&mut self) {
        for index in self.pipes.outputs().map(|(index, _)| index).collect::<Vec<_>>() {
            let mut total = 0;
            while let read @ 1.. = self.read_output(index) {
                total += read;
                if total >= DRAIN_BYTES {
                    break;
                }
            }
        }
    }

    pub fn reap(&mut self) {
        while let Reaped::Child(pid, status) = os::reap() {
            if self.shell.take_if(|shell| *shell == pid).is_some() {
                self.handle(Event::ShellExited(status.into()));
            }
        }
        if self.teardown.is_some() {
            self.step_teardown();
        } else if self.state != State::Running && !tree::leftovers(&SpareList::strict()).ordinary {
            self.handle(Event::TreeEmpty);
        }
    }

    fn refuse(&mut self, error: &anyhow::Error) {
        let reason = format!("{error:#}");
        if self.record.is_listed() || self.spec.task.is_some() {
            self.job.ending =
                Some(Ending::since(self.job.started_at, EndedBy::Failure, Some(reason.clone())));
            self.save();
        }
        let not_found = command::is_not_found(error);
        self.clients
            .iter_mut()
            .for_each(|it| it.connection.send(&FromKeeper::Refused { reason: reason.clone(), not_found }));
    }

    fn take_leave(&mut self) {
        // The port or the name may be wanted again as soon as a client hears of the end.
        self.listener = None;
        self.finish_sending();
        self.tidy_store();
    }
}
