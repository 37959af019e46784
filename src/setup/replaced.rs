//! Finds the tools that tend replaces, where hosts' settings still load them.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::document::Document;
use crate::config::{jsonc, paths};
use crate::output::plain;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Replaced {
    pub tool: &'static str,
    /// What to do about it.
    pub fix: String,
}

impl fmt::Display for Replaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is still installed, and tend replaces it: {}", self.tool, plain(&self.fix))
    }
}

pub fn still_installed() -> Vec<Replaced> {
    let (Ok(pi), Ok(config)) = (paths::pi_agent_dir(), paths::config_home()) else { return Vec::new() };
    let pi_tools = ["pi-background-bash", "pi-process-guard"];
    let opencode = ["opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc"];
    let mut lists: Vec<(PathBuf, &str, &[&'static str])> = vec![
        (pi.join("settings.json"), "packages", &pi_tools),
        (pi.join("settings.json"), "extensions", &pi_tools),
    ];
    lists.extend(opencode.map(|name| (config.join("opencode").join(name), "plugin", &["bg-subagents"][..])));
    let mut found = Vec::new();
    for (path, key, tools) in lists {
        for source in sources(&path, key) {
            let fix = match shlex::try_quote(&source) {
                Ok(quoted) if key == "packages" => format!("run `pi remove {quoted}`"),
                _ => format!("take {source:?} out of {key:?} in {}", path.display()),
            };
            found.extend(tools.iter().find(|tool| source.contains(*tool)).map(|tool| Replaced { tool, fix }));
        }
    }
    found
}

/// The entries of a list of plugins. A file that does not parse loads none, in its host as here.
fn sources(path: &Path, key: &str) -> Vec<String> {
    let text = jsonc::read(path).ok().flatten().unwrap_or_default();
    let list = Document::new(path, text).get(&[key.to_owned()]).ok().flatten();
    let source = |entry: &Value| {
        [entry, &entry["source"], &entry["module"], &entry[0]]
            .into_iter()
            .find_map(Value::as_str)
            .map(str::to_owned)
    };
    list.as_ref().and_then(Value::as_array).into_iter().flatten().filter_map(source).collect()
}
