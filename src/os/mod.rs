//! Everything that differs between systems or needs `unsafe`.
//!
//! `linux` and `macos` offer the same functions; the other files are plain Unix.

mod identity;
mod owner;
mod poll;
mod process;
mod signals;
mod socket;
mod table;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(target_os = "macos")]
use macos as system;

pub use identity::{Identity, Liveness};
pub use owner::{default_owner, is_posix_shell};
pub use poll::{Interest, Ready, poll, poll_labelled};
pub use process::{
    Reaped, Role, await_child, close_inherited, die_by, end_child, exit_now, fork, fork_into_cgroup, reap,
    reap_or_notice_pause, role_of, uid,
};
pub use rustix::process::{Pid, Signal};
pub use signals::{Received, Signals, parse_signal, raise_with_default_action, signal_name};
pub use socket::{accept, connect, listen, same_namespaces};
pub use system::{
    Bell, Children, FileWatch, TERMINAL_LINE_BYTES, all_pids, arguments, become_reaper, cgroup_of,
    confine_user_lookup, environment, hide_arguments, listening_ports, own_cgroup_folder, own_program,
    release_memory, set_role, waits_for_terminal_input, widen_pipe,
};
pub use table::{Process, Usage, descendants, has_children, usage};
