//! Stands in for OpenCode's shell, through a link that has the real shell's name.
//!
//! OpenCode has checked its permission rules against the command by now. The plugin describes each
//! call in the environment; anything else, such as a terminal, becomes the real shell at once.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::cli::{exit_code, foreground, say};
use crate::config::{self, Config};
use crate::job::{Launch, OsText, Program, Report, Scope};
use crate::protocol::keeper::{Live, Spec, Start};

const LINK_FOLDER: &str = "opencode-shell";
const SHELL_VARIABLE: &str = "TEND_SHELL";
const CALL_VARIABLE: &str = "TEND_SHELL_CALL";

#[derive(Deserialize)]
struct Call {
    id: String,
    /// The folder whose settings apply.
    project: String,
    /// Otherwise it is a user's `!` command.
    by_model: bool,
    /// A result that comes later will reach the model.
    reported: bool,
    background: bool,
    timeout_ms: Option<u64>,
}

pub fn is_called_as(program: &OsStr) -> bool {
    Path::new(program).parent().is_some_and(|folder| folder.ends_with(LINK_FOLDER))
}

pub fn run(args: &[OsString]) -> Result<ExitCode> {
    let shell = env::var_os(SHELL_VARIABLE).unwrap_or_else(|| "/bin/sh".into());
    let call = env::var(CALL_VARIABLE).ok().and_then(|call| serde_json::from_str::<Call>(&call).ok());
    if let Some(call) = call {
        let config = config::load(Some(Path::new(&call.project))).config;
        match spec(call, &shell, args, &config) {
            Ok(spec) => return foreground::run(spec, config).map(exit_code),
            Err(error) => say(&format!("this command is not tracked: {error:#}")),
        }
    }
    let error = Command::new(&shell).args(args).env_remove(CALL_VARIABLE).exec();
    Err(error).with_context(|| format!("cannot start the shell {}", shell.display()))
}

fn spec(call: Call, shell: &OsStr, args: &[OsString], config: &Config) -> Result<Spec> {
    let program = match args {
        [flag, text] if flag == "-c" => Program::Script {
            shell: shell.into(),
            login: config.jobs.login_shell,
            prefix: None,
            text: text.into(),
        },
        _ => Program::Argv([shell.into()].into_iter().chain(args.iter().map(OsText::from)).collect()),
    };
    let launch = Launch {
        title: typed_command(args),
        timeout_ms: call.timeout_ms,
        memory_limit: config.jobs.memory_limit,
        ..Launch::new(program, foreground::working_folder())
    };
    let threshold = config.jobs.background_after().map(|time| time.as_millis() as u64);
    let start = match (call.background, call.by_model && call.reported) {
        (true, _) => Start::Background,
        (false, true) => Start::MoveAfter(threshold),
        (false, false) => Start::ListAfter(threshold),
    };
    let mut spec = Spec::new(launch, Scope::of_caller()?, start, Live::Streams { merged: true });
    (spec.call_id, spec.announce) = (Some(call.id), call.by_model);
    if !call.by_model {
        spec.report = Report::Never;
    }
    // An OpenCode that this command starts must not take the call for its own.
    spec.extra_env.insert(CALL_VARIABLE.into(), String::new());
    Ok(spec)
}

/// For bash and zsh, OpenCode puts a `!` command into a login script that ends in `eval "JSON text"`.
fn typed_command(args: &[OsString]) -> Option<String> {
    let [_login, _flag, script, _name, _folder] = args else { return None };
    serde_json::from_str(script.to_str()?.trim_end().lines().last()?.trim_start().strip_prefix("eval ")?).ok()
}
