//! What a model reads in the MCP server's replies, besides results.

use super::{command, task, words};
use crate::job::{Ending, Job, Launch, Slot};
use crate::output::Truncated;
use crate::protocol::keeper::Answer;

pub const NOTHING_RUNS: &str = "Nothing is running.";
pub const NOTHING_UNREAD: &str = "You have been told every result so far.";
pub const MORE_UNREAD: &str = "[More results are waiting: call job_wait.]";

pub fn state(job: &Job) -> String {
    format!("{}: {}, {}", job.id, words::state(job), words::duration(job.elapsed_ms()))
}

pub fn started(job: &Job) -> String {
    let is_queued = job.task.as_ref().is_some_and(|task| task.slot == Slot::Queued);
    let how = if is_queued { "is queued" } else { "runs" };
    format!("{} {how} in the background. Do other work, then call job_wait for its result.", job.id)
}

pub fn still_running(jobs: &[Job]) -> String {
    let ids: Vec<_> = jobs.iter().map(|job| job.id.0.as_str()).collect();
    format!("Still running: {}. Call job_wait again, or do other work.", words::shorten(&ids.join(", "), 500))
}

/// A command that ended while its caller waited.
pub fn command_result(answer: &Answer, ending: &Ending, launch: &Launch, bytes: usize) -> String {
    let output = answer.output.clone().unwrap_or_default();
    let start = output.text.ceil_char_boundary(output.text.len().saturating_sub(bytes));
    let rest = match command::log_of(answer) {
        Ok(log) => format!("Full output: {log}"),
        Err(problem) => format!("Could not save the rest: {problem}"),
    };
    let note = (start > 0 || output.truncated != Truncated::No || output.binary)
        .then(|| format!("[This is only part of {}. {rest}]", words::size(output.total_bytes)));
    let shown = if output.total_bytes == 0 { "(no output)" } else { output.text[start..].trim_end() };
    let remarks = command::remarks(answer).into_iter().chain(command::status_line(ending, launch));
    words::paragraphs([shown.to_owned()].into_iter().chain(note).chain(remarks))
}

/// As many whole lines as fit.
pub fn list(lines: &[String], bytes: usize) -> String {
    let mut text = String::new();
    for (index, line) in lines.iter().enumerate() {
        if text.len() + line.len() > bytes {
            return format!("{text}and {} more", lines.len() - index);
        }
        text.push_str(line);
    }
    if text.is_empty() { "No jobs yet.".to_owned() } else { text.trim_end().to_owned() }
}

/// One page of a finished task's outcome.
pub fn answer(job: &Job, outcome: &str, offset: usize, bytes: usize, others: usize) -> String {
    let start = outcome.floor_char_boundary(offset);
    let end = outcome.floor_char_boundary(start + bytes);
    let more = (end < outcome.len())
        .then(|| format!("[{} bytes more: call job_output with offset {end}.]", outcome.len() - end));
    let usage = job.task.as_ref().and_then(|task| task.usage.as_ref());
    let tokens = usage.map(|usage| format!(", tokens {}", task::usage(usage))).unwrap_or_default();
    let head = format!("{}{tokens}; {} still running", state(job), words::count(others, "other task"));
    words::paragraphs([head, outcome[start..end].to_owned()].into_iter().chain(more))
}
