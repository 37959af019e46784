//! What was asked for: enough to start the same job again. Never its environment.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{JobId, OsText, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    /// Shell text, run after the host's command prefix, if it has one.
    Script {
        shell: OsText,
        login: bool,
        prefix: Option<String>,
        text: OsText,
    },
    Argv(Vec<OsText>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// Reads end at once.
    #[default]
    Closed,
    /// The caller's own standard input.
    Inherited,
    /// A pipe that `tend send` writes to.
    Pipe,
    Terminal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub program: Program,
    /// What people and models are shown, where that is not the program itself: a task's title,
    /// or the command inside a host's wrapping script.
    pub title: Option<String>,
    pub cwd: OsText,
    pub name: Option<String>,
    pub timeout_ms: Option<u64>,
    pub ready_port: Option<u16>,
    pub ready_line: Option<String>,
    pub ready_timeout_ms: Option<u64>,
    pub watch: Option<String>,
    pub input: Input,
    pub keep: bool,
    pub memory_limit: Option<u64>,
}

impl Launch {
    pub fn new(program: Program, cwd: OsText) -> Self {
        Self {
            program,
            title: None,
            cwd,
            name: None,
            timeout_ms: None,
            ready_port: None,
            ready_line: None,
            ready_timeout_ms: None,
            watch: None,
            input: Input::Closed,
            keep: false,
            memory_limit: None,
        }
    }

    /// The command as it is shown.
    pub fn command(&self) -> Cow<'_, str> {
        match (&self.title, &self.program) {
            (Some(title), _) => title.into(),
            (None, Program::Script { text, .. }) => text.lossy(),
            (None, Program::Argv(words)) => {
                let words: Vec<_> = words.iter().map(OsText::lossy).collect();
                // Joining fails only on NUL, which `check` refuses.
                shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default().into()
            }
        }
    }

    /// It has a readiness condition, so it is expected to run until it is stopped.
    pub fn is_service(&self) -> bool {
        self.ready_port.is_some() || self.ready_line.is_some()
    }

    /// Refuses what could never start, or could not be named afterwards.
    pub fn check(&self) -> Result<()> {
        match &self.program {
            Program::Script { prefix, text, .. } => check_word(text, prefix.as_ref().map_or(0, String::len))?,
            Program::Argv(words) if words.is_empty() => bail!("no command was given"),
            Program::Argv(words) => words.iter().try_for_each(|word| check_word(word, 0))?,
        }
        ensure!(self.ready_port != Some(0), "the port to wait for must be between 1 and 65535");
        self.name.as_deref().map_or(Ok(()), check_name)
    }
}

fn check_word(word: &OsText, extra_bytes: usize) -> Result<()> {
    let (size, most) = (word.0.len() + extra_bytes, limits::COMMAND_BYTES);
    ensure!(size <= most, "the command has {size} bytes, above the limit of {most}; put it in a script file");
    ensure!(!word.0.as_bytes().contains(&0), "the command holds a NUL byte, which no program can be given");
    Ok(())
}

fn check_name(name: &str) -> Result<()> {
    let fits = (1..=limits::NAME_CHARS).contains(&name.chars().count());
    ensure!(fits, "a job's name has 1 to {} characters", limits::NAME_CHARS);
    let plain = !name.starts_with('-') && !name.chars().any(|c| c.is_control() || c == ':');
    ensure!(plain, "the name {name:?} starts with `-`, or holds `:` or a control character");
    ensure!(!JobId::looks_like(name), "the name {name:?} would be taken for a job id");
    Ok(())
}
