//! Cleaning up after a guard whose processes were all killed at once.
//!
//! Each running guard has a file named `OUTER_INNER` after its two identities, which holds the
//! path of its cgroup, if any. A file that outlasts both marks a cleanup that never happened.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{cgroup, log, summary};
use crate::config::{Guard, LogLevel};
use crate::os::{Identity, Liveness};
use crate::store::Folder;
use crate::tree::{self, Marker};

const FOLDER: &str = "guards";

fn folder() -> io::Result<PathBuf> {
    Ok(Folder::locate().map_err(io::Error::other)?.path().join(FOLDER))
}

pub(super) fn record(outer: Identity, inner: Identity, cgroup: Option<&Path>, settings: &Guard) {
    let write = || {
        let folder = Folder::prepare().map_err(io::Error::other)?.path().join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(folder.join(format!("{outer}_{inner}")))?;
        file.write_all(cgroup.map_or(&[], |cgroup| cgroup.as_os_str().as_bytes()))
    };
    if let Err(error) = write() {
        log(settings, LogLevel::Warn, &format!("no recovery record could be written: {error}"));
    }
}

pub(super) fn forget(outer: Identity, inner: Identity) {
    // A record that stays only makes the next start look for survivors.
    let _ = folder().and_then(|folder| fs::remove_file(folder.join(format!("{outer}_{inner}"))));
}

/// The outer and inner process of each guard that has not cleaned up yet.
pub(super) fn recorded() -> Vec<(Identity, Identity)> {
    let entries = folder().and_then(fs::read_dir).into_iter().flatten().flatten();
    let parse = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let (outer, inner) = name.to_str()?.split_once('_')?;
        Some((outer.parse().ok()?, inner.parse().ok()?))
    };
    entries.filter_map(parse).collect()
}

/// Ends what killed guards left behind, and gives lines for the user about it.
///
/// With nothing to do, it costs one folder listing and a look at each running guard.
pub fn recover(settings: &Guard) -> Vec<String> {
    if !settings.stale_recovery {
        return Vec::new();
    }
    let is_dead = |&(outer, inner): &(Identity, Identity)| {
        [inner, outer].iter().all(|guard| guard.liveness() == Liveness::Gone)
    };
    let dead = recorded().into_iter().filter(is_dead);
    let lines: Vec<_> =
        dead.flat_map(|(outer, inner)| recover_one(outer, inner, settings)).flatten().collect();
    lines.iter().for_each(|line| log(settings, LogLevel::Warn, line));
    lines
}

/// Fails if another process is at it.
fn recover_one(outer: Identity, inner: Identity, settings: &Guard) -> io::Result<Vec<String>> {
    let path = folder()?.join(format!("{outer}_{inner}"));
    let claim = File::open(&path)?;
    claim.try_lock()?;
    let cgroup = PathBuf::from(OsString::from_vec(fs::read(&path)?));
    let report = tree::end_survivors(Marker::Guard(inner), settings.plan(tree::Scope::Host));
    if cgroup.to_string_lossy().contains(&inner.to_string()) {
        cgroup::remove(&cgroup);
    }
    forget(outer, inner);
    Ok(summary(&report).into_iter().map(|line| format!("after a guard was killed: {line}")).collect())
}
