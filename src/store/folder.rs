//! The state folder, which only its user can read.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::config::paths;
use crate::os::{self, Identity};

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// Where it is or would be. Touches nothing.
    pub fn locate() -> Result<Self> {
        Ok(Self(paths::state_dir()?))
    }

    /// Makes it if need be, and refuses one that another user could have planted.
    pub fn prepare() -> Result<Self> {
        let folder = Self::locate()?;
        make_private(&folder.0)?;
        make_private(&folder.logs())?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("tend.db")
    }

    pub(super) fn database_inode(&self) -> Option<u64> {
        fs::metadata(self.database()).map(|file| file.ino()).ok()
    }

    pub(super) fn journal(&self) -> PathBuf {
        self.0.join("tend.db-wal")
    }

    /// Rung after each change to a job, for those who wait for one.
    pub(super) fn bell(&self) -> PathBuf {
        self.0.join("changes")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// Named after its keeper, since a command may need a log before it has an id.
    pub fn log_of(&self, keeper: Identity) -> PathBuf {
        self.logs().join(format!("{keeper}.log"))
    }
}

pub(super) fn check_ours(path: &Path) -> Result<fs::Metadata> {
    // The user may link the folder elsewhere, so both the link and its target are checked.
    let link = fs::symlink_metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    let target = fs::metadata(path).with_context(|| format!("cannot follow {}", path.display()))?;
    let ours = link.uid() == os::uid() && target.uid() == os::uid();
    ensure!(ours, "{} belongs to another user", path.display());
    ensure!(target.is_dir(), "{} is not a folder", path.display());
    Ok(target)
}

fn make_private(path: &Path) -> Result<()> {
    if !path.exists() {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
        made.with_context(|| format!("cannot make {}", path.display()))?;
    }
    if check_ours(path)?.mode() & 0o077 != 0 {
        let private = fs::set_permissions(path, Permissions::from_mode(0o700));
        private.with_context(|| format!("cannot make {} private", path.display()))?;
    }
    Ok(())
}
