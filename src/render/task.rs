//! Tasks: what the model gets back, and what `/task` shows.

use serde_json::{Value, json};

use super::table::fields;
use super::words::{self, paragraphs};
use super::{Cell, Table, TaskView, notice};
use crate::job::{EndedBy, Host, Job, Slot, Task, TaskStatus, TokenUsage};
use crate::output::{clean, plain};

pub fn mode(task: &Task) -> &'static str {
    if task.background { "background" } else { "foreground" }
}

/// Why it has no answer, or an unfinished one.
pub fn failure(job: &Job) -> Option<String> {
    let (task, ending) = (job.task.as_ref()?, job.result()?);
    match ending.by {
        EndedBy::Itself | EndedBy::Failure => task.error.clone().or_else(|| words::cause(ending)),
        EndedBy::Timeout => {
            Some(format!("It ran past its limit of {} ms (timeout_per_task_ms).", job.launch.timeout_ms?))
        }
        _ => words::cause(ending),
    }
}

pub fn usage(usage: &TokenUsage) -> String {
    let cost =
        usage.cost_usd.filter(|cost| *cost > 0.0).map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
    format!("{} in, {} out{cost}", usage.input_tokens, usage.output_tokens)
}

/// The final answer, with whatever else its reader must know.
pub fn outcome(job: &Job, most_bytes: usize) -> String {
    let Some(task) = &job.task else { return String::new() };
    let cut = |text: &str| {
        let text = clean(text.as_bytes());
        match text.floor_char_boundary(most_bytes) {
            end if end < text.len() => {
                format!("{}\n[Cut short. All of it: tend task show {}]", &text[..end], job.id)
            }
            _ => text,
        }
    };
    let answer = task.answer.as_deref().map(cut).filter(|answer| !answer.trim().is_empty());
    let failure = failure(job).map(|failure| cut(&failure));
    let silence = (answer.is_none() && failure.is_none()).then(|| "(no answer)".to_owned());
    let denied = (!task.denied.is_empty())
        .then(|| format!("Permission was denied for: {}", words::line(&task.denied.join("; "), 1000)));
    let changes = task.worktree.as_ref().map(|worktree| {
        let unsummed = || format!("Its work is on branch {} in {}.", worktree.branch, worktree.path.lossy());
        cut(&worktree.summary.clone().unwrap_or_else(unsummed))
    });
    paragraphs([failure, answer, silence, denied, changes].into_iter().flatten())
}

pub fn result(job: &Job, reader: Host, still_running: usize, most_bytes: usize) -> String {
    notice::envelope(reader, "task_result")
        .with("task_id", &job.id)
        .maybe("agent", job.task.as_ref().map(|task| &task.agent))
        .maybe("status", job.task.as_ref().map(|task| task.status(job.result())))
        .with("still_running", still_running)
        .around(&outcome(job, most_bytes))
}

/// `task_bg`'s reply.
pub fn started_json(job: &Job) -> String {
    let Some(task) = &job.task else { return String::new() };
    let mut reply = json!({"task_id": job.id, "status": task.status(job.result())});
    if let Some(reason) = failure(job) {
        reply["error"] = reason.into();
    } else if task.slot == Slot::Queued {
        reply["queued"] = true.into();
    }
    reply.to_string()
}

/// `task`'s reply when the task goes on in the background.
pub fn backgrounded(job: &Job) -> String {
    let how = match &job.task {
        Some(task) if task.moved_at.is_some() => "was moved to the background",
        Some(task) if task.slot == Slot::Queued => "is queued, and will run in the background",
        _ => "runs in the background",
    };
    format!("Task {} {how}. Its answer will arrive as a message: do not poll or repeat it.", job.id)
}

pub fn followed_up(job: &Job) -> String {
    format!("Sent to task {}, which is still running. Its answer will cover this too.", job.id)
}

pub fn blocked_tool(tool: &str) -> String {
    format!("The tool {tool:?} is blocked in background tasks (blocked_tools_in_bg).")
}

