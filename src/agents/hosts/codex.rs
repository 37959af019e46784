//! `codex exec`. Codex reads files through its shell, so its own sandbox is what keeps it read-only.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::{Context, Result};
use serde_json::Value;
use toml_edit::InlineTable;

use super::{Brief, Dialect, count, items, not_started, text, words};
use crate::agents::approval::Dialog;
use crate::agents::transcript::{Transcript, describe_call};
use crate::config::Grant;
use crate::job::TokenUsage;
use crate::output::clean;

#[derive(Default)]
pub struct Codex {
    turn_has_ended: bool,
}

impl Dialect for Codex {
    fn arguments(&mut self, brief: &Brief, session: Option<&str>) -> Result<Vec<OsString>> {
        let Brief { child, agent, rights, .. } = brief;
        let writes = rights.grant != Grant::ReadOnly && !rights.blocked.blocks("apply_patch");
        let sandbox = if writes { "workspace-write" } else { "read-only" };
        let mut args = words(["exec", "--json", "--skip-git-repo-check", "--sandbox", sandbox]);
        if !writes {
            // A command that a rule allows runs outside the sandbox.
            args.push("--ignore-rules".into());
        }
        if rights.grant != Grant::Full {
            args.extend(without_outside_tools(brief)?);
        }
        let switches = [
            ("exec_command", "features.shell_tool=false"),
            ("spawn_agent", "features.multi_agent=false"),
            ("web_search", "web_search=\"disabled\""),
        ];
        for (_, setting) in switches.into_iter().filter(|(tool, _)| rights.blocked.blocks(tool)) {
            args.extend(words(["-c", setting]));
        }
        if !agent.instructions.is_empty() {
            let instructions = toml_edit::Value::from(&agent.instructions);
            args.extend(words(["-c", &format!("developer_instructions={instructions}")]));
        }
        args.extend(child.model.iter().map(|model| format!("--model={model}").into()));
        args.extend(session.into_iter().flat_map(|session| words(["resume", session])));
        args.push("-".into());
        Ok(args)
    }

    fn read(&mut self, event: &Value, transcript: &mut Transcript) -> Option<Dialog> {
        match text(&event["type"]) {
            "thread.started" => transcript.session = event["thread_id"].as_str().map(str::to_owned),
            "item.completed" => read_item(&event["item"], transcript),
            // It goes on after these, to a retry or to `turn.failed`.
            "error" => transcript.log(text(&event["message"])),
            "turn.failed" => {
                self.turn_has_ended = true;
                transcript.failed(text(&event["error"]["message"]));
            }
            "turn.completed" => {
                self.turn_has_ended = true;
                transcript.set_conversation_usage(&usage(&event["usage"]));
            }
            _ => {}
        }
        None
    }

    /// Its events leave out the calls that it refuses.
    fn read_diagnostic(&self, line: &str, transcript: &mut Transcript) {
        if let Some((_, refusal)) =
            line.split_once("tools::router: error=").filter(|_| line.contains("reject"))
        {
            let reason = refusal.split_once("Rejected(\\\"").map_or(refusal, |(_, quoted)| quoted);
            transcript.deny(reason.trim_end_matches(['\\', '"', ')', ' ', '}']));
        }
    }

    fn has_finished(&self) -> bool {
        self.turn_has_ended
    }
}

/// The sandbox does not hold MCP servers, and Codex has no one switch for them all.
fn without_outside_tools(brief: &Brief) -> Result<Vec<OsString>> {
    let mut args = words(["-c", "features.apps=false", "-c", "features.plugins=false"]);
    let mut list = brief.command()?;
    let listed = list.args(["mcp", "list", "--json"]).args(&args).stdin(Stdio::null()).output();
    let listed = listed.map_err(|error| not_started(&list, &error))?;
    let servers: Value = serde_json::from_slice(&listed.stdout)
        .with_context(|| format!("codex did not list its MCP servers: {}", clean(&listed.stderr).trim()))?;
    let off =
        |server: &Value| (text(&server["name"]).to_owned(), InlineTable::from_iter([("enabled", false)]));
    let servers: InlineTable = items(&servers).iter().map(off).collect();
    args.extend(words(["-c", &format!("mcp_servers={servers}")]));
    Ok(args)
}

fn read_item(item: &Value, transcript: &mut Transcript) {
    let call = match text(&item["type"]) {
        "agent_message" => return transcript.said(text(&item["text"])),
        "error" => return transcript.log(text(&item["message"])),
        "command_execution" => describe_call("exec_command", item),
        "file_change" => describe_call("apply_patch", items(&item["changes"]).first().unwrap_or(item)),
        "mcp_tool_call" => describe_call(text(&item["tool"]), &item["arguments"]),
        "web_search" => describe_call("web_search", item),
        _ => return,
    };
    transcript.log(&call);
    if item["status"] == "declined" {
        transcript.deny(&call);
    }
}

/// Codex counts cached tokens as input too, which the other hosts do not.
fn usage(usage: &Value) -> TokenUsage {
    let (cache_read_tokens, cache_write_tokens) =
        (count(&usage["cached_input_tokens"]), count(&usage["cache_write_input_tokens"]));
    TokenUsage {
        input_tokens: count(&usage["input_tokens"])
            .saturating_sub(cache_read_tokens)
            .saturating_sub(cache_write_tokens),
        output_tokens: count(&usage["output_tokens"]),
        cache_read_tokens,
        cache_write_tokens,
        ..TokenUsage::default()
    }
}
