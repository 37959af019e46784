//! Blocking clients of a keeper's and a supervisor's socket.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

use super::host::{Envelope, Event, Request, RequestId};
use super::keeper::{FromKeeper, ToKeeper};
use super::{Connection, Frame, check_version};
use crate::job::Scope;
use crate::os::{self, Identity};

/// A live keeper greets at once; one that is stopped or stuck must not hang its client.
const GREETING_TIME: Duration = Duration::from_secs(15);

pub fn keeper_address(keeper: Identity) -> String {
    format!("tend-k-{keeper}")
}

/// One supervisor for each host and store.
pub fn supervisor_address(owner: Identity, state_folder: &Path) -> String {
    format!("tend-s-{owner}-{}", Scope::digest(state_folder.as_os_str().as_encoded_bytes(), 8))
}

pub struct KeeperClient {
    pub connection: Connection,
}

impl KeeperClient {
    /// Does not wait for the keeper: its greeting is checked when its first reply is read.
    pub fn connect(keeper: Identity) -> io::Result<Self> {
        Ok(Self { connection: Connection::new(os::connect(&keeper_address(keeper))?)? })
    }

    /// The next reply. `None` if the keeper has gone; a refusal is an error.
    pub fn reply(&mut self) -> Result<Option<FromKeeper>> {
        let mut deadline = Some(Instant::now() + GREETING_TIME);
        loop {
            match self.connection.receive(deadline).context("its keeper does not answer")? {
                Some(Frame::Message(FromKeeper::Hello { version })) => {
                    // Messages only gain fields within a major version, so a warning would be noise.
                    check_version(&version, "the job's keeper")?;
                    deadline = None;
                }
                Some(Frame::Message(FromKeeper::Refused { reason, .. })) => bail!(reason),
                Some(Frame::Message(message)) => return Ok(Some(message)),
                Some(Frame::Bytes(..) | Frame::Malformed { .. }) => {}
                None => return Ok(None),
            }
        }
    }

    pub fn ask(&mut self, request: &ToKeeper) -> Result<FromKeeper> {
        self.connection.send(request);
        self.reply()?.context("it has just ended")
    }
}

pub struct SupervisorClient {
    pub connection: Connection,
    last_id: RequestId,
}

impl SupervisorClient {
    pub fn connect(owner: Identity, state_folder: &Path) -> io::Result<Self> {
        Ok(Self::over(Connection::new(os::connect(&supervisor_address(owner, state_folder))?)?))
    }

    pub fn over(connection: Connection) -> Self {
        Self { connection, last_id: 0 }
    }

    /// Sends a request without waiting for its reply.
    pub fn tell(&mut self, request: Request) -> RequestId {
        self.last_id += 1;
        self.connection.send(&Envelope { id: self.last_id, request });
        self.last_id
    }

    /// Waits for the reply, passing over events.
    pub fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        let asked = self.tell(request);
        loop {
            let frame = self.connection.receive(None)?.context("the supervisor has gone")?;
            if let Frame::Message(Event::Reply { id, ok, error }) = frame
                && id == asked
            {
                return error.map_or_else(|| Ok(serde_json::from_value(ok)?), |error| Err(anyhow!(error)));
            }
        }
    }
}
