//! The binary, run as its users run it. Tests through real hosts are in `tests/hosts`.

mod bad_input;
mod inbox;
mod logs;
mod running;
mod services;
mod fake_host;
mod guard;
mod guard_cgroup;
mod guard_pi;
mod leaks;
mod puppet;
mod settings;
mod setup;
mod stress;
mod support;
mod tasks;
mod terminal;
mod top;
