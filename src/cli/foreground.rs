//! Waiting on a command that runs under a keeper of its own, and passing its output and our signals on.

use std::io::IsTerminal;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::say;
use crate::config::Config;
use crate::job::{EndedBy, Input, Launch, OsText};
use crate::os::{self, Interest, Signal, Signals};
use crate::protocol::keeper::{Answer, FromKeeper, Live, Release, Spec, ToKeeper};
use crate::protocol::{Connection, Frame, Stream};
use crate::render::command;
use crate::{keeper, tree};

/// What `tend run` exits with when the command goes on in the background.
pub const MOVED: i32 = 75;

/// Nothing was run.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct NotStarted {
    reason: String,
    not_found: bool,
}

impl From<anyhow::Error> for NotStarted {
    fn from(error: anyhow::Error) -> Self {
        Self { not_found: keeper::is_not_found(&error), reason: format!("{error:#}") }
    }
}

impl NotStarted {
    /// As `env` and `timeout` do.
    pub fn code(&self) -> u8 {
        if self.not_found { 127 } else { 125 }
    }
}

/// Passes both streams through, in their order if they go to one place.
pub fn streams() -> Live {
    let place = |fd: BorrowedFd<'_>| rustix::fs::fstat(fd).ok().map(|file| (file.st_dev, file.st_ino));
    Live::Streams { merged: place(std::io::stdout().as_fd()) == place(std::io::stderr().as_fd()) }
}

/// Piped input is passed on. A keyboard never is.
pub fn piped_input() -> Input {
    if std::io::stdin().is_terminal() { Input::Closed } else { Input::Inherited }
}

/// A command can run in a folder that has been deleted, as it can in a shell.
pub fn working_folder() -> OsText {
    std::env::current_dir().unwrap_or_else(|_| ".".into()).into()
}

/// Becomes the command, for where a keeper cannot or need not run. Returns only on failure.
pub fn exec(launch: &Launch) -> anyhow::Error {
    let mut command = keeper::plain_command(launch);
    if launch.input == Input::Closed {
        command.stdin(Stdio::null());
    }
    NotStarted::from(keeper::explain(command.exec(), launch)).into()
}

/// Runs a command as a shell would, and gives the code to exit with. In a sandbox it just runs it.
pub fn run(spec: Spec, config: Config) -> Result<i32> {
    if spec.scope.is_sandboxed() {
        return Err(exec(&spec.launch));
    }
    let (launch, is_wrapper, is_untouched) =
        (spec.launch.clone(), spec.announce, spec.live == Live::Untouched);
    let answer = wait_for_answer(spec, config)?;
    if !is_untouched {
        tell(&answer, &launch);
    }
    Ok(match &answer.release {
        Release::Ended(ending) => ending.status(),
        // For a model's call, moving is no failure.
        _ if is_wrapper => 0,
        _ => MOVED,
    })
}

/// Says on standard error what the exit code does not.
pub fn tell(answer: &Answer, launch: &Launch) {
    let cause = match &answer.release {
        Release::Ended(ending) if !matches!(ending.by, EndedBy::Itself | EndedBy::Caller) => {
            command::status_line(ending, launch)
        }
        _ => None,
    };
    answer.warnings.iter().chain(&command::remarks(answer)).chain(&cause).for_each(|line| say(line));
}

/// This process must have one thread and no open store. A signal that ends the command ends us too.
pub fn wait_for_answer(spec: Spec, config: Config) -> Result<Answer> {
    let (shares_terminal, guard) = (spec.live == Live::Untouched, config.guard.clone());
    let mut wanted = vec![Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];
    // A shell has it ignored inside `$(…)`, where a stop would hang that shell.
    wanted.extend((!shares_terminal && !Signals::was_ignored(Signal::TSTP)).then_some(Signal::TSTP));
    let signals = Signals::new(&wanted).context("cannot take signals").map_err(NotStarted::from)?;
    // If the keeper is killed, what it leaves comes to us.
    tree::take_charge(guard.registry_interval());
    let (keeper, pid) = keeper::fork(spec, config).map_err(NotStarted::from)?;
    os::hide_arguments();
    let mut relay = Relay { keeper: keeper.connection, signals, shares_terminal, stopped_by: None };
    let answer = relay.pump()?;
    match &answer {
        None => drop(tree::sweep(guard.plan(tree::Scope::Strays))),
        // It is on its way out. In a container whose init reaps nothing, it would stay as a zombie.
        Some(Answer { job: None, .. }) => drop(os::await_child(pid)),
        Some(_) => {}
    }
    if let Some(signal) = relay.stopped_by {
        os::die_by(signal);
    }
    answer.ok_or_else(|| anyhow!(command::KEEPER_LOST))
}

