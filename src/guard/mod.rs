//! The launcher above a host: when the host ends, however it ends, so does all that it started.
//!
//! ```text
//! shell ─ outer ┬ inner ─ host
//!               └ witness
//! ```
//!
//! The outer guard and the host share the shell's job, so the terminal treats the host as if it
//! were started bare. The inner guard has a session of its own, out of reach of signals to that
//! job. Both are reapers, and each cleans up if the other is killed.

mod cgroup;
mod inner;
mod log;
mod outer;
mod pause;
mod recovery;
mod running;
mod summary;
mod witness;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use serde::{Deserialize, Serialize};

pub use log::{log, log_path};
pub use recovery::recover;
pub use running::Running;
pub use summary::summary;

use crate::config::{Guard, LogLevel};
use crate::os::{self, Identity, Signal};
use crate::output::plain;
use crate::tree::{self, Marker, Report};

/// Names the host for every `tend` that runs below it.
const OWNER_VARIABLE: &str = "TEND_OWNER";
/// An enclosing host's, which this one is no part of.
const SCOPE_VARIABLES: [&str; 4] = [Marker::JOB, "TEND_HOST", "TEND_INSTANCE", "TEND_SESSION"];

/// What a guard passes on to the host instead of acting on it.
const RELAYED: [Signal; 12] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::WINCH,
    Signal::TSTP,
    Signal::TTIN,
    Signal::TTOU,
    Signal::CONT,
];

/// How the guard learns of the host's descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracking {
    /// The best way that the system has.
    Best,
    /// As on macOS, whatever the system has.
    Sampled,
}

#[derive(Clone, Copy, Debug)]
pub struct Ending {
    pub status: ExitStatus,
    /// False if something could not be stopped.
    pub clean: bool,
}

impl Ending {
    /// Ends this process as the host ended.
    pub fn exit(self) -> ! {
        match (self.status.signal(), self.status.code()) {
            (Some(number), _) => {
                Signal::from_named_raw(number).map_or_else(|| os::exit_now(128 + number), |s| os::die_by(s))
            }
            (None, code) => os::exit_now(code.unwrap_or(1)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "a cgroup is required, but this user has neither a delegated cgroup v2 nor a systemd user manager; \
     unset guard.require_cgroup to go on without one"
)]
pub struct NoCgroup;

/// What the inner guard tells the outer one, a line of JSON each.
#[derive(Debug, Serialize, Deserialize)]
enum News {
    Started { host: Identity, inner: Identity },
    Stopped { signal: i32 },
    Continued,
    Ended { raw_status: i32, clean: bool },
    NoCgroup,
    Failed { reason: String },
}

/// Runs `host` to its end and cleans up after it. The caller must have one thread, and loses its
/// standard input and output to the host.
///
/// If the guard is switched off or cannot be set up, this process becomes the host instead.
pub fn run(host: Command, settings: &Guard) -> Result<Ending, NoCgroup> {
    run_tracking(host, settings, Tracking::Best)
}

pub fn run_tracking(mut host: Command, settings: &Guard, tracking: Tracking) -> Result<Ending, NoCgroup> {
    if settings.enabled {
        recover(settings).iter().for_each(|line| tell_user(line));
        match outer::run(&mut host, settings, tracking) {
            Ok(outcome) => return outcome,
            Err(error) => {
                let warning = format!("the guard could not start, so the program runs unguarded: {error}");
                log(settings, LogLevel::Error, &warning);
                tell_user(&warning);
            }
        }
    }
    become_host(&mut host, None)
}

/// Replaces this process with the host. Fails as a shell does: 127 if it is missing, else 126.
fn become_host(host: &mut Command, guard: Option<Identity>) -> ! {
    for name in SCOPE_VARIABLES {
        host.env_remove(name);
    }
    host.envs(guard.map(|guard| (Marker::GUARD, guard.to_string())));
    match Identity::current() {
        Ok(us) => host.env(OWNER_VARIABLE, us.to_string()),
        Err(_) => host.env_remove(OWNER_VARIABLE),
    };
    let error = host.exec();
    tell_user(&format!("cannot run {}: {error}", plain(&host.get_program().to_string_lossy())));
    os::exit_now(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

fn take_charge(settings: &Guard, tracking: Tracking) {
    match tracking {
        Tracking::Best => tree::take_charge(settings.registry_interval()),
        Tracking::Sampled => tree::take_charge_by_sampling(settings.registry_interval()),
    }
}

/// Tells the user and the log what a cleanup did, and says whether it was complete.
fn announce(report: &Report, settings: &Guard) -> bool {
    let clean = report.unstoppable.is_empty();
    for line in summary(report) {
        log(settings, if clean { LogLevel::Info } else { LogLevel::Error }, &line);
        tell_user(&line);
    }
    clean
}

fn tell_user(line: &str) {
    // After a hang-up there is nobody to tell.
    let _ = io::stderr().write_all(format!("tend: {line}\n").as_bytes());
}

/// Lets go of standard input and output, so that a pipe's other end sees the host close it.
fn release_streams() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        // If this fails, the pipes close when the guard exits instead.
        let _ = rustix::stdio::dup2_stdin(&null).and(rustix::stdio::dup2_stdout(&null));
    }
}

/// For a forked child: lets go of all that it inherited but standard error and `keep`.
fn release_descriptors(keep: &[RawFd]) {
    release_streams();
    os::close_inherited(keep);
}
