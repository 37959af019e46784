//! A hook's connection to its host's supervisor.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::job::Scope;
use crate::os;
use crate::protocol::host::{Delivery, Event, Hello, Notes, Open, Opened, Request};
use crate::protocol::{Frame, SupervisorClient, VERSION};
use crate::store::Folder;

const START_TIME: Duration = Duration::from_secs(10);

pub struct Link {
    pub client: SupervisorClient,
    pub scope: Scope,
    /// For the user. The supervisor gives each only once.
    pub notes: Vec<String>,
}

impl Link {
    pub fn greet(scope: Scope) -> Result<Self> {
        let mut client = connect(&scope)?;
        let hello = Hello { version: VERSION.into(), host: scope.host, interactive: false };
        let Notes { notes } = client.ask(Request::Hello(hello))?;
        Ok(Self { client, scope, notes })
    }

    pub fn open(&mut self, project: Option<String>) -> Result<()> {
        let open = Open { session: self.scope.session.clone(), project, ..Open::default() };
        let opened: Opened = self.client.ask(Request::Open(open))?;
        self.notes.extend(opened.notes);
        Ok(())
    }

    pub fn take(&mut self, only_waking: bool) -> Result<Option<Delivery>> {
        self.client.ask(Request::Take { session: self.scope.session.clone(), seen: Vec::new(), only_waking })
    }

    pub fn confirm(&mut self, delivery: &Delivery) -> Result<()> {
        self.client.ask(Request::Confirm { notices: delivery.notices.clone() })
    }

    /// Whether the events that have arrived include a wake-up for the session. Does not wait.
    pub fn was_woken(&mut self) -> Result<bool> {
        let connection = &mut self.client.connection;
        connection.transfer();
        let mut woken = false;
        while let Some(frame) = connection.next_frame() {
            woken |=
                matches!(frame, Frame::Message(Event::Wake { session }) if session == self.scope.session);
        }
        ensure!(!connection.has_ended(), "the supervisor has gone");
        Ok(woken)
    }
}

/// Starts the supervisor if there is none, which is also how one that crashed is replaced.
pub fn connect(scope: &Scope) -> Result<SupervisorClient> {
    let folder = Folder::locate().map(|folder| folder.path().to_owned()).unwrap_or_default();
    let connect = || SupervisorClient::connect(scope.owner, &folder);
    if let Ok(client) = connect() {
        return Ok(client);
    }
    let mut command = Command::new(os::own_program());
    command.arg0("tend").args(["__supervisor", "--socket-only"]);
    command.args([format!("--owner={}", scope.owner), format!("--host={}", scope.host)]);
    let mut supervisor = (command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn())
        .context("cannot start the supervisor")?;
    let deadline = Instant::now() + START_TIME;
    loop {
        // It also exits if another has won the socket. The system does not announce a new socket.
        let is_last_try = supervisor.try_wait()?.is_some() || Instant::now() >= deadline;
        match connect() {
            Err(_) if !is_last_try => std::thread::sleep(Duration::from_millis(1)),
            client => return client.context("cannot reach the supervisor"),
        }
    }
}
