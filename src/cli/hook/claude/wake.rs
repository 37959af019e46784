//! Wakes an idle agent where the mod is not running: a hook that waits from the end of one turn to the next.

use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::Result;

use super::{Input, is_attended, mod_is_running, open, scope};
use crate::job::Scope;
use crate::os::{self, Interest};

/// An `asyncRewake` hook that exits with this starts a turn with what it wrote to standard error.
const WAKE: u8 = 2;

fn address(scope: &Scope) -> String {
    format!("tend-w-{}", scope.owner)
}

/// Ends the waiting hook. A busy agent may read a result by itself, and must then not be told.
pub fn dismiss(scope: &Scope) {
    // Nobody may be waiting.
    let _ = os::connect(&address(scope));
}

pub fn wait() -> Result<ExitCode> {
    let input = Input::read()?;
    if mod_is_running() || !is_attended() {
        return Ok(ExitCode::SUCCESS);
    }
    let Ok(dismissal) = os::listen(&address(&scope(None)?)) else { return Ok(ExitCode::SUCCESS) };
    let mut link = open(&input)?;
    loop {
        if let Some(delivery) = link.take(true)? {
            link.confirm(&delivery)?;
            eprintln!("{}", delivery.text);
            return Ok(ExitCode::from(WAKE));
        }
        while !link.was_woken()? {
            let mut sources = vec![(dismissal.as_fd(), Interest::Read)];
            sources.extend(link.client.connection.interests());
            if os::poll(&sources, None)[0].read {
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}
