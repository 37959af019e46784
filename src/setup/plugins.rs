//! The embedded plugins, unpacked into the data folder.
//!
//! ```text
//! plugins/<id>/          the files of `hosts/`, never changed once there
//! plugins/<id>/bin/      `tend`, `pbb` and `pi-guard`: links to the binary
//! current                a link to one of those folders, for hosts' settings to name
//! ```
//!
//! The id covers the files and the binary's path, so an upgrade changes nothing under a running host.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::config::paths;

include!(concat!(env!("OUT_DIR"), "/plugins.rs"));

/// Links to the binary, by folder. OpenCode chooses a shell's arguments by its file name, so the
/// wrapper must be able to bear the real shell's.
const LINKS: [(&str, &[&str]); 2] = [
    ("bin", &["tend", "pbb", "pi-guard", "tend-claude"]),
    ("opencode-shell", &["bash", "zsh", "sh", "dash", "ksh", "pwsh", "bash-compatible"]),
];

#[derive(Clone, Debug)]
pub struct Plugins {
    root: PathBuf,
    data_dir: PathBuf,
    executable: PathBuf,
}

impl Plugins {
    /// Where this binary's plugins belong, whether or not they are there.
    pub fn locate() -> anyhow::Result<Self> {
        let executable =
            std::env::current_exe().and_then(fs::canonicalize).context("cannot find tend's own file")?;
        let mut id = DefaultHasher::new();
        (DIGEST, LINKS, &executable).hash(&mut id);
        let data_dir = paths::data_dir()?;
        Ok(Self { root: data_dir.join(format!("plugins/{:016x}", id.finish())), data_dir, executable })
    }

    /// Unpacks the plugins unless they are there, and moves `current` on after an upgrade.
    pub fn unpack() -> anyhow::Result<Self> {
        let plugins = Self::locate()?;
        if !plugins.binary().exists() {
            plugins.write_files().with_context(|| format!("cannot write {}", plugins.root.display()))?;
        }
        if plugins.replaces_current() {
            plugins.make_current()?;
        }
        Ok(plugins)
    }

    /// The same plugins by the path that outlasts an upgrade.
    pub fn stable(&self) -> Self {
        Self { root: self.data_dir.join("current"), ..self.clone() }
    }

    /// A file or folder by its path under `hosts/`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// The same as text, for a settings file.
    pub fn path_text(&self, name: &str) -> anyhow::Result<String> {
        let path = self.path(name);
        path.to_str()
            .map(str::to_owned)
            .with_context(|| format!("{} is not UTF-8; set XDG_DATA_HOME", path.display()))
    }

    pub fn binary(&self) -> PathBuf {
        self.path("bin/tend")
    }

    /// Where `tend setup` records what it changed.
    pub(super) fn receipts(&self) -> PathBuf {
        self.data_dir.join("setup")
    }

    pub(super) fn make_current(&self) -> anyhow::Result<()> {
        let current = self.stable().root;
        let link = tempfile::Builder::new().make_in(&self.data_dir, |link| symlink(&self.root, link));
        link.and_then(|link| Ok(link.persist(&current)?))
            .with_context(|| format!("cannot write {}", current.display()))
    }

    /// Another installation that still exists keeps `current`, so that trying a build disturbs nothing.
    fn replaces_current(&self) -> bool {
        let stable = self.stable();
        fs::read_link(&stable.root).is_ok_and(|target| target != self.root)
            && fs::canonicalize(stable.binary()).ok().is_none_or(|binary| binary == self.executable)
    }

    fn write_files(&self) -> io::Result<()> {
        let parent = self.data_dir.join("plugins");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&parent)?;
        remove_unusable(&parent)?;
        let staging = tempfile::tempdir_in(&parent)?;
        for (name, text) in FILES {
            let path = staging.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(staging.path()))?;
            let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
            File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())?;
        }
        for (folder, names) in LINKS {
            let folder = staging.path().join(folder);
            fs::create_dir_all(&folder)?;
            names.iter().try_for_each(|name| symlink(&self.executable, folder.join(name)))?;
        }
        match fs::rename(staging.path(), &self.root) {
            // Another start got there first, with the same files.
            Err(_) if self.binary().exists() => Ok(()),
            renamed => renamed,
        }
    }
}

/// Removes the plugins of binaries that are gone. Folders being staged start with a dot.
fn remove_unusable(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)?.flatten() {
        let is_staged = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_staged && matches!(entry.path().join("bin/tend").try_exists(), Ok(false)) {
            // Another start may be removing the same folder.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}
