//! Borderless columns. The colour codes are dropped on output where they are not wanted.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::words;
use crate::job::{Job, Outcome};

/// Text that is safe to draw.
pub struct Cell {
    text: String,
    style: Style,
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self { text, style: Style::new() }
    }
}

impl Cell {
    /// `text` in the colour of the job's state.
    pub fn coloured(text: String, job: &Job) -> Self {
        let colour = match &job.ending {
            None => AnsiColor::Cyan,
            Some(ending) if ending.succeeded() => AnsiColor::Green,
            Some(ending) if ending.outcome() == Outcome::Abort => AnsiColor::Yellow,
            Some(_) => AnsiColor::Red,
        };
        Self { text, style: colour.on_default() }
    }

    pub fn styled(&self) -> String {
        format!("{0}{1}{0:#}", self.style, self.text)
    }
}

pub struct Table<const COLUMNS: usize> {
    pub headings: [&'static str; COLUMNS],
    pub rows: Vec<[Cell; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    /// Empty columns are left out, and the last is cut to fit `width`.
    pub fn draw(self, width: usize) -> String {
        let widest = |column: usize| self.rows.iter().map(|row| row[column].text.width()).max().unwrap_or(0);
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| match widest(column) {
            0 => 0,
            widest => widest.max(self.headings[column].len()) + 2,
        });
        let room = width.saturating_sub(widths[..COLUMNS - 1].iter().sum()).max(20);
        let headings = self.headings.map(|heading| Cell { text: heading.into(), style: Style::new().bold() });
        let mut text = String::new();
        for row in std::iter::once(&headings).chain(&self.rows) {
            for (cell, width) in row[..COLUMNS - 1].iter().zip(widths).filter(|(_, width)| *width > 0) {
                let _ = write!(text, "{}{}", cell.styled(), " ".repeat(width - cell.text.width()));
            }
            let last = &row[COLUMNS - 1];
            let _ = writeln!(
                text,
                "{}",
                Cell { text: words::shorten(&last.text, room), style: last.style }.styled()
            );
        }
        text
    }
}

/// One `name  value` line for each value that is there. Values are safe to draw.
pub fn fields(fields: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    let dim = Style::new().dimmed();
    let line = |(name, value): (&str, Option<String>)| Some(format!("{dim}{name:<9}{dim:#}{}\n", value?));
    fields.into_iter().filter_map(line).collect()
}
