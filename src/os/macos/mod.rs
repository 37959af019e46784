//! macOS: kqueue notices, socket files and libproc. It has no subreapers, pidfds or cgroups.

mod bell;
mod libproc;

use std::ffi::{CStr, OsStr};
use std::fs::{self, DirBuilder, File};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, mem, ptr};

use rustix::event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, VnodeEvents, kevent, kqueue};
use rustix::io::FdFlags;
use sha2::{Digest, Sha256};

pub use bell::Bell;
pub(super) use libc::__error as errno_location;
pub use libproc::{Children, all_pids, arguments, environment, listening_ports};
pub(super) use libproc::{cost, place, process};

use super::{Identity, Pid, Process, Role, Signal};

pub fn become_reaper() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn queue_for(filter: EventFilter, flags: EventFlags) -> io::Result<OwnedFd> {
    let queue = kqueue()?;
    rustix::io::fcntl_setfd(&queue, FdFlags::CLOEXEC)?;
    let change = Event::new(filter, EventFlags::ADD | flags, ptr::null_mut());
    // SAFETY: a descriptor named in the filter is kept open for as long as the queue.
    unsafe { kevent(&queue, &[change], &mut [] as &mut [Event; 0], Some(Duration::ZERO)) }?;
    Ok(queue)
}

/// Unlike a pidfd, the descriptor is not inherited by a forked child.
pub(super) fn exit_notice(identity: Identity) -> io::Result<OwnedFd> {
    let queue =
        queue_for(EventFilter::Proc { pid: identity.pid(), flags: ProcessEvents::EXIT }, EventFlags::empty());
    // Checked after registering: from then on the event cannot come to mean another process.
    identity.confirm()?;
    queue
}

/// The pid could in principle be reused between the check and the signal; macOS offers nothing closer.
pub(super) fn signal(identity: Identity, signal: Signal) -> io::Result<()> {
    identity.confirm()?;
    Ok(rustix::process::kill_process(identity.pid(), signal)?)
}

pub(super) fn sender(info: &libc::siginfo_t) -> Option<Pid> {
    Pid::from_raw(info.si_pid.max(0))
}

/// A file in a folder that only this user can enter, whatever `TMPDIR` says.
fn private_path(name: &str) -> io::Result<PathBuf> {
    let mut text = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the buffer has the length given.
    if unsafe { libc::confstr(libc::_CS_DARWIN_USER_TEMP_DIR, text.as_mut_ptr().cast(), text.len()) } == 0 {
        return Err(io::Error::last_os_error());
    }
    let temp = CStr::from_bytes_until_nul(&text).map_err(io::Error::other)?;
    let folder = Path::new(OsStr::from_bytes(temp.to_bytes())).join("tend");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    Ok(folder.join(name))
}

/// A role is the target of a link named after the process, replaced in one step.
pub fn set_role(role: Role) {
    let publish = || {
        let link = private_path(&Identity::current()?.to_string())?;
        let draft = link.with_extension("new");
        symlink(<&str>::from(role), &draft)?;
        fs::rename(draft, link)
    };
    // Without its link this process is ended like any other, which is the safe side.
    let _ = publish();
}

pub(super) fn forget_role() {
    // A link that stays names a dead process, and so matches nothing.
    let _ = Identity::current().and_then(|us| fs::remove_file(private_path(&us.to_string())?));
}

pub(super) fn role(process: &Process) -> Option<Role> {
    fs::read_link(private_path(&process.identity.to_string()).ok()?).ok()?.to_str()?.parse().ok()
}

/// The path of this binary. After an upgrade it names the new one.
pub fn own_program() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "tend".into())
}

/// Blanks our arguments after the program name, so that `pgrep -f` cannot match a command's text.
pub fn hide_arguments() {
    // SAFETY: these are the process's own NUL-terminated arguments, which the standard library
    // only ever copies.
    unsafe {
        for index in 1..*libc::_NSGetArgc() as usize {
            let argument = *(*libc::_NSGetArgv()).add(index);
            // Spaces, because readers find the environment by counting the arguments' ends.
            ptr::write_bytes(argument, b' ', libc::strlen(argument));
        }
    }
}

/// `MAX_CANON`, less the end of the line.
pub const TERMINAL_LINE_BYTES: usize = 1023;

/// Pipes grow by themselves here, and cannot be sized.
pub fn widen_pipe(_pipe: impl AsFd) {}

/// The system allocator hands pages back by itself.
pub fn release_memory() {}

pub fn confine_user_lookup() {}

pub fn waits_for_terminal_input(_root: Pid) -> Option<bool> {
    None
}

pub fn cgroup_of(_pid: Pid) -> Option<String> {
    None
}

pub fn own_cgroup_folder() -> Option<PathBuf> {
    None
}

pub(super) fn fork_into_cgroup(_cgroup: BorrowedFd<'_>) -> libc::pid_t {
    // SAFETY: errno is ours to set.
    unsafe { *errno_location() = libc::ENOTSUP };
    -1
}

pub(super) fn close_all_except(_keep: &[RawFd]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A socket's path is limited to 103 bytes, so the name is hashed.
fn socket_path(name: &str) -> io::Result<PathBuf> {
    let digest: String = Sha256::digest(name)[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    private_path(&digest)
}

pub(super) fn listen(name: &str) -> io::Result<UnixListener> {
    let path = socket_path(name)?;
    // The lock keeps two starters from both replacing the file of a dead listener.
    let turn = File::create(private_path("listen.lock")?)?;
    turn.lock()?;
    if UnixStream::connect(&path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
        fs::remove_file(&path)?;
    }
    UnixListener::bind(path)
}

/// A full backlog refuses at once here.
pub(super) fn connect(name: &str) -> io::Result<UnixStream> {
    UnixStream::connect(socket_path(name)?).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::ErrorKind::ConnectionRefused.into(),
        _ => error,
    })
}

/// The peer's user and pid.
pub(super) fn peer(stream: &UnixStream) -> io::Result<(u32, Option<Pid>)> {
    let (fd, mut user, mut group, mut pid) = (stream.as_raw_fd(), 0, 0, 0 as libc::pid_t);
    let mut size = mem::size_of_val(&pid) as libc::socklen_t;
    // SAFETY: each pointer is to a local of the size that the call expects.
    unsafe {
        if libc::getpeereid(fd, &mut user, &mut group) != 0 {
            return Err(io::Error::last_os_error());
        }
        libc::getsockopt(fd, libc::SOL_LOCAL, libc::LOCAL_PEERPID, (&raw mut pid).cast(), &mut size);
    }
    Ok((user, Pid::from_raw(pid)))
}

pub(super) fn shares_namespaces(_pid: Pid) -> bool {
    true
}

/// Turns readable when a file is written to.
pub struct FileWatch {
    queue: OwnedFd,
    _file: File,
}

impl FileWatch {
    pub fn new(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let filter =
            EventFilter::Vnode { vnode: file.as_raw_fd(), flags: VnodeEvents::WRITE | VnodeEvents::EXTEND };
        Ok(Self { queue: queue_for(filter, EventFlags::CLEAR)?, _file: file })
    }

    pub fn clear(&self) {
        let mut events = [mem::MaybeUninit::<Event>::uninit()];
        // SAFETY: the watched file is still open. A failure leaves it readable, to be cleared again.
        let _ = unsafe { kevent(&self.queue, &[], &mut events, Some(Duration::ZERO)) };
    }
}

impl AsFd for FileWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}
