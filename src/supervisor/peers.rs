//! The plugin and the socket's clients: reading their requests, and writing replies and events.

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::Supervisor;
use super::waits::Awaited;
use crate::config::{self, LogLevel};
use crate::job::EndedBy;
use crate::protocol::host::{Envelope, Event, Hello, Notes, Request, RequestId, RunnerCall};
use crate::protocol::{Connection, Frame, check_version};
use crate::{guard, os};

/// Past this, a peer misses frames that a later one replaces.
const SLOW_BYTES: usize = 1024 * 1024;
/// Past this, a client of the socket has stopped reading, and is dropped.
const DEAF_BYTES: usize = 32 * 1024 * 1024;

/// Reads grow, so this many take in more than a socket holds.
const MOST_READS: usize = 12;

pub type PeerId = u64;

pub struct Peer {
    pub connection: Connection,
    /// It came by the pipe that started us, so it is the host itself.
    pub is_plugin: bool,
    /// It has said hello, and gets events.
    pub listens: bool,
    pub interactive: bool,
}

/// Where a reply goes.
#[derive(Clone, Copy, PartialEq)]
pub struct Asker {
    pub peer: PeerId,
    pub request: RequestId,
}

/// `None` when the reply comes later, or none is due.
pub type Served = Result<Option<Value>>;

pub fn now(reply: impl Serialize) -> Served {
    Ok(Some(serde_json::to_value(reply)?))
}

impl Supervisor {
    pub fn add_peer(&mut self, connection: Connection, is_plugin: bool) -> PeerId {
        let id = self.serial();
        self.peers.insert(id, Peer { connection, is_plugin, listens: false, interactive: false });
        id
    }

