//! Follows Claude Code's subagents from command hooks, where the mod is not running.

use anyhow::Result;
use serde_json::{Value, json};

use super::Input;
use crate::cli::hook::link::Link;
use crate::job::{Job, JobId, Runner};
use crate::policy::Mode;
use crate::protocol::host::{Request, RunnerCall, TaskCall, TaskEnded, TaskResult};
use crate::store::{Selection, Store};

/// Rewrites only the background flag, and approves nothing.
pub fn route(link: &mut Link, input: &Input) -> Result<Value> {
    let text = |name: &str| input.tool_input[name].as_str().map(str::to_owned);
    let in_foreground = input.tool_input["run_in_background"] == json!(false);
    let task: TaskResult = link.client.ask(Request::Task(Box::new(TaskCall {
        session: input.agent_id.clone().unwrap_or_else(|| input.session_id.clone()),
        call_id: Some(input.tool_use_id.clone()),
        agent: text("subagent_type").unwrap_or_else(|| "general-purpose".into()),
        prompt: text("prompt").unwrap_or_default(),
        description: text("description"),
        cwd: input.cwd.clone(),
        asked: Some(if in_foreground { Mode::Foreground } else { Mode::Background }),
        always_background: false,
        follow_up: None,
        isolate: None,
        runner: RunnerCall::Native,
    })))?;
    if task.is_error {
        return Ok(input.denial(&task.text));
    }
    if task.background != in_foreground {
        return Ok(json!({}));
    }
    let mut updated = input.tool_input.clone();
    updated["run_in_background"] = json!(task.background);
    Ok(input.output(json!({ "updatedInput": updated })))
}

/// The Agent call has returned: with the answer, with an error, or with a subagent that goes on.
pub fn call_ended(link: &mut Link, input: &Input) -> Result<Value> {
    let is_this_call = |job: &Job| job.call_id.as_ref() == Some(&input.tool_use_id);
    let Some(job) = running(link)?.into_iter().find(is_this_call) else { return Ok(json!({})) };
    let response = &input.tool_response;
    if let Some(agent) = response["agentId"].as_str() {
        link.client
            .ask::<()>(Request::TaskStarted { task_id: job.id.clone(), child_session: agent.into() })?;
    }
    if response["isAsync"] != json!(true) {
        let parts = response["content"].as_array().into_iter().flatten();
        let answer = Some(parts.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"));
        let (error, aborted) = (input.error.clone(), input.is_interrupt);
        end(link, TaskEnded { task_id: job.id, answer, error, aborted, ..TaskEnded::default() })?;
    }
    Ok(json!({}))
}

pub fn stopped(link: &mut Link, input: &Input) -> Result<Value> {
    let agent = input.agent_id.clone().unwrap_or_default();
    // One that waits for subagents of its own is resumed with their answers.
    if !running(link)?.iter().any(|job| job.scope.session == agent) {
        let answer = input.last_assistant_message.clone();
        end(link, TaskEnded { task_id: JobId(agent), answer, ..TaskEnded::default() })?;
    }
    Ok(json!({}))
}

/// No hook tells of a call that was refused or a subagent that was stopped. At the end of a turn,
/// they are the tasks that Claude Code no longer lists.
pub fn settle(link: &mut Link, input: &Input) -> Result<()> {
    let tasks = running(link)?;
    for job in &tasks {
        let agent = job.task.as_ref().and_then(|task| task.child_session.as_deref());
        let is_listed = input.background_tasks.iter().any(|listed| listed["id"].as_str() == agent);
        let waits = tasks.iter().any(|other| Some(other.scope.session.as_str()) == agent);
        // A subagent's own call may still be under way.
        let may_be_starting = agent.is_none() && job.scope.session != input.session_id;
        if !is_listed && !waits && !may_be_starting {
            let error = Some("Claude Code ended it without reporting an answer".into());
            end(link, TaskEnded { task_id: job.id.clone(), error, ..TaskEnded::default() })?;
        }
    }
    Ok(())
}

fn end(link: &mut Link, ended: TaskEnded) -> Result<()> {
    link.client.ask(Request::TaskEnded(ended))
}

fn running(link: &Link) -> Result<Vec<Job>> {
    let mut jobs = Store::read()?.running(Selection::Instance(&link.scope.instance))?;
    jobs.retain(|job| job.task.as_ref().is_some_and(|task| task.runner == Runner::Native));
    Ok(jobs)
}
