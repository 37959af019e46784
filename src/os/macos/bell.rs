//! One process tells any number of others that something has changed, by writing to a file.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::FileWatch;

/// Turns readable when it is rung.
pub struct Bell(FileWatch);

impl Bell {
    pub fn ring(path: &Path) -> io::Result<()> {
        let mut options = File::options();
        options.write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        options.open(path)?.write_all_at(b"\n", 0)
    }

    pub fn listen(path: &Path) -> io::Result<Self> {
        if !path.exists() {
            Self::ring(path)?;
        }
        FileWatch::new(path).map(Self)
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.0.clear();
        Ok(())
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
