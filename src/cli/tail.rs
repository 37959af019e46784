//! `tend tail`.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use regex::Regex;

use super::caller::{self, Caller};
use super::say;
use crate::job::{Input, Job};
use crate::keeper::control;
use crate::os::{self, FileWatch, Interest};
use crate::output::{self, Cleaner, Excerpt, Limits, LogReader, Truncated};
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::render::{command, words};
use crate::store::{Changes, Store};

const EXAMPLES: &str = "Examples:
  tend tail bg001 -n 20
  tend tail web --new --grep 'error|warn'
  tend tail bg001 --full --raw > build.log

For a running --tty job, plain `tend tail` shows its screen.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An id or a name
    job: String,
    /// How many lines [default: 80]
    #[arg(short = 'n', long, conflicts_with = "full")]
    lines: Option<usize>,
    /// All of it
    #[arg(long)]
    full: bool,
    /// Go on until the job ends
    #[arg(short, long, conflicts_with = "json")]
    follow: bool,
    /// Only what is new since the last read
    #[arg(long)]
    new: bool,
    /// Only the lines that match
    #[arg(long, value_name = "REGEX", value_parser = output::pattern, allow_hyphen_values = true)]
    grep: Option<Regex>,
    /// The bytes as they were written, escape codes included
    #[arg(long, requires = "full", conflicts_with_all = ["grep", "json"])]
    raw: bool,
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, caller: &Caller) -> Result<ExitCode> {
    let (store, mut job) = caller.find(&args.job)?;
    if let Some(screen) = screen(args, &job) {
        caller.has_read(&store, &job);
        let screen = Excerpt { text: format!("{}\n", screen.trim_end()), ..Excerpt::default() };
        return print(args, &job, &screen);
    }
    let path = control::log_path(&job).map_err(anyhow::Error::msg)?.to_owned();
    let unreadable = || format!("cannot read the log of {}, {}", args.job, path.display());
    let mut offset = if args.new { job.read_offset } else { 0 };
    if !args.full || args.json {
        let lines = if args.full { usize::MAX } else { args.lines.unwrap_or(80) };
        let is_sparing = caller.is_model && args.lines.is_none() && !args.full;
        let limits = Limits { lines, bytes: if is_sparing { Limits::REPLY.bytes } else { 64 << 20 } };
        let excerpt;
        (excerpt, offset) =
            output::tail(&path, limits, offset, args.grep.as_ref()).with_context(unreadable)?;
        print(args, &job, &excerpt)?;
        if excerpt.binary
            || (excerpt.truncated != Truncated::No && args.lines.is_none() && (caller.is_model || args.new))
        {
            say(&command::left_out(&excerpt, &args.job));
        }
    }
    if args.follow || (args.full && !args.json) {
        let mut copy = Copy {
            args,
            reader: LogReader::open(&path, offset).with_context(unreadable)?,
            cleaner: Cleaner::default(),
        };
        if args.follow {
            job = copy.follow(&store, job, &path)?;
        }
        offset = copy.finish()?;
    }
    job.log_problem.iter().for_each(|problem| say(&format!("the log is incomplete: {problem}")));
    remember_read(args, caller, &store, &job, offset);
    Ok(ExitCode::SUCCESS)
}

/// Where its keeper cannot be reached, the log is the next best thing.
fn screen(args: &Args, job: &Job) -> Option<String> {
    let wants_log = args.full || args.follow || args.new || args.grep.is_some() || args.lines.is_some();
    match (!wants_log && job.launch.input == Input::Terminal).then(|| control::ask(job, &ToKeeper::Screen))? {
        Ok(FromKeeper::Screen { text }) => Some(text),
        _ => None,
    }
}

fn print(args: &Args, job: &Job, excerpt: &Excerpt) -> Result<ExitCode> {
    if !args.json {
        return caller::print(&excerpt.text);
    }
    let mut view = serde_json::to_value(caller::views(std::slice::from_ref(job)).pop())?;
    view["output"] = excerpt.text.as_str().into();
    (view["truncated"], view["binary"]) =
        ((excerpt.truncated != Truncated::No).into(), excerpt.binary.into());
    caller::print_json(&view)
}

fn remember_read(args: &Args, caller: &Caller, store: &Store, job: &Job, offset: u64) {
    if offset > job.read_offset && (args.new || (caller.is_reader_of(job) && args.grep.is_none())) {
        // In a read-only home, the same lines count as new next time.
        let _ = store.update(job.key, |job| job.read_offset = job.read_offset.max(offset));
    }
    if caller.is_model && job.task.is_none() && args.grep.is_none() {
        if let Some(result) = job.result().filter(|_| !args.json) {
            let status = command::status_line(result, &job.launch).unwrap_or_else(|| words::state(job));
            say(&format!("{} has ended: {status}", job.id));
        }
        caller.has_read(store, job);
    }
}

/// Streams a log to standard output.
struct Copy<'a> {
    args: &'a Args,
    reader: LogReader,
    cleaner: Cleaner,
}

impl Copy<'_> {
    fn catch_up(&mut self) -> Result<()> {
        let (mut bytes, mut text) = (vec![0; 128 * 1024], String::new());
        while let read @ 1.. = self.reader.read(&mut bytes)? {
            if self.args.raw {
                std::io::stdout().write_all(&bytes[..read])?;
            } else {
                text.clear();
                self.cleaner.feed(&bytes[..read], &mut text);
                self.show(&text)?;
            }
        }
        Ok(std::io::stdout().flush()?)
    }

    fn show(&self, text: &str) -> Result<()> {
        let Some(pattern) = &self.args.grep else { return Ok(std::io::stdout().write_all(text.as_bytes())?) };
        let matching: String =
            text.split_inclusive('\n').filter(|line| pattern.is_match(line.trim_end_matches('\n'))).collect();
        Ok(std::io::stdout().write_all(matching.as_bytes())?)
    }

    fn follow(&mut self, store: &Store, mut job: Job, log: &Path) -> Result<Job> {
        let (written, mut changes, exit) =
            (FileWatch::new(log)?, Changes::watch()?, job.keeper.exit_notice().ok().flatten());
        job = store.current(job.key)?;
        while job.is_running() {
            self.catch_up()?;
            let fds = [written.as_fd(), changes.as_fd()].into_iter().chain(exit.as_ref().map(AsFd::as_fd));
            let sources: Vec<_> = fds.map(|fd| (fd, Interest::Read)).collect();
            if os::poll(&sources, None)[1..].iter().any(|ready| ready.read) {
                changes.clear()?;
                job = store.current(job.key)?;
            }
            written.clear();
        }
        Ok(job)
    }

    fn finish(mut self) -> Result<u64> {
        self.catch_up()?;
        let mut rest = String::new();
        self.cleaner.finish(&mut rest);
        self.show(&rest)?;
        std::io::stdout().flush()?;
        Ok(self.reader.offset())
    }
}
