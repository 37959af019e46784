//! Pi in RPC mode, the only one in which it takes more prompts and forwards its extensions' dialogs.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Brief, Dialect, content_text, count, items, text, words};
use crate::agents::approval::{Dialog, DialogKind};
use crate::agents::transcript::Transcript;
use crate::config::Grant;
use crate::job::TokenUsage;
use crate::store::Folder;

#[derive(Default)]
pub struct Pi {
    session: String,
    /// Pi would take instructions that happen to name a file for that file's content.
    instructions: Option<NamedTempFile>,
    unacknowledged_prompts: usize,
    is_working: bool,
}

impl Dialect for Pi {
    fn arguments(&mut self, brief: &Brief, session: Option<&str>) -> Result<Vec<OsString>> {
        let Brief { child, agent, rights, .. } = brief;
        let mut args = words(["--mode", "rpc"]);
        args.extend(self.session_arguments(brief, session)?);
        if let Some(model) = agent.model.as_ref().or(child.model.as_ref()) {
            args.extend(words(["--model", model]));
        }
        if let Some(thinking) = child.thinking.as_ref().filter(|_| agent.model.is_none()) {
            args.extend(words(["--thinking", thinking]));
        }
        match rights.pi_tools.as_deref() {
            Some([]) => args.push("--no-tools".into()),
            Some(tools) => args.extend(words(["--tools", &tools.join(",")])),
            // A resumed conversation would keep the tools of its earlier grant.
            None => args.extend(words(["--tools", "+read,+edit,+write,+bash"])),
        }
        if !rights.blocked.tools.is_empty() {
            args.extend(words(["--exclude-tools", &rights.blocked.tools.join(",")]));
        }
        if rights.grant != Grant::Full {
            args.push("--no-mcp".into());
        }
        // The parent's decision about the project, whose extensions may hold its permission rules.
        args.extend(child.trusted.map(|trusted| if trusted { "--approve" } else { "--no-approve" }.into()));
        if !agent.instructions.is_empty() {
            let mut file = NamedTempFile::new().context("cannot write the agent's instructions")?;
            file.write_all(agent.instructions.as_bytes())?;
            args.extend(["--append-system-prompt".into(), file.path().into()]);
            self.instructions = Some(file);
        }
        Ok(args)
    }

    fn prompt(&mut self, text: &str) -> Option<Value> {
        self.unacknowledged_prompts += 1;
        Some(json!({ "type": "prompt", "message": text, "streamingBehavior": "steer" }))
    }

    fn read(&mut self, event: &Value, transcript: &mut Transcript) -> Option<Dialog> {
        match text(&event["type"]) {
            "response" if event["command"] == "prompt" => self.acknowledge(event, transcript),
            "agent_start" => self.is_working = true,
            "agent_settled" => self.is_working = false,
            "message_end" if event["message"]["role"] == "assistant" => {
                // Pi saves a conversation from its first reply on.
                transcript.session = Some(self.session.clone());
                read_reply(&event["message"], transcript);
            }
            "tool_execution_start" => transcript.called(text(&event["toolName"]), &event["args"]),
            "tool_execution_end" if event["isError"] == true => {
                let tool = text(&event["toolName"]);
                if content_text(&event["result"]["content"]).starts_with(&format!("Tool {tool} not found")) {
                    transcript.deny(tool);
                }
            }
            "extension_ui_request" if event["method"] == "notify" => transcript.log(text(&event["message"])),
            "extension_ui_request" => return dialog(event),
            _ => {}
        }
        None
    }

    fn has_finished(&self) -> bool {
        self.unacknowledged_prompts == 0 && !self.is_working
    }
}

impl Pi {
    /// Tasks' conversations are kept apart, or `pi --continue` would pick one of them.
    fn session_arguments(&mut self, brief: &Brief, session: Option<&str>) -> Result<Vec<OsString>> {
        let folder = Folder::prepare()?.path().join("pi-sessions");
        self.session = session.unwrap_or(&brief.job.id.0).to_owned();
        let mut args = vec!["--session-dir".into(), folder.clone().into()];
        if session.is_some() {
            let name_end = format!("_{}.jsonl", self.session);
            let file = files(&folder).find(|file| file.to_string_lossy().ends_with(&name_end));
            args.extend(["--session".into(), file.context("its conversation is no longer stored")?.into()]);
        } else {
            remove_older(&folder, brief.config.subagents.history.retention().max(Duration::from_hours(24)));
            args.extend(words(["--session-id", &self.session]));
        }
        Ok(args)
    }

    fn acknowledge(&mut self, response: &Value, transcript: &mut Transcript) {
        self.unacknowledged_prompts = self.unacknowledged_prompts.saturating_sub(1);
        match text(&response["data"]["disposition"]) {
            _ if response["success"] == false => transcript.failed(text(&response["error"])),
            "started" => self.is_working = true,
            "handled" => transcript.failed("one of Pi's extensions took the prompt, so no model saw it"),
            _ => {}
        }
    }
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn remove_older(folder: &Path, age: Duration) {
    let age_of = |file: &Path| file.metadata().ok()?.modified().ok()?.elapsed().ok();
    for file in files(folder).filter(|file| age_of(file) > Some(age)) {
        // Another driver may be removing the same file.
        let _ = fs::remove_file(file);
    }
}

fn read_reply(message: &Value, transcript: &mut Transcript) {
    let usage = &message["usage"];
    transcript.add_usage(&TokenUsage {
        input_tokens: count(&usage["input"]),
        output_tokens: count(&usage["output"]),
        cache_read_tokens: count(&usage["cacheRead"]),
        cache_write_tokens: count(&usage["cacheWrite"]),
        cost_usd: usage["cost"]["total"].as_f64(),
    });
    transcript.said(&content_text(&message["content"]));
    match text(&message["stopReason"]) {
        reason @ ("error" | "aborted") => {
            transcript.failed(message["errorMessage"].as_str().unwrap_or(reason))
        }
        "length" => transcript.failed("the answer was cut short at the model's limit on output"),
        // A retry has made up for any earlier error.
        _ => transcript.error = None,
    }
}

fn dialog(request: &Value) -> Option<Dialog> {
    let kind = match text(&request["method"]) {
        "confirm" => DialogKind::Confirm,
        "select" => {
            DialogKind::Select(items(&request["options"]).iter().map(|o| text(o).to_owned()).collect())
        }
        "input" | "editor" => DialogKind::Text,
        _ => return None,
    };
    let title = format!("{}\n{}", text(&request["title"]), text(&request["message"])).trim().to_owned();
    Some(Dialog { id: request["id"].clone(), title, kind, timeout_ms: request["timeout"].as_u64() })
}
