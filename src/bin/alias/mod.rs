//! `cargo install` makes no links, so each of tend's other names is a small program.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// Becomes the `tend` beside this program, under `name`.
pub fn run_as(name: &str) -> ExitCode {
    let error = match std::env::current_exe().and_then(std::fs::canonicalize) {
        Ok(own) => {
            Command::new(own.with_file_name("tend")).arg0(name).args(std::env::args_os().skip(1)).exec()
        }
        Err(error) => error,
    };
    eprintln!("{name}: cannot run the `tend` that belongs in the same folder: {error}");
    ExitCode::from(127)
}