    pub fn accept_peers(&mut self) {
        // Bounded, so that a flood of clients cannot starve the plugin.
        for _ in 0..64 {
            match self.listener.as_ref().map(|listener| os::accept(listener).and_then(Connection::new)) {
                Some(Ok(connection)) => {
                    let id = self.add_peer(connection, false);
                    self.serve_peer(id);
                }
                Some(Err(error)) if error.kind() == std::io::ErrorKind::PermissionDenied => {}
                Some(Err(error)) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    // It would stay ready for ever. Letting go of a keeper's exit notice makes room.
                    if self.live.values_mut().find_map(|live| live.keeper_exit.take()).is_none() {
                        self.listener = None;
                        return self.warn(format!("results may arrive late: {error}"));
                    }
                }
                _ => return,
            }
        }
    }

    pub fn serve_peer(&mut self, id: PeerId) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        // A keeper's last word must be whole by the time that its exit is noticed.
        for _ in 0..MOST_READS {
            if !peer.connection.transfer() || peer.is_plugin {
                break;
            }
        }
        while let Some(frame) = self.peers.get_mut(&id).and_then(|peer| peer.connection.next_frame()) {
            match frame {
                Frame::Message(Envelope { id: request, request: body }) => {
                    let asker = Asker { peer: id, request };
                    let served = self.dispatch(asker, body);
                    self.reply_if_due(asker, served);
                }
                Frame::Malformed { line, cause } => {
                    let asker = Asker { peer: id, request: request_id(&line) };
                    self.reply_if_due(
                        asker,
                        Err(anyhow::anyhow!("tend does not understand this request: {cause}")),
                    );
                }
                Frame::Bytes(..) => {}
            }
        }
        let is_gone = |peer: &Peer| {
            peer.connection.has_ended() || (!peer.is_plugin && peer.connection.backlog() > DEAF_BYTES)
        };
        if self.peers.get(&id).is_some_and(is_gone) {
            self.drop_peer(id);
        }
    }

    fn drop_peer(&mut self, id: PeerId) {
        if self.peers.remove(&id).is_some_and(|peer| peer.is_plugin) {
            return self.leave(EndedBy::OwnerDied);
        }
        let waiting =
            self.waits.iter().map(|wait| wait.asker).chain(self.questions.iter().map(|asked| asked.asker));
        waiting
            .filter(|asker| asker.peer == id)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|asker| self.cancel(asker));
    }

    fn dispatch(&mut self, asker: Asker, request: Request) -> Served {
        let starts_program = match &request {
            Request::Task(call) => matches!(call.runner, RunnerCall::Child(_) | RunnerCall::Plugin),
            other => matches!(other, Request::Run(_)),
        };
        if starts_program {
            ensure!(self.peers[&asker.peer].is_plugin, "the socket starts nothing; use `tend run`");
            ensure!(self.leave_by.is_none(), "the host is ending");
        }
        match request {
            Request::Hello(hello) => now(self.greet(asker.peer, &hello)?),
            Request::Open(open) => now(self.open(open)),
            Request::Close { session, reason } => self.close(asker, &session, reason),
            Request::Run(run) => self.start_command(asker, *run).map(|()| None),
            Request::Cancel { request } => {
                self.cancel(Asker { request, ..asker });
                now(())
            }
            Request::Background { session } => now(self.move_calls(&session) + self.move_tasks(&session)),
            Request::Take { session, seen, only_waking } => now(self.take(&session, &seen, only_waking)),
            Request::Confirm { notices } => {
                self.confirm(&notices);
                now(())
            }
            Request::Hold { session } => self.defer(asker, Awaited::Notice { session }),
            Request::Compacted { session } => now(self.remind(&session)?),
            Request::Task(call) => self.route_task(asker, *call),
            Request::TaskStarted { task_id, child_session } => {
                now(self.task_started(&task_id, child_session)?)
            }
            Request::TaskProgress { task_id, message } => now(self.task_progress(&task_id, &message)?),
            Request::TaskEnded(ended) => now(self.task_ended(ended)?),
            Request::CheckTool { session, tool } => now(self.check_tool(&session, &tool)),
            Request::Ask(question) => self.relay_question(asker, question),
            Request::Answer { question, choice } => {
                self.answer_question(question, choice);
                now(())
            }
            Request::Changed { key } => {
                self.reload(key);
                Ok(None)
            }
            Request::Unstored { job, output } => {
                self.observe_unstored(*job, output);
                Ok(None)
            }
            Request::Foreground { session } => match self.peers.remove(&asker.peer) {
                Some(peer) if !peer.is_plugin => {
                    self.follow_wrapper(session, peer.connection);
                    Ok(None)
                }
                _ => bail!("only a keeper can say that"),
            },
        }
    }

    fn greet(&mut self, id: PeerId, hello: &Hello) -> Result<Notes> {
        let warning = check_version(&hello.version, "the plugin")?;
        self.host = hello.host;
        if let Some(peer) = self.peers.get_mut(&id) {
            (peer.listens, peer.interactive) = (true, hello.interactive);
        }
        for session in self.sessions.values_mut() {
            (session.rows_changed, session.inbox_changed, session.last_woken) = (true, true, 0);
        }
        Ok(Notes { notes: warning.into_iter().chain(self.take_notes()).collect() })
    }

    fn cancel(&mut self, asker: Asker) {
        self.cancel_call(asker);
        self.cancel_wait(asker);
        self.cancel_question(asker);
    }

    pub fn reply(&mut self, asker: Asker, reply: impl Serialize) {
        self.reply_if_due(asker, now(reply));
    }

    pub fn reply_if_due(&mut self, asker: Asker, served: Served) {
        let (ok, error) = match served {
            Ok(None) => return,
            Ok(Some(ok)) => (ok, None),
            Err(error) => (json!(null), Some(format!("{error:#}"))),
        };
        self.tell(asker.peer, &Event::Reply { id: asker.request, ok, error });
    }

    pub fn tell(&mut self, peer: PeerId, event: &Event) {
        if let Some(peer) = self.peers.get_mut(&peer) {
            peer.connection.send(event);
        }
    }

    pub fn is_slow(&self, peer: PeerId) -> bool {
        self.peers.get(&peer).is_none_or(|peer| peer.connection.backlog() > SLOW_BYTES)
    }

    pub fn tell_those(&mut self, wanted: impl Fn(&Peer) -> bool, event: &Event) {
        for peer in self.peers.values_mut().filter(|peer| peer.listens && wanted(peer)) {
            peer.connection.send(event);
        }
    }

    pub fn tell_all(&mut self, event: &Event) {
        self.tell_those(|peer| peer.is_plugin || peer.connection.backlog() < DEAF_BYTES, event);
    }

    /// Those not told before.
    pub fn take_notes(&mut self) -> Vec<String> {
        let notes = std::mem::take(&mut self.notes);
        notes.into_iter().filter(|note| self.told.insert(note.clone())).collect()
    }

    /// Tells the user, once.
    pub fn warn(&mut self, text: String) {
        if self.told.insert(text.clone()) {
            guard::log(&config::load(None).config.guard, LogLevel::Warn, &text);
            self.tell_all(&Event::Warning { text });
        }
    }
}

/// The id of a request that could not be read, so that its sender is not left waiting.
fn request_id(line: &[u8]) -> RequestId {
    let whole = serde_json::from_slice::<Value>(line).ok().and_then(|request| request["id"].as_u64());
    let leading = || {
        let digits = line.strip_prefix(b"{\"id\":")?.split(|byte| !byte.is_ascii_digit()).next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    };
    whole.or_else(leading).unwrap_or(0)
}
