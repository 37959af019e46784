//! Finds the lines of a stream that match a pattern.

use std::collections::VecDeque;

use regex::{Regex, RegexBuilder};

use super::cleaner::Cleaner;

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_MATCHES: usize = 10;
const CONTEXT_LINES: usize = 2;
const MAX_SHOWN_BYTES: usize = 400;
/// A longer unfinished line is no prompt, and is not searched again for every chunk.
const MAX_PROMPT_BYTES: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("the pattern is empty")]
    Empty,
    #[error("the pattern is {0} bytes long; the limit is {MAX_PATTERN_BYTES}")]
    TooLong(usize),
    #[error("the pattern is not a valid regular expression: {0}")]
    Invalid(regex::Error),
}

/// Compiles a user's pattern for lines of output.
pub fn pattern(text: &str) -> Result<Regex, PatternError> {
    match text.len() {
        0 => Err(PatternError::Empty),
        len if len > MAX_PATTERN_BYTES => Err(PatternError::TooLong(len)),
        _ => RegexBuilder::new(text)
            .multi_line(true)
            .size_limit(MAX_COMPILED_BYTES)
            .build()
            .map_err(PatternError::Invalid),
    }
}

/// A matching line and its neighbours, cleaned and shortened. No line is in two matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    pub before: Vec<String>,
    pub line: String,
    pub after: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Matches {
    pub found: Vec<Match>,
    /// Further lines matched than are kept.
    pub more: bool,
}

impl Matches {
    /// The matches with their context, a line each.
    pub fn text(&self) -> String {
        let lines =
            self.found.iter().flat_map(|found| found.before.iter().chain([&found.line]).chain(&found.after));
        lines.flat_map(|line| [line, "\n"]).collect()
    }
}

pub struct Watch {
    pattern: Regex,
    cleaner: Cleaner,
    cleaned: String,
    matches: Matches,
    recent: VecDeque<String>,
    /// The unfinished line as it was when it matched, so that it does not match again as it grows.
    matched_prompt: Option<String>,
}

impl Watch {
    pub fn new(text: &str) -> Result<Self, PatternError> {
        Ok(Self {
            pattern: pattern(text)?,
            cleaner: Cleaner::default(),
            cleaned: String::new(),
            matches: Matches::default(),
            recent: VecDeque::new(),
            matched_prompt: None,
        })
    }

    /// Returns whether any matches wait to be taken.
    pub fn feed(&mut self, bytes: &[u8]) -> bool {
        let mut cleaned = std::mem::take(&mut self.cleaned);
        cleaned.clear();
        self.cleaner.feed(bytes, &mut cleaned);
        let mut lines = cleaned.as_str();
        if !lines.is_empty() && self.matched_prompt.take().is_some_and(|prompt| lines.starts_with(&prompt)) {
            let (line, rest) = lines.split_once('\n').unwrap_or((lines, ""));
            if let Some(found) = self.matches.found.last_mut().filter(|_| !self.matches.more) {
                found.line = shorten(&self.pattern, line);
            }
            lines = rest;
        }
        self.search(lines);
        self.cleaned = cleaned;
        self.search_prompt();
        !self.matches.found.is_empty()
    }

    /// The matches since the last call.
    pub fn take(&mut self) -> Matches {
        std::mem::take(&mut self.matches)
    }

    /// Searches many lines at once, and looks at single lines only where that finds something.
    fn search(&mut self, mut text: &str) {
        while !text.is_empty() && !self.matches.more {
            let Some(found) = self.pattern.find(text) else { break };
            let start = text[..found.start()].rfind('\n').map_or(0, |newline| newline + 1);
            let end = text[found.end()..].find('\n').map_or(text.len(), |newline| found.end() + newline + 1);
            self.pass(&text[..start]);
            for line in text[start..end].lines() {
                if self.pattern.is_match(line) {
                    self.record(shorten(&self.pattern, line));
                } else {
                    self.pass_line(line);
                }
            }
            text = &text[end..];
        }
        self.pass(text);
    }

    fn search_prompt(&mut self) {
        let prompt = self.cleaner.unfinished();
        let is_new = self.matched_prompt.as_ref().is_none_or(|matched| !prompt.starts_with(matched));
        if is_new && (1..=MAX_PROMPT_BYTES).contains(&prompt.len()) && self.pattern.is_match(prompt) {
            self.matched_prompt = Some(prompt.to_owned());
            self.record(shorten(&self.pattern, prompt));
        }
    }

    fn record(&mut self, line: String) {
        if self.matches.found.len() == MAX_MATCHES {
            self.matches.more = true;
        } else {
            self.matches.found.push(Match {
                before: self.recent.drain(..).collect(),
                line,
                after: Vec::new(),
            });
        }
    }

    /// Of lines that do not match, only the first and last few can be context.
    fn pass(&mut self, text: &str) {
        let mut lines = text.lines();
        lines.by_ref().take(CONTEXT_LINES).for_each(|line| self.pass_line(line));
        let last: Vec<_> = lines.rev().take(CONTEXT_LINES).collect();
        last.into_iter().rev().for_each(|line| self.pass_line(line));
    }

    fn pass_line(&mut self, line: &str) {
        let line = shorten(&self.pattern, line);
        match self.matches.found.last_mut() {
            Some(found) if found.after.len() < CONTEXT_LINES && !self.matches.more => found.after.push(line),
            _ => {
                if self.recent.len() == CONTEXT_LINES {
                    self.recent.pop_front();
                }
                self.recent.push_back(line);
            }
        }
    }
}

/// Cuts a long line down to the part around its match, or to its start.
fn shorten(pattern: &Regex, line: &str) -> String {
    if line.len() <= MAX_SHOWN_BYTES {
        return line.to_owned();
    }
    let found = pattern.find(line).map_or(0, |found| found.start());
    let start = line.floor_char_boundary(found.saturating_sub(MAX_SHOWN_BYTES / 4));
    let end = line.floor_char_boundary(start + MAX_SHOWN_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    [mark(start > 0), &line[start..end], mark(end < line.len())].concat()
}
