//! Claude Code's command hooks. They open and close sessions and hold a headless run. Where the mod
//! is not running they also route subagents and deliver notices.

mod agents;
pub mod relay;
mod start;
pub mod wake;

use std::io::Read;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::link::Link;
use crate::cli::wrapper::claude::is_claude;
use crate::cli::wrapper::native::ancestors;
use crate::job::{Host, Scope};
use crate::protocol::host::{CloseReason, Notes, Request};

/// The fields that we read of any event. Each event has only some.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Input {
    hook_event_name: String,
    session_id: String,
    cwd: String,
    /// The subagent that the event happens in.
    agent_id: Option<String>,
    source: String,
    reason: String,
    tool_name: String,
    tool_use_id: String,
    tool_input: Value,
    tool_response: Value,
    error: Option<String>,
    is_interrupt: Option<bool>,
    last_assistant_message: Option<String>,
    background_tasks: Vec<Value>,
}

impl Input {
    fn read() -> Result<Self> {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        serde_json::from_slice(&bytes).context("Claude Code's hook input is not what tend expects")
    }

    fn output(&self, mut fields: Value) -> Value {
        fields["hookEventName"] = json!(self.hook_event_name);
        json!({ "hookSpecificOutput": fields })
    }

    fn denial(&self, reason: &str) -> Value {
        self.output(json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// The mod sets this to its own host's id, as a nested Claude Code inherits it.
fn mod_is_running() -> bool {
    variable("TEND_CLAUDE_MOD").is_some_and(|pid| Some(pid) == variable("CLAUDE_PID"))
}

fn is_attended() -> bool {
    variable("CLAUDE_CODE_SESSION_ATTENDED").as_deref() == Some("1")
}

fn scope(session: Option<String>) -> Result<Scope> {
    let claude = ancestors().find(is_claude).context("only Claude Code runs this, as a hook")?;
    Ok(Scope::new(claude.identity, Host::Claude, session))
}

/// Claude Code runs hooks only in a folder that the user trusts, so its settings may be read.
fn open(input: &Input) -> Result<Link> {
    let mut link = Link::greet(scope(Some(input.session_id.clone()))?)?;
    link.open(variable("CLAUDE_PROJECT_DIR"))?;
    Ok(link)
}

pub fn answer_event() -> Result<ExitCode> {
    let input = Input::read()?;
    let is_ours = match input.hook_event_name.as_str() {
        "SessionStart" | "SessionEnd" => true,
        "Stop" => !is_attended() || !mod_is_running(),
        _ => !mod_is_running(),
    };
    if !is_ours {
        return Ok(ExitCode::SUCCESS);
    }
    if input.hook_event_name == "SessionStart" {
        // First, so that commands have keepers even if there can be no supervisor.
        start::write_script(&scope(Some(input.session_id.clone()))?)?;
    }
    let mut link = open(&input)?;
    let mut output = match input.hook_event_name.as_str() {
        "SessionStart" => start::introduce(&mut link, &input)?,
        "SessionEnd" => close(&mut link, &input)?,
        "UserPromptSubmit" => prompt(&mut link, &input)?,
        "PreToolUse" => agents::route(&mut link, &input)?,
        "PostToolUse" | "PostToolUseFailure" => agents::call_ended(&mut link, &input)?,
        "SubagentStop" => agents::stopped(&mut link, &input)?,
        "Stop" => stop(&mut link, &input)?,
        _ => json!({}),
    };
    if !link.notes.is_empty() {
        output["systemMessage"] = json!(format!("tend: {}", link.notes.join("\ntend: ")));
    }
    println!("{output}");
    Ok(ExitCode::SUCCESS)
}

pub fn check_tool() -> Result<ExitCode> {
    let input = Input::read()?;
    if let Some(agent) = input.agent_id.clone().filter(|_| !mod_is_running()) {
        let request = Request::CheckTool { session: agent, tool: input.tool_name.clone() };
        if let Some(reason) = open(&input)?.client.ask::<Option<String>>(request)? {
            println!("{}", input.denial(&reason));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn close(link: &mut Link, input: &Input) -> Result<Value> {
    wake::dismiss(&link.scope);
    let reason = match input.reason.as_str() {
        "clear" => CloseReason::Clear,
        "resume" => CloseReason::Resume,
        _ => CloseReason::Quit,
    };
    let Notes { notes } = link.client.ask(Request::Close { session: input.session_id.clone(), reason })?;
    link.notes.extend(notes);
    Ok(json!({}))
}

fn prompt(link: &mut Link, input: &Input) -> Result<Value> {
    wake::dismiss(&link.scope);
    let Some(delivery) = link.take(false)? else { return Ok(json!({})) };
    link.confirm(&delivery)?;
    Ok(input.output(json!({ "additionalContext": delivery.text })))
}

fn stop(link: &mut Link, input: &Input) -> Result<Value> {
    if !mod_is_running() {
        agents::settle(link, input)?;
    }
    // With work of its own in the background, Claude Code stays open and comes back here.
    let holds = !is_attended() && input.background_tasks.is_empty();
    while holds && link.client.ask(Request::Hold { session: input.session_id.clone() })? {
        if let Some(delivery) = link.take(true)? {
            link.confirm(&delivery)?;
            return Ok(input.output(json!({ "additionalContext": delivery.text })));
        }
    }
    Ok(json!({}))
}
