//! Changes one setting in the user's own file, keeping its comments and layout.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use jsonc_parser::cst::CstObject;
use serde_json::Value;

use super::{jsonc, load, paths, spellings};

/// Checks `value`, writes it and returns the file's path.
pub fn set(key: &[impl AsRef<str>], value: &Value) -> anyhow::Result<PathBuf> {
    let key = own_key(key);
    if let Some(reason) = spellings::unneeded(&key) {
        bail!("{} needs no value: {reason}", key.join("."));
    }
    load::check(&key, value).map_err(|error| anyhow!("{}: {error}", key.join(".")))?;
    change(&key, |top| jsonc::set(top, &key, value))
}

/// Removes a setting from the user's own file, so that the layers below it apply.
pub fn unset(key: &[impl AsRef<str>]) -> anyhow::Result<PathBuf> {
    let key = own_key(key);
    let path = paths::config_file()?;
    let written = jsonc::leaves(&path, &jsonc::read(&path)?.unwrap_or_default())?;
    // A mistyped key that is in the file can be removed all the same.
    if !written.iter().any(|leaf| leaf.key.starts_with(&key))
        && let Err(error) = load::check(&key, &Value::Null)
        && error.starts_with(load::UNKNOWN)
    {
        bail!("{}: {error}", key.join("."));
    }
    change(&key, |top| {
        jsonc::remove(top, &key);
        Ok(())
    })
}

fn own_key(key: &[impl AsRef<str>]) -> Vec<String> {
    spellings::own_spelling(key.iter().map(|name| name.as_ref().to_owned()).collect())
}

fn change(key: &[String], apply: impl FnOnce(&CstObject) -> Result<(), String>) -> anyhow::Result<PathBuf> {
    let path = paths::config_file()?;
    let before = jsonc::read(&path)?.unwrap_or_default();
    // The same setting under a replaced tool's name could otherwise go on overriding it.
    let mut other_spellings = jsonc::leaves(&path, &before)?;
    other_spellings.retain(|leaf| leaf.key != key && spellings::own_spelling(leaf.key.clone()) == key);
    let after = jsonc::edit(&path, &before, |top| {
        other_spellings.iter().for_each(|leaf| jsonc::remove(top, &leaf.key));
        apply(top)
    })?;
    if after != before {
        jsonc::write(&path, &after).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}
