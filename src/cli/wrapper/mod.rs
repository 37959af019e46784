//! Stand-ins for the shells of hosts.

pub mod claude;
pub mod codex;
pub mod native;
pub mod opencode;
