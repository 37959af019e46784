//! Pi loads the extension from `-e`, or from `extensions` in its settings.

use std::ffi::OsString;

use super::{Adapter, Change, Edit, Launch, Plugins};
use crate::config::paths;

pub(super) const ADAPTER: Adapter = Adapter { name: "pi", edits, load_plugin };

const EXTENSION: &str = "pi/tend.ts";

fn edits(plugins: &Plugins) -> anyhow::Result<Vec<Edit>> {
    let change = Change::append(&["extensions"], plugins.path_text(EXTENSION)?);
    Ok(vec![Edit { path: paths::pi_agent_dir()?.join("settings.json"), changes: vec![change] }])
}

fn load_plugin(plugins: &Plugins, launch: &mut Launch) -> anyhow::Result<()> {
    if !is_administrative(&launch.args) {
        launch.args.splice(..0, ["-e".into(), plugins.path(EXTENSION).into()]);
    }
    Ok(())
}

/// Whether Pi will run one of its own commands, which it recognises only as the first argument.
pub fn is_administrative(args: &[OsString]) -> bool {
    const COMMANDS: [&str; 8] = ["install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"];
    args.first().is_some_and(|first| COMMANDS.iter().any(|command| first == command))
}
