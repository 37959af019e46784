//! How each host is started headless, and what its events mean.

mod claude;
mod codex;
mod opencode;
mod pi;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use super::approval::Dialog;
use super::rights::Rights;
use super::transcript::Transcript;
use super::{Agent, Invocation, worktree};
use crate::config::Config;
use crate::job::{Host, Job};
use crate::protocol::host::ChildHost;

/// By these, and names that start with them, the child would take its parent's session for its own.
const PARENTS_VARIABLES: [&str; 11] = [
    "TEND_ACTOR",
    "TEND_OWNER",
    "TEND_SESSION",
    "TEND_INSTANCE",
    "TEND_HOST",
    "PBB_",
    "PI_LANE_",
    "PI_SESSION_",
    "CLAUDE_PID",
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_THREAD_ID",
];

/// What is asked of a child host.
pub struct Brief<'a> {
    pub job: &'a Job,
    pub child: &'a ChildHost,
    pub agent: &'a Agent,
    pub rights: &'a Rights,
    /// Where it works: the project, or its worktree.
    pub folder: &'a Path,
    pub config: &'a Config,
}

impl Brief<'_> {
    /// The host's program, in the task's folder and with the task's environment.
    pub fn command(&self) -> Result<Command> {
        let usual = [self.child.host.to_string()];
        let words = self.child.program.as_deref().unwrap_or(&usual);
        let (program, first_args) = words.split_first().context("no program was given")?;
        let mut command = Command::new(program);
        command.args(first_args).current_dir(self.folder).env("PWD", self.folder);
        for (name, _) in std::env::vars_os() {
            if PARENTS_VARIABLES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
                command.env_remove(name);
            }
        }
        if self.job.task.as_ref().is_some_and(|task| task.isolate) {
            worktree::forget_outer_repository(&mut command);
        }
        command.env("TEND_TASK", self.job.key.0.to_string());
        Ok(command)
    }
}

pub fn not_started(command: &Command, error: &io::Error) -> anyhow::Error {
    let program = command.get_program().display();
    match error.kind() {
        ErrorKind::NotFound => anyhow!("{program} was not found; is it installed and on the PATH?"),
        _ => anyhow!("cannot start {program}: {error}"),
    }
}

/// One run of a host.
pub trait Dialect {
    /// `session` is the conversation to resume.
    fn arguments(&mut self, brief: &Brief, session: Option<&str>) -> Result<Vec<OsString>>;

    /// Last changes, once tend's plugin has been added.
    fn adjust(&self, _brief: &Brief, _invocation: &mut Invocation) -> Result<()> {
        Ok(())
    }

    /// The message that gives it a prompt. A host without one reads a single prompt as its whole
    /// input, and is started again for the next.
    fn prompt(&mut self, _text: &str) -> Option<Value> {
        None
    }

    /// Takes in one event, and gives the question in it, if there is one.
    fn read(&mut self, event: &Value, transcript: &mut Transcript) -> Option<Dialog>;

    /// Takes in one line of its standard error.
    fn read_diagnostic(&self, _line: &str, _transcript: &mut Transcript) {}

    /// It has said that its work is over, well or badly.
    fn has_finished(&self) -> bool;
}

pub fn for_host(host: Host) -> Result<Box<dyn Dialect>> {
    Ok(match host {
        Host::Pi => Box::<pi::Pi>::default(),
        Host::Opencode => Box::<opencode::Opencode>::default(),
        Host::Claude => Box::<claude::Claude>::default(),
        Host::Codex => Box::<codex::Codex>::default(),
        Host::Mcp | Host::Shell => bail!("{host} cannot run a task; use one of pi, opencode, claude, codex"),
    })
}

fn words<const N: usize>(words: [&str; N]) -> Vec<OsString> {
    words.map(OsString::from).to_vec()
}

/// Hosts add fields and drop them between releases, so a missing one reads as empty.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a message's content, which is a string or a list of blocks.
fn content_text(content: &Value) -> String {
    let blocks = items(content).iter().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}
