//! The start of a session: the script that Claude Code puts before each command, and what the model is told.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use shlex::try_quote;

use super::{Input, variable};
use crate::cli::hook::link::Link;
use crate::cli::wrapper::claude::{USER_PREFIX, WRAPPED};
use crate::job::Scope;
use crate::protocol::host::Request;
use crate::render::prompt::TEXTS;

pub fn write_script(scope: &Scope) -> Result<()> {
    let (Some(file), Some(plugin)) = (variable("CLAUDE_ENV_FILE"), variable("CLAUDE_PLUGIN_ROOT")) else {
        return Ok(());
    };
    let script = script(scope, &format!("{plugin}/../bin"))?;
    std::fs::write(&file, script).with_context(|| format!("cannot write {file}"))
}

/// Where no mod has set the shell prefix, the shell hands its whole script to the wrapper from here.
/// The test for our own text makes sure that the variable holds that script.
fn script(scope: &Scope, bin_folder: &str) -> Result<String> {
    let bin = try_quote(bin_folder)?;
    let mut statements = vec![
        format!(r#"if [ -z "${{{WRAPPED}-}}" ] && [ -x {bin}/tend-claude ]"#),
        "then __tend=${BASH_EXECUTION_STRING:-${ZSH_EXECUTION_STRING-}}".to_owned(),
        format!(
            r#"case $__tend in *{WRAPPED}*) export {USER_PREFIX}=; exec {bin}/tend-claude "$__tend" ;; esac"#
        ),
        "fi".to_owned(),
        format!("unset {WRAPPED}"),
        format!(r#"export PATH={bin}:"$PATH""#),
    ];
    for (name, value) in scope.variables() {
        statements.push(format!("export {name}={}", try_quote(&value)?));
    }
    // One line, since the shell counts these lines in its messages about the command.
    Ok(statements.join("; ") + "\n")
}

pub fn introduce(link: &mut Link, input: &Input) -> Result<Value> {
    match input.source.as_str() {
        // The conversation has the guidelines already.
        "resume" | "fork" => return Ok(json!({})),
        "compact" => link.client.ask(Request::Compacted { session: input.session_id.clone() })?,
        _ => {}
    }
    let guidelines = TEXTS.iter().filter(|(name, _)| ["guidelineServers", "guidelineJobs"].contains(name));
    let mut context: Vec<String> = guidelines.map(|&(_, text)| text.to_owned()).collect();
    if let Some(delivery) = link.take(false)? {
        link.confirm(&delivery)?;
        context.push(delivery.text);
    }
    Ok(input.output(json!({ "additionalContext": context.join("\n") })))
}
