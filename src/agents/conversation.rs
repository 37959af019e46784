//! One run of a child host: prompts go in and events come out until it exits.

use std::io::{Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStderr, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::approval::Asked;
use super::driver::Orders;
use super::hosts::{Dialect, not_started};
use super::transcript::Transcript;
use crate::job::{Exit, Job};
use crate::os::{self, Identity, Interest, Pid};
use crate::output::{Cleaner, clean};
use crate::protocol::{Connection, Frame};

/// How much of the end of its standard error explains a failure.
const COMPLAINT_BYTES: usize = 1500;

pub struct Conversation<'a> {
    job: &'a Job,
    dialect: &'a mut dyn Dialect,
    process: Child,
    /// Absent if it had exited before we looked.
    exit: Option<OwnedFd>,
    /// For a host that takes messages while it runs. Closing it asks the host to exit.
    input: Option<Connection>,
    events: Connection,
    errors: Option<ChildStderr>,
    error_lines: Cleaner,
    complaint: String,
    questions: Vec<Asked>,
}

impl<'a> Conversation<'a> {
    pub fn start(
        job: &'a Job,
        dialect: &'a mut dyn Dialect,
        mut command: Command,
        prompt: &str,
    ) -> Result<Self> {
        let prompt = as_plain_prompt(prompt);
        let (input, stdin) = match dialect.prompt(&prompt) {
            Some(message) => {
                let (ours, theirs) = UnixStream::pair()?;
                let mut input = Connection::new(ours)?;
                input.send(&message);
                (Some(input), OwnedFd::from(theirs))
            }
            None => {
                let mut file = tempfile::tempfile().context("cannot write the prompt")?;
                file.write_all(prompt.as_bytes()).and_then(|()| file.rewind())?;
                (None, file.into())
            }
        };
        let started = command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut process = started.map_err(|error| not_started(&command, &error))?;
        let events = Connection::over(process.stdout.take().context("it has no output")?.into(), None)?;
        let errors = process.stderr.take();
        errors.iter().try_for_each(|errors| rustix::io::ioctl_fionbio(errors, true))?;
        let exit = Identity::of(Pid::from_child(&process))?.exit_notice()?;
        Ok(Self {
            job,
            dialect,
            process,
            exit,
            input,
            events,
            errors,
            error_lines: Cleaner::default(),
            complaint: String::new(),
            questions: Vec::new(),
        })
    }

    /// Waits for something to happen and deals with it. Gives the host's status once it has exited.
    pub fn step(&mut self, orders: &mut Orders, transcript: &mut Transcript) -> Result<Option<ExitStatus>> {
        self.wait(orders);
        let status = self.process.try_wait()?;
        self.read_events(transcript);
        // Its descendants may hold the pipe open, so what counts is what is there now.
        while status.is_some() && !self.events.has_ended() && self.events_are_waiting() {
            self.read_events(transcript);
        }
        self.read_errors(transcript);
        orders.receive();
        if let Some(input) = self.input.as_mut().filter(|_| status.is_none()) {
            input.transfer();
            for prompt in orders.prompts.drain(..) {
                self.dialect.prompt(&as_plain_prompt(&prompt)).inspect(|message| input.send(message));
            }
            self.questions
                .retain_mut(|asked| asked.response(transcript).inspect(|r| input.send(r)).is_none());
        }
        self.input.take_if(|input| input.has_ended() || self.dialect.has_finished());
        if self.input.is_none() {
            self.questions.clear();
        }
        Ok(status)
    }

    fn wait(&self, orders: &Orders) {
        let Some(exit) = &self.exit else { return };
        let connections =
            self.input.iter().chain([&self.events]).chain(self.questions.iter().map(Asked::connection));
        let open = connections.filter(|connection| !connection.has_ended()).flat_map(Connection::interests);
        let readable =
            self.errors.iter().map(AsFd::as_fd).chain([exit.as_fd()]).map(|fd| (fd, Interest::Read));
        let sources: Vec<_> = open.chain(readable).chain(orders.interests()).collect();
        os::poll(&sources, orders.deadline);
    }

    fn events_are_waiting(&self) -> bool {
        self.events.interests().any(|(fd, _)| rustix::io::ioctl_fionread(fd).is_ok_and(|bytes| bytes > 0))
    }

    fn read_events(&mut self, transcript: &mut Transcript) {
        self.events.transfer();
        while let Some(frame) = self.events.next_frame::<Value>() {
            let event = match frame {
                Frame::Message(event) => event,
                Frame::Malformed { line, .. } | Frame::Bytes(_, line) => {
                    transcript.log(&clean(&line));
                    continue;
                }
            };
            let (Some(dialog), Some(task)) = (self.dialect.read(&event, transcript), &self.job.task) else {
                continue;
            };
            transcript.log(&format!("asks: {}", dialog.title));
            match (Asked::put(dialog, &self.job.id, task), &mut self.input) {
                (Ok(asked), _) => self.questions.push(asked),
                (Err(dialog), Some(input)) => input.send(&dialog.response(None, transcript)),
                (Err(_), None) => {}
            }
        }
    }

    fn read_errors(&mut self, transcript: &mut Transcript) {
        // As much as a pipe holds, so that one read after the exit misses nothing.
        let mut buffer = vec![0; 64 * 1024];
        match self.errors.as_mut().map(|errors| errors.read(&mut buffer)) {
            Some(Ok(0)) => self.errors = None,
            Some(Ok(length)) => {
                let known = self.complaint.len();
                self.error_lines.feed(&buffer[..length], &mut self.complaint);
                self.complaint[known..]
                    .lines()
                    .for_each(|line| self.dialect.read_diagnostic(line, transcript));
                let excess = self.complaint.len().saturating_sub(COMPLAINT_BYTES);
                self.complaint.drain(..self.complaint.ceil_char_boundary(excess));
            }
            Some(Err(_)) | None => {}
        }
    }

    /// Fails unless the host did its work and exited cleanly.
    pub fn verdict(&self, status: ExitStatus, host: &str) -> Result<()> {
        let how = match Exit::from(status) {
            Exit::Code(0) if self.dialect.has_finished() => return Ok(()),
            Exit::Code(0) => "exited before it had answered".to_owned(),
            Exit::Code(code) => format!("exited with code {code}"),
            Exit::Signal(signal) => format!("was ended by {}", os::signal_name(signal)),
        };
        match format!("{}{}", self.complaint, self.error_lines.unfinished()).trim() {
            "" => bail!("{host} {how}"),
            complaint => bail!("{host} {how}: {complaint}"),
        }
    }
}

/// Hosts take a prompt that starts with `/` or `!` for a command of their own.
fn as_plain_prompt(prompt: &str) -> String {
    let label = if prompt.trim_start().starts_with(['/', '!']) { "Task: " } else { "" };
    format!("{label}{prompt}")
}
