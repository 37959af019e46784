//! Stand-ins for the shells of hosts.

pub mod opencode;