pub const STOPPED: &str = "This task has been stopped. Use no more tools, and end your turn now.";

pub fn picker_title(agent: &str, title: &str) -> String {
    format!("Where should {} run? {}", words::line(agent, 40), words::line(title, 80))
}

pub fn table(jobs: &[Job], width: usize) -> String {
    let row = |job: &Job| {
        let task = job.task.as_ref()?;
        let queued = if task.slot == Slot::Queued && job.is_running() { " (queued)" } else { "" };
        Some([
            job.id.0.clone().into(),
            Cell::coloured(format!("{}{queued}", task.status(job.result())), job),
            words::duration(job.elapsed_ms()).into(),
            words::line(&task.agent, 30).into(),
            mode(task).to_owned().into(),
            words::line(&job.launch.command(), width).into(),
        ])
    };
    let headings = ["ID", "STATUS", "TIME", "AGENT", "MODE", "TASK"];
    Table { headings, rows: jobs.iter().filter_map(row).collect() }.draw(width)
}

pub fn details(job: &Job) -> String {
    let Some(task) = &job.task else { return String::new() };
    let queued = if task.slot == Slot::Queued && job.is_running() { " (queued)" } else { "" };
    let head = fields([
        ("id", Some(job.id.0.clone())),
        ("agent", Some(plain(&task.agent))),
        ("status", Some(Cell::coloured(format!("{}{queued}", task.status(job.result())), job).styled())),
        ("mode", Some(format!("{}{}", mode(task), if task.moved_at.is_some() { " (moved)" } else { "" }))),
        ("rule", Some(plain(&task.rule))),
        ("started", Some(job.started_at.to_string())),
        ("ended", job.result().map(|ending| ending.at.to_string())),
        ("time", Some(words::duration(job.elapsed_ms()))),
        ("tokens", task.usage.as_ref().map(usage)),
        ("prompt", Some(words::line(&task.prompt, 200))),
    ]);
    if job.result().is_none() { head } else { format!("{head}\n{}\n", outcome(job, usize::MAX)) }
}

/// A line of a task's own log.
pub fn progress_line(job: &Job, message: &str) -> String {
    let ts = crate::job::Timestamp::now();
    format!(
        "{}\n",
        json!({"type": "progress", "task_id": job.id, "ts": ts, "message": words::shorten(message, 2000)})
    )
}

/// Its history in bg-subagents' format: the record's own events around the lines of its log.
pub fn events(job: &Job, log: &str) -> Vec<Value> {
    let Some(task) = &job.task else { return Vec::new() };
    let view = TaskView::new(job, task);
    let event = |kind: &str, ts: crate::job::Timestamp, mut rest: Value| {
        let mut event = json!({"type": kind, "task_id": job.id, "ts": ts});
        event
            .as_object_mut()
            .zip(rest.as_object_mut())
            .into_iter()
            .for_each(|(event, rest)| event.append(rest));
        event
    };
    let first_mode = if task.moved_at.is_some() { "foreground" } else { view.mode };
    let meta = json!({"agent": task.agent, "mode": first_mode, "rule": task.rule, "prompt": words::shorten(&task.prompt, 200)});
    let mut events = vec![event("spawn", job.started_at, json!({"meta": meta}))];
    events.extend(
        log.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|line| line["ts"].is_i64()),
    );
    let moved = json!({"from": TaskStatus::Passthrough, "to": TaskStatus::Running});
    events.extend(task.moved_at.map(|at| event("transition", at, moved)));
    events[1..].sort_by_key(|event| event["ts"].as_i64());
    if let Some(ending) = job.result().filter(|_| view.status != TaskStatus::RejectedLimit) {
        events.push(event("transition", ending.at, json!({"from": task.status(None), "to": view.status})));
    }
    let complete = json!({"status": view.status, "result": view.result, "error": view.error});
    events.extend(job.result().map(|ending| event("complete", ending.at, complete)));
    events
}
