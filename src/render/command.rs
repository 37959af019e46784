//! What a command's caller is told. For a short command these are Pi's own texts, to the letter.

use std::time::Duration;

use super::words::{self, paragraphs, seconds, size};
use crate::job::{EndedBy, Ending, Job, Launch, Outcome, Scope};
use crate::output::{Excerpt, Limits, Truncated, plain};
use crate::protocol::host::{Origin, RunResult, Truncation};
use crate::protocol::keeper::{Answer, Release};

/// What a job that has just moved shows of its output so far.
const SO_FAR_LINES: usize = 10;
/// `!` commands are streamed whole up to this size.
const STREAMED_BYTES: u64 = 1024 * 1024;

/// The line after the output. `None` on success.
pub fn status_line(ending: &Ending, launch: &Launch) -> Option<String> {
    match ending.by {
        EndedBy::Itself => {
            (!ending.succeeded()).then(|| format!("Command exited with code {}", ending.status()))
        }
        EndedBy::Timeout => Some(format!(
            "Command timed out after {} seconds",
            seconds(launch.timeout_ms.unwrap_or(ending.duration_ms))
        )),
        EndedBy::Caller | EndedBy::Model => Some("Command aborted".into()),
        by if by.outcome() == Outcome::Abort => {
            words::cause(ending).map(|cause| format!("{cause}\nCommand aborted"))
        }
        _ => words::cause(ending),
    }
}

/// The output, with a note on what is left out. `rest` says where all of it is, or why nowhere.
pub fn body(output: &Excerpt, limits: Limits, rest: &Result<String, String>) -> String {
    let Excerpt { first_line: first, last_line: last, .. } = output;
    let shown = match (output.truncated, output.total_lines) {
        _ if output.binary => format!("Binary output is not shown ({} in all)", size(output.total_bytes)),
        (Truncated::No, _) => return output.text.clone(),
        (_, Some(_)) if output.last_line_partial => {
            let whole =
                output.last_line_bytes.map(|bytes| format!(" (line is {})", size(bytes))).unwrap_or_default();
            format!("Showing last {} of line {last}{whole}", size(output.text.len() as u64))
        }
        (Truncated::Lines, Some(total)) => format!("Showing lines {first}-{last} of {total}"),
        (Truncated::Bytes, Some(total)) => {
            format!("Showing lines {first}-{last} of {total} ({} limit)", size(limits.bytes as u64))
        }
        (_, None) => format!("Showing the last {}", words::count(output.text.lines().count(), "line")),
    };
    let footer = match rest {
        Ok(place) => format!("[{shown}. Full output: {place}]"),
        Err(problem) => format!("[{shown}. Could not save the full output: {problem}]"),
    };
    paragraphs([output.text.strip_suffix('\n').unwrap_or(&output.text).to_owned(), footer])
}

pub fn truncation(output: &Excerpt, answer: Option<&Answer>) -> Option<Truncation> {
    (output.truncated != Truncated::No && !output.binary).then(|| Truncation {
        by_lines: output.truncated == Truncated::Lines,
        partial_line: output.last_line_partial,
        total_lines: output.total_lines.unwrap_or(output.last_line),
        total_bytes: output.total_bytes,
        shown_lines: output.text.lines().count() as u64,
        shown_bytes: output.text.len() as u64,
        log_path: answer.and_then(|answer| log_of(answer).ok()),
        log_error: answer.and_then(|answer| log_of(answer).err()),
    })
}

pub fn log_of(answer: &Answer) -> Result<String, String> {
    match (&answer.log_problem, &answer.log_path) {
        (None, Some(path)) => Ok(path.display().to_string()),
        (problem, _) => Err(problem.clone().unwrap_or_else(|| "there is no log".into())),
    }
}

/// What the caller must know besides the output and the exit status: that the command goes on,
/// what it left running, and any hints.
pub fn remarks(answer: &Answer) -> Vec<String> {
    let job = answer.job.as_ref().filter(|job| job.is_running());
    let about_job = job.map(|job| {
        let id = &job.id;
        let follows =
            if job.scope.has_model() && !job.launch.is_service() && job.report == crate::job::Report::Wake {
                " Its result will arrive as a message: do not poll or rerun it."
            } else {
                ""
            };
        match &answer.release {
            Release::Ended(_) => leftover_note(job),
            Release::Started => format!("Started in the background as {id}.{follows}"),
            Release::Ready => format!("{id} is ready, and runs on in the background."),
            Release::MovedAfter(ms) => {
                format!(
                    "Still running after {}s, so it moved to the background as {id}.{follows}",
                    seconds(*ms)
                )
            }
            Release::MovedOnRequest => format!("Moved to the background as {id}.{follows}"),
        }
    });
    about_job.into_iter().chain(answer.hints.iter().cloned()).collect()
}

pub fn leftover_note(job: &Job) -> String {
    format!("[Processes that it left are still running as {0}: `tend tail {0}`, `tend kill {0}`.]", job.id)
}

