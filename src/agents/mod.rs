//! Headless hosts driven as subagents.
//!
//! A task is recorded first. Then a keeper runs its driver, `tend __agent`, which waits for a slot,
//! runs the child host and stores the result. The driver's output is the task's log.

mod approval;
mod conversation;
mod definitions;
mod driver;
mod hosts;
mod rights;
mod transcript;
pub mod worktree;

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use definitions::{Agent, Catalogue};
pub use driver::drive;

use crate::job::{Host, Input, Job, JobKey, Launch, Program};
use crate::os;
use crate::protocol::host::ChildHost;
use crate::protocol::keeper::{Live, Spec, Start};

/// The driver's first line of input.
#[derive(Debug, Serialize, Deserialize)]
struct Instructions {
    task: JobKey,
    child: ChildHost,
}

/// Each later line.
#[derive(Debug, Serialize, Deserialize)]
struct FollowUp {
    prompt: String,
}

/// A host's arguments, and the variables to add to its environment.
#[derive(Debug, Default)]
pub struct Invocation {
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
}

/// Adds tend's plugin to a host's arguments.
pub type LoadPlugin = fn(Host, Vec<OsString>) -> Result<Invocation>;

/// Refuses a task that could never start, before anything is recorded.
pub fn check(agent: &str, child: &ChildHost, cwd: &Path) -> Result<()> {
    hosts::for_host(child.host)?;
    anyhow::ensure!(cwd.is_dir(), "the folder {} does not exist", cwd.display());
    list(cwd, child.trusted == Some(true)).find(agent).map(drop)
}

/// The built-in agent and the user's, with the project's if it is trusted.
pub fn list(cwd: &Path, trusted: bool) -> Catalogue {
    Catalogue::load(trusted.then_some(cwd))
}

/// What a keeper needs to run this task's driver.
pub fn spec(job: &Job, child: &ChildHost, start: Start) -> Result<Spec> {
    let program = Program::Argv(vec![os::own_program().into(), "__agent".into()]);
    let launch = Launch { program, input: Input::Pipe, ..job.launch.clone() };
    let mut child = child.clone();
    let env = child.env.take();
    let instructions = serde_json::to_string(&Instructions { task: job.key, child });
    Ok(Spec {
        call_id: job.call_id.clone(),
        env,
        report: job.report,
        task: Some(job.key),
        first_input: Some(instructions.context("cannot write the task's instructions")? + "\n"),
        ..Spec::new(launch, job.scope.clone(), start, Live::Nothing)
    })
}

/// The input that gives a running driver another prompt.
pub fn follow_up_line(prompt: &str) -> String {
    format!("{}\n", serde_json::json!(FollowUp { prompt: prompt.to_owned() }))
}
