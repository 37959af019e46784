//! The keeper's ends of its command's streams. Nothing here blocks.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Result, ensure};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::termios::{LocalModes, tcgetattr};

use crate::job::limits::INPUT_BYTES;
use crate::os;
use crate::protocol::Stream;

const READ_BYTES: usize = 256 * 1024;
/// What a pipe holds unless it is widened.
const PIPE_BYTES: usize = 64 * 1024;

struct Output {
    stream: Stream,
    /// Absent after the end of the stream.
    fd: Option<OwnedFd>,
    is_widened: bool,
}

#[derive(Default)]
pub struct Pipes {
    outputs: Vec<Output>,
    input: Option<OwnedFd>,
    unwritten: VecDeque<u8>,
    close_when_written: bool,
}

impl Pipes {
    pub fn new(outputs: Vec<(Stream, OwnedFd)>, input: Option<OwnedFd>) -> Self {
        for fd in outputs.iter().map(|(_, fd)| fd).chain(&input) {
            // Cannot fail on a descriptor that we have just made.
            let _ = rustix::io::ioctl_fionbio(fd, true);
        }
        let outputs =
            outputs.into_iter().map(|(stream, fd)| Output { stream, fd: Some(fd), is_widened: false });
        Self { outputs: outputs.collect(), input, ..Self::default() }
    }

    pub fn outputs(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        self.outputs
            .iter()
            .enumerate()
            .filter_map(|(index, output)| Some((index, output.fd.as_ref()?.as_fd())))
    }

    pub fn input(&self) -> Option<BorrowedFd<'_>> {
        self.input.as_ref().map(AsFd::as_fd)
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Reads once into `buffer`. `None` if there was nothing.
    pub fn read(&mut self, index: usize, buffer: &mut Vec<u8>) -> Option<Stream> {
        let output = &mut self.outputs[index];
        let fd = output.fd.as_ref()?;
        buffer.clear();
        buffer.reserve_exact(READ_BYTES);
        match rustix::io::read(fd, spare_capacity(buffer)) {
            Ok(read @ 1..) => {
                // Wide pipes count against a quota for the whole user, so only a flood gets one.
                if read >= PIPE_BYTES && !std::mem::replace(&mut output.is_widened, true) {
                    os::widen_pipe(fd);
                }
                return Some(output.stream);
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            // A terminal reports its end as an error.
            Ok(0) | Err(_) => output.fd = None,
        }
        None
    }

    pub fn send(&mut self, bytes: &[u8], then_close: bool) -> Result<()> {
        ensure!(self.input.is_some() && !self.close_when_written, "its input has been closed");
        let waiting = self.unwritten.len() + bytes.len();
        ensure!(
            waiting <= INPUT_BYTES,
            "it would have {waiting} bytes of unread input, above the limit of {INPUT_BYTES}"
        );
        self.close_when_written = then_close;
        self.queue(bytes);
        Ok(())
    }

    /// In line mode, a terminal drops the end of a long line and says nothing.
    pub fn check_line_length(&self, text: &str) -> Result<()> {
        let longest = text.split(['\r', '\n']).map(str::len).max().unwrap_or(0);
        let modes = self.input.as_ref().and_then(|input| tcgetattr(input).ok());
        let is_line_mode = modes.is_some_and(|modes| modes.local_modes.contains(LocalModes::ICANON));
        ensure!(
            longest <= os::TERMINAL_LINE_BYTES || !is_line_mode,
            "its terminal takes at most {} bytes in a line, not {longest}; a --stdin job has no such limit",
            os::TERMINAL_LINE_BYTES
        );
        Ok(())
    }

    pub fn queue(&mut self, bytes: &[u8]) {
        self.unwritten.extend(bytes);
        self.write();
    }

    pub fn write(&mut self) {
        while let Some(input) = self.input.as_ref().filter(|_| self.has_unwritten()) {
            match rustix::io::write(input, self.unwritten.as_slices().0) {
                Ok(written) => drop(self.unwritten.drain(..written)),
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(_) => self.input = None,
            }
        }
        self.unwritten.clear();
        if self.close_when_written {
            self.input = None;
        }
    }
}
