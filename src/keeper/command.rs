//! From a `Spec` to a running process.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};

use super::pipes::Pipes;
use crate::job::{Input, Launch, Program};
use crate::os::{self, Identity, Pid};
use crate::protocol::Stream;
use crate::protocol::keeper::{Live, Spec};
use crate::tree::Marker;

pub const TERMINAL_ROWS: u16 = 40;
pub const TERMINAL_COLUMNS: u16 = 120;

/// The text travels in the environment and is then dropped from it. In an argument it would be
/// found by its own `pgrep -f`, and killed by its own `pkill -f`.
const HIDDEN_SCRIPT: &str = r#"__tend=$TEND_SCRIPT; unset TEND_SCRIPT; eval "$__tend""#;

/// An editor must fail: one that succeeds would let a rebase go ahead unedited.
const NEVER_BLOCK: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_SEQUENCE_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// The command with nothing of ours around it, for where no keeper can run.
pub fn plain_command(launch: &Launch) -> Command {
    build(launch, false)
}

fn build(launch: &Launch, hide_text: bool) -> Command {
    let mut command = match &launch.program {
        Program::Argv(words) => {
            let mut command = Command::new(words.first().map_or(OsStr::new(""), |word| &word.0));
            command.args(words.iter().skip(1).map(|word| &word.0));
            command
        }
        Program::Script { shell, login, prefix, text } => {
            let mut script =
                OsString::from(prefix.as_ref().map(|prefix| format!("{prefix}\n")).unwrap_or_default());
            script.push(&text.0);
            let mut command = Command::new(&shell.0);
            command.args(login.then_some("-l")).arg("-c");
            if hide_text && os::is_posix_shell(shell.path()) {
                command.arg(HIDDEN_SCRIPT).env("TEND_SCRIPT", script);
            } else {
                command.arg(script);
            }
            command
        }
    };
    let cwd = launch.cwd.path();
    command.current_dir(cwd);
    // A shell corrects this by itself. Other programs trust it.
    if matches!(launch.program, Program::Argv(_)) && std::env::current_dir().is_ok_and(|ours| ours != cwd) {
        command.envs(cwd.canonicalize().map(|folder| ("PWD", folder)));
    }
    command
}

fn set_environment(command: &mut Command, spec: &Spec, keeper: Identity) {
    if let Some(env) = &spec.env {
        let own: Vec<_> = command
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
            .collect();
        command.env_clear().envs(env).envs(own);
    }
    command.envs(&spec.extra_env).env(Marker::JOB, keeper.to_string());
    if spec.live == Live::Untouched {
        return;
    }
    let inherited =
        |name: &str| spec.env.as_ref().map_or_else(|| std::env::var(name).ok(), |env| env.get(name).cloned());
    if spec.launch.input == Input::Terminal {
        // The screen is ours to emulate, whatever the caller's terminal is.
        command.env("TERM", "xterm-256color");
        return;
    }
    for (name, value) in NEVER_BLOCK {
        // These never block, and someone chose them on purpose.
        if !matches!(inherited(name).as_deref(), Some("true" | ":" | "cat")) {
            command.env(name, value);
        }
    }
}

pub fn start(spec: &Spec, keeper: Identity) -> Result<(Pid, Pipes)> {
    let mut command = build(&spec.launch, spec.live != Live::Untouched);
    set_environment(&mut command, spec, keeper);
    if spec.launch.input == Input::Terminal {
        return start_in_terminal(command, &spec.launch);
    }
    let outputs = connect_outputs(&mut command, spec.live).context("cannot make a pipe for the output")?;
    command.stdin(match spec.launch.input {
        Input::Closed | Input::Terminal => Stdio::null(),
        Input::Inherited => Stdio::inherit(),
        Input::Pipe => Stdio::piped(),
    });
    if spec.live != Live::Untouched {
        // A group of its own, so that `kill 0` does not reach the keeper.
        command.process_group(0);
    }
    let mut child = command.spawn().map_err(|error| explain(error, &spec.launch))?;
    Ok((Pid::from_child(&child), Pipes::new(outputs, child.stdin.take().map(OwnedFd::from))))
}

/// Real pipes: a file would be erased by `> /dev/stdout`, and a socket cannot be opened that way.
fn connect_outputs(command: &mut Command, live: Live) -> io::Result<Vec<(Stream, OwnedFd)>> {
    if live == Live::Untouched {
        return Ok(Vec::new());
    }
    let (output, writer) = io::pipe()?;
    let mut outputs = vec![(Stream::Stdout, output.into())];
    if live == (Live::Streams { merged: false }) {
        let (errors, writer) = io::pipe()?;
        outputs.push((Stream::Stderr, errors.into()));
        command.stderr(writer);
    } else {
        command.stderr(writer.try_clone()?);
    }
    command.stdout(writer);
    Ok(outputs)
}

fn start_in_terminal(command: Command, launch: &Launch) -> Result<(Pid, Pipes)> {
    let (terminal, inside) = pty_process::blocking::open().context("cannot open a terminal")?;
    terminal.resize(pty_process::Size::new(TERMINAL_ROWS, TERMINAL_COLUMNS))?;
    let terminal = OwnedFd::from(terminal);
    let keyboard = terminal.try_clone()?;
    let child = pty_process::blocking::Command::from(command).spawn(inside).map_err(|error| match error {
        pty_process::Error::Io(error) => explain(error, launch),
        other => other.into(),
    })?;
    Ok((Pid::from_child(&child), Pipes::new(vec![(Stream::Stdout, terminal)], Some(keyboard))))
}

pub fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Why the command could not be started.
pub fn explain(error: io::Error, launch: &Launch) -> anyhow::Error {
    let cwd = launch.cwd.path();
    if !cwd.is_dir() {
        return anyhow!("Working directory does not exist: {}\nCannot execute bash commands.", cwd.display());
    }
    let (what, program) = match &launch.program {
        Program::Script { shell, .. } => ("shell", shell.clone()),
        Program::Argv(words) => ("program", words.first().cloned().unwrap_or_default()),
    };
    let program = program.lossy();
    match error.kind() {
        ErrorKind::NotFound => anyhow!(error).context(format!("the {what} {program:?} was not found")),
        _ => anyhow!(error).context(format!("cannot start the {what} {program:?}")),
    }
}
