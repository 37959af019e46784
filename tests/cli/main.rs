//! The binary, run as its users run it. Tests through real hosts are in `tests/hosts`.

mod bad_input;
mod inbox;
mod logs;
mod running;
mod services;
mod settings;
mod setup;
mod support;
mod tasks;
mod top;
