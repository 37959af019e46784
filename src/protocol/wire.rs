//! Framing. A message is one line of JSON. Raw bytes travel as a stream byte (0, 1 or 2, with
//! which no JSON starts), a four-byte length and the bytes.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::job::limits::MESSAGE_BYTES;
use crate::os::{self, Interest};

const HEADER_BYTES: usize = 5;
const SMALLEST_READ: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Stream {
    Input,
    Stdout,
    Stderr,
}

#[derive(Debug, PartialEq)]
pub enum Frame<T> {
    Message(T),
    Bytes(Stream, Vec<u8>),
    /// A line that is not a known message. The ones after it are still read.
    Malformed {
        line: Vec<u8>,
        cause: String,
    },
}

/// Splits incoming bytes into frames, in bounded memory and linear time.
#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    start: usize,
    /// Bytes after `start` that are known to hold no newline.
    searched: usize,
    /// The rest of an oversized line is being dropped.
    skipping: bool,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.room().extend_from_slice(bytes);
    }

    fn room(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.reserve(SMALLEST_READ);
        &mut self.buffer
    }

    pub fn next_frame<T: DeserializeOwned>(&mut self) -> Option<Frame<T>> {
        loop {
            let rest = &self.buffer[self.start..];
            if let Some(stream) = Stream::from_repr(*rest.first()?).filter(|_| !self.skipping) {
                let length = u32::from_le_bytes(*rest[1..].first_chunk()?) as usize;
                if length > MESSAGE_BYTES {
                    return Some(self.refuse_oversized());
                }
                let bytes = rest.get(HEADER_BYTES..HEADER_BYTES + length)?.to_vec();
                self.start += HEADER_BYTES + length;
                return Some(Frame::Bytes(stream, bytes));
            }
            let newline = memchr::memchr(b'\n', &rest[self.searched..]).map(|at| self.searched + at);
            if !self.skipping && newline.unwrap_or(rest.len()) > MESSAGE_BYTES {
                return Some(self.refuse_oversized());
            }
            let Some(end) = newline else {
                if self.skipping {
                    self.start = self.buffer.len();
                } else {
                    self.searched = rest.len();
                }
                return None;
            };
            let line = &rest[..end];
            (self.start, self.searched) = (self.start + end + 1, 0);
            if !std::mem::take(&mut self.skipping) {
                return Some(match serde_json::from_slice(line) {
                    Ok(message) => Frame::Message(message),
                    Err(error) => Frame::Malformed { line: line.to_vec(), cause: error.to_string() },
                });
            }
        }
    }

    fn refuse_oversized<T>(&mut self) -> Frame<T> {
        (self.skipping, self.searched) = (true, 0);
        let line = self.buffer[self.start..].iter().take(64).copied().collect();
        Frame::Malformed { line, cause: format!("the message is above the limit of {MESSAGE_BYTES} bytes") }
    }
}

/// One peer. Nothing blocks, except the methods that say so.
pub struct Connection {
    input: OwnedFd,
    /// Absent when `input` is a socket that serves both ways.
    output: Option<OwnedFd>,
    decoder: Decoder,
    unsent: VecDeque<u8>,
    ended: bool,
}

