//! Runs one of Codex's commands, handed over by the shell's start-up file in `hosts/codex/`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::native::{ancestors, run_kept, run_plainly};
use crate::cli::foreground;
use crate::job::{Host, Input, Launch, Program, Scope};
use crate::os::{self, Process};
use crate::setup;

pub fn run(args: &[OsString]) -> Result<ExitCode> {
    let [kind, bin_folder, shell, script] = args else { bail!("only Codex's shells run this") };
    let (login, bin_folder) = (kind == "login", bin_folder.to_string_lossy());
    let thread = std::env::var("CODEX_THREAD_ID").ok();
    // A login shell makes its PATH anew, so the folder is added once it has started.
    let prefix = Some(format!("PATH={}:$PATH", shlex::try_quote(&bin_folder)?)).filter(|_| login);
    let path = format!("{bin_folder}:{}", std::env::var("PATH").unwrap_or_default());
    let mut variables = vec![("PATH", path)];
    let program = Program::Script { shell: shell.into(), login, prefix, text: script.into() };
    let mut launch = Launch::new(program, foreground::working_folder());
    launch.input = Input::Inherited;

    let is_sandboxed = std::env::var_os("CODEX_SANDBOX").is_some();
    let owner = ancestors().find(is_codex).filter(|_| !is_sandboxed);
    let (Some(owner), Some(thread)) = (owner, thread.clone()) else {
        variables.extend([("TEND_SANDBOXED", "1".into()), ("TEND_HOST", Host::Codex.to_string())]);
        variables.extend(thread.map(|thread| ("TEND_SESSION", thread)));
        return run_plainly(&launch, variables);
    };
    let scope = Scope::new(owner.identity, Host::Codex, Some(thread));
    setup::codex::follow_thread(&scope);
    launch.title = (!std::io::stdin().is_terminal()).then(|| launch.command().into_owned());
    run_kept(launch, scope, variables)
}

/// The first process of Codex's sandbox on Linux is Codex too, but lasts only for one command.
fn is_codex(process: &Process) -> bool {
    let is_sandbox =
        || os::arguments(process.pid()).first().is_some_and(|it| it.ends_with("codex-linux-sandbox"));
    process.name.starts_with("codex") && !is_sandbox()
}
