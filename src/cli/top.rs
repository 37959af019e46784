//! `tend top`: a live view of all jobs on the machine.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

pub fn run() -> anyhow::Result<ExitCode> {
    let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    anyhow::ensure!(
        has_terminal,
        "`tend top` needs a terminal; `tend list --all` shows the same jobs as text"
    );
    crate::top::run()?;
    Ok(ExitCode::SUCCESS)
}
