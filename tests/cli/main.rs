//! The binary, run as its users run it. Tests through real hosts are in `tests/hosts`.

mod bad_input;
mod fake_host;
mod faults;
mod faults_store;
mod guard;
mod guard_cgroup;
mod guard_pi;
mod inbox;
mod leaks;
mod logs;
mod owner;
mod puppet;
mod running;
mod services;
mod settings;
mod setup;
mod stress;
mod support;
mod tasks;
mod terminal;
mod top;
