//! Signals as a readable descriptor.
//!
//! Handlers write to a pipe. Unlike a blocked mask, handlers vanish on `exec`, so programs that we
//! spawn start clean without a `pre_exec` hook, which would rule out `posix_spawn`.

use std::ffi::{c_int, c_void};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::{mem, ptr};

use rustix::process::getpid;

use super::{Pid, Signal, system};

static PIPE: AtomicI32 = AtomicI32::new(-1);
/// Bit sets by signal number: the dispositions that we changed, and those that began as "ignore".
static CHANGED: AtomicU32 = AtomicU32::new(0);
static WERE_IGNORED: LazyLock<u32> =
    LazyLock::new(|| (1..32).map(|number| u32::from(is_ignored(number)) << number).sum());

const RECORD_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    pub signal: Signal,
    /// `None` if the kernel or a terminal raised it, or the sender is outside our PID namespace.
    pub sender: Option<Pid>,
}

/// A process has at most one at a time; a forked child makes its own.
pub struct Signals {
    reader: PipeReader,
    _writer: PipeWriter,
    creator: Pid,
}

impl Signals {
    pub fn new(wanted: &[Signal]) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        PIPE.store(writer.as_raw_fd(), SeqCst);
        // The runtime ignores SIGPIPE, and `Command` resets it by itself.
        for number in (1..32).filter(|&number| number != libc::SIGPIPE) {
            let ignored = *WERE_IGNORED & (1 << number) != 0;
            if wanted.iter().any(|signal| signal.as_raw() == number) {
                set_action(number, report as *const () as usize);
            } else if ignored {
                // "Ignore" would be inherited by every command; an empty handler is not.
                set_action(number, discard as *const () as usize);
            } else {
                continue;
            }
            CHANGED.fetch_or(1 << number, SeqCst);
        }
        set_mask(&signal_set(libc::sigemptyset));
        Ok(Self { reader, _writer: writer, creator: getpid() })
    }

    /// Whether this process was started with the signal ignored.
    pub fn was_ignored(signal: Signal) -> bool {
        *WERE_IGNORED & (1 << signal.as_raw()) != 0
    }

    /// The signals that arrived since the last call, oldest first.
    pub fn drain(&self) -> Vec<Received> {
        let mut bytes = Vec::new();
        // The pipe never ends, so this always stops with "would block".
        let _ = (&self.reader).read_to_end(&mut bytes);
        let decode = |record: &[u8; RECORD_BYTES]| {
            let [a, b, c, d, e, f, g, h] = *record;
            let sender = i32::from_ne_bytes([e, f, g, h]);
            Some(Received {
                signal: Signal::from_named_raw(i32::from_ne_bytes([a, b, c, d]))?,
                sender: Pid::from_raw(sender),
            })
        };
        bytes.as_chunks().0.iter().filter_map(decode).collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        if self.creator == getpid() {
            restore();
        }
    }
}

extern "C" fn report(number: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`; `write` is async-signal-safe, and errno is put back.
    unsafe {
        let errno = *system::errno_location();
        let record: [i32; 2] = [number, Pid::as_raw(system::sender(&*info))];
        libc::write(PIPE.load(SeqCst), record.as_ptr().cast(), RECORD_BYTES);
        *system::errno_location() = errno;
    }
}

extern "C" fn discard(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}

fn is_ignored(number: c_int) -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and a null action only queries.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(number, ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Returns the action that was replaced.
fn set_action(number: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: `handler` is SIG_DFL, SIG_IGN or one of the two functions above.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(number, &action, &mut previous);
        previous.sa_sigaction
    }
}

fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) -> libc::sigset_t {
    // SAFETY: `fill` initialises the set that it is given.
    unsafe {
        let mut set = mem::zeroed();
        fill(&mut set);
        set
    }
}

/// Returns the mask that was replaced.
fn set_mask(mask: &libc::sigset_t) -> libc::sigset_t {
    let mut previous = signal_set(libc::sigemptyset);
    // SAFETY: both sets are initialised.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, &mut previous) };
    previous
}

pub(super) fn while_blocked<T>(work: impl FnOnce() -> T) -> T {
    let previous = set_mask(&signal_set(libc::sigfillset));
    let result = work();
    set_mask(&previous);
    result
}

/// Puts back the dispositions that this process started with.
pub(super) fn restore() {
    let changed = CHANGED.swap(0, SeqCst);
    for number in (1..32).filter(|number| changed & (1 << number) != 0) {
        set_action(number, if *WERE_IGNORED & (1 << number) != 0 { libc::SIG_IGN } else { libc::SIG_DFL });
    }
    PIPE.store(-1, SeqCst);
}

/// Sends a signal to this process, past any handler. Returns after a stop, once continued.
pub fn raise_with_default_action(signal: Signal) {
    let handler = set_action(signal.as_raw(), libc::SIG_DFL);
    let mask = set_mask(&signal_set(libc::sigemptyset));
    // SAFETY: `raise` has no preconditions.
    unsafe { libc::raise(signal.as_raw()) };
    set_mask(&mask);
    set_action(signal.as_raw(), handler);
}

const NAMES: [(&str, Signal); 29] = [
    ("HUP", Signal::HUP),
    ("INT", Signal::INT),
    ("QUIT", Signal::QUIT),
    ("ILL", Signal::ILL),
    ("TRAP", Signal::TRAP),
    ("ABRT", Signal::ABORT),
    ("BUS", Signal::BUS),
    ("FPE", Signal::FPE),
    ("KILL", Signal::KILL),
    ("USR1", Signal::USR1),
    ("SEGV", Signal::SEGV),
    ("USR2", Signal::USR2),
    ("PIPE", Signal::PIPE),
    ("ALRM", Signal::ALARM),
    ("TERM", Signal::TERM),
    ("CHLD", Signal::CHILD),
    ("CONT", Signal::CONT),
    ("STOP", Signal::STOP),
    ("TSTP", Signal::TSTP),
    ("TTIN", Signal::TTIN),
    ("TTOU", Signal::TTOU),
    ("URG", Signal::URG),
    ("XCPU", Signal::XCPU),
    ("XFSZ", Signal::XFSZ),
    ("VTALRM", Signal::VTALARM),
    ("PROF", Signal::PROF),
    ("WINCH", Signal::WINCH),
    ("IO", Signal::IO),
    ("SYS", Signal::SYS),
];

/// Reads `TERM`, `sigterm` or `15`.
pub fn parse_signal(text: &str) -> Option<Signal> {
    if let Ok(number) = text.parse() {
        return Signal::from_named_raw(number);
    }
    let upper = text.to_ascii_uppercase();
    let wanted = upper.strip_prefix("SIG").unwrap_or(&upper);
    NAMES.iter().find(|(name, _)| *name == wanted).map(|&(_, signal)| signal)
}

/// `SIGTERM` for 15; a signal without a common name is given by its number.
pub fn signal_name(number: i32) -> String {
    match NAMES.iter().find(|(_, signal)| signal.as_raw() == number) {
        Some((name, _)) => format!("SIG{name}"),
        None => number.to_string(),
    }
}
