//! Linux 5.3 or later: pidfds, subreapers, abstract sockets and `/proc`.

mod bell;
mod proc;

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, mem, ptr};

use rustix::fs::inotify;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{PidfdFlags, getpid, pidfd_open, pidfd_send_signal};

pub use bell::Bell;
pub(super) use libc::__errno_location as errno_location;
pub use proc::{
    Children, all_pids, arguments, cgroup_of, environment, listening_ports, own_cgroup_folder,
    waits_for_terminal_input,
};
pub(super) use proc::{cost, place, process, shares_namespaces};

use super::{Identity, Pid, Process, Role, Signal};

/// What a terminal in line mode holds, besides the end of the line: see termios(3).
pub const TERMINAL_LINE_BYTES: usize = 4095;
/// How long `connect` waits for room in a listener's backlog.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// Makes orphans below this process its children. A forked child must ask again.
pub fn become_reaper() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(getpid()))?)
}

pub(super) fn exit_notice(identity: Identity) -> io::Result<OwnedFd> {
    let pidfd = pidfd_open(identity.pid(), PidfdFlags::empty());
    // Checked after opening: from then on the descriptor cannot come to mean another process.
    identity.confirm()?;
    Ok(pidfd?)
}

pub(super) fn signal(identity: Identity, signal: Signal) -> io::Result<()> {
    Ok(pidfd_send_signal(exit_notice(identity)?, signal)?)
}

pub(super) fn sender(info: &libc::siginfo_t) -> Option<Pid> {
    // SAFETY: codes up to SI_USER come from processes, and carry a pid.
    (info.si_code <= libc::SI_USER)
        .then(|| unsafe { info.si_pid() })
        .and_then(|pid| Pid::from_raw(pid.max(0)))
}

/// Returns what `fork` would. Moving a process afterwards can stall for many milliseconds.
pub(super) fn fork_into_cgroup(cgroup: BorrowedFd<'_>) -> libc::pid_t {
    // `struct clone_args` of `linux/sched.h`, which libc offers on some targets only.
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    let (flags, exit_signal, cgroup) = (CLONE_INTO_CGROUP, libc::SIGCHLD as u64, cgroup.as_raw_fd() as u64);
    let arguments: [u64; 11] = [flags, 0, 0, 0, exit_signal, 0, 0, 0, 0, 0, cgroup];
    // SAFETY: without CLONE_VM this is a fork, and the caller has one thread.
    unsafe {
        libc::syscall(libc::SYS_clone3, arguments.as_ptr(), mem::size_of_val(&arguments)) as libc::pid_t
    }
}

/// Call from the main thread: the role is that thread's name.
pub fn set_role(role: Role) {
    let name = CString::new(<&str>::from(role)).expect("role names hold no NUL");
    // Naming one's own thread fails only for a bad pointer.
    let _ = rustix::thread::set_name(&name);
}

pub(super) fn role(process: &Process) -> Option<Role> {
    process.name.parse().ok()
}

/// A name goes with its process.
pub(super) fn forget_role() {}

/// A path that runs this very binary, even after its file was replaced. Valid only in this process.
pub fn own_program() -> PathBuf {
    PathBuf::from("/proc/self/exe")
}

/// Blanks our arguments after the program name, so that `pgrep -f` cannot match a command's text.
pub fn hide_arguments() {
    let Ok(stat) = proc::stat(getpid()) else { return };
    let (Some(start @ 1..), Some(end)) = (stat.arg_start, stat.arg_end) else { return };
    let program = std::env::args_os().next().map_or(0, |program| program.len());
    let (first, end) = (start as usize + program, end as usize);
    // SAFETY: the kernel says that this range of our own stack holds the arguments, and the
    // standard library only ever copies from it.
    unsafe { ptr::write_bytes(ptr::with_exposed_provenance_mut::<u8>(first), 0, end.saturating_sub(first)) };
}

pub fn widen_pipe(pipe: impl AsFd) {
    // Past the user's quota the pipe keeps its size, and is only slower.
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
}

/// Hands freed heap pages back to the system.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Without `HOME`, the user is looked up. A static glibc crashes in the modules that it would load for that.
pub fn confine_user_lookup() {
    #[cfg(all(target_env = "gnu", any(static_glibc, target_feature = "crt-static")))]
    if std::env::var_os("HOME").is_none_or(|home| home.is_empty()) {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, sources: *const libc::c_char) -> i32;
        }
        // SAFETY: declared in `nss.h`, and both strings are terminated and static.
        unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) };
    }
}

/// Fails before Linux 5.9.
pub(super) fn close_all_except(keep: &[RawFd]) -> io::Result<()> {
    let mut kept: Vec<u32> = keep.iter().filter(|&&fd| fd > 2).map(|&fd| fd as u32).collect();
    kept.sort_unstable();
    let mut first = 3;
    for end in kept.into_iter().chain([u32::MAX]) {
        // SAFETY: the caller never uses or drops these descriptors' owners again.
        if first < end && unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) } != 0 {
            return Err(io::Error::last_os_error());
        }
        first = end.saturating_add(1);
    }
    Ok(())
}

fn abstract_name(name: &str) -> String {
    format!("tend/{name}")
}

pub(super) fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(abstract_name(name))?)
}

pub(super) fn connect(name: &str) -> io::Result<UnixStream> {
    let address = SocketAddrUnix::new_abstract_name(abstract_name(name).as_bytes())?;
    let socket =
        rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let stream = UnixStream::from(socket);
    stream.set_write_timeout(Some(CONNECT_TIMEOUT))?;
    rustix::io::retry_on_intr(|| rustix::net::connect(&stream, &address))?;
    stream.set_write_timeout(None)?;
    Ok(stream)
}

/// The peer's user and pid. rustix cannot express the pid 0 of a peer in another namespace.
pub(super) fn peer(stream: &UnixStream) -> io::Result<(u32, Option<Pid>)> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = mem::size_of_val(&peer) as libc::socklen_t;
    let (fd, out) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `out` points to `size` writable bytes.
    match unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut size) } {
        0 => Ok((peer.uid, Pid::from_raw(peer.pid))),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Turns readable when a file is written to.
pub struct FileWatch(OwnedFd);

impl FileWatch {
    pub fn new(path: &Path) -> io::Result<Self> {
        let watcher = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
        inotify::add_watch(&watcher, path, inotify::WatchFlags::MODIFY)?;
        Ok(Self(watcher))
    }

    pub fn clear(&self) {
        let mut events = [MaybeUninit::<u8>::uninit(); 4096];
        while rustix::io::read(&self.0, &mut events).is_ok() {}
    }
}

impl AsFd for FileWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
