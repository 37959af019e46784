//! A log file that never grows past its cap.
//!
//! Up to the cap the file is the output, byte for byte. Past it the file is the start of the
//! output, a line that counts what is missing, and the end. That line begins at the largest power
//! of two within half the cap, so a reader finds it in two probes without knowing the cap.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

/// Smaller caps are raised to this.
pub const MIN_LOG_CAP: u64 = 1024;
/// The most that a cut carries over, which bounds its memory and its pause.
const MAX_CARRIED_BYTES: u64 = 2 << 20;
const NOTE_START: &str = "\n[tend: ";
const NOTE_END: &str = " bytes omitted]\n";

pub struct CappedLog {
    file: File,
    cap: u64,
    layout: Layout,
    has_other_writers: bool,
    error: Option<io::Error>,
}

impl CappedLog {
    /// Starts an empty log, in place of whatever file or link is at `path`.
    pub fn create(path: &Path, cap: u64) -> io::Result<Self> {
        let create = || private_file().create_new(true).open(path);
        let file = match create() {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                std::fs::remove_file(path)?;
                create()?
            }
            created => created?,
        };
        Ok(Self::new(file, cap, false))
    }

    /// Continues a log that several processes may write to.
    pub fn open_append(path: &Path, cap: u64) -> io::Result<Self> {
        Ok(Self::new(private_file().create(true).open(path)?, cap, true))
    }

    fn new(file: File, cap: u64, has_other_writers: bool) -> Self {
        Self { file, cap: cap.max(MIN_LOG_CAP), layout: Layout::default(), has_other_writers, error: None }
    }

    /// After a failed write this does nothing, so that the log has no unmarked gap.
    pub fn append(&mut self, bytes: &[u8]) {
        if self.error.is_none() {
            self.error = self.write(bytes).err();
        }
    }

    /// Why the log stopped growing, if it did.
    pub fn error(&self) -> Option<&io::Error> {
        self.error.as_ref()
    }

    pub(super) fn contents(&self) -> (&File, &Layout) {
        (&self.file, &self.layout)
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        if self.has_other_writers {
            self.layout = Layout::of(&self.file)?;
        }
        while !bytes.is_empty() {
            if self.layout.len >= self.cap {
                self.cut_middle()?;
            }
            let room = (self.cap - self.layout.len).min(bytes.len() as u64);
            let (now, later) = bytes.split_at(room as usize);
            self.file.write_all(now)?;
            self.layout.len += room;
            bytes = later;
        }
        Ok(())
    }

    /// Truncates before it writes, so a reader may see too little but never bytes out of order.
    fn cut_middle(&mut self) -> io::Result<()> {
        let head = 1 << (self.cap / 2).ilog2();
        let carried = (self.cap / 4).min(MAX_CARRIED_BYTES);
        let omitted = self.layout.end_offset() - head - carried;
        let mut rest = format!("{NOTE_START}{omitted}{NOTE_END}").into_bytes();
        let note_len = rest.len();
        rest.resize(note_len + carried as usize, 0);
        self.file.read_exact_at(&mut rest[note_len..], self.layout.len - carried)?;
        self.file.set_len(head)?;
        self.layout = Layout { len: head, ..Layout::default() };
        self.file.write_all(&rest)?;
        self.layout = Layout { len: head + rest.len() as u64, note: head..head + note_len as u64, omitted };
        Ok(())
    }
}

fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.read(true).append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    options
}

/// Relates positions in a log file to offsets in the job's output.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Layout {
    pub len: u64,
    /// Where the line that counts the omitted bytes is; empty in a whole log.
    pub note: Range<u64>,
    pub omitted: u64,
}

impl Layout {
    pub fn of(file: &File) -> io::Result<Self> {
        loop {
            let layout = Self::probe(file)?;
            // A file that shrank was cut meanwhile, and the note that was read may be the new one.
            if file.metadata()?.len() >= layout.len {
                return Ok(layout);
            }
        }
    }

    fn probe(file: &File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        if len > MIN_LOG_CAP / 2 {
            for head in [1 << len.ilog2(), 1 << (len.ilog2() - 1)] {
                let mut bytes = [0; 64];
                let read = file.read_at(&mut bytes, head)?;
                if let Some((omitted, note_len)) = parse_note(&bytes[..read])
                    && head + note_len <= len
                {
                    return Ok(Self { len, note: head..head + note_len, omitted });
                }
            }
        }
        Ok(Self { len, ..Self::default() })
    }

    pub fn end_offset(&self) -> u64 {
        self.offset_at(self.len)
    }

    pub fn offset_at(&self, position: u64) -> u64 {
        match position.checked_sub(self.note.end) {
            Some(past_note) => self.note.start + self.omitted + past_note,
            None => position.min(self.note.start),
        }
    }

    /// An offset that was omitted maps to the note.
    pub fn position_of(&self, offset: u64) -> u64 {
        let position = match offset.checked_sub(self.note.start + self.omitted) {
            Some(past_gap) => self.note.end.saturating_add(past_gap),
            None => offset.min(self.note.start),
        };
        position.min(self.len)
    }
}

/// The count in a note at the start of `bytes`, and the note's length.
fn parse_note(bytes: &[u8]) -> Option<(u64, u64)> {
    let text = bytes.utf8_chunks().next()?.valid();
    let (count, _) = text.strip_prefix(NOTE_START)?.split_once(NOTE_END)?;
    let omitted = count.parse().ok().filter(|&omitted| omitted < u64::MAX / 2)?;
    Some((omitted, (NOTE_START.len() + count.len() + NOTE_END.len()) as u64))
}
