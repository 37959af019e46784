//! `tend doctor`: tries a real job and a real cleanup, and gives a fix for each failure.

use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::config::{self, Guard, Loaded};
use crate::guard::{self, Running};
use crate::os::{self, Identity, Interest};
use crate::output::plain;
use crate::setup::{self, Adapter};
use crate::store::{Selection, Store};

/// Far more than a trial takes on a loaded machine.
const TRIAL_TIME: Duration = Duration::from_secs(20);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print the checks as a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Works, with less protection or comfort than it could have.
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub(super) struct Check {
    name: String,
    status: Status,
    detail: String,
    fix: Option<String>,
}

impl Check {
    fn ok(name: &str, detail: impl ToString) -> Self {
        Self { name: name.into(), status: Status::Ok, detail: detail.to_string(), fix: None }
    }

    fn warn(name: &str, detail: impl ToString, fix: impl ToString) -> Self {
        Self { status: Status::Warn, fix: Some(fix.to_string()), ..Self::ok(name, detail) }
    }

    fn fail(name: &str, detail: impl ToString, fix: impl ToString) -> Self {
        Self { status: Status::Fail, ..Self::warn(name, detail, fix) }
    }

    pub fn of(name: &str, trial: Result<String>, fix: &str) -> Self {
        trial
            .map_or_else(|error| Self::fail(name, format!("{error:#}"), fix), |detail| Self::ok(name, detail))
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let checks = examine(&config::load(None));
    println!("{}", if args.json { serde_json::to_string_pretty(&checks)? } else { report(&checks) });
    Ok(if checks.iter().any(|check| check.status == Status::Fail) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

pub(super) fn report(checks: &[Check]) -> String {
    let line = |Check { name, status, detail, fix }: &Check| {
        let status = match status {
            Status::Ok => "ok  ",
            Status::Warn => "warn",
            Status::Fail => "FAIL",
        };
        let fix = fix.as_ref().map(|fix| format!("\n       fix: {}", plain(fix))).unwrap_or_default();
        format!("  {status} {name}: {}{fix}", plain(detail))
    };
    checks.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Also ends what killed guards and keepers left behind.
pub(super) fn examine(loaded: &Loaded) -> Vec<Check> {
    let settings = &loaded.config.guard;
    let bad_settings =
        loaded.problems.iter().map(|problem| Check::fail("settings", problem, "correct or remove it"));
    let mut checks: Vec<_> = bad_settings.collect();
    if checks.is_empty() {
        checks.push(Check::ok("settings", format!("{} changed from the defaults", loaded.assignments.len())));
    }
    let system = "use Linux 5.3 or later with /proc mounted, or macOS, outside any sandbox";
    checks.push(Check::of("processes", watch_a_process(), system));
    checks.extend(guard::recover(settings).into_iter().map(|line| Check::ok("recovery", line)));
    let state = "make room and check the folder's owner and mode, or point XDG_STATE_HOME elsewhere";
    checks.push(Check::of("store", check_store(), state));
    let shell = "check that SHELL names a working shell, that TMPDIR is writable, and that no sandbox forbids local sockets";
    checks.push(Check::of("job", try_a_job(), shell));
    checks.extend(check_guard(settings));
    checks.extend(Adapter::all().iter().flat_map(check_host));
    let replaced = setup::still_installed().into_iter();
    checks.extend(
        replaced.map(|found| Check::warn(found.tool, "is still installed, and tend replaces it", found.fix)),
    );
    checks
}

fn watch_a_process() -> Result<String> {
    Identity::current()?.exit_notice().context("a process's exit cannot be watched")?;
    Ok(format!("exits are announced ({} {})", std::env::consts::OS, std::env::consts::ARCH))
}

fn check_store() -> Result<String> {
    let store = Store::open()?;
    let verdict = store.integrity()?;
    ensure!(verdict == "ok", "it is damaged ({verdict}); move tend.db away to begin a new one");
    let running = store.running(Selection::All)?.iter().filter(|job| job.is_running()).count();
    let place = store.folder().map(|folder| folder.path().display().to_string()).unwrap_or_default();
    Ok(store.warning.clone().unwrap_or_else(|| format!("{place}, {running} running")))
}

/// This binary, with a state folder and an owner of its own, so that no session hears of the trial.
fn trial_command(state: &tempfile::TempDir, args: &[&str]) -> Result<Command> {
    let mut command = Command::new(os::own_program());
    command.arg0("tend");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"TEND_")) {
        command.env_remove(name);
    }
    command.env("TEND_OWNER", Identity::current()?.to_string()).env("XDG_STATE_HOME", state.path());
    command.args(args).stdin(Stdio::null());
    Ok(command)
}

fn try_a_job() -> Result<String> {
    let (state, started) = (tempfile::tempdir()?, Instant::now());
    let tend = |args: &[&str], code: i32| {
        let output = trial_command(&state, args)?.output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.code() == Some(code),
            "`tend {}` ended with {}: {}",
            args[0],
            output.status,
            said.trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let limit = TRIAL_TIME.as_secs().to_string();
    let id = tend(&["run", "--background", "--timeout", &limit, "--", "printf 'well %s' tended; exit 3"], 0)?;
    tend(&["wait", &id], 3)?;
    ensure!(tend(&["tail", &id], 0)?.contains("well tended"), "the job's output did not reach its log");
    Ok(format!(
        "ran in the background, and its code and output came back ({} ms)",
        started.elapsed().as_millis()
    ))
}

/// A host orphans a child and is killed. The child holds a pipe, which closes when it ends.
fn try_a_cleanup() -> Result<String> {
    let state = tempfile::tempdir()?;
    let host = format!("(sleep {} &); echo started; kill -9 $$", TRIAL_TIME.as_secs() * 2);
    let mut command = trial_command(&state, &["guard", "--", "/bin/sh", "-c", &host])?;
    let mut guard = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut pipe = guard.stdout.take().context("no pipe")?;
    let (deadline, mut heard) = (Instant::now() + TRIAL_TIME, 0);
    loop {
        ensure!(
            os::poll(&[(pipe.as_fd(), Interest::Read)], Some(deadline))[0].read,
            "an orphan outlived its killed host"
        );
        match pipe.read(&mut [0; 64])? {
            0 => break,
            length => heard += length,
        }
    }
    let status = guard.wait()?;
    ensure!(heard > 0, "the guard did not start its host ({status})");
    Ok("an orphan ended when its host was killed".into())
}

fn check_guard(settings: &Guard) -> Vec<Check> {
    if !settings.enabled {
        let fix = "set guard.enabled to true, and unset PI_PROCESS_GUARD";
        return vec![Check::warn("cleanup", "the guard is off, so only jobs end with their host", fix)];
    }
    let fix = "run `PI_PROCESS_GUARD_LOG=debug tend guard -- true`, and read what it prints and logs";
    let mut checks = vec![Check::of("cleanup", try_a_cleanup(), fix)];
    let restart = "start the host with `tend HOST` or `tend guard -- HOST`";
    checks.extend(match Running::above_us() {
        Some(guard) if guard.outer.is_some() && guard.live_processes().count() < 2 => {
            Some(Check::warn("guard", "one of its two processes was killed; the other carries on", restart))
        }
        Some(guard) => {
            Some(Check::ok("guard", format!("active, {}", guard.cgroup().unwrap_or("no cgroup".into()))))
        }
        None if std::env::var_os("TEND_SESSION").is_some() => Some(Check::warn(
            "guard",
            "this host has none, so what it starts by itself is not covered",
            restart,
        )),
        None => None,
    });
    checks
}

fn check_host(host: &Adapter) -> Vec<Check> {
    let name = host.name;
    if !host.is_installed() {
        return vec![Check::ok(name, "not installed")];
    }
    let setup = match host.is_set_up() {
        Ok(true) => Check::ok(name, "installed, and its settings load tend"),
        Ok(false) => {
            Check::ok(name, format!("installed; start it with `tend {name}`, or run `tend setup {name}`"))
        }
        Err(error) => {
            Check::fail(name, format!("{error:#}"), format!("correct that, then run `tend setup {name}`"))
        }
    };
    let cleanup = format!("commands; with `tend {name}`, also what the host starts by itself");
    let answers = abilities(name).into_iter().flatten().chain([cleanup.as_str()]);
    let rows = ["background", "wake", "routing", "cleanup"].into_iter().zip(answers);
    [setup]
        .into_iter()
        .chain(rows.map(|(subject, answer)| Check::ok(&format!("{name} {subject}"), answer)))
        .collect()
}

/// How a host runs commands in the background, is woken by a result, and routes subagents.
fn abilities(host: &str) -> Option<[&'static str; 3]> {
    match host {
        "pi" | "opencode" => Some(["by itself past the threshold, and on request", "yes", "yes"]),
        "claude" => Some([
            "native, and `tend run` outside its sandbox",
            "yes",
            "yes; a foreground rule needs CLAUDE_CODE_FORK_SUBAGENT=0, which `tend claude` sets",
        ]),
        "codex" => Some([
            "native terminals, and `tend run` outside its sandbox",
            "at once with its daemon, within 10 s without; not in `codex exec`",
            "only `task_bg` over MCP",
        ]),
        _ => None,
    }
}
