//! What the mod starts. It can run programs, but cannot open a socket.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::Value;

use super::{scope, variable};
use crate::cli::hook::link::{self, Link};
use crate::cli::supervisor;
use crate::config;
use crate::policy::Mode;
use crate::protocol::host::Request;
use crate::store::Store;

pub fn attach() -> Result<ExitCode> {
    link::connect(&scope(None)?)?;
    supervisor::attach()
}

/// Prints why fork subagents must go off, if they must.
pub fn check_forks() -> Result<ExitCode> {
    let settings = config::load(variable("CLAUDE_PROJECT_DIR").as_deref().map(Path::new)).config.subagents;
    let forced = Store::read()?.forced_mode(&variable("CLAUDE_CODE_SESSION_ID").unwrap_or_default())?;
    if forced.map_or(settings.rules().can_choose_foreground(), |mode| mode != Mode::Background) {
        println!("fork subagents are now off, so that the policy can hold a subagent in the foreground");
    }
    Ok(ExitCode::SUCCESS)
}

/// Makes the one request on standard input and prints its reply. Being killed withdraws it.
pub fn ask() -> Result<ExitCode> {
    let request: Request = serde_json::from_reader(std::io::stdin().lock())?;
    println!("{}", Link::greet(scope(None)?)?.client.ask::<Value>(request)?);
    Ok(ExitCode::SUCCESS)
}
