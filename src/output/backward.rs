//! Walks the raw lines of a log or a buffer from the last to the first.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const FIRST_BLOCK_BYTES: usize = 8 << 10;
const MAX_BLOCK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Memory(&'a [u8]),
    File(&'a File),
}

impl Source<'_> {
    pub fn read(self, range: Range<u64>) -> io::Result<Vec<u8>> {
        match self {
            Self::Memory(bytes) => Ok(bytes[range.start as usize..range.end as usize].to_vec()),
            Self::File(file) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.read_exact_at(&mut bytes, range.start)?;
                Ok(bytes)
            }
        }
    }
}

pub(super) struct Backward<'a> {
    source: Source<'a>,
    unread: Range<u64>,
    /// The bytes that follow `unread`. The first `pending` of them have not been walked.
    buffer: Vec<u8>,
    pending: usize,
    block_bytes: usize,
}

/// A line with its newline, if it has one.
pub(super) struct RawLine<'a> {
    pub bytes: &'a [u8],
    /// False if these are only the last bytes of a longer line.
    pub is_whole: bool,
}

impl<'a> Backward<'a> {
    pub fn new(source: Source<'a>, range: Range<u64>) -> Self {
        Self { source, unread: range, buffer: Vec::new(), pending: 0, block_bytes: FIRST_BLOCK_BYTES }
    }

    pub fn is_done(&self) -> bool {
        self.pending == 0 && self.unread.is_empty()
    }

    /// The line before those already walked, or its last `window` bytes.
    pub fn previous_line(&mut self, window: usize) -> io::Result<RawLine<'_>> {
        let line_start = loop {
            let before_own_newline = &self.buffer[..self.pending.saturating_sub(1)];
            match memchr::memrchr(b'\n', before_own_newline) {
                Some(newline) => break newline + 1,
                None if self.pending > window || self.unread.is_empty() => break 0,
                None => self.read_block()?,
            }
        };
        let end = self.pending;
        self.pending = line_start.max(end.saturating_sub(window));
        Ok(RawLine { bytes: &self.buffer[self.pending..end], is_whole: self.pending == line_start })
    }

    /// Passes the rest of a line that was not whole. Gives up, with false, when `budget` is spent.
    pub fn skip_to_line_start(&mut self, budget: &mut u64) -> io::Result<bool> {
        loop {
            let newline = memchr::memrchr(b'\n', &self.buffer[..self.pending]);
            *budget = budget.saturating_sub(self.pending as u64);
            self.pending = newline.map_or(0, |newline| newline + 1);
            if newline.is_some() || self.unread.is_empty() {
                return Ok(true);
            }
            if *budget == 0 {
                return Ok(false);
            }
            self.read_block()?;
        }
    }

    fn read_block(&mut self) -> io::Result<()> {
        let wanted = self.block_bytes.max(self.pending) as u64;
        let start = self.unread.end.saturating_sub(wanted).max(self.unread.start);
        let mut block = self.source.read(start..self.unread.end)?;
        block.extend(&self.buffer[..self.pending]);
        self.unread.end = start;
        self.pending = block.len();
        self.buffer = block;
        self.block_bytes = (self.block_bytes * 2).min(MAX_BLOCK_BYTES);
        Ok(())
    }
}
