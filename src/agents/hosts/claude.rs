//! Claude Code in print mode.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::{Brief, Dialect, content_text, count, items, text, words};
use crate::agents::approval::Dialog;
use crate::agents::transcript::{Transcript, describe_call};
use crate::config::{Grant, paths};
use crate::job::TokenUsage;

#[derive(Default)]
pub struct Claude {
    /// By id, until their results come.
    open_calls: HashMap<String, String>,
    has_result: bool,
}

impl Dialect for Claude {
    fn arguments(&mut self, brief: &Brief, session: Option<&str>) -> Result<Vec<OsString>> {
        let Brief { child, agent, rights, .. } = brief;
        let mut args = words(["--print", "--output-format=stream-json", "--verbose"]);
        // Naming a mode also overrides a default of the user's that skips permissions.
        let mode = if rights.grant == Grant::ReadOnly { "manual" } else { "acceptEdits" };
        args.extend(words(["--permission-mode", mode]));
        match rights.granted(&["Read", "Grep", "Glob"], &["Edit", "Write", "NotebookEdit"]) {
            Some(tools) => {
                args.extend(words([&format!("--tools={}", tools.join(",")), "--strict-mcp-config"]))
            }
            None => args.push("--allowedTools=Bash".into()),
        }
        if !rights.blocked.tools.is_empty() {
            args.push(format!("--disallowedTools={}", rights.blocked.tools.join(",")).into());
        }
        // Print mode asks nobody before it runs a project's hooks.
        if !child.trusted.unwrap_or_else(|| user_trusts(brief.job.launch.cwd.path())) {
            args.push("--setting-sources=user".into());
        }
        args.extend(child.model.iter().map(|model| format!("--model={model}").into()));
        args.extend(session.map(|session| format!("--resume={session}").into()));
        if !agent.instructions.is_empty() {
            args.push(format!("--append-system-prompt={}", agent.instructions).into());
        }
        Ok(args)
    }

    fn read(&mut self, event: &Value, transcript: &mut Transcript) -> Option<Dialog> {
        match text(&event["type"]) {
            "system" if event["subtype"] == "init" => {
                transcript.session = event["session_id"].as_str().map(str::to_owned);
            }
            "assistant" | "user" => {
                items(&event["message"]["content"])
                    .iter()
                    .for_each(|block| self.read_block(block, transcript));
            }
            "result" => {
                self.has_result = true;
                read_result(event, transcript);
            }
            _ => {}
        }
        None
    }

    fn has_finished(&self) -> bool {
        self.has_result
    }
}

impl Claude {
    fn read_block(&mut self, block: &Value, transcript: &mut Transcript) {
        match text(&block["type"]) {
            "text" => transcript.log(text(&block["text"])),
            "tool_use" => {
                let call = describe_call(text(&block["name"]), &block["input"]);
                transcript.log(&call);
                self.open_calls.insert(text(&block["id"]).to_owned(), call);
            }
            "tool_result" => {
                if let Some(call) = self.open_calls.remove(text(&block["tool_use_id"]))
                    && block["is_error"] == true
                    && content_text(&block["content"]).starts_with("<tool_use_error>Error: No such tool")
                {
                    transcript.deny(&call);
                }
            }
            _ => {}
        }
    }
}

/// One comes after each turn, and a finished background job starts another turn.
fn read_result(result: &Value, transcript: &mut Transcript) {
    // Unlike `usage`, this covers its own subagents.
    let models = result["modelUsage"].as_object();
    let sum = |field: &str| models.iter().flat_map(|models| models.values()).map(|m| count(&m[field])).sum();
    transcript.set_conversation_usage(&TokenUsage {
        input_tokens: sum("inputTokens"),
        output_tokens: sum("outputTokens"),
        cache_read_tokens: sum("cacheReadInputTokens"),
        cache_write_tokens: sum("cacheCreationInputTokens"),
        cost_usd: result["total_cost_usd"].as_f64(),
    });
    for denial in items(&result["permission_denials"]) {
        transcript.deny(&describe_call(text(&denial["tool_name"]), &denial["tool_input"]));
    }
    if result["is_error"] == true {
        let causes = [&result["result"], &result["errors"][0], &result["subtype"]];
        transcript.failed(causes.into_iter().find_map(Value::as_str).unwrap_or("it gave no cause"));
    } else {
        (transcript.answer, transcript.error) = (Some(text(&result["result"]).to_owned()), None);
    }
}

/// Whether the user has accepted Claude Code's own trust dialog for this folder or one above it.
fn user_trusts(project: &Path) -> bool {
    let folder = std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(|| paths::home().ok());
    let bytes = folder.and_then(|folder| std::fs::read(folder.join(".claude.json")).ok());
    let state: Value = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let mut folders = project.ancestors().filter_map(Path::to_str);
    folders.any(|folder| state["projects"][folder]["hasTrustDialogAccepted"] == true)
}
