//! The second net: a cgroup named after the guard, by which recovery knows every descendant,
//! whatever it has done to its session and environment.
//!
//! The cgroup is never killed as a whole, because kept and spared processes are in it too.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::config::{Backend, Guard};
use crate::os::{self, Identity, Liveness, Pid};

const SUFFIX: &str = ".guard";
/// An empty cgroup of this age is not one that a guard is about to use.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// Holds only what both a folder's and a systemd unit's name may hold.
fn prefix(settings: &Guard) -> String {
    let allowed = |letter: &char| letter.is_ascii_alphanumeric() || "-_".contains(*letter);
    settings.systemd_unit_prefix.chars().filter(allowed).take(100).collect::<String>() + "-"
}

fn wanted(settings: &Guard) -> bool {
    settings.backend != Backend::ProcessGroup || settings.require_cgroup
}

/// Where the cgroup of this guard is, if it is one below our own.
pub(super) fn folder_for(guard: Identity, settings: &Guard) -> Option<PathBuf> {
    let parent = wanted(settings).then(os::own_cgroup_folder)??;
    Some(parent.join(format!("{}{guard}{SUFFIX}", prefix(settings))))
}

/// A cgroup below our own, which takes a delegated one. Dropping it removes it.
pub(super) struct Cgroup(PathBuf);

impl Cgroup {
    pub fn create(guard: Identity, settings: &Guard) -> Option<Self> {
        let folder = folder_for(guard, settings)?;
        fs::create_dir(&folder).ok().map(|()| Self(folder))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn fork_into(&self) -> io::Result<Option<Pid>> {
        os::fork_into_cgroup(File::open(&self.0)?.as_fd())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        remove(&self.0);
    }
}

/// Hands whatever lives on in a guard's cgroup back to the parent, and removes it.
pub(super) fn remove(folder: &Path) {
    if fs::remove_dir(folder).is_ok() || !folder.to_string_lossy().ends_with(SUFFIX) {
        return;
    }
    // Whatever fails here leaves the cgroup for `remove_abandoned_beside`.
    for pid in fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default().lines() {
        let _ = fs::write(folder.with_file_name("cgroup.procs"), pid);
    }
    remove_if_empty(folder);
}

/// The kernel refuses to remove a cgroup that holds a process.
fn remove_if_empty(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().ends_with(SUFFIX) {
            remove_if_empty(&entry.path());
        }
    }
    let _ = fs::remove_dir(folder);
}

/// Removes the empty cgroups of guards that were killed along with their records.
pub(super) fn remove_abandoned_beside(ours: &Path, settings: &Guard) {
    let prefix = prefix(settings);
    let abandoned = |entry: &fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let guard: Identity = name.strip_prefix(&prefix)?.strip_suffix(SUFFIX)?.parse().ok()?;
        let age = entry.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        Some(guard.liveness() != Liveness::Alive && age > ABANDONED_AFTER)
    };
    for entry in ours.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
        if abandoned(&entry) == Some(true) {
            remove_if_empty(&entry.path());
        }
    }
}

/// A request that the systemd user manager put the host in a scope, which it removes once empty.
/// Dropping it ends a request that is still unanswered.
pub(super) struct Scope(Identity);

impl Scope {
    /// Does not wait, so a manager that is absent or stuck costs the host nothing.
    pub fn request(guard: Identity, host: Identity, settings: &Guard) -> Option<Self> {
        let bus = Path::new(&std::env::var_os("XDG_RUNTIME_DIR")?).join("bus");
        if !wanted(settings) || !bus.exists() {
            return None;
        }
        let mut call = Command::new("busctl");
        call.args(["--user", "--timeout=2", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
            .args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"])
            .args([&format!("{}{guard}.scope", prefix(settings)), "fail"])
            .args([
                "2",
                "PIDs",
                "au",
                "1",
                &host.pid().to_string(),
                "CollectMode",
                "s",
                "inactive-or-failed",
                "0",
            ]);
        let child = call.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
        Identity::of(Pid::from_child(&child)).ok().map(Self)
    }

    /// Waits for the manager's answer.
    pub fn granted(self) -> bool {
        os::await_child(self.0.pid()).is_some_and(|status| status.success())
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        os::end_child(self.0);
    }
}
