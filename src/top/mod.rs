//! `tend top`: every job on the machine as a live tree.
//!
//! It redraws on a key, a changed record or new output. It samples only while a running job is on
//! screen, and acts on a job by running `tend kill`, `keep` or `attach`.

mod log;
mod meter;
mod state;
#[cfg(test)]
mod tests;
mod tree;
mod view;

use std::io::{self, IsTerminal, PipeReader};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};

use crate::job::{Job, JobKey};
use crate::os::{self, Interest, Liveness, Signal, Signals};
use crate::store::{Changes, Selection, Store};
use log::LogPane;
use meter::Readings;
use state::{Action, Mode, State};

const FINISHED_JOBS: usize = 200;
/// Changed records and new output are read at most this often, so that a flood costs little.
const FRAME: Duration = Duration::from_millis(100);

struct Top {
    terminal: DefaultTerminal,
    signals: Signals,
    /// Absent in a read-only home, where sampling stands in.
    changes: Option<Changes>,
    state: State,
    readings: Readings,
    log: LogPane,
    /// Commands of ours that have yet to finish, with their output.
    commands: Vec<(Child, PipeReader)>,
    next_frame: Instant,
    next_sample: Instant,
}

pub fn run() -> Result<()> {
    let signals = Signals::new(&[Signal::WINCH, Signal::TERM, Signal::INT])?;
    let changes = Changes::watch().ok();
    let mut state = State::default();
    state.set_jobs(all_jobs()?);
    let now = Instant::now();
    let mut top = Top {
        terminal: ratatui::try_init().context("cannot use this terminal")?,
        signals,
        changes,
        state,
        readings: Readings::new(),
        log: LogPane::default(),
        commands: Vec::new(),
        next_frame: now,
        next_sample: now + meter::INTERVAL,
    };
    let result = top.run();
    ratatui::restore();
    result
}

/// Opens the store each time, since it may be made or replaced while we watch.
fn all_jobs() -> Result<Vec<Job>> {
    Store::read()?.list(Selection::All, FINISHED_JOBS)
}

impl Top {
    fn run(&mut self) -> Result<()> {
        loop {
            self.draw()?;
            let has_input = self.wait();
            if self.signals.drain().iter().any(|received| received.signal != Signal::WINCH) {
                return Ok(());
            }
            if has_input && !io::stdin().is_terminal() {
                // The terminal has hung up: there is nothing to restore, and crossterm would read for ever.
                os::exit_now(1);
            }
            // Half of a key's sequence is no event yet, and must not make this loop spin.
            let mut patience = if has_input { FRAME / 2 } else { Duration::ZERO };
            while event::poll(std::mem::take(&mut patience))? {
                let Event::Key(key) = event::read()? else { continue };
                match self.state.press(key) {
                    Some(Action::Quit) => return Ok(()),
                    Some(Action::Kill(job)) => self.start("kill", job),
                    Some(Action::Keep(job)) => self.start("keep", job),
                    Some(Action::Attach(job)) => self.attach(job)?,
                    None => {}
                }
            }
        }
    }

    fn draw(&mut self) -> Result<()> {
        view::fit(self.terminal.size()?.into(), &mut self.state);
        let back = if let Mode::Log(back) = self.state.mode { back } else { 0 };
        meter::update(&mut self.readings, self.state.visible_jobs());
        self.log.show(self.state.selected(), back.saturating_add(self.state.log_page));
        self.terminal.draw(|frame| view::draw(frame, &mut self.state, &self.readings, &self.log.text))?;
        Ok(())
    }

    /// Blocks until the screen may be out of date, and takes in what changed. Returns whether input waits.
    fn wait(&mut self) -> bool {
        let is_resting = Instant::now() < self.next_frame;
        let samples = self.changes.is_none() || self.state.visible_jobs().any(Job::is_running);
        let deadline = if is_resting { Some(self.next_frame) } else { samples.then_some(self.next_sample) };
        let stdin = io::stdin();
        let sources = [
            Some(stdin.as_fd()),
            Some(self.signals.as_fd()),
            self.commands.first().map(|(_, output)| output.as_fd()),
            self.changes.as_ref().map(AsFd::as_fd).filter(|_| !is_resting),
            self.log.watch().filter(|_| !is_resting),
        ];
        let present: Vec<_> = sources.iter().flatten().map(|&source| (source, Interest::Read)).collect();
        let mut ready = os::poll(&present, deadline).into_iter();
        let [input, _, command, records, output] =
            sources.map(|source| source.and_then(|_| ready.next()).is_some_and(|ready| ready.read));

        let now = Instant::now();
        let is_sample = samples && now >= self.next_sample;
        if is_sample {
            self.next_sample = now + meter::INTERVAL;
        }
        if records || output || is_sample {
            self.next_frame = now + FRAME;
            self.log.invalidate();
        }
        if records || (is_sample && (self.changes.is_none() || self.shows_lost_job())) {
            self.reload();
        }
        if command {
            self.finish_command();
        }
        input
    }

    /// A keeper that is killed changes no record.
    fn shows_lost_job(&self) -> bool {
        self.state.visible_jobs().any(|job| job.is_running() && job.keeper.liveness() == Liveness::Gone)
    }

    fn reload(&mut self) {
        self.changes.take_if(|changes| changes.clear().is_err());
        match all_jobs() {
            Ok(jobs) => self.state.set_jobs(jobs),
            Err(error) => self.state.message = Some(format!("{error:#}")),
        }
    }

    fn command(&self, verb: &str, key: JobKey) -> Result<Command> {
        let job = self.state.job(key).context("the job is no longer listed")?;
        let mut command = Command::new(os::own_program());
        command.args([verb, "--", &format!("{}:{}", job.scope.session, job.id)]).env("TEND_ACTOR", "user");
        Ok(command)
    }

    /// Does not wait: a kill can take its whole grace period.
    fn start(&mut self, verb: &str, key: JobKey) {
        let started = self.command(verb, key).and_then(|mut command| {
            let (output, writer) = io::pipe()?;
            Ok((command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?, output))
        });
        match started {
            Ok(command) => self.commands.push(command),
            Err(error) => self.state.message = Some(format!("cannot {verb} it: {error:#}")),
        }
    }

    /// These commands print only when they are done.
    fn finish_command(&mut self) {
        let (mut child, output) = self.commands.remove(0);
        let said = io::read_to_string(output).and_then(|said| child.wait().map(|_| said));
        self.state.message =
            Some(said.unwrap_or_else(|error| error.to_string()).lines().collect::<Vec<_>>().join(" "));
    }

    fn attach(&mut self, key: JobKey) -> Result<()> {
        self.terminal.show_cursor()?;
        ratatui::try_restore()?;
        let ended = self.command("attach", key).and_then(|mut command| Ok(command.status()?));
        self.terminal = ratatui::try_init()?;
        self.state.message = match ended {
            Ok(status) => (!status.success()).then(|| format!("`tend attach` ended with {status}")),
            Err(error) => Some(format!("cannot attach: {error:#}")),
        };
        Ok(())
    }
}
