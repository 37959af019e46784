//! One process tells any number of others that something has changed, through a named pipe.
//!
//! When a writer closes the pipe, Linux reports a hang-up to each reader that opened it earlier, and
//! to no later one (`fifo_open` in `fs/pipe.c`). inotify would take 10 to 20 ms to close, and each
//! user has only 128 instances of it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, mkfifoat, open};
use rustix::io::Errno;

/// Turns readable when it is rung.
pub struct Bell {
    path: PathBuf,
    reader: OwnedFd,
}

fn open_end(path: &Path, access: OFlags) -> io::Result<OwnedFd> {
    let attempt =
        || open(path, access | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    let end = match attempt() {
        Err(Errno::NOENT) => match mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR) {
            Ok(()) | Err(Errno::EXIST) => attempt(),
            Err(error) => Err(error),
        },
        end => end,
    }?;
    match FileType::from_raw_mode(fstat(&end)?.st_mode) {
        FileType::Fifo => Ok(end),
        _ => Err(io::Error::other(format!("{} is not a named pipe; remove it", path.display()))),
    }
}

impl Bell {
    /// Fails if nobody listens.
    pub fn ring(path: &Path) -> io::Result<()> {
        open_end(path, OFlags::WRONLY).map(drop)
    }

    pub fn listen(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), reader: open_end(path, OFlags::RDONLY)? })
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.reader = open_end(&self.path, OFlags::RDONLY)?;
        Ok(())
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}
