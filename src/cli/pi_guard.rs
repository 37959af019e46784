//! `pi-guard`: `tend pi` with pi-process-guard's flags and exit codes.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::doctor::{self, Check};
use crate::config::{self, Guard, Loaded, LogLevel};
use crate::{guard, os, setup};

const USAGE_ERROR: u8 = 2;
const INTERNAL_ERROR: u8 = 70;
const NO_BACKEND: u8 = 72;
const CLEANUP_INCOMPLETE: u8 = 74;

const DEPTH_VARIABLE: &str = "PI_GUARD_LAUNCH_DEPTH";
/// Guards may nest, but this deep `pi` is surely a script that calls `pi-guard`.
const MAX_DEPTH: u32 = 16;

const HELP: &str = "\
Starts Pi with tend's extension, and ends all that Pi started when it ends.

Usage: pi-guard [--guard-OPTION]... [--] [PI ARGUMENT]...

  --guard-debug            Log everything, also to stderr
  --guard-doctor           Check the installation and exit
  --guard-pi-bin PATH      The real Pi (or set PI_GUARD_PI_BIN)
  --guard-grace-ms MS      The longest wait between SIGTERM and SIGKILL
  --guard-require-cgroup   Refuse to start without a cgroup
  --guard-force-runtime    Guard Pi's own commands too, such as `install`
  --guard-help             Show this help

Accepted, and not needed: --guard-runtime-dir PATH (state is under XDG_STATE_HOME),
--guard-janitor-ready-timeout-ms MS and --guard-extension-ready-timeout-ms MS (nothing is awaited).

Exits as Pi does, or with 2 (usage), 70 (internal), 72 (no cgroup) or 74 (cleanup incomplete).";

#[derive(Default)]
struct Invocation {
    help: bool,
    doctor: bool,
    force_runtime: bool,
    pi: Option<OsString>,
    pi_args: Vec<OsString>,
}

/// `args` are those after the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    launch(args).unwrap_or_else(|(code, error)| {
        eprintln!("[pi-guard] {error:#}");
        code.into()
    })
}

fn launch(args: impl IntoIterator<Item = OsString>) -> Result<ExitCode, (u8, anyhow::Error)> {
    let mut loaded = config::load(None);
    let invocation = parse(args, &mut loaded.config.guard).map_err(|error| (USAGE_ERROR, error))?;
    if invocation.help || invocation.doctor {
        println!("{}", if invocation.help { HELP.into() } else { health(&invocation, &loaded) });
        return Ok(ExitCode::SUCCESS);
    }
    loaded.problems.iter().for_each(|problem| eprintln!("[pi-guard] {problem}"));
    let mut pi = pi_command(&invocation).map_err(|error| (USAGE_ERROR, error))?;
    if is_administrative(&invocation.pi_args) && !invocation.force_runtime {
        return Err((
            INTERNAL_ERROR,
            anyhow::Error::from(pi.args(invocation.pi_args).exec()).context("cannot start Pi"),
        ));
    }
    let launch = setup::launch("pi", invocation.pi_args).map_err(|error| (INTERNAL_ERROR, error))?;
    pi.args(launch.args).envs(launch.env);
    match guard::run(pi, &loaded.config.guard) {
        Ok(ending) if ending.clean => ending.exit(),
        Ok(_) => Ok(CLEANUP_INCOMPLETE.into()),
        Err(error) => Err((NO_BACKEND, error.into())),
    }
}

/// The flags may stand anywhere among Pi's, which is more than clap can express.
fn parse(args: impl IntoIterator<Item = OsString>, settings: &mut Guard) -> Result<Invocation> {
    let (mut args, mut invocation) = (args.into_iter(), Invocation::default());
    while let Some(arg) = args.next() {
        let Some(option) = arg.to_str().and_then(|arg| arg.strip_prefix("--guard-")) else {
            if arg == "--" {
                // After Pi's first argument it is Pi's own separator too.
                invocation.pi_args.extend((!invocation.pi_args.is_empty()).then_some(arg));
                break;
            }
            invocation.pi_args.push(arg);
            continue;
        };
        let (name, attached) =
            option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
        let mut value = || {
            attached
                .map(OsString::from)
                .or_else(|| args.next())
                .with_context(|| format!("--guard-{name} needs a value"))
        };
        match name {
            "help" => invocation.help = true,
            "doctor" => invocation.doctor = true,
            "force-runtime" => invocation.force_runtime = true,
            "pi-bin" => invocation.pi = Some(value()?),
            "debug" => (settings.log_level, settings.log_to_stderr) = (LogLevel::Debug, true),
            "require-cgroup" => settings.require_cgroup = true,
            "grace-ms" => {
                let milliseconds = value()?.to_string_lossy().parse::<u32>();
                settings.term_grace_ms =
                    milliseconds.context("--guard-grace-ms needs a whole number")?.into();
            }
            "runtime-dir" | "janitor-ready-timeout-ms" | "extension-ready-timeout-ms" => drop(value()?),
            _ => bail!("--guard-{name} is not an option; see --guard-help"),
        }
    }
    invocation.pi_args.extend(args);
    Ok(invocation)
}

fn is_administrative(args: &[OsString]) -> bool {
    let only_prints =
        |first: &OsString| ["--help", "-h", "--version", "-v", "-V"].iter().any(|flag| first == flag);
    setup::pi::is_administrative(args) || args.first().is_some_and(only_prints)
}

fn find_pi(invocation: &Invocation) -> Result<PathBuf> {
    if let Some(named) =
        invocation.pi.clone().or_else(|| env::var_os("PI_GUARD_PI_BIN").filter(|path| !path.is_empty()))
    {
        return which::which(&named).with_context(|| format!("{} is not executable", named.display()));
    }
    let us = fs::canonicalize(os::own_program()).ok();
    let mut candidates = which::which_all("pi").into_iter().flatten();
    let real = candidates.find(|candidate| fs::canonicalize(candidate).ok() != us);
    real.context("`pi` is not on the PATH: install it, or name it with --guard-pi-bin or PI_GUARD_PI_BIN")
}

fn pi_command(invocation: &Invocation) -> Result<Command> {
    let pi = find_pi(invocation)?;
    let depth: u32 = env::var(DEPTH_VARIABLE).ok().and_then(|depth| depth.parse().ok()).unwrap_or(0);
    ensure!(
        depth < MAX_DEPTH,
        "{} leads back to pi-guard: name the real Pi with PI_GUARD_PI_BIN",
        pi.display()
    );
    let mut command = Command::new(pi);
    command.env(DEPTH_VARIABLE, (depth + 1).to_string());
    Ok(command)
}

fn health(invocation: &Invocation, loaded: &Loaded) -> String {
    let version = pi_command(invocation).and_then(|mut pi| {
        let output = pi.arg("--version").output()?;
        ensure!(output.status.success(), "`pi --version` ended with {}", output.status);
        Ok(format!(
            "{}, version {}",
            pi.get_program().display(),
            String::from_utf8_lossy(&output.stdout).trim()
        ))
    });
    let mut checks = vec![Check::of("pi executable", version, "install Pi, or name it with --guard-pi-bin")];
    checks.extend(doctor::examine(loaded));
    format!("Process guard: doctor\n{}", doctor::report(&checks))
}
