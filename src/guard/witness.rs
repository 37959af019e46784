//! Tells a signal to the outer guard's whole process group from one to the guard alone.
//!
//! The first kind reaches the host by itself, and passing it on would deliver it twice. Nothing in
//! a signal says which kind it is, so an idle second member of the group is asked whether it got
//! the signal too. Linux signals a group's newest member first, so its answer is never early.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::RELAYED;
use crate::os::{self, Identity, Signal, Signals};

/// A witness that someone has stopped must not hold the host's signals up for longer.
const ANSWER_TIME: Duration = Duration::from_secs(2);

pub(super) struct Witness {
    identity: Identity,
    line: UnixStream,
}

impl Witness {
    pub fn start() -> Option<Self> {
        let (line, its_end) = UnixStream::pair().ok()?;
        line.set_read_timeout(Some(ANSWER_TIME)).ok()?;
        let Some(pid) = os::fork().ok()? else {
            super::release_descriptors(&[its_end.as_raw_fd()]);
            // It ends when the outer guard hangs up, which reads as an error.
            let _ = answer(its_end);
            os::exit_now(0)
        };
        Some(Self { identity: Identity::of(pid).ok()?, line })
    }

    /// The signals that the group has had since the last call. `None` if the witness is of no more use.
    pub fn seen(&mut self) -> Option<Vec<Signal>> {
        let mut bits = [0; 4];
        self.line.write_all(b"?").and_then(|()| self.line.read_exact(&mut bits)).ok()?;
        let bits = u32::from_ne_bytes(bits);
        Some(RELAYED.into_iter().filter(|signal| bits & 1 << signal.as_raw() != 0).collect())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        os::end_child(self.identity);
    }
}

fn answer(mut line: UnixStream) -> io::Result<()> {
    let signals = Signals::new(&RELAYED)?;
    loop {
        line.read_exact(&mut [0])?;
        let bits = signals.drain().iter().fold(0u32, |bits, received| bits | 1 << received.signal.as_raw());
        line.write_all(&bits.to_ne_bytes())?;
    }
}
