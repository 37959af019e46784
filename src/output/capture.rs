//! Takes in all that a job writes: in memory at first, then in a log.

use std::io;
use std::ops::Range;
use std::path::Path;

use super::backward::Source;
use super::excerpt::{Excerpt, Limits, Truncated, excerpt, settled};
use super::line::skip_severed;
use super::log::CappedLog;

/// Memory holds this much before a log is needed, and between one and two times it without one.
const WINDOW_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Capture {
    /// The latest output, while there is no working log.
    window: Vec<u8>,
    log: Option<CappedLog>,
    create_error: Option<io::Error>,
    total_bytes: u64,
    newlines: u64,
    last_line_offset: u64,
    ends_mid_line: bool,
    is_closed: bool,
}

impl Capture {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let Some((&last, before_last)) = bytes.split_last() else { return };
        if let Some(log) = self.log.as_mut().filter(|log| log.error().is_none()) {
            log.append(bytes);
            if log.error().is_some() {
                // A log that cannot be read either leaves only what comes from now on.
                self.window = read_back(log, self.total_bytes).unwrap_or_default();
            }
        }
        if self.working_log().is_none() {
            if self.window.len() + bytes.len() > 2 * WINDOW_BYTES {
                self.window.drain(..self.window.len().saturating_sub(WINDOW_BYTES));
            }
            self.window.extend(bytes);
        }
        match memchr::memrchr(b'\n', before_last) {
            Some(newline) => self.last_line_offset = self.total_bytes + newline as u64 + 1,
            None if !self.ends_mid_line => self.last_line_offset = self.total_bytes,
            None => {}
        }
        self.total_bytes += bytes.len() as u64;
        self.newlines += memchr::memchr_iter(b'\n', bytes).count() as u64;
        self.ends_mid_line = last != b'\n';
    }

    /// Marks the end of the output. Until then a half-written character is held back.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// Whether memory is full, so that `start_log` must come before the next `feed`.
    pub fn needs_log(&self) -> bool {
        self.window.len() >= WINDOW_BYTES && self.log.is_none() && self.create_error.is_none()
    }

    /// Moves the output to a log; only the first call counts. `log_error` tells of a failure.
    pub fn start_log(&mut self, path: &Path, cap: u64) {
        if self.log.is_some() || self.create_error.is_some() {
            return;
        }
        match CappedLog::create(path, cap) {
            Ok(mut log) => {
                log.append(&self.window);
                if log.error().is_none() {
                    self.window = Vec::new();
                }
                self.log = Some(log);
            }
            Err(error) => self.create_error = Some(error),
        }
    }

    /// Whether a log file was made, even if writing to it has failed since.
    pub fn has_log(&self) -> bool {
        self.log.is_some()
    }

    pub fn log_error(&self) -> Option<&io::Error> {
        self.create_error.as_ref().or(self.log.as_ref().and_then(CappedLog::error))
    }

    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    pub fn total_lines(&self) -> u64 {
        self.newlines + u64::from(self.ends_mid_line)
    }

    pub fn excerpt(&self, limits: Limits) -> Excerpt {
        let (mut excerpt, _) = self.read(0, limits);
        excerpt.number_lines(self.total_lines());
        let line_bytes = self.total_bytes - self.last_line_offset;
        excerpt.last_line_bytes =
            excerpt.last_line_partial.then(|| line_bytes - u64::from(!self.ends_mid_line));
        excerpt
    }

    /// The cleaned output from `offset` on, or its last `max_bytes`, and the offset to go on from.
    pub fn since(&self, offset: u64, max_bytes: usize) -> (String, u64) {
        let (excerpt, end_offset) = self.read(offset, Limits { lines: usize::MAX, bytes: max_bytes });
        (excerpt.text, end_offset)
    }

    fn working_log(&self) -> Option<&CappedLog> {
        self.log.as_ref().filter(|log| log.error().is_none())
    }

    fn read(&self, offset: u64, limits: Limits) -> (Excerpt, u64) {
        // Only a log that someone else has truncated fails to read; its output counts as left out.
        let unreadable = || (Excerpt { truncated: Truncated::Bytes, ..Excerpt::default() }, self.total_bytes);
        let (excerpt, end_offset) = self.try_read(offset, limits).unwrap_or_else(|_| unreadable());
        (Excerpt { total_bytes: self.total_bytes, ..excerpt }, end_offset)
    }

    fn try_read(&self, offset: u64, limits: Limits) -> io::Result<(Excerpt, u64)> {
        let (source, held) = match self.working_log().map(CappedLog::contents) {
            Some((file, layout)) => (Source::File(file), layout.note.end..layout.len),
            None => (Source::Memory(&self.window), 0..self.window.len() as u64),
        };
        let wanted = self.total_bytes.saturating_sub(offset);
        let lacks_start = wanted > held.end - held.start;
        let start = if lacks_start { first_boundary(source, &held)? } else { held.end - wanted };
        let range = if self.is_closed { start..held.end } else { settled(source, start..held.end)? };
        let end_offset = self.total_bytes - (held.end - range.end);
        let mut excerpt = excerpt(source, range, limits, None)?;
        if lacks_start && excerpt.truncated == Truncated::No {
            excerpt.truncated = Truncated::Bytes;
        }
        Ok((excerpt, end_offset))
    }
}

/// Where to start reading output whose beginning is gone: at a line, if one starts soon.
fn first_boundary(source: Source, held: &Range<u64>) -> io::Result<u64> {
    let first = source.read(held.start..held.end.min(held.start + 1024))?;
    let newline = memchr::memchr(b'\n', &first).filter(|newline| newline + 1 < first.len());
    let skipped = newline.map_or_else(|| first.len() - skip_severed(&first).len(), |newline| newline + 1);
    Ok(held.start + skipped as u64)
}

/// The last window before `offset`, from a log that has just failed.
fn read_back(log: &CappedLog, offset: u64) -> Option<Vec<u8>> {
    let (file, layout) = log.contents();
    let end = layout.position_of(offset);
    let start = end.saturating_sub(WINDOW_BYTES as u64).max(layout.note.end);
    (start <= end && layout.offset_at(end) == offset).then(|| Source::File(file).read(start..end).ok())?
}
