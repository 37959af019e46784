//! MCP's tasks extension. A task there is any job here, and its state is the job's record.

use anyhow::Result;
use rmcp::model::{DetailedTask, Task, TaskPayload, TaskStatus};

use super::call::Call;
use super::jobs;
use crate::job::{EndedBy, Job};
use crate::keeper::control;
use crate::render::words;

const POLL_INTERVAL_MS: u64 = 1000;

pub fn describe(job: &Job) -> Task {
    let changed_at = job.result().map_or(job.started_at, |ending| ending.at);
    Task::new(&job.id.0, TaskStatus::Working, job.started_at.to_string(), changed_at.to_string())
        .with_status_message(words::label(job, 120))
        .with_poll_interval_ms(POLL_INTERVAL_MS)
}

pub fn get(call: &Call, id: &str) -> Result<DetailedTask> {
    let job = call.job(id)?;
    let payload = match job.result() {
        None => TaskPayload::Working,
        Some(ending) if ending.by == EndedBy::Caller => TaskPayload::Cancelled,
        // `Failed` is for errors of the protocol. Work that failed has a result that says so.
        Some(ending) => {
            let mut reply = jobs::result(call, &job, 0)?;
            reply.is_error = !ending.succeeded();
            TaskPayload::Completed {
                result: serde_json::from_value(serde_json::to_value(reply.into_result())?)?,
            }
        }
    };
    Ok(DetailedTask::new(describe(&job), payload))
}

pub fn cancel(call: &Call, id: &str) -> Result<()> {
    control::stop(&call.store, &call.job(id)?, EndedBy::Caller, None).map(drop)
}
