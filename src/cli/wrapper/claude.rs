//! `tend-claude SCRIPT`, Claude Code's shell prefix: it gets each command after the permission check.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::native::{ancestors, run_kept, run_plainly};
use crate::cli::foreground;
use crate::job::{Host, Input, Launch, Program, Scope};
use crate::os::Process;

/// Set for a command that has been through here, so that the session's start-up script leaves it alone.
pub const WRAPPED: &str = "TEND_WRAPPED";
/// The prefix that the user had before the mod put ours in its place.
pub const USER_PREFIX: &str = "TEND_CLAUDE_PREFIX";

pub fn run(script: Option<OsString>) -> Result<ExitCode> {
    let script = script.context("tend-claude is Claude Code's shell prefix, and takes one script")?;
    let title = plain_command(&script.to_string_lossy());
    // Claude Code sets SHELL to the shell that it wrote a command's script for. Hooks get `sh`.
    let shell = std::env::var_os("SHELL").filter(|_| title.is_some()).unwrap_or_else(|| "/bin/sh".into());
    let text = match std::env::var(USER_PREFIX).ok().filter(|prefix| !prefix.is_empty()) {
        Some(prefix) => prefixed(&prefix, &script)?,
        None => script,
    };
    let program = Program::Script { shell: shell.into(), login: false, prefix: None, text: text.into() };
    let mut launch = Launch::new(program, foreground::working_folder());
    let variables = Vec::from_iter(title.is_some().then(|| (WRAPPED, "1".to_owned())));
    let owner = match title {
        // Only a sandbox hides Claude Code, and it ends its processes with the call.
        Some(_) => ancestors().find(is_claude),
        // A hook has a shell in between. An MCP server is a direct child, with no CLAUDE_PID of its own.
        None => ancestors().take(2).find(is_claude).or_else(|| ancestors().next()),
    };
    launch.input = if title.is_some() { Input::Closed } else { Input::Inherited };
    launch.title = title;
    let Some(owner) = owner else { return run_plainly(&launch, variables) };
    let scope = Scope::new(owner.identity, Host::Claude, std::env::var("CLAUDE_CODE_SESSION_ID").ok());
    run_kept(launch, scope, variables)
}

pub fn is_claude(process: &Process) -> bool {
    std::env::var("CLAUDE_PID").is_ok_and(|pid| pid == process.pid().as_raw_nonzero().to_string())
}

/// The model's command in `… && eval 'COMMAND' … && pwd -P >| FILE`. `None` for a hook or a server.
fn plain_command(script: &str) -> Option<String> {
    let (before_end, _) = script.rsplit_once(" && pwd -P >| ")?;
    shlex::Shlex::new(before_end.split_once("&& eval ")?.1).next()
}

/// As Claude Code applies a prefix: the program ends at the last ` -`, and the script is one more word.
fn prefixed(prefix: &str, script: &OsString) -> Result<OsString> {
    let (program, flags) = prefix.split_at(prefix.rfind(" -").filter(|&at| at > 0).unwrap_or(prefix.len()));
    let quote = shlex::bytes::try_quote;
    let parts = [&quote(program.as_bytes())?, flags.as_bytes(), b" ", &quote(script.as_bytes())?];
    Ok(OsString::from_vec(parts.concat()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn the_command_is_found_whatever_it_holds(
            command in "( && eval | && pwd -P >\\| |['\"\\\\\n #$a€]){1,12}",
            input in "( < /dev/null)?",
        ) {
            let quoted = command.replace('\'', r#"'"'"'"#);
            let script = format!("source s || true && {{ 'eval' 'x'; }} && eval '{quoted}'{input} && pwd -P >| /cwd");
            prop_assert_eq!(plain_command(&script), Some(command));
        }
    }

    #[test]
    fn a_hook_is_not_taken_for_a_command() {
        assert_eq!(plain_command("cd hooks && eval \"$(direnv export sh)\""), None);
    }

    #[test]
    fn a_prefix_keeps_its_flags_and_the_spaces_in_its_path() {
        let words =
            |prefix| shlex::split(prefixed(prefix, &"echo 'a b'".into()).unwrap().to_str().unwrap()).unwrap();
        assert_eq!(words("/my tools/log"), ["/my tools/log", "echo 'a b'"]);
        assert_eq!(words("/my tools/bash -c"), ["/my tools/bash", "-c", "echo 'a b'"]);
    }
}
