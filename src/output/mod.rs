//! A job's output: raw bytes in a capped log, and cleaned text for whoever reads it.
//!
//! Writing never cleans, and reading costs what the reply holds, not what the log holds. An offset
//! counts the job's bytes from its first, so it stays valid after the cap has cut the middle.

mod backward;
mod capture;
mod cleaner;
mod excerpt;
mod line;
mod log;
mod reader;
mod screen;
#[cfg(test)]
mod tests;
mod watch;

pub use capture::Capture;
pub use cleaner::{Cleaner, clean, plain};
pub use excerpt::{Excerpt, Limits, Truncated};
pub use log::{CappedLog, MIN_LOG_CAP};
pub use reader::{LogReader, tail};
pub use screen::Screen;
pub use watch::{Match, Matches, PatternError, Watch, pattern};
