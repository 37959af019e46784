//! One process for each running host. It starts commands for the host's plugin, follows the
//! host's jobs, and hands their notices over. The store has all that matters, so a supervisor that
//! crashes is simply replaced.

mod calls;
pub mod delivery;
mod jobs;
mod peers;
mod questions;
mod sessions;
pub mod tasks;
mod waits;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::config::{self, Config, LogLevel};
use crate::guard;
use crate::job::{EndedBy, Host, Job, JobKey};
use crate::os::{self, Identity, Interest, Reaped, Role, Signal, Signals};
use crate::protocol::host::RequestId;
use crate::protocol::{Connection, KeeperClient, supervisor_address};
use crate::store::{Changes, Folder, Selection, Store};
use crate::tree::{self, Progress, Teardown};
use peers::{Peer, PeerId};

pub struct Options {
    pub owner: Identity,
    pub host: Host,
    /// Serve a plugin on standard input and output, and end with it.
    pub piped: bool,
    /// Holds `tend` and `pbb`.
    pub bin_folder: Option<PathBuf>,
    /// For the user, from start-up.
    pub notes: Vec<String>,
}

struct Supervisor {
    owner: Identity,
    host: Host,
    bin_folder: Option<PathBuf>,
    store: Store,
    peers: BTreeMap<PeerId, Peer>,
    sessions: HashMap<String, sessions::Session>,
    calls: BTreeMap<u64, calls::Call>,
    live: BTreeMap<JobKey, jobs::Live>,
    waits: Vec<waits::Wait>,
    questions: Vec<questions::Asked>,
    /// The request that made each task, while the task runs.
    task_requests: HashMap<JobKey, RequestId>,
    /// Results of jobs that the store could not take.
    loose: Vec<delivery::Loose>,
    /// Their last records, which it may take later.
    unrecorded: Vec<Job>,
    /// Started ahead of time, so that a command does not wait for its keeper.
    idle_keeper: Option<KeeperClient>,
    /// Names peers, calls and questions.
    last_serial: u64,
    told: HashSet<String>,
    /// For the next reply that can carry them.
    notes: Vec<String>,
    strays: Option<(Teardown, Instant)>,
    /// Set once the host has ended: when to stop waiting for the keepers.
    leave_by: Option<Instant>,
    owner_exit: Option<OwnedFd>,
    signals: Signals,
    listener: Option<UnixListener>,
    /// Stands in for the socket where there can be none.
    changes: Option<Changes>,
}

#[derive(Clone, Copy)]
enum Source {
    Owner,
    Signals,
    Listener,
    Changes,
    Peer(PeerId),
    Call(u64),
    Keeper(JobKey),
}

pub fn run(options: Options) -> Result<()> {
    os::set_role(Role::Supervisor);
    os::close_inherited(&[]);
    // Fails if the host has made it a session leader already.
    let _ = rustix::process::setsid();
    let config = config::load(None).config;
    tree::take_charge(config.guard.registry_interval());
    let folder = Folder::locate().map(|folder| folder.path().to_owned()).unwrap_or_default();
    let listener = os::listen(&supervisor_address(options.owner, &folder));
    if !options.piped && listener.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse) {
        return Ok(());
    }
    let plugin = take_standard_streams()?;
    let Some(mut supervisor) = Supervisor::new(&options, listener.ok())? else { return Ok(()) };
    if options.piped {
        supervisor.add_peer(plugin, true);
    }
    supervisor.serve();
    let config = config::load(None).config;
    drop(supervisor);
    for line in guard::summary(&tree::sweep(config.guard.plan(tree::Scope::Host))) {
        guard::log(&config.guard, LogLevel::Info, &line);
    }
    Ok(())
}

/// No keeper may inherit the plugin's pipes, and no folder is kept busy.
fn take_standard_streams() -> Result<Connection> {
    let (input, output) =
        (std::io::stdin().as_fd().try_clone_to_owned()?, std::io::stdout().as_fd().try_clone_to_owned()?);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    std::env::set_current_dir("/")?;
    Ok(Connection::over(input, Some(output))?)
}

impl Supervisor {
    /// `None` if the owner has gone already.
    fn new(options: &Options, listener: Option<UnixListener>) -> Result<Option<Self>> {
        let Some(owner_exit) = options.owner.exit_notice().context("cannot watch the host")? else {
            return Ok(None);
        };
        let mut notes = options.notes.clone();
        let mut store = Store::open().or_else(|error| {
            notes.push(format!("jobs still run and report, but are not recorded: {error:#}"));
            Store::in_memory()
        })?;
        notes.extend(store.warning.take());
        store.supervise(options.owner);
        // Looking ends what is left of any job whose keeper died with all that stood above it.
        let _ = store.running(Selection::All);
        let listener = listener.filter(|listener| listener.set_nonblocking(true).is_ok());
        Ok(Some(Self {
            owner: options.owner,
            host: options.host,
            bin_folder: options.bin_folder.clone(),
            store,
            peers: BTreeMap::new(),
            sessions: HashMap::new(),
            calls: BTreeMap::new(),
            live: BTreeMap::new(),
            waits: Vec::new(),
            questions: Vec::new(),
            task_requests: HashMap::new(),
            loose: Vec::new(),
            unrecorded: Vec::new(),
            idle_keeper: None,
            last_serial: 0,
            told: HashSet::new(),
            notes,
            strays: None,
            leave_by: None,
            owner_exit: Some(owner_exit),
            signals: Signals::new(&[Signal::CHILD, Signal::TERM, Signal::INT, Signal::HUP])?,
            changes: listener.is_none().then(|| Changes::watch().ok()).flatten(),
            listener,
        }))
    }