struct Relay {
    keeper: Connection,
    signals: Signals,
    /// The command gets the terminal's signals itself.
    shares_terminal: bool,
    stopped_by: Option<Signal>,
}

impl Relay {
    fn pump(&mut self) -> Result<Option<Answer>> {
        loop {
            match self.keeper.next_frame() {
                Some(Frame::Message(FromKeeper::Answer(answer))) => return Ok(Some(*answer)),
                Some(Frame::Message(FromKeeper::Refused { reason, not_found })) => {
                    return Err(NotStarted { reason, not_found }.into());
                }
                Some(Frame::Bytes(Stream::Stderr, bytes)) => self.write(std::io::stderr().as_fd(), &bytes),
                Some(Frame::Bytes(_, bytes)) => self.write(std::io::stdout().as_fd(), &bytes),
                Some(_) => {}
                None if self.keeper.has_ended() => return Ok(None),
                None => {
                    let signals = [(self.signals.as_fd(), Interest::Read)];
                    if os::poll(&signals.into_iter().chain(self.keeper.interests()).collect::<Vec<_>>(), None)
                        [0]
                    .read
                    {
                        self.pass_signals_on();
                    }
                    self.keeper.transfer();
                }
            }
        }
    }

    fn pass_signals_on(&mut self) {
        for received in self.signals.drain() {
            if received.signal == Signal::TSTP {
                self.suspend();
            } else if received.sender.is_some() || !self.shares_terminal || received.signal == Signal::HUP {
                self.stop(received.signal);
            }
        }
    }

    /// Ctrl+Z reaches only us, since the command has no terminal. Returns once continued.
    fn suspend(&mut self) {
        self.keeper.send(&ToKeeper::Signal { signal: Signal::TSTP.as_raw() });
        os::raise_with_default_action(Signal::TSTP);
        self.keeper.send(&ToKeeper::Signal { signal: Signal::CONT.as_raw() });
    }

    fn stop(&mut self, signal: Signal) {
        // A second Ctrl+C is a person who will not wait for the grace period.
        let is_repeat = self.stopped_by.replace(signal) == Some(Signal::INT) && signal == Signal::INT;
        let by = if is_repeat { EndedBy::User } else { EndedBy::Caller };
        self.keeper.send(&ToKeeper::Stop { by, signal: Some(signal.as_raw()) });
    }

    /// Waits for room first, so that a reader that has stalled cannot make us deaf to signals.
    fn write(&mut self, output: BorrowedFd<'_>, mut bytes: &[u8]) {
        // The descriptor is shared, so it stays blocking, and "room" promises only this much.
        let is_file = rustix::fs::fstat(output).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file());
        let most = if is_file { usize::MAX } else { libc::PIPE_BUF };
        while !bytes.is_empty() && self.stopped_by != Some(Signal::PIPE) {
            let deadline =
                self.stopped_by.map(|_| std::time::Instant::now() + std::time::Duration::from_millis(20));
            let ready =
                os::poll(&[(self.signals.as_fd(), Interest::Read), (output, Interest::Write)], deadline);
            if ready[0].read {
                self.pass_signals_on();
            } else if !ready[1].write && self.stopped_by.is_some() {
                return;
            } else {
                match rustix::io::write(output, &bytes[..bytes.len().min(most)]) {
                    Ok(written) => bytes = &bytes[written..],
                    Err(Errno::AGAIN | Errno::INTR) => {}
                    Err(error) => {
                        if error != Errno::PIPE {
                            say(&format!("cannot pass the output on: {error}"));
                        }
                        self.stop(Signal::PIPE);
                    }
                }
            }
        }
    }
}
