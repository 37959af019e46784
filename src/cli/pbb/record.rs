//! A job and its owner, under pi-background-bash's names.

use std::borrow::Cow;

use serde::Serialize;

use super::identity::Identity;
use super::reply::SCHEMA_VERSION;
use crate::job::{Ending, Job, Outcome, Scope, Timestamp};
use crate::os::Liveness;
use crate::output::{self, Limits};
use crate::store::Opening;

/// A sandbox cannot see its owner, and would not be running without it.
fn is_live(scope: &Scope) -> bool {
    scope.owner.liveness() != Liveness::Gone
}

fn owner_status(is_live: bool) -> &'static str {
    if is_live { "connected" } else { "disconnected" }
}

/// How far the output has got. A running job's record does not keep up with that.
fn cursor(job: &Job) -> u64 {
    let log = job.log_path.as_ref().filter(|_| job.is_running());
    let end = log.and_then(|path| output::tail(path, Limits { lines: 1, bytes: 1 }, 0, None).ok());
    end.map_or(job.output_bytes, |(_, offset)| offset)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<'a> {
    schema_version: u32,
    job_id: &'a str,
    global_job_id: String,
    command: Cow<'a, str>,
    tool_call_id: Option<&'a str>,
    cwd: Cow<'a, str>,
    pub status: &'static str,
    outcome: Option<Outcome>,
    pub exit_code: Option<i32>,
    started_at: String,
    updated_at: String,
    session_id: &'a str,
    session_key: &'a str,
    session_file: &'a str,
    instance_id: &'a str,
    pid: Option<i32>,
    pgid: Option<i32>,
    runner: &'static str,
    log_path: Option<Cow<'a, str>>,
    pub last_event_id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
    owner_status: &'static str,
    owner_last_seen_at: String,
    pub owner_live: bool,
    owner_stale: bool,
    #[serde(skip)]
    age_seconds: u64,
}

impl<'a> Record<'a> {
    pub fn new(job: &'a Job, identity: &'a Identity) -> Self {
        let ending = job.ending.as_ref();
        let outcome = ending.map(Ending::outcome);
        let updated_at = ending.map_or(job.started_at, |ending| ending.at);
        let owner_live = is_live(&job.scope);
        Self {
            schema_version: SCHEMA_VERSION,
            job_id: &job.id.0,
            global_job_id: job.global_id(),
            command: job.launch.command(),
            tool_call_id: job.call_id.as_deref(),
            cwd: job.launch.cwd.lossy(),
            status: match outcome {
                None if job.stopping => "kill_requested",
                None => "running",
                Some(Outcome::Exit) => "exited",
                Some(Outcome::Timeout) => "timeout",
                Some(Outcome::Abort) => "abort",
                Some(Outcome::Error | Outcome::Lost) => "error",
            },
            outcome,
            exit_code: ending.and_then(Ending::exit_code),
            started_at: job.started_at.to_string(),
            updated_at: updated_at.to_string(),
            session_id: &identity.session_id,
            session_key: &identity.session_key,
            session_file: &identity.session_file,
            instance_id: &job.scope.instance,
            pid: job.pid,
            pgid: job.pid,
            runner: "pbb",
            log_path: job.log_path.as_ref().map(|path| path.to_string_lossy()),
            last_event_id: cursor(job),
            completed_at: ending.map(|ending| ending.at.to_string()),
            duration_ms: ending.map(|ending| ending.duration_ms),
            owner_status: owner_status(owner_live),
            owner_last_seen_at: if owner_live { Timestamp::now() } else { updated_at }.to_string(),
            owner_live,
            owner_stale: !owner_live,
            age_seconds: job.started_at.elapsed_ms() / 1000,
        }
    }

    pub fn line(&self) -> String {
        let Self { job_id, global_job_id, status, age_seconds, instance_id, .. } = self;
        let field =
            |name: &str, value: Option<i32>| value.map(|it| format!(" {name}={it}")).unwrap_or_default();
        format!(
            "- job={job_id} global={global_job_id} status={status}{} age={age_seconds}s instance={instance_id} \
             owner={}{} cmd={}",
            field("exit", self.exit_code),
            if self.owner_live { "live" } else { "stale" },
            field("pgid", self.pgid),
            serde_json::Value::from(self.command.as_ref()),
        )
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance<'a> {
    instance_id: &'a str,
    live: bool,
    status: &'static str,
    lane: &'a str,
    last_seen_at: String,
}

impl<'a> Instance<'a> {
    pub fn new(opening: &'a Opening) -> Self {
        let live = is_live(&opening.scope);
        Self {
            instance_id: &opening.scope.instance,
            live,
            status: owner_status(live),
            lane: opening.lane.as_deref().unwrap_or_default(),
            last_seen_at: if live { Timestamp::now() } else { opening.opened_at }.to_string(),
        }
    }

    pub fn line(&self) -> String {
        let Self { instance_id, live, status, lane, last_seen_at } = self;
        format!("- instance={instance_id} live={live} status={status} lane={lane} last_seen={last_seen_at}")
    }
}
