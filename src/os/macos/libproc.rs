//! What libproc and sysctl say about other processes.

use std::cell::LazyCell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{io, mem, ptr};

use listeners::{Protocol, SocketState};

use crate::os::identity::{Place, boot_number};
use crate::os::table::{Cost, strings};
use crate::os::{Identity, Pid, Process};

/// `PROC_FLAG_CONTROLT` in `sys/proc_info.h`.
const HAS_CONTROLLING_TERMINAL: u32 = 0x80;
/// One more than the highest pid.
const MAX_PROCESSES: usize = 100_000;

pub(in crate::os) fn place() -> io::Result<Place> {
    static PLACE: OnceLock<Place> = OnceLock::new();
    if let Some(place) = PLACE.get() {
        return Ok(*place);
    }
    let mut uuid = [0u8; 64];
    let (name, mut size) = (c"kern.bootsessionuuid", uuid.len());
    // SAFETY: the buffer has the length given.
    if unsafe { libc::sysctlbyname(name.as_ptr(), uuid.as_mut_ptr().cast(), &mut size, ptr::null_mut(), 0) }
        != 0
    {
        return Err(io::Error::last_os_error());
    }
    Ok(*PLACE.get_or_init(|| Place { boot: boot_number(&String::from_utf8_lossy(&uuid)), namespace: 0 }))
}

/// Other users' processes cannot be inspected, and read as missing.
pub(in crate::os) fn process(pid: Pid) -> io::Result<Process> {
    const INCLUDE_ZOMBIES: u64 = 1;
    let (raw, size) = (pid.as_raw_pid(), mem::size_of::<libc::proc_bsdinfo>() as c_int);
    // SAFETY: all zeroes is a valid `proc_bsdinfo`, and the call writes at most `size` bytes.
    let info = unsafe {
        let mut info: libc::proc_bsdinfo = mem::zeroed();
        if libc::proc_pidinfo(raw, libc::PROC_PIDTBSDINFO, INCLUDE_ZOMBIES, (&raw mut info).cast(), size)
            != size
        {
            return Err(io::ErrorKind::NotFound.into());
        }
        info
    };
    let name: Vec<u8> = info.pbi_comm.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect();
    let started = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    Ok(Process {
        identity: Identity { pid, started, place: place()? },
        name: String::from_utf8_lossy(&name).into_owned(),
        parent: Pid::from_raw(info.pbi_ppid as i32),
        group: Pid::from_raw(info.pbi_pgid as i32),
        // SAFETY: `getsid` has no preconditions. rustix cannot express the kernel's session 0.
        session: Pid::from_raw(unsafe { libc::getsid(raw) }.max(0)),
        has_terminal: info.pbi_flags & HAS_CONTROLLING_TERMINAL != 0,
        exited: info.pbi_status == libc::SZOMB,
        is_threaded: true,
    })
}

#[allow(deprecated, reason = "libc points to another crate for this one call")]
pub(in crate::os) fn cost(pid: Pid) -> Option<Cost> {
    // SAFETY: all zeroes is valid for both structs, and the flavour matches the first.
    let (usage, timebase) = unsafe {
        let (mut usage, mut timebase): (libc::rusage_info_v2, libc::mach_timebase_info) = mem::zeroed();
        let read = libc::proc_pid_rusage(pid.as_raw_pid(), libc::RUSAGE_INFO_V2, (&raw mut usage).cast());
        (read == 0 && libc::mach_timebase_info(&mut timebase) == 0).then_some((usage, timebase))?
    };
    let milliseconds =
        |ticks: u64| ticks / 1000 * u64::from(timebase.numer) / u64::from(timebase.denom) / 1000;
    Some(Cost {
        memory_bytes: usage.ri_resident_size,
        own_cpu_ms: milliseconds(usage.ri_user_time + usage.ri_system_time),
        reaped_cpu_ms: milliseconds(usage.ri_child_user_time + usage.ri_child_system_time),
    })
}

/// `list` fills a buffer of the given size in bytes, and returns how many pids it wrote.
fn pids(list: impl FnOnce(*mut c_void, c_int) -> c_int) -> io::Result<Vec<Pid>> {
    let mut raw = vec![0 as libc::pid_t; MAX_PROCESSES];
    let count = list(raw.as_mut_ptr().cast(), mem::size_of_val(raw.as_slice()) as c_int);
    raw.truncate(usize::try_from(count).map_err(|_| io::Error::last_os_error())?);
    Ok(raw.into_iter().filter_map(Pid::from_raw).collect())
}

pub fn all_pids() -> io::Result<Vec<Pid>> {
    // SAFETY: the buffer has the size given.
    pids(|buffer, size| unsafe { libc::proc_listallpids(buffer, size) })
}

/// Looks up children during one walk of a tree.
pub struct Children;

impl Children {
    #[allow(clippy::new_without_default, reason = "on Linux it reads the system")]
    pub fn new() -> Self {
        Self
    }

    pub fn of(&self, parent: &Process) -> io::Result<Vec<Pid>> {
        // SAFETY: the buffer has the size given.
        pids(|buffer, size| unsafe { libc::proc_listchildpids(parent.pid().as_raw_pid(), buffer, size) })
    }
}

/// The arguments and the environment. The block holds a count, the program's path, then both.
fn start_strings(pid: Pid) -> Option<(Vec<String>, Vec<String>)> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw_pid()];
    // SAFETY: `sysconf` has no preconditions.
    let mut size = usize::try_from(unsafe { libc::sysconf(libc::_SC_ARG_MAX) }).ok()?;
    let mut block = vec![0u8; size];
    // SAFETY: the name has three parts, and the buffer has the size given.
    if unsafe { libc::sysctl(name.as_mut_ptr(), 3, block.as_mut_ptr().cast(), &mut size, ptr::null_mut(), 0) }
        != 0
    {
        return None;
    }
    let (count, rest) = block[..size].split_first_chunk()?;
    // Padding follows the path, but an empty argument counts.
    let after_path = rest.split(|&byte| byte == 0).skip(1).skip_while(|part| part.is_empty());
    let mut parts: Vec<&[u8]> = after_path.collect();
    let environment = parts.split_off(parts.len().min(u32::from_ne_bytes(*count) as usize));
    let decode = |parts: Vec<&[u8]>| parts.into_iter().flat_map(strings).collect();
    Some((decode(parts), decode(environment)))
}

/// Empty if the process is gone.
pub fn arguments(pid: Pid) -> Vec<String> {
    start_strings(pid).unwrap_or_default().0
}

/// `NAME=value` entries; empty if the process is gone or not ours to read.
pub fn environment(pid: Pid) -> Vec<String> {
    start_strings(pid).unwrap_or_default().1
}

/// For each tree, the TCP ports on which its processes listen, in order.
pub fn listening_ports(trees: &[Vec<Process>]) -> Vec<Vec<u16>> {
    let listening = LazyCell::new(|| {
        let sockets = listeners::get_all().unwrap_or_default().into_iter();
        let open = sockets.filter(|s| s.protocol == Protocol::TCP && s.state == SocketState::Listen);
        open.map(|listener| (listener.process.pid as i32, listener.socket.port())).collect::<Vec<_>>()
    });
    let ports_of = |tree: &Vec<Process>| {
        let held_by =
            |holder: i32| listening.iter().filter(move |(pid, _)| *pid == holder).map(|&(_, port)| port);
        let mut ports: Vec<u16> = tree.iter().map(|it| it.pid().as_raw_pid()).flat_map(held_by).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    };
    trees.iter().map(ports_of).collect()
}
