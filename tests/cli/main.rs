//! The binary, run as its users run it. Tests through real hosts are in `tests/hosts`.

mod settings;
mod setup;
mod support;
mod top;
