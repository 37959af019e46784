//! How each host is started headless, and what its events mean.

mod claude;
mod codex;
mod opencode;
mod pi;

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::Value;

use super::approval::Dialog;
use super::rights::Rights;
use super::transcript::Transcript;
use super::{Agent, Invocation};
use crate::config::Config;
use crate::job::{Host, Job};
use crate::protocol::host::ChildHost;

/// What is asked of a child host.
pub struct Brief<'a> {
    pub job: &'a Job,
    pub child: &'a ChildHost,
    pub agent: &'a Agent,
    pub rights: Rights,
    pub config: &'a Config,
}

impl Brief<'_> {
    /// The folder that the task was asked for in, also when it works in a worktree.
    fn project(&self) -> &Path {
        self.job.launch.cwd.path()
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
