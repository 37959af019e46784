//! Those who talk to a keeper: its caller, and whoever comes by its socket.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::record::RAW_BYTES;
use super::run::Keeper;
use super::timers::Timer;
use crate::job::life::{Event, State};
use crate::job::{EndedBy, Input};
use crate::os::{self, Signal};
use crate::output::{Excerpt, Limits};
use crate::protocol::host::Request;
use crate::protocol::keeper::{FromKeeper, Live, Release, ToKeeper};
use crate::protocol::{Connection, Frame, Stream, SupervisorClient, VERSION};
use crate::store::Folder;
use crate::tree;

/// Past this, pass-through makes the command wait and a terminal's viewer misses output.
const BACKLOG_BYTES: usize = 256 * 1024;
const MOST_CLIENTS: usize = 64;
/// Most commands end sooner, and then need no frame.
const FIRST_FRAME: Duration = Duration::from_millis(20);
const FRAME_INTERVAL: Duration = Duration::from_millis(100);
const FAREWELL_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Caller,
    /// The caller, once it has its answer.
    Answered,
    /// A supervisor that can move or stop a wrapper's foreground command.
    Supervisor,
    Dismissed,
    Visitor,
    /// A person's terminal. `behind` means that it has missed output and needs a redraw.
    Viewer {
        behind: bool,
    },
}

pub struct Client {
    pub connection: Connection,
    pub part: Part,
    /// It is in our namespaces, so it gains nothing by typing into the job or freeing it.
    is_peer: bool,
    awaits_stop: bool,
    pub awaits_screen: bool,
    holds_lease: bool,
    /// How much of the output `Live::Additions` has sent.
    sent_bytes: u64,
}

impl Client {
    pub fn caller(connection: Connection) -> Self {
        Self::new(connection, Part::Caller, true)
    }

    fn new(connection: Connection, part: Part, is_peer: bool) -> Self {
        Self {
            connection,
            part,
            is_peer,
            awaits_stop: false,
            awaits_screen: false,
            holds_lease: false,
            sent_bytes: 0,
        }
    }
}

impl Keeper {
    fn caller(&mut self) -> Option<&mut Client> {
        self.clients.iter_mut().find(|client| client.part == Part::Caller)
    }

    pub fn has_caller(&self) -> bool {
        self.clients.iter().any(|client| client.part == Part::Caller)
    }

    pub fn has_viewer(&self) -> bool {
        self.clients.iter().any(|client| matches!(client.part, Part::Viewer { .. }))
    }

    /// A dying tree is drained regardless, up to a point, so that its traps can finish.
    pub fn is_caller_behind(&self) -> bool {
        let most =
            if matches!(self.state, State::Stopping { .. }) { 16 * BACKLOG_BYTES } else { BACKLOG_BYTES };
        matches!(self.spec.live, Live::Streams { .. })
            && self
                .clients
                .iter()
                .any(|client| client.part == Part::Caller && client.connection.backlog() > most)
    }

    pub fn announce_foreground(&mut self) {
        if self.spec.announce
            && self.has_caller()
            && let Ok(folder) = Folder::locate()
            && let Ok(mut supervisor) = SupervisorClient::connect(self.job.scope.owner, folder.path())
        {
            supervisor.tell(Request::Foreground { session: self.job.scope.session.clone() });
            self.clients.push(Client::new(supervisor.connection, Part::Supervisor, false));
        }
    }

