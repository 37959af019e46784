//! Claude Code loads a plugin from `--plugin-dir`, or from a marketplace that its settings name.

use std::path::PathBuf;

use serde_json::json;

use super::{Adapter, Change, Edit, Launch, Plugins};
use crate::config::{self, Subagents, paths};

pub(super) const ADAPTER: Adapter = Adapter { name: "claude", edits, load_plugin };

const MARKETPLACE: &str = "claude";
/// In a terminal, Claude Code runs every subagent in the background unless this is 0.
const FORK_MODE: &str = "CLAUDE_CODE_FORK_SUBAGENT";

/// By name and folder. The second starts a process for every tool call, so it is loaded only if it has work.
fn wanted(settings: &Subagents) -> impl Iterator<Item = (&'static str, &'static str)> {
    let blocks_tools = !settings.security.blocked_tools_in_bg.is_empty();
    std::iter::once(("tend", "claude"))
        .chain(blocks_tools.then_some(("tend-blocked-tools", "claude/blocked-tools")))
}

fn edits(plugins: &Plugins) -> anyhow::Result<Vec<Edit>> {
    let settings = config::load(None).config.subagents;
    let source = json!({ "source": { "source": "directory", "path": plugins.path_text(MARKETPLACE)? } });
    let mut changes = vec![Change::set(&["extraKnownMarketplaces", "tend"], source)];
    changes.extend(
        wanted(&settings).map(|(name, _)| Change::set(&["enabledPlugins", &format!("{name}@tend")], true)),
    );
    if settings.rules().can_choose_foreground() {
        changes.push(Change::set(&["env", FORK_MODE], "0"));
    }
    Ok(vec![Edit { path: config_folder()?.join("settings.json"), changes }])
}

fn load_plugin(plugins: &Plugins, launch: &mut Launch) -> anyhow::Result<()> {
    let settings = config::load(None).config.subagents;
    let flags =
        wanted(&settings).flat_map(|(_, folder)| ["--plugin-dir".into(), plugins.path(folder).into()]);
    launch.args.splice(..0, flags);
    if settings.rules().can_choose_foreground() && std::env::var_os(FORK_MODE).is_none() {
        launch.env.push((FORK_MODE.into(), "0".into()));
    }
    Ok(())
}

fn config_folder() -> anyhow::Result<PathBuf> {
    match std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => Ok(folder.into()),
        None => Ok(paths::home()?.join(".claude")),
    }
}
