//! What `/proc` says about other processes.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use procfs::FromRead;
use procfs::net::TcpState;
use procfs::process::Stat;
use rustix::process::getpid;

use crate::os::identity::{Place, boot_number, is_missing};
use crate::os::table::{Cost, strings};
use crate::os::{Identity, Pid, Process, descendants};

fn path(pid: Pid, file: &str) -> String {
    format!("/proc/{}/{file}", pid.as_raw_nonzero())
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&number| number > 0)?)
}

/// The entries of a folder whose names are pids.
fn numbered(folder: &str) -> io::Result<Vec<Pid>> {
    Ok(fs::read_dir(folder)?.flatten().filter_map(|entry| parse_pid(entry.file_name().to_str()?)).collect())
}

/// The inode in a link such as `pid:[4026531836]`.
fn inode(link: &Path, kind: &str) -> Option<u64> {
    link.to_str()?.strip_prefix(kind)?.strip_prefix(":[")?.strip_suffix(']')?.parse().ok()
}

pub(in crate::os) fn place() -> io::Result<Place> {
    static PLACE: OnceLock<Place> = OnceLock::new();
    if let Some(place) = PLACE.get() {
        return Ok(*place);
    }
    let unusable = |error: io::Error| io::Error::other(format!("/proc cannot be read: {error}"));
    // A `/proc` mounted for another namespace would have us signal the wrong pids.
    if fs::read_link("/proc/self").map_err(unusable)?.to_str().and_then(parse_pid) != Some(getpid()) {
        return Err(io::Error::other("/proc belongs to another PID namespace"));
    }
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").map_err(unusable)?;
    let boot = boot_number(&boot_id);
    // A kernel built without PID namespaces has no such link.
    let namespace = fs::read_link("/proc/self/ns/pid").ok().and_then(|link| inode(&link, "pid")).unwrap_or(0);
    Ok(*PLACE.get_or_init(|| Place { boot, namespace }))
}

pub(super) fn stat(pid: Pid) -> io::Result<Stat> {
    let mut line = [0; 1536];
    let length = File::open(path(pid, "stat"))?.read(&mut line)?;
    Stat::from_read(&line[..length]).map_err(io::Error::other)
}

pub(in crate::os) fn process(pid: Pid) -> io::Result<Process> {
    let place = place()?;
    let stat = stat(pid)?;
    let related = |raw: i32| Pid::from_raw(raw.max(0));
    Ok(Process {
        identity: Identity { pid, started: stat.starttime, place },
        parent: related(stat.ppid),
        group: related(stat.pgrp),
        session: related(stat.session),
        has_terminal: stat.tty_nr != 0,
        // A main thread that exits before the others shows as a zombie too.
        exited: matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1,
        is_threaded: stat.num_threads > 1,
        name: stat.comm,
    })
}

pub(in crate::os) fn cost(pid: Pid) -> Option<Cost> {
    let stat = stat(pid).ok()?;
    let milliseconds = |ticks: u64| ticks * 1000 / procfs::ticks_per_second();
    Some(Cost {
        memory_bytes: stat.rss * procfs::page_size(),
        own_cpu_ms: milliseconds(stat.utime + stat.stime),
        reaped_cpu_ms: milliseconds((stat.cutime + stat.cstime).unsigned_abs()),
    })
}

pub fn all_pids() -> io::Result<Vec<Pid>> {
    numbered("/proc")
}

/// Empty if the process is gone.
pub fn arguments(pid: Pid) -> Vec<String> {
    strings(&fs::read(path(pid, "cmdline")).unwrap_or_default()).collect()
}

/// `NAME=value` entries; empty if the process is gone or not ours to read.
pub fn environment(pid: Pid) -> Vec<String> {
    strings(&fs::read(path(pid, "environ")).unwrap_or_default()).collect()
}

/// The process's path in the cgroup v2 hierarchy.
pub fn cgroup_of(pid: Pid) -> Option<String> {
    let memberships = fs::read_to_string(path(pid, "cgroup")).ok()?;
    memberships.lines().find_map(|line| line.strip_prefix("0::")).map(str::to_owned)
}

pub fn own_cgroup_folder() -> Option<PathBuf> {
    let ours = cgroup_of(getpid())?;
    // The second is where systemd mounts it beside the version 1 hierarchies.
    let folders =
        ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(|mount| PathBuf::from(format!("{mount}{ours}")));
    folders.into_iter().find(|folder| folder.join("cgroup.controllers").exists())
}