    pub fn accept_client(&mut self) {
        match self.listener.as_ref().map(os::accept) {
            Some(Ok(socket)) if self.clients.len() < MOST_CLIENTS => {
                let is_peer = os::same_namespaces(&socket);
                if let Ok(mut connection) = Connection::new(socket) {
                    connection.send(&FromKeeper::Hello { version: VERSION.into() });
                    self.clients.push(Client::new(connection, Part::Visitor, is_peer));
                }
            }
            // Out of descriptors, it would stay ready for ever. A signal can still stop the job.
            Some(Err(error)) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                self.listener = None
            }
            _ => {}
        }
    }

    pub fn serve_client(&mut self, index: usize) {
        self.clients[index].connection.transfer();
        self.catch_viewer_up(index);
        while let Some(frame) = self.clients[index].connection.next_frame() {
            let served = match frame {
                Frame::Message(request) => self.serve(index, request),
                Frame::Bytes(_, keys) if matches!(self.clients[index].part, Part::Viewer { .. }) => {
                    self.type_in(&keys, false)
                }
                Frame::Bytes(..) => Ok(()),
                Frame::Malformed { cause, .. } => {
                    Err(anyhow::anyhow!("its keeper does not understand that: {cause}"))
                }
            };
            if let Err(error) = served {
                let refusal = FromKeeper::Refused { reason: format!("{error:#}"), not_found: false };
                self.clients[index].connection.send(&refusal);
            }
        }
    }

    fn serve(&mut self, index: usize, request: ToKeeper) -> Result<()> {
        if matches!(request, ToKeeper::Keep | ToKeeper::Send { .. } | ToKeeper::Attach { .. }) {
            ensure!(self.clients[index].is_peer, "refused: the request comes from a sandbox or container");
        }
        match request {
            ToKeeper::Stop { by, signal } => self.stop(index, by, signal),
            ToKeeper::Background => self.move_to_background(Release::MovedOnRequest),
            ToKeeper::Signal { signal } => {
                tree::signal_all(
                    Signal::from_named_raw(signal).ok_or_else(|| anyhow::anyhow!("no signal {signal}"))?,
                );
                self.clients[index].connection.send(&FromKeeper::Done);
            }
            ToKeeper::Keep => {
                ensure!(!matches!(self.state, State::Stopping { .. }), "it is being stopped");
                ensure!(self.spec.task.is_none(), "a task cannot be kept");
                self.disown();
                self.move_to_background(Release::MovedOnRequest);
                self.save();
                self.clients[index].connection.send(&FromKeeper::Done);
            }
            ToKeeper::Send { text, close } => {
                self.pipes.check_line_length(&text)?;
                self.type_in(text.as_bytes(), close)?;
                match self.spec.launch.input {
                    Input::Terminal => self.await_screen(index)?,
                    _ => self.clients[index].connection.send(&FromKeeper::Done),
                }
            }
            ToKeeper::Screen => self.await_screen(index)?,
            ToKeeper::Attach { rows, columns } => {
                self.resize_terminal(rows, columns)?;
                self.clients[index].part = Part::Viewer { behind: true };
                self.catch_viewer_up(index);
            }
            ToKeeper::Lease => {
                self.clients[index].holds_lease = true;
                self.timers.clear(Timer::Lease);
            }
            ToKeeper::StartClock if !self.timers.is_set(Timer::Timeout) => {
                self.timers.set_ms(Timer::Timeout, self.spec.launch.timeout_ms);
            }
            ToKeeper::StartClock => {}
        }
        Ok(())
    }

    fn stop(&mut self, index: usize, by: EndedBy, signal: Option<i32>) {
        self.clients[index].awaits_stop = self.clients[index].part != Part::Caller;
        self.check_owner();
        let is_owners_end = matches!(by, EndedBy::SessionEnd | EndedBy::OwnerDied);
        if !(self.job.kept && is_owners_end) {
            self.stop_signal = signal.and_then(Signal::from_named_raw).unwrap_or(Signal::TERM);
            self.handle(Event::Stop(by));
        }
        if !matches!(self.state, State::Stopping { .. }) {
            self.confirm_stop();
        } else if self.record.is_listed()
            && !is_owners_end
            && !std::mem::replace(&mut self.job.stopping, true)
        {
            self.save();
        }
    }

    fn type_in(&mut self, bytes: &[u8], then_close: bool) -> Result<()> {
        match self.spec.launch.input {
            Input::Closed | Input::Inherited => bail!("it takes no input; start it with --stdin or --tty"),
            Input::Pipe => self.pipes.send(bytes, then_close),
            Input::Terminal => {
                self.expect_new_prompt();
                // On a terminal the end of input is a key.
                self.pipes.send(&[bytes, if then_close { b"\x04" } else { b"" }].concat(), false)
            }
        }
    }

    pub fn confirm_stop(&mut self) {
        let stopped =
            FromKeeper::Stopped { job: self.record.is_listed().then(|| Box::new(self.job.clone())) };
        for client in self.clients.iter_mut().filter(|client| client.awaits_stop) {
            client.awaits_stop = false;
            client.connection.send(&stopped);
        }
    }

    pub fn drop_ended_clients(&mut self) {
        let is_gone = |client: &mut Client| client.connection.has_ended() || client.part == Part::Dismissed;
        let gone: Vec<Client> = self.clients.extract_if(.., is_gone).collect();
        if gone.iter().any(|it| it.holds_lease) && !self.clients.iter().any(|it| it.holds_lease) {
            self.timers.set_ms(Timer::Lease, self.spec.lease_ms);
        }
        if gone.iter().any(|client| client.part == Part::Caller) {
            self.check_owner();
            if self.spec.outlives_caller && matches!(self.state, State::Running | State::Draining(_)) {
                self.release(Release::MovedOnRequest);
            } else {
                self.handle(Event::Stop(EndedBy::Caller));
            }
        }
    }

    pub fn pass_on(&mut self, stream: Stream, bytes: &[u8]) {
        for client in &mut self.clients {
            match (client.part, self.spec.live) {
                (Part::Caller, Live::Streams { .. }) => client.connection.send_bytes(stream, bytes),
                (Part::Caller, Live::Tail | Live::Additions) if !self.timers.is_set(Timer::Progress) => {
                    self.timers.set(
                        Timer::Progress,
                        if client.sent_bytes == 0 { FIRST_FRAME } else { FRAME_INTERVAL },
                    );
                }
                (Part::Viewer { behind: false }, _) if client.connection.backlog() < BACKLOG_BYTES => {
                    client.connection.send_bytes(Stream::Stdout, bytes);
                }
                (Part::Viewer { .. }, _) => client.part = Part::Viewer { behind: true },
                _ => {}
            }
        }
    }

    fn catch_viewer_up(&mut self, index: usize) {
        let client = &mut self.clients[index];
        if client.part == (Part::Viewer { behind: true })
            && client.connection.backlog() == 0
            && let Some(screen) = &self.alerts.screen
        {
            client.part = Part::Viewer { behind: false };
            client.connection.send_bytes(Stream::Stdout, &screen.redraw_bytes());
        }
    }

    pub fn send_progress(&mut self) {
        match self.caller().map(|caller| caller.connection.backlog()) {
            None => {}
            Some(1..) => self.timers.set(Timer::Progress, FRAME_INTERVAL),
            Some(0) if self.spec.live == Live::Additions => self.send_additions(),
            Some(0) => self.send_frame(self.capture.excerpt(Limits::REPLY), self.capture.total_bytes()),
        }
    }

    pub fn send_additions(&mut self) {
        let sent = self.caller().map_or(0, |caller| caller.sent_bytes);
        let (text, sent) = self.capture.since(sent, RAW_BYTES);
        if !text.is_empty() {
            self.send_frame(Excerpt { text, ..Excerpt::default() }, sent);
        }
    }

    fn send_frame(&mut self, output: Excerpt, sent_bytes: u64) {
        if let Some(caller) = self.caller() {
            caller.sent_bytes = sent_bytes;
            caller.connection.send(&FromKeeper::Progress { output });
        }
    }

    /// Pass-through is lossless, so the caller gets all the time that it takes.
    pub fn finish_sending(&mut self) {
        let deadline = Instant::now() + FAREWELL_TIME;
        for mut client in self.clients.drain(..).rev() {
            // A visitor that does not read has the store to ask.
            let _ = client.connection.finish_sending((client.part != Part::Answered).then_some(deadline));
        }
    }
}
