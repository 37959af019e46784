//! OpenCode loads the server plugin from its settings, and the TUI plugin from `tui.json`. For one
//! launch, two variables add to those files.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde_json::{Value, json};

use super::{Adapter, Change, Edit, Launch, Plugins};
use crate::config::{jsonc, paths};
use crate::job::Scope;

pub(super) const ADAPTER: Adapter = Adapter { name: "opencode", edits, load_plugin };

const SERVER_PLUGIN: &str = "opencode/server.ts";
const TUI_PLUGIN: &str = "opencode/tui.ts";
/// Names the TUI plugin and nothing else.
const TUI_SETTINGS: &str = "opencode/tui.json";
const SETTINGS_TEXT_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const TUI_FILE_VARIABLE: &str = "OPENCODE_TUI_CONFIG";

fn edits(plugins: &Plugins) -> anyhow::Result<Vec<Edit>> {
    let folder = paths::config_home()?.join("opencode");
    let edit = |names: &[&str], usual: &str, plugin: &str| {
        let path = file_in_force(&folder, names)?.unwrap_or_else(|| folder.join(usual));
        anyhow::Ok(Edit { path, changes: vec![Change::append(&["plugin"], plugins.path_text(plugin)?)] })
    };
    Ok(vec![
        edit(&["opencode.jsonc", "opencode.json", "config.json"], "opencode.json", SERVER_PLUGIN)?,
        edit(&["tui.jsonc", "tui.json"], "tui.json", TUI_PLUGIN)?,
    ])
}

/// One file's list of plugins hides those of the files after it, so a new list could drop the user's.
fn file_in_force(folder: &Path, names: &[&str]) -> anyhow::Result<Option<PathBuf>> {
    let mut first = None;
    for path in names.iter().map(|name| folder.join(name)) {
        let Some(text) = jsonc::read(&path)? else { continue };
        if jsonc::parse(&path, &text)?.get("plugin").is_some() {
            return Ok(Some(path));
        }
        first.get_or_insert(path);
    }
    Ok(first)
}

fn load_plugin(plugins: &Plugins, launch: &mut Launch) -> anyhow::Result<()> {
    let inherited = env::var(SETTINGS_TEXT_VARIABLE).unwrap_or_default();
    // Edited as text, since OpenCode expands `{env:…}` and `{file:…}` before it parses.
    let settings = jsonc::edit(Path::new(SETTINGS_TEXT_VARIABLE), &inherited, |top| {
        let list = top.array_value_or_create("plugin").ok_or("\"plugin\" is not a list")?;
        list.append(plugins.path_text(SERVER_PLUGIN).map_err(|error| error.to_string())?.into());
        Ok(())
    })?;
    let tui_settings = match env::var_os(TUI_FILE_VARIABLE).filter(|path| !path.is_empty()) {
        Some(own) => copy_with_plugin(&std::path::absolute(own)?, plugins)?,
        None => plugins.path(TUI_SETTINGS),
    };
    launch.env.push((SETTINGS_TEXT_VARIABLE.into(), settings.into()));
    launch.env.push((TUI_FILE_VARIABLE.into(), tui_settings.into()));
    Ok(())
}

/// The variable holds one file, so the user's own is copied with our plugin added.
fn copy_with_plugin(own: &Path, plugins: &Plugins) -> anyhow::Result<PathBuf> {
    let mut settings = match jsonc::parse(own, &jsonc::read(own)?.unwrap_or_default())? {
        Value::Null => json!({}),
        settings => settings,
    };
    let list = settings.as_object_mut().map(|top| top.entry("plugin").or_insert(json!([])));
    let list = list
        .and_then(Value::as_array_mut)
        .ok_or_else(|| anyhow!("{}: \"plugin\" is not a list", own.display()))?;
    for entry in list.iter_mut() {
        let source = if entry.is_array() { entry.get_mut(0) } else { Some(entry) };
        if let Some(Value::String(source)) = source
            && source.starts_with('.')
        {
            *source = own.with_file_name(&source).display().to_string();
        }
    }
    list.push(plugins.path_text(TUI_PLUGIN)?.into());
    let copy = plugins.path(&format!("tui-{}.json", Scope::digest(own.as_os_str().as_encoded_bytes(), 16)));
    jsonc::write(&copy, &settings.to_string()).with_context(|| format!("cannot write {}", copy.display()))?;
    Ok(copy)
}