pub(in crate::os) fn shares_namespaces(pid: Pid) -> bool {
    ["ns/pid", "ns/mnt", "ns/user"].iter().all(|link| match fs::read_link(path(getpid(), link)) {
        Ok(ours) => fs::read_link(path(pid, link)).is_ok_and(|theirs| theirs == ours),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    })
}

/// Looks up children during one walk of a tree.
pub struct Children {
    /// Only on a kernel built without `CONFIG_PROC_CHILDREN`.
    by_parent: Option<HashMap<Pid, Vec<Pid>>>,
}

impl Children {
    #[allow(clippy::new_without_default, reason = "it reads the system")]
    pub fn new() -> Self {
        static LISTED: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        let scan = || {
            let mut by_parent: HashMap<_, Vec<_>> = HashMap::new();
            for pid in all_pids().unwrap_or_default() {
                if let Ok(Process { parent: Some(parent), .. }) = process(pid) {
                    by_parent.entry(parent).or_default().push(pid);
                }
            }
            by_parent
        };
        Self { by_parent: (!*LISTED).then(scan) }
    }

    pub fn of(&self, parent: &Process) -> io::Result<Vec<Pid>> {
        let (parent, is_threaded) = (parent.pid(), parent.is_threaded);
        if let Some(by_parent) = &self.by_parent {
            return Ok(by_parent.get(&parent).cloned().unwrap_or_default());
        }
        let mut children = Vec::new();
        // Each thread has a list of its own.
        let threads = if is_threaded { numbered(&path(parent, "task"))? } else { vec![parent] };
        for thread in threads {
            let list = File::open(path(parent, &format!("task/{}/children", thread.as_raw_nonzero())));
            // Through `take`, since a file would first be asked for its size.
            match list.and_then(|list| io::read_to_string(list.take(u64::MAX))) {
                Ok(list) => children.extend(list.split(' ').filter_map(parse_pid)),
                Err(error) if is_missing(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(children)
    }
}

/// For each tree, the TCP ports on which its processes listen, in order.
pub fn listening_ports(trees: &[Vec<Process>]) -> Vec<Vec<u16>> {
    let port_by_inode = LazyCell::new(|| {
        let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
        let listening = sockets.filter(|socket| socket.state == TcpState::Listen);
        listening.map(|socket| (socket.inode, socket.local_address.port())).collect::<HashMap<_, _>>()
    });
    let ports_of = |tree: &Vec<Process>| {
        let folders = tree.iter().flat_map(|p| fs::read_dir(path(p.pid(), "fd")));
        let links = folders.flatten().flatten().flat_map(|descriptor| fs::read_link(descriptor.path()));
        let sockets = links.filter_map(|link| inode(&link, "socket"));
        let mut ports: Vec<u16> = sockets.filter_map(|socket| port_by_inode.get(&socket).copied()).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    };
    trees.iter().map(ports_of).collect()
}

/// Whether a process below `root` is blocked reading its terminal; `None` if that cannot be told.
pub fn waits_for_terminal_input(root: Pid) -> Option<bool> {
    let in_front = |pid: &Pid| stat(*pid).is_ok_and(|stat| stat.tty_nr != 0 && stat.tpgid == stat.pgrp);
    let answers: Vec<_> =
        descendants(root).iter().map(Process::pid).filter(in_front).map(reads_terminal).collect();
    if answers.contains(&Some(true)) { Some(true) } else { (!answers.contains(&None)).then_some(false) }
}

fn reads_terminal(pid: Pid) -> Option<bool> {
    let call = fs::read_to_string(path(pid, "syscall")).ok()?;
    let mut fields = call.split_whitespace();
    // The file says "running" when the process is in no call.
    let Ok(number) = fields.next()?.parse::<libc::c_long>() else { return Some(false) };
    let first_argument = u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()?;
    let is_terminal = |fd: u64| {
        let target = fs::read_link(path(pid, &format!("fd/{fd}"))).ok()?;
        Some(target.starts_with("/dev/pts") || target == Path::new("/dev/tty"))
    };
    match number {
        libc::SYS_read | libc::SYS_readv => is_terminal(first_argument),
        // Line editors select on descriptor 0 alone.
        libc::SYS_pselect6 if first_argument == 1 => is_terminal(0),
        libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Some(false),
        _ => None,
    }
}
