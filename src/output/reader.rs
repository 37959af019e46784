//! Reads a log file, which its job may still be writing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use regex::Regex;

use super::backward::Source;
use super::excerpt::{Excerpt, Limits, Truncated, excerpt, settled};
use super::log::Layout;

/// The cleaned end of a log from `from_offset` on, and the offset at which to go on next time.
/// With a filter, only the lines that match it count.
pub fn tail(
    path: &Path,
    limits: Limits,
    from_offset: u64,
    filter: Option<&Regex>,
) -> io::Result<(Excerpt, u64)> {
    let file = File::open(path)?;
    loop {
        let layout = Layout::of(&file)?;
        let read = tail_of(&file, &layout, limits, from_offset, filter);
        let now = Layout::of(&file)?;
        // A filter can take longer than a flood takes to fill the log again, so a result stands.
        if read.is_ok() || (now.omitted == layout.omitted && now.len >= layout.len) {
            return read;
        }
    }
}

fn tail_of(
    file: &File,
    layout: &Layout,
    limits: Limits,
    from_offset: u64,
    filter: Option<&Regex>,
) -> io::Result<(Excerpt, u64)> {
    let range = settled(Source::File(file), layout.position_of(from_offset)..layout.len)?;
    let end_offset = layout.offset_at(range.end).max(from_offset);
    let mut excerpt = excerpt(Source::File(file), range, limits, filter)?;
    excerpt.total_bytes = layout.end_offset();
    if from_offset == 0 && filter.is_none() && layout.omitted == 0 && excerpt.truncated == Truncated::No {
        excerpt.number_lines(excerpt.last_line);
    }
    Ok((excerpt, end_offset))
}

/// A log's raw bytes from front to back. A read of 0 bytes means that there are no more for now;
/// a later one goes on from the same place in the output, even if the cap has cut the file since.
pub struct LogReader {
    file: File,
    offset: u64,
    /// How much of the note has been read, which offsets cannot say.
    into_note: u64,
}

impl LogReader {
    pub fn open(path: &Path, from_offset: u64) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, offset: from_offset, into_note: 0 })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }
}

impl io::Read for LogReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let layout = Layout::of(&self.file)?;
            let position = (layout.position_of(self.offset) + self.into_note).min(layout.len);
            let wanted = (layout.len - position).min(buffer.len() as u64) as usize;
            let read = self.file.read_at(&mut buffer[..wanted], position)?;
            if read == 0 {
                return Ok(0);
            }
            if Layout::of(&self.file)?.omitted == layout.omitted {
                let end = position + read as u64;
                self.offset = layout.offset_at(end);
                self.into_note = if layout.note.contains(&end) { end - layout.note.start } else { 0 };
                return Ok(read);
            }
        }
    }
}