    fn serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    fn serve(&mut self) {
        while !self.is_done() {
            for source in self.wait() {
                self.attend(source);
            }
            tree::sample(Instant::now());
            self.step_strays();
            self.record_late();
            self.observe_own_changes();
            // Each of these can change a record, which the others must then see.
            loop {
                self.expire_tasks();
                self.expire_questions();
                self.wake_sessions();
                self.settle_waits();
                if !self.observe_own_changes() {
                    break;
                }
            }
            self.send_rows();
        }
    }

    fn is_done(&self) -> bool {
        let is_empty = || self.calls.is_empty() && self.live.values().all(|live| live.job.kept);
        self.leave_by.is_some_and(|deadline| is_empty() || Instant::now() >= deadline)
    }

    fn wait(&self) -> Vec<Source> {
        let read = |source, fd| (source, (fd, Interest::Read));
        let mut watched: Vec<(Source, (BorrowedFd<'_>, Interest))> = Vec::new();
        watched.extend(self.owner_exit.iter().map(|fd| read(Source::Owner, fd.as_fd())));
        watched.extend(self.listener.iter().map(|fd| read(Source::Listener, fd.as_fd())));
        watched.extend(self.changes.iter().map(|fd| read(Source::Changes, fd.as_fd())));
        for (&id, call) in &self.calls {
            watched.extend(call.keeper.interests().map(|interest| (Source::Call(id), interest)));
        }
        for (&id, peer) in self.peers.iter().rev() {
            watched.extend(peer.connection.interests().map(|interest| (Source::Peer(id), interest)));
        }
        for (&key, live) in &self.live {
            watched.extend(live.keeper_exit.iter().map(|fd| read(Source::Keeper(key), fd.as_fd())));
        }
        watched.push(read(Source::Signals, self.signals.as_fd()));
        let deadlines = (self.sessions.values().filter_map(|session| session.wake_at))
            .chain(self.live.values().filter_map(|live| live.deadline))
            .chain(self.waits.iter().filter_map(|wait| wait.look_at))
            .chain(self.questions.iter().filter_map(|question| question.deadline))
            .chain(
                [self.leave_by, tree::next_sample(), self.strays.as_ref().map(|it| it.1)]
                    .into_iter()
                    .flatten(),
            );
        os::poll_labelled(watched, deadlines.min())
    }

    fn attend(&mut self, source: Source) {
        match source {
            Source::Owner => self.leave(EndedBy::OwnerDied),
            Source::Listener => self.accept_peers(),
            Source::Changes => {
                self.changes.take_if(|changes| changes.clear().is_err());
                self.sessions
                    .keys()
                    .cloned()
                    .collect::<Vec<_>>()
                    .iter()
                    .for_each(|session| self.load_jobs(session));
                self.live.keys().copied().collect::<Vec<_>>().into_iter().for_each(|key| self.reload(key));
            }
            Source::Peer(id) => self.serve_peer(id),
            Source::Call(id) => self.serve_call(id),
            Source::Keeper(key) => self.keeper_exited(key),
            Source::Signals => {
                if self.signals.drain().iter().any(|received| received.signal != Signal::CHILD) {
                    self.leave(EndedBy::Signal);
                }
                self.reap();
            }
        }
    }

    /// Stops everything, and ends the loop once that is done.
    fn leave(&mut self, by: EndedBy) {
        self.owner_exit = None;
        if self.leave_by.is_some() {
            return;
        }
        self.leave_by = Some(Instant::now() + stop_time(&config::load(None).config));
        // A successor for the same host may want the name. Each keeper's exit is noticed without it.
        (self.listener, self.idle_keeper) = (None, None);
        let sessions: HashSet<String> = (self.live.values().map(|live| live.job.scope.session.clone()))
            .chain(self.calls.values().map(|call| call.session.clone()))
            .collect();
        sessions.iter().for_each(|session| drop(self.stop_session(session, by)));
    }

    /// What a killed keeper leaves behind becomes ours, and is ended.
    fn reap(&mut self) {
        while let Reaped::Child(pid, status) = os::reap() {
            if let Some((&key, _)) = self.live.iter().find(|(_, live)| live.job.keeper.pid() == pid) {
                self.keeper_exited(key);
            }
            if !status.success() && self.strays.is_none() {
                let plan = config::load(None).config.guard.plan(tree::Scope::Strays);
                self.strays = Some((Teardown::start(plan, Instant::now()), Instant::now()));
            }
        }
    }

    fn step_strays(&mut self) {
        let Some((teardown, step_at)) = &mut self.strays else { return };
        match teardown.step(Instant::now()) {
            Progress::Pending { deadline } => *step_at = deadline,
            Progress::Done(_) => self.strays = None,
        }
    }
}

/// How long a keeper may take to end its job and write the record.
fn stop_time(config: &Config) -> Duration {
    config.guard.term_grace() + config.guard.kill_verify() + Duration::from_secs(1)
}
