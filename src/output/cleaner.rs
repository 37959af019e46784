//! Cleans a stream from front to back, in bounded memory, wherever its chunks are cut.

use super::line::{Line, is_plain};

/// A line with more text than this is passed on in pieces, which a later frame cannot take back.
const PIECE_BYTES: usize = 64 << 10;

/// Removes escape codes, folds progress frames and replaces what is not UTF-8.
#[derive(Default)]
pub struct Cleaner {
    line: Line,
    /// Raw bytes since the line's length was last checked. Checking at fixed places keeps the
    /// result independent of the chunks.
    unchecked: usize,
}

impl Cleaner {
    /// Appends to `out` every line that `bytes` completes.
    pub fn feed(&mut self, bytes: &[u8], out: &mut String) {
        let (Some(first), Some(last)) = (memchr::memchr(b'\n', bytes), memchr::memrchr(b'\n', bytes)) else {
            return self.extend_line(bytes, out);
        };
        self.end_line(&bytes[..first], out);
        let whole_lines = &bytes[first + 1..=last];
        match is_plain(whole_lines).then(|| str::from_utf8(whole_lines)) {
            Some(Ok(text)) => out.push_str(text),
            _ => {
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', whole_lines) {
                    self.end_line(&whole_lines[start..end], out);
                    start = end + 1;
                }
            }
        }
        self.extend_line(&bytes[last + 1..], out);
    }

    /// The line that has no newline yet, such as a prompt. It may still change.
    pub fn unfinished(&self) -> &str {
        self.line.text()
    }

    /// Appends the unfinished line to `out`, at the end of the stream.
    pub fn finish(&mut self, out: &mut String) {
        self.line.close();
        out.push_str(self.line.text());
        self.line.reset();
        self.unchecked = 0;
    }

    fn end_line(&mut self, bytes: &[u8], out: &mut String) {
        self.extend_line(bytes, out);
        self.finish(out);
        out.push('\n');
    }

    fn extend_line(&mut self, mut bytes: &[u8], out: &mut String) {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(PIECE_BYTES - self.unchecked));
            self.line.feed(now);
            self.unchecked = (self.unchecked + now.len()) % PIECE_BYTES;
            if self.unchecked == 0 && self.line.text().len() > PIECE_BYTES {
                out.push_str(self.line.text());
                self.line.clear_text();
            }
            bytes = later;
        }
    }
}

/// Cleans output that is all at hand.
pub fn clean(bytes: &[u8]) -> String {
    let (mut cleaner, mut text) = (Cleaner::default(), String::new());
    cleaner.feed(bytes, &mut text);
    cleaner.finish(&mut text);
    text
}

/// Makes a command or name safe for one terminal line. Nothing is hidden: control characters, and
/// those that reorder text, are shown as escapes.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.trim_end_matches(['\r', '\n']).chars() {
        let moves_text = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            '\t' => shown.push(' '),
            '\x1b' => shown.push_str("\\e"),
            _ if character.is_control() || moves_text => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
