//! `opencode run`, as an agent of our own that only adds denials to the user's permission rules.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::{Brief, Dialect, count, text, words};
use crate::agents::Invocation;
use crate::agents::approval::Dialog;
use crate::agents::transcript::{Transcript, describe_call};
use crate::job::TokenUsage;

const AGENT: &str = "tend-task";
const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const REFUSALS: [&str; 2] = ["The user rejected permission", "The user has specified a rule"];

#[derive(Default)]
pub struct Opencode {
    has_stopped: bool,
}

impl Dialect for Opencode {
    fn arguments(&mut self, brief: &Brief, session: Option<&str>) -> Result<Vec<OsString>> {
        // With a title it asks no model for one.
        let mut args = words(["run", "--format=json", "--agent", AGENT, "--title", &brief.job.id.0]);
        args.extend(brief.child.model.iter().map(|model| format!("--model={model}").into()));
        args.extend(session.map(|session| format!("--session={session}").into()));
        Ok(args)
    }

    fn adjust(&self, brief: &Brief, invocation: &mut Invocation) -> Result<()> {
        let with_plugin = invocation.env.iter().rfind(|(name, _)| name == CONFIG_VARIABLE);
        let so_far =
            with_plugin.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(CONFIG_VARIABLE));
        let so_far = so_far.unwrap_or_default();
        let config: Option<Map<String, Value>> =
            jsonc_parser::parse_to_serde_value(&so_far.to_string_lossy(), &Default::default())
                .with_context(|| format!("{CONFIG_VARIABLE} is not a JSON object"))?;
        let mut config = config.unwrap_or_default();
        section(&mut config, "agent")?.insert(AGENT.into(), agent(brief));
        // Otherwise the first question that nobody can answer ends the run without an answer.
        section(&mut config, "experimental")?.insert("continue_loop_on_deny".into(), true.into());
        // OpenCode would replace `{file:…}` and `{env:…}` in the agent's instructions.
        let agent_text = config["agent"][AGENT].to_string();
        let as_text = agent_text.replace("{file:", "\\u007bfile:").replace("{env:", "\\u007benv:");
        let content = Value::from(config).to_string().replace(&agent_text, &as_text);
        invocation.env.push((CONFIG_VARIABLE.into(), content.into()));
        Ok(())
    }

    fn read(&mut self, event: &Value, transcript: &mut Transcript) -> Option<Dialog> {
        let part = &event["part"];
        if let Some(session) = event["sessionID"].as_str() {
            transcript.session.get_or_insert_with(|| session.to_owned());
        }
        match text(&event["type"]) {
            "text" => transcript.said(text(&part["text"])),
            "tool_use" => read_call(text(&part["tool"]), &part["state"], transcript),
            "step_finish" => {
                transcript.add_usage(&usage(part));
                self.has_stopped = part["reason"] != "tool-calls";
                if part["reason"] == "length" {
                    transcript.failed("the answer was cut short at the model's limit on output");
                }
            }
            "error" => {
                let error = &event["error"];
                transcript.failed(error["data"]["message"].as_str().unwrap_or(text(&error["name"])));
            }
            _ => {}
        }
        None
    }

    fn has_finished(&self) -> bool {
        self.has_stopped
    }
}

fn section<'a>(config: &'a mut Map<String, Value>, name: &str) -> Result<&'a mut Map<String, Value>> {
    let section = config.entry(name).or_insert_with(|| json!({})).as_object_mut();
    section.with_context(|| format!("`{name}` in {CONFIG_VARIABLE} is not an object"))
}

fn agent(brief: &Brief) -> Value {
    let Brief { agent, rights, .. } = brief;
    // `edit` is the permission of every tool that writes.
    let allowed = rights.granted(&["read", "grep", "glob", "invalid"], &["edit"]);
    let denied = allowed.iter().flat_map(|names| all_but(names)).chain(rights.blocked.tools.iter().cloned());
    let permission: Value = denied.map(|pattern| (pattern, "deny")).collect();
    let mut definition = json!({ "mode": "primary", "permission": permission });
    if !agent.instructions.is_empty() {
        definition["prompt"] = agent.instructions.as_str().into();
    }
    definition
}

/// Patterns that match every tool name but these. The last matching rule wins in OpenCode, so
/// denying `*` and allowing `read` would also undo a rule of the user's against reading some files.
fn all_but(names: &[&str]) -> BTreeSet<String> {
    let letters = || ('a'..='z').chain('A'..='Z').chain('0'..='9').chain(['_', '-']);
    let mut patterns = BTreeSet::new();
    for name in names {
        patterns.insert(format!("{name}?*"));
        for start in (0..name.len()).map(|length| &name[..length]) {
            let is_foreign = |longer: &String| !names.iter().any(|name| name.starts_with(longer));
            let foreign = letters().map(|letter| format!("{start}{letter}")).filter(is_foreign);
            patterns.extend(foreign.map(|start| start + "*").chain([start.to_owned()]));
        }
    }
    patterns.remove("");
    patterns
}

fn read_call(tool: &str, state: &Value, transcript: &mut Transcript) {
    let call = describe_call(tool, &state["input"]);
    transcript.log(&call);
    if tool == "invalid" && text(&state["input"]["error"]).contains("unavailable tool") {
        transcript.deny(text(&state["input"]["tool"]));
    } else if REFUSALS.iter().any(|refusal| text(&state["error"]).contains(refusal)) {
        transcript.deny(&call);
    }
}

fn usage(step: &Value) -> TokenUsage {
    let tokens = &step["tokens"];
    TokenUsage {
        input_tokens: count(&tokens["input"]),
        output_tokens: count(&tokens["output"]) + count(&tokens["reasoning"]),
        cache_read_tokens: count(&tokens["cache"]["read"]),
        cache_write_tokens: count(&tokens["cache"]["write"]),
        cost_usd: step["cost"].as_f64(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use regex::RegexSet;

    use super::*;

    #[test]
    fn the_patterns_match_exactly_the_other_names() {
        let allowed = ["read", "grep", "glob"];
        let as_regex = |pattern: &String| format!("^{}$", pattern.replace('?', ".").replace('*', ".*"));
        let denied = RegexSet::new(all_but(&allowed).iter().map(as_regex)).unwrap();
        let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() };
        proptest!(config, |(name in "(r|re|read|g|gr|grep|glob|[a-zA-Z0-9_-])[a-z_]{0,2}")| {
            prop_assert_eq!(denied.is_match(&name), !allowed.contains(&name.as_str()));
        });
    }
}
