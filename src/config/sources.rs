//! The files and variables that settings come from, lowest layer first.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::paths;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Tend,
    BackgroundBash,
    ProcessGuard,
    Policy,
    /// OpenCode's own settings, of which only `bgSubagents` is ours.
    Opencode,
}

impl Format {
    /// The key in tend's own layout, or `None` for one that is another program's business.
    pub fn place(self, key: &[String]) -> Option<Vec<String>> {
        let below = |section: &[&str], rest: &[String]| {
            Some(section.iter().map(|&name| name.to_owned()).chain(rest.iter().cloned()).collect())
        };
        match (self, key) {
            (Self::Tend, _) => below(&[], key),
            (Self::BackgroundBash, _) => below(&["jobs"], key),
            (Self::ProcessGuard, _) => below(&["guard"], key),
            (Self::Policy, _) => below(&["subagents"], key),
            (Self::Opencode, [top, ..]) if top != "bgSubagents" => None,
            (Self::Opencode, [_, policy, rest @ ..]) if policy == "policy" => {
                below(&["subagents", "default_mode_by_agent_name"], rest)
            }
            (Self::Opencode, _) => below(&["subagents"], &key[1..]),
        }
    }
}

pub(super) fn user_files() -> Vec<(PathBuf, Format)> {
    let (Ok(home), Ok(config), Ok(pi), Ok(own)) =
        (paths::home(), paths::config_home(), paths::pi_agent_dir(), paths::config_file())
    else {
        return Vec::new();
    };
    vec![
        (home.join(".pi-background-bash/config.json"), Format::BackgroundBash),
        (pi.join("extensions/pi-process-guard/process-guard.json"), Format::ProcessGuard),
        (config.join("bg-subagents/policy.jsonc"), Format::Policy),
        (config.join("opencode/opencode.json"), Format::Opencode),
        (config.join("opencode/opencode.jsonc"), Format::Opencode),
        (own, Format::Tend),
    ]
}

pub(super) fn project_files(project: &Path) -> [(PathBuf, Format); 4] {
    [
        (project.join(".pi/background-bash.json"), Format::BackgroundBash),
        (project.join("opencode.json"), Format::Opencode),
        (project.join("opencode.jsonc"), Format::Opencode),
        (project.join(".tend/config.jsonc"), Format::Tend),
    ]
}

/// A project comes from anyone, so it may set only what cannot run a program or weaken a limit.
pub(super) fn project_may_set(key: &[String], value: &Value) -> bool {
    match key.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["jobs", "background_after_seconds" | "ready_timeout_seconds"] => true,
        [
            "subagents",
            "default_mode_by_agent_name" | "default_mode_by_agent_type" | "picker_timeout_ms",
            ..,
        ] => true,
        ["subagents", "worktree_by_agent_name", _] => *value == true,
        _ => false,
    }
}

/// The settings that one variable stands for, given its text in lower case and as it is.
type Meaning = fn(&str, &str) -> Vec<(&'static str, Value)>;

pub(super) const VARIABLES: &[(&str, Meaning)] = &[
    ("BG_SUBAGENTS_LOG_FILE", |_, path| vec![("guard.log_file", path.into())]),
    ("BG_SUBAGENTS_LOG_LEVEL", |level, _| vec![("guard.log_level", level.into())]),
    ("BG_SUBAGENTS_DEBUG", |text, _| match switch(text) {
        Value::Bool(true) => vec![("guard.log_level", "debug".into()), ("guard.log_to_stderr", true.into())],
        other => vec![("guard.log_to_stderr", other)],
    }),
    ("BG_SUBAGENTS_LOG_SILENT", |text, _| match switch(text) {
        Value::Bool(false) => vec![],
        _ => vec![("guard.log_level", "off".into())],
    }),
    ("PI_PROCESS_GUARD", |text, _| vec![("guard.enabled", switch(text))]),
    ("PI_PROCESS_GUARD_TERM_GRACE_MS", |text, _| vec![("guard.term_grace_ms", text.into())]),
    ("PI_PROCESS_GUARD_KILL_VERIFY_MS", |text, _| vec![("guard.kill_verify_ms", text.into())]),
    ("PI_PROCESS_GUARD_LOG", |level, _| vec![("guard.log_level", level.into())]),
];

/// Other text stays text, so that the setting's own check reports it.
fn switch(text: &str) -> Value {
    match text {
        "1" | "true" | "yes" | "on" => true.into(),
        "0" | "false" | "no" | "off" => false.into(),
        _ => text.into(),
    }
}
