//! The cleaned end of some output, within a limit of lines and bytes.

use std::io;
use std::ops::Range;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::backward::{Backward, Source};
use super::line::{Line, skip_severed, unfinished_len};

/// How far back to search for the start of progress lines, in all.
const MAX_SKIPPED_BYTES: u64 = 256 << 20;
/// Raw bytes read of one line for each byte of the limit: room for dense colour codes.
const RAW_BYTES_PER_BYTE: usize = 8;
const LINE_WINDOW: Range<usize> = 64 << 10..16 << 20;
const BINARY_NOTE: &str = "[binary data]\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub lines: usize,
    pub bytes: usize,
}

impl Limits {
    /// The most that a model is given at once.
    pub const REPLY: Self = Self { lines: 2000, bytes: 50 << 10 };
}

/// Which limit left earlier output out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Truncated {
    #[default]
    No,
    Lines,
    Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    pub text: String,
    /// Lines count from 1: from the start of the output if `total_lines` is known, else from the
    /// start of the excerpt. Both are 0 if there are none.
    pub first_line: u64,
    pub last_line: u64,
    pub total_lines: Option<u64>,
    pub total_bytes: u64,
    pub truncated: Truncated,
    /// The last line alone is over the limit, and `text` is its end.
    pub last_line_partial: bool,
    /// That line's raw size, if it is partial and was seen from its start.
    pub last_line_bytes: Option<u64>,
    /// Some lines were not text, and are left out.
    pub binary: bool,
}

impl Excerpt {
    pub(super) fn number_lines(&mut self, total_lines: u64) {
        if self.last_line > 0 {
            self.first_line = total_lines.saturating_sub(self.last_line) + 1;
            self.last_line = total_lines;
        }
        self.total_lines = Some(total_lines);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    /// Has a few odd bytes: text in another encoding, unless binary lines are near.
    Flawed,
    Binary,
}

struct Cleaned {
    text: String,
    kind: Kind,
}

/// Shortens `range` to end before a character or code that is still being written.
pub(super) fn settled(source: Source, range: Range<u64>) -> io::Result<Range<u64>> {
    let last_bytes = source.read(range.end.saturating_sub(32).max(range.start)..range.end)?;
    Ok(range.start..range.end - unfinished_len(&last_bytes) as u64)
}

/// The end of `range`. The caller fills in the totals.
pub(super) fn excerpt(
    source: Source,
    range: Range<u64>,
    limits: Limits,
    filter: Option<&Regex>,
) -> io::Result<Excerpt> {
    let window = limits.bytes.saturating_mul(RAW_BYTES_PER_BYTE).clamp(LINE_WINDOW.start, LINE_WINDOW.end);
    let mut walk = Backward::new(source, range);
    let (mut line, mut lines, mut excerpt) = (Line::default(), Vec::new(), Excerpt::default());
    let (mut room, mut skip_budget) = (limits.bytes, MAX_SKIPPED_BYTES);
    while !walk.is_done() && excerpt.truncated == Truncated::No {
        if lines.len() == limits.lines {
            excerpt.truncated = Truncated::Lines;
            break;
        }
        let raw = walk.previous_line(window)?;
        let (is_whole, has_newline) = (raw.is_whole, raw.bytes.ends_with(b"\n"));
        let kind = fold(&mut line, if is_whole { raw.bytes } else { skip_severed(raw.bytes) });
        let is_wanted = filter.is_none_or(|filter| kind != Kind::Binary && filter.is_match(line.text()));
        if is_wanted {
            let mut text = [line.text(), if has_newline { "\n" } else { "" }].concat();
            excerpt.binary |= kind == Kind::Binary;
            if text.len() > room || !(is_whole || line.was_redrawn()) {
                excerpt.truncated = Truncated::Bytes;
                if !lines.is_empty() {
                    break;
                }
                excerpt.last_line_partial = kind != Kind::Binary;
                text.drain(..text.ceil_char_boundary(text.len().saturating_sub(room)));
            }
            room -= text.len();
            lines.push(Cleaned { text, kind });
        }
        if !is_whole && excerpt.truncated == Truncated::No && !walk.skip_to_line_start(&mut skip_budget)? {
            excerpt.truncated = Truncated::Bytes;
        }
    }
    lines.reverse();
    (excerpt.first_line, excerpt.last_line) = (lines.len().min(1) as u64, lines.len() as u64);
    excerpt.text = if excerpt.binary {
        without_binary(&lines, limits.bytes)
    } else {
        lines.iter().map(|line| line.text.as_str()).collect()
    };
    Ok(excerpt)
}

fn fold(line: &mut Line, raw: &[u8]) -> Kind {
    line.reset();
    line.feed(raw.strip_suffix(b"\n").unwrap_or(raw));
    line.close();
    match line.odd_bytes() {
        0 => Kind::Text,
        odd if odd >= 8 && odd * 5 > raw.len() => Kind::Binary,
        _ => Kind::Flawed,
    }
}

/// Keeps the text around binary data, with one note for each stretch that is left out.
fn without_binary(lines: &[Cleaned], max_bytes: usize) -> String {
    let runs: Vec<_> = lines.chunk_by(|a, b| (a.kind == Kind::Text) == (b.kind == Kind::Text)).collect();
    let mut text = String::new();
    for (index, run) in runs.iter().enumerate() {
        // A few bytes between two newlines in binary data often look like text by chance.
        let is_enclosed = index > 0 && index + 1 < runs.len();
        let is_chance = is_enclosed && run.iter().map(|line| line.text.len()).sum::<usize>() < 16;
        if run[0].kind == Kind::Text && !is_chance {
            text.extend(run.iter().map(|line| line.text.as_str()));
        } else if !text.ends_with(BINARY_NOTE) {
            text.push_str(BINARY_NOTE);
        }
    }
    if text == BINARY_NOTE {
        text.clear();
    }
    text.split_off(text.ceil_char_boundary(text.len().saturating_sub(max_bytes)))
}
