//! Names one process for ever: a pid alone is reused, and means nothing after a reboot.

use std::os::fd::OwnedFd;
use std::str::FromStr;
use std::{fmt, io};

use rustix::process::getpid;
use serde::{Deserialize, Serialize};

use super::{Pid, Process, Signal, system};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Identity {
    pub(super) pid: Pid,
    /// In the system's own unit; comparable within one boot.
    pub(super) started: u64,
    pub(super) place: Place,
}

/// Where a pid has its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub boot: u64,
    pub namespace: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    /// Exited, even if not yet reaped, or from another boot.
    Gone,
    /// In another PID namespace, so nothing can be known from here.
    Elsewhere,
}

impl Identity {
    pub fn current() -> io::Result<Self> {
        Self::of(getpid())
    }

    /// Fails with `NotFound` if no process has this pid. An unreaped child still has one.
    pub fn of(pid: Pid) -> io::Result<Self> {
        Ok(Process::of(pid)?.identity)
    }

    pub fn pid(self) -> Pid {
        self.pid
    }

    /// Whether this process is young enough to descend from `other`.
    pub fn started_since(self, other: Self) -> bool {
        self.place == other.place && self.started >= other.started
    }

    pub fn liveness(self) -> Liveness {
        let Ok(here) = system::place() else { return Liveness::Elsewhere };
        if self.place.boot != here.boot {
            return Liveness::Gone;
        }
        if self.place.namespace != here.namespace {
            return Liveness::Elsewhere;
        }
        match Process::of(self.pid) {
            Ok(process) if process.identity == self && !process.exited => Liveness::Alive,
            Ok(_) => Liveness::Gone,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Liveness::Gone,
            // Running out of descriptors is no evidence of a death.
            Err(_) => Liveness::Alive,
        }
    }

    /// Signals exactly this process. Returns false, having sent nothing, if it is not alive here.
    pub fn signal(self, signal: Signal) -> io::Result<bool> {
        match system::signal(self, signal) {
            Err(error) if is_missing(&error) => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// A descriptor that turns readable when the process exits, or `None` if it already has.
    pub fn exit_notice(self) -> io::Result<Option<OwnedFd>> {
        match self.liveness() {
            Liveness::Gone => Ok(None),
            Liveness::Elsewhere => Err(io::Error::other("the process is in another PID namespace")),
            Liveness::Alive => match system::exit_notice(self) {
                Err(error) if is_missing(&error) => Ok(None),
                other => other.map(Some),
            },
        }
    }

    /// Fails unless the pid provably still belongs to this process.
    pub(super) fn confirm(self) -> io::Result<()> {
        let process = Process::of(self.pid)?;
        if process.identity == self && !process.exited { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
    }
}

pub(super) fn is_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH)
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { boot, namespace } = self.place;
        write!(f, "{}-{:x}-{boot:x}-{namespace:x}", self.pid.as_raw_nonzero(), self.started)
    }
}

impl FromStr for Identity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let [pid, started, boot, namespace] = text.split('-').collect::<Vec<_>>()[..] else {
                return None;
            };
            let hex = |digits| u64::from_str_radix(digits, 16).ok();
            let place = Place { boot: hex(boot)?, namespace: hex(namespace)? };
            Some(Self { pid: Pid::from_raw(pid.parse().ok()?)?, started: hex(started)?, place })
        };
        parse().ok_or_else(|| format!("{text:?} is not a process identity"))
    }
}

impl TryFrom<String> for Identity {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Identity> for String {
    fn from(identity: Identity) -> Self {
        identity.to_string()
    }
}

/// The first 48 bits of a boot's UUID: enough to tell boots apart, and short in a name.
pub(super) fn boot_number(uuid: &str) -> u64 {
    let digits = uuid.chars().filter_map(|digit| digit.to_digit(16)).take(12);
    digits.fold(0, |boot, digit| boot << 4 | u64::from(digit))
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Child, Command, Stdio};

    use proptest::prelude::*;

    use super::*;
    use crate::os::{Interest, poll};

    /// It runs until its input closes.
    fn bystander() -> (Child, Identity) {
        let child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let identity = Identity::of(Pid::from_child(&child)).unwrap();
        (child, identity)
    }

    #[test]
    fn a_live_pid_under_another_identity_gets_no_signal() {
        let (mut child, real) = bystander();
        let Place { boot, namespace } = real.place;
        for (stale, liveness) in [
            (Identity { started: real.started + 1, ..real }, Liveness::Gone),
            (Identity { place: Place { boot: boot ^ 1, namespace }, ..real }, Liveness::Gone),
            (Identity { place: Place { boot, namespace: namespace ^ 1 }, ..real }, Liveness::Elsewhere),
        ] {
            assert_eq!(stale.liveness(), liveness);
            assert!(!stale.signal(Signal::KILL).unwrap());
        }
        assert!(child.wait().unwrap().success());
    }

    #[test]
    fn a_process_is_gone_before_it_is_reaped() {
        let (mut child, identity) = bystander();
        let notice = identity.exit_notice().unwrap().unwrap();
        assert_eq!(identity.liveness(), Liveness::Alive);
        assert!(identity.signal(Signal::KILL).unwrap());
        assert!(poll(&[(notice.as_fd(), Interest::Read)], None)[0].read);
        assert_eq!(identity.liveness(), Liveness::Gone);
        assert!(identity.exit_notice().unwrap().is_none());
        assert_eq!(child.wait().unwrap().signal(), Some(9));
    }

    #[test]
    fn pids_that_mean_many_processes_are_refused() {
        for text in ["0-1-1-1", "-1-1-1-1", "1-1-1", "1-1-1-1-1", ""] {
            assert!(text.parse::<Identity>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn text_round_trips(pid in 1..i32::MAX, started: u64, boot: u64, namespace: u64) {
            let identity = Identity { pid: Pid::from_raw(pid).unwrap(), started, place: Place { boot, namespace } };
            prop_assert_eq!(identity.to_string().parse(), Ok(identity));
        }
    }
}
