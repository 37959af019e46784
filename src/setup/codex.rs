//! Codex has no plugin of ours. It gets the MCP server, and start-up files that put its shells under keepers.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::Serialize;
use serde_json::{Value, json};

use super::document::Document;
use super::{Adapter, Change, Edit, Launch, Plugins};
use crate::config::{jsonc, paths};
use crate::job::Scope;
use crate::os;

pub(super) const ADAPTER: Adapter = Adapter { name: "codex", edits, load_plugin };

/// The variable through which each shell finds its start-up file.
const START_UP: [(&str, &str); 2] = [("BASH_ENV", "codex/bash-env.sh"), ("ZDOTDIR", "codex")];
/// Codex gives an MCP server little of its environment. These say where tend and Codex keep their
/// files, and which task a child Codex counts towards.
const PASSED_ON: [&str; 5] =
    ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "CODEX_HOME", "TEND_TASK"];

pub fn home() -> anyhow::Result<PathBuf> {
    match std::env::var_os("CODEX_HOME").filter(|folder| !folder.is_empty()) {
        Some(folder) => Ok(folder.into()),
        None => Ok(paths::home()?.join(".codex")),
    }
}

/// Codex's settings by their dotted keys.
fn settings(plugins: &Plugins) -> anyhow::Result<Vec<(String, Value)>> {
    let path = home()?.join("config.toml");
    let theirs = Document::new(&path, jsonc::read(&path)?.unwrap_or_default());
    let key = |name: &str| format!("shell_environment_policy.set.{name}");
    let data_folder = paths::data_dir()?;
    let mut settings = vec![
        ("mcp_servers.tend.command".to_owned(), json!(plugins.path_text("bin/tend")?)),
        ("mcp_servers.tend.args".to_owned(), json!(["mcp"])),
        ("mcp_servers.tend.env_vars".to_owned(), json!(PASSED_ON)),
        // In Codex's sandbox, a bash with no shell above it takes its input for a remote login and skips BASH_ENV.
        (key("SHLVL"), json!("1")),
    ];
    for (name, file) in START_UP {
        let saved = format!("TEND_USER_{name}");
        let mut candidates = Vec::new();
        for name in [name, &saved] {
            let set = theirs.get(&key(name).split('.').map(str::to_owned).collect::<Vec<_>>())?;
            candidates.extend(set.and_then(|value| value.as_str().map(str::to_owned)));
        }
        candidates.extend(std::env::var(name));
        let users = candidates.into_iter().find(|value| !PathBuf::from(value).starts_with(&data_folder));
        settings.extend(users.map(|value| (key(&saved), json!(value))));
        settings.push((key(name), json!(plugins.path_text(file)?)));
    }
    Ok(settings)
}

fn edits(plugins: &Plugins) -> anyhow::Result<Vec<Edit>> {
    let change = |(key, value): (String, Value)| Change::set(&key.split('.').collect::<Vec<_>>(), value);
    let changes = settings(plugins)?.into_iter().map(change).collect();
    Ok(vec![Edit { path: home()?.join("config.toml"), changes }])
}

/// Settings on the command line also keep Codex off its shared daemon, so the guard holds all of its work.
fn load_plugin(plugins: &Plugins, launch: &mut Launch) -> anyhow::Result<()> {
    let mut flags = Vec::new();
    for (key, value) in settings(plugins)? {
        let value = value.serialize(toml_edit::ser::ValueSerializer::new())?;
        flags.extend(["-c".into(), format!("{key}={value}").into()]);
    }
    launch.args.splice(..0, flags);
    Ok(())
}

pub fn thread_address(scope: &Scope) -> String {
    format!("tend-t-{}-{}", scope.owner, Scope::digest(scope.session.as_bytes(), 16))
}

/// Makes sure that the thread has its follower, which wakes it and ends its jobs when Codex unloads it.
pub fn follow_thread(scope: &Scope) {
    if os::connect(&thread_address(scope)).is_ok() {
        return;
    }
    let mut follower = Command::new(os::own_program());
    follower.args(["__hook", "codex-thread"]).envs(scope.variables());
    // It detaches at once. Without it, the jobs still end with Codex.
    let _ = follower.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
}
