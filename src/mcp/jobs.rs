//! The tools that list, read, wait for and stop jobs.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::reply::Reply;
use super::tools::{Effect, Tool};
use crate::job::{EndedBy, Job};
use crate::keeper::control;
use crate::output::{self, Limits};
use crate::render::{command, listing, mcp as texts, notice, task, words};
use crate::store::Selection;

/// Pi and OpenCode give up on a call after 60 seconds.
pub const LONGEST_CALL: Duration = Duration::from_secs(50);
const FINISHED_LISTED: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Tool for List {
    const NAME: &str = "job_list";
    const DESCRIPTION: &str =
        "List this conversation's jobs and tasks: running ones, then the latest finished.";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Reply> {
        let scope = &call.caller.scope;
        let mut jobs = call.store.list(Selection::Scope(scope), FINISHED_LISTED)?;
        jobs.sort_by_key(|job| std::cmp::Reverse((job.is_running(), job.key)));
        let vitals = control::vitals(&jobs);
        let lines: Vec<_> =
            jobs.iter().zip(&vitals).map(|(job, vitals)| listing::compact(job, vitals, scope)).collect();
        Reply::fitted(|bytes| Ok(Reply::text(texts::list(&lines, bytes))))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    id: String,
    /// At most this many lines from the end.
    lines: Option<usize>,
    /// Only lines that match this regular expression.
    grep: Option<String>,
    /// Where to carry on in a long answer.
    #[serde(default)]
    offset: usize,
}

impl Tool for Output {
    const NAME: &str = "job_output";
    const DESCRIPTION: &str = "Read a finished task's answer, or the end of a job's output, without waiting.";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Reply> {
        let job = call.job(&self.id)?;
        if job.result().is_some() && self.lines.is_none() && self.grep.is_none() {
            return result(call, &job, self.offset);
        }
        let filter = self.grep.as_deref().map(output::pattern).transpose()?;
        let log = job.log_path.as_ref().with_context(|| format!("{} has no log", job.id))?;
        let reply = Reply::fitted(|bytes| {
            let limits = Limits { lines: self.lines.unwrap_or(Limits::REPLY.lines), bytes };
            let (excerpt, _) =
                output::tail(log, limits, 0, filter.as_ref()).context("cannot read its log")?;
            let shown = command::body(&excerpt, limits, &Ok(log.display().to_string()));
            Ok(Reply::about(&job, words::paragraphs([texts::state(&job), shown.trim_end().to_owned()])))
        })?;
        // Part of the output is not the result.
        Ok(Reply { shown: None, ..reply })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// Without it, whichever ends first.
    id: Option<String>,
    /// At most 50, which is the default.
    timeout_seconds: Option<f64>,
}

impl Tool for Wait {
    const NAME: &str = "job_wait";
    const DESCRIPTION: &str =
        "Wait for a job or task to end, and get its result. If time runs out, it runs on.";
    const EFFECT: Effect = Effect::Waits;

    fn run(self, call: &Call) -> Result<Reply> {
        let seconds = self.timeout_seconds.unwrap_or(f64::MAX).min(LONGEST_CALL.as_secs_f64());
        ensure!(seconds >= 0.0, "timeout_seconds cannot be negative");
        let Call { store, caller, .. } = call;
        let mut jobs = match &self.id {
            Some(id) => vec![call.job(id)?],
            None => store.running(Selection::Scope(&caller.scope))?,
        };
        if self.id.is_none() {
            jobs.retain(|job| job.result().is_none() && !job.leftover);
            if store.notices(&caller.scope)?.iter().any(|notice| notice.wake) {
                return Ok(Reply::default());
            }
        }
        if jobs.is_empty() {
            return Ok(Reply::text(texts::NOTHING_RUNS));
        }
        let keys: Vec<_> = jobs.iter().map(|job| job.key).collect();
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        Ok(match (store.wait_for(&keys, Some(deadline), |job| job.result().is_some())?, &jobs[..]) {
            (Some(ended), _) => result(call, &ended, 0)?,
            (None, [job]) => Reply::about(job, texts::still_running(&jobs)),
            (None, _) => Reply::text(texts::still_running(&jobs)),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    id: String,
}

impl Tool for Stop {
    const NAME: &str = "job_stop";
    const DESCRIPTION: &str = "Stop a job or task, and every process that it started.";
    const EFFECT: Effect = Effect::Stops;

    fn run(self, call: &Call) -> Result<Reply> {
        let before = call.job(&self.id)?;
        let after = control::stop(&call.store, &before, EndedBy::Model, None)?;
        let reply = Reply::about(&after, words::shorten(listing::stopped(&before, &after).trim_end(), 1000));
        // What ended by itself, or left work in a worktree, still has something to report.
        let has_worktree = after.task.as_ref().is_some_and(|task| task.worktree.is_some());
        let is_all_said = before.result().is_none()
            && after.result().is_some_and(|it| it.by == EndedBy::Model)
            && !has_worktree;
        Ok(Reply { shown: reply.shown.filter(|_| is_all_said), ..reply })
    }
}

/// How a job ended, with the end of its output or a task's answer from `offset` on.
pub fn result(call: &Call, job: &Job, offset: usize) -> Result<Reply> {
    let ending = job.result().with_context(|| format!("{} is still running", job.id))?;
    let outcome = task::outcome(job, usize::MAX);
    Reply::fitted(|bytes| {
        let limits = Limits { bytes, ..Limits::REPLY };
        let text = match &job.task {
            Some(_) => texts::answer(
                job,
                &outcome,
                offset,
                bytes,
                crate::supervisor::tasks::still_running(&call.store, job),
            ),
            None => {
                let body = notice::result_body(job, ending, &control::read_output(job, limits), limits);
                words::paragraphs([texts::state(job), body])
            }
        };
        Ok(Reply::about(job, text))
    })
}