impl Connection {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        Self::over(socket.into(), None)
    }

    pub fn over(input: OwnedFd, output: Option<OwnedFd>) -> io::Result<Self> {
        for fd in std::iter::once(&input).chain(&output) {
            rustix::io::ioctl_fionbio(fd, true)?;
        }
        Ok(Self { input, output, decoder: Decoder::default(), unsent: VecDeque::new(), ended: false })
    }

    fn writer(&self) -> BorrowedFd<'_> {
        self.output.as_ref().unwrap_or(&self.input).as_fd()
    }

    /// What to poll for. Call `transfer` when any of it is ready.
    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, Interest)> {
        let write = (!self.unsent.is_empty()).then(|| (self.writer(), Interest::Write));
        std::iter::once((self.input.as_fd(), Interest::Read)).chain(write)
    }

    /// The peer has closed its end. Frames that came before that can still be taken.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Bytes that the peer has not taken yet. Senders bound this.
    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    pub fn send(&mut self, message: &impl Serialize) {
        // Our types have no map keys or values that JSON cannot hold.
        let mut line = serde_json::to_vec(message).unwrap_or_default();
        line.push(b'\n');
        self.unsent.extend(&line);
        self.flush();
    }

    pub fn send_bytes(&mut self, stream: Stream, bytes: &[u8]) {
        for chunk in bytes.chunks(MESSAGE_BYTES) {
            self.unsent.push_back(stream as u8);
            self.unsent.extend((chunk.len() as u32).to_le_bytes());
            self.unsent.extend(chunk);
        }
        self.flush();
    }

    fn flush(&mut self) {
        while !self.unsent.is_empty() {
            match rustix::io::write(self.writer(), self.unsent.as_slices().0) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(Errno::AGAIN) => return,
                Err(Errno::INTR) => {}
                // The peer has gone. Reading finds that out, after what it sent last.
                Err(_) => break,
            }
        }
        self.unsent.clear();
    }

    /// Writes what the peer can take, and reads once. True if there may be more to read.
    pub fn transfer(&mut self) -> bool {
        self.flush();
        let buffer = self.decoder.room();
        match rustix::io::read(&self.input, spare_capacity(buffer)) {
            // A full buffer means a fast stream, which is cheaper in larger reads.
            Ok(1..) if buffer.len() == buffer.capacity() => {
                buffer.reserve(buffer.len().min(256 * 1024));
                return true;
            }
            Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.ended = true,
        }
        false
    }

    pub fn next_frame<T: DeserializeOwned>(&mut self) -> Option<Frame<T>> {
        self.decoder.next_frame()
    }

    /// Blocks for the next frame. `None` when the peer has gone.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        deadline: Option<Instant>,
    ) -> io::Result<Option<Frame<T>>> {
        loop {
            match self.next_frame() {
                None if !self.ended => self.wait(deadline)?,
                frame => return Ok(frame),
            }
        }
    }

    /// Blocks until the peer has taken everything, or has gone.
    pub fn finish_sending(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        while !self.unsent.is_empty() && !self.ended {
            self.wait(deadline)?;
        }
        Ok(())
    }

    fn wait(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(ErrorKind::TimedOut.into());
        }
        os::poll(&self.interests().collect::<Vec<_>>(), deadline);
        self.transfer();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn decode(bytes: &[u8], chunk: usize) -> Vec<Frame<String>> {
        let mut decoder = Decoder::default();
        let mut frames = Vec::new();
        for piece in bytes.chunks(chunk) {
            decoder.feed(piece);
            frames.extend(std::iter::from_fn(|| decoder.next_frame()));
        }
        frames
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn frames_survive_any_chunking(items in prop::collection::vec((".*", any::<Vec<u8>>()), 0..6), chunk in 1..40usize) {
            let (mut bytes, mut expected) = (Vec::new(), Vec::new());
            for (text, raw) in items {
                bytes.extend(serde_json::to_vec(&text).unwrap());
                bytes.extend([b'\n', Stream::Stderr as u8]);
                bytes.extend((raw.len() as u32).to_le_bytes());
                bytes.extend(&raw);
                expected.extend([Frame::Message(text), Frame::Bytes(Stream::Stderr, raw)]);
            }
            prop_assert_eq!(decode(&bytes, chunk), expected);
        }
    }

    #[test]
    fn an_oversized_or_broken_line_costs_only_itself() {
        let fits = format!("\"{}\"\n", "x".repeat(MESSAGE_BYTES - 2));
        let bytes = format!("{fits} {fits}{{nonsense\n\"next\"\n");
        let frames = decode(bytes.as_bytes(), 1 << 20);
        assert!(
            matches!(&frames[..], [Frame::Message(_), Frame::Malformed { cause, .. }, Frame::Malformed { .. }, Frame::Message(next)]
            if cause.contains("limit") && next == "next")
        );
    }
}
