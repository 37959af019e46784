//! `pbb tail`. Its logs end with the line that says how the command ended.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::Args;
use super::record::Record;
use super::reply::{self, Reply};
use crate::job::Job;
use crate::keeper::control;
use crate::output::{self, Cleaner, Limits, LogReader};
use crate::render::{Envelope, command};

/// The most that is held in memory. Only `--full` without `--json` goes past it, by streaming.
const MOST_BYTES: usize = 64 << 20;

pub fn print(args: &Args, reply: &Reply, job: &Job) -> Result<()> {
    let path = control::log_path(job).map_err(anyhow::Error::msg)?;
    let last_line = job.ending.as_ref().and_then(|ending| command::status_line(ending, &job.launch));
    let mut record = Record::new(job, reply.identity);
    let envelope = |record: &Record| {
        reply
            .about("tail", job)
            .with("status", record.status)
            .with("cursor", record.last_event_id)
            .with("lines", if args.full { "full".into() } else { args.lines.to_string() })
    };
    if args.full && !args.json && record.last_event_id > args.since {
        return stream(&envelope(&record), path, args.since, last_line.as_deref());
    }
    let lines = if args.full { usize::MAX } else { args.lines.max(1) - usize::from(last_line.is_some()) };
    let (excerpt, cursor) = output::tail(path, Limits { lines, bytes: MOST_BYTES }, args.since, None)
        .with_context(|| format!("cannot read {}", path.display()))?;
    record.last_event_id = cursor;
    let mut log = excerpt.text;
    if let Some(line) = last_line {
        log.extend([if log.is_empty() || log.ends_with('\n') { "" } else { "\n" }, &line, "\n"]);
    }
    if args.json {
        let truncated = excerpt.truncated != output::Truncated::No;
        return reply.object("tail", json!({ "job": record, "log": log, "truncated": truncated }));
    }
    let body =
        if log.is_empty() { "No log output recorded yet." } else { log.strip_suffix('\n').unwrap_or(&log) };
    reply::print(&envelope(&record).around(body))
}

fn stream(envelope: &Envelope, path: &Path, from: u64, last_line: Option<&str>) -> Result<()> {
    let mut log = LogReader::open(path, from).with_context(|| format!("cannot read {}", path.display()))?;
    let mut out = io::stdout().lock();
    let (mut cleaner, mut bytes, mut text) = (Cleaner::default(), vec![0; 128 << 10], String::new());
    writeln!(out, "{}", envelope.opening())?;
    while let read @ 1.. = log.read(&mut bytes)? {
        cleaner.feed(&bytes[..read], &mut text);
        out.write_all(envelope.inert(&text).as_bytes())?;
        text.clear();
    }
    cleaner.finish(&mut text);
    for line in [text.as_str(), last_line.unwrap_or_default()].into_iter().filter(|line| !line.is_empty()) {
        writeln!(out, "{}", envelope.inert(line))?;
    }
    Ok(writeln!(out, "{}", envelope.closing())?)
}