pub fn run_result(answer: Answer, launch: &Launch, origin: Origin) -> RunResult {
    let output = answer.output.clone().unwrap_or_default();
    let ending = if let Release::Ended(ending) = &answer.release { Some(ending) } else { None };
    let remarks = remarks(&answer);
    let text = match ending {
        _ if origin == Origin::User => {
            let is_cut = output.total_bytes > STREAMED_BYTES;
            let whole = log_of(&answer).ok().filter(|_| is_cut).map(|log| format!("[Full output: {log}]"));
            // The host says itself how a command exited or that it was interrupted.
            let cause = ending.filter(|it| it.by != EndedBy::Caller).and_then(words::cause);
            paragraphs(whole.into_iter().chain(cause).chain(remarks))
        }
        Some(ending) => {
            let mut body = body(&output, Limits::REPLY, &log_of(&answer));
            if body.is_empty() && ending.by == EndedBy::Itself {
                body = "(no output)".into();
            }
            paragraphs([body].into_iter().chain(remarks).chain(status_line(ending, launch)))
        }
        None => paragraphs(remarks.into_iter().chain(so_far(&output))),
    };
    RunResult {
        text,
        is_error: ending.is_some_and(|ending| !ending.succeeded()),
        truncation: ending.and_then(|_| truncation(&output, Some(&answer))),
        outcome: ending.map(Ending::outcome),
        exit_code: ending.and_then(Ending::exit_code),
        duration_ms: ending
            .map_or_else(|| answer.job.as_ref().map_or(0, Job::elapsed_ms), |it| it.duration_ms),
        job_id: answer.job.filter(Job::is_running).map(|job| job.id),
        raw_truncated: answer.raw.as_ref().is_some_and(|raw| raw.1),
        raw: answer.raw.map(|raw| raw.0),
        output: output.text,
    }
}

fn so_far(output: &Excerpt) -> Option<String> {
    let mut lines: Vec<String> =
        output.text.lines().rev().take(SO_FAR_LINES).map(|it| words::shorten(it, 200)).collect();
    lines.reverse();
    (!lines.is_empty()).then(|| format!("Latest output:\n{}", lines.join("\n")))
}

/// Raw output that is too long for a script.
pub fn start_and_end(start: &[u8], end: &[u8], total: u64) -> String {
    let omitted = total.saturating_sub((start.len() + end.len()) as u64);
    let (start, end) = (String::from_utf8_lossy(start), String::from_utf8_lossy(end));
    // A cut may fall inside a character.
    format!(
        "{}\n\n[... {omitted} bytes omitted ...]\n\n{}",
        start.trim_end_matches('\u{fffd}'),
        end.trim_start_matches('\u{fffd}')
    )
}

/// For a service that ended, or was given up on, before it was ready.
pub fn failed_to_start(job: Option<&Job>, ending: &Ending, launch: &Launch, output_end: &str) -> String {
    let id = job.map_or("it", |job| &job.id.0);
    let cause = status_line(ending, launch).unwrap_or_else(|| "Command exited with code 0".into());
    let output = if output_end.is_empty() {
        "It printed nothing.".into()
    } else {
        format!("The end of its output:\n{output_end}")
    };
    format!("{id} did not become ready. {cause}\n{output}")
}

/// What `tend tail` did not show.
pub fn left_out(output: &Excerpt, job: &str) -> String {
    match output.binary {
        true => format!("binary output is not shown; `tend tail {job} --full --raw` gives the bytes"),
        false => format!("earlier lines are left out; `tend tail {job} --full` shows all"),
    }
}

pub fn twin_hint(twin: &Job) -> String {
    format!("Note: {} was already running the same command in this folder.", twin.id)
}

pub fn port_hint(port: u16, holder: &Job, reader: &Scope) -> String {
    let id = words::reference(holder, reader);
    let name = holder.launch.name.as_ref().map(|name| format!(" \"{}\"", plain(name))).unwrap_or_default();
    format!(
        "Port {port} is held by {id}{name} ({}): use it, or `tend kill {id}` first.",
        words::label(holder, 80)
    )
}

/// `port` is the one still waited for, if any.
pub fn not_ready(port: Option<u16>, launch: &Launch, listening: &[u16], limit: Duration) -> String {
    let unmet = match port {
        Some(port) if listening.is_empty() => format!("none of its processes listens on port {port}"),
        Some(port) => format!("it listens on {listening:?}, not on port {port}"),
        None => format!("no line matched /{}/", plain(launch.ready_line.as_deref().unwrap_or_default())),
    };
    format!("It was stopped, as it was not ready after {}s: {unmet}.", seconds(limit.as_millis() as u64))
}

pub fn over_memory(used: u64, limit: u64) -> String {
    format!("It was stopped for using {} of memory, over its limit of {}.", size(used), size(limit))
}

pub const KEEPER_LOST: &str =
    "The command's keeper was killed, so its result is unknown. Its processes were stopped.";
