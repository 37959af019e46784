//! Where tend keeps its files. Nothing here creates a folder.

use std::path::PathBuf;

use etcetera::base_strategy::{BaseStrategy, Xdg};

#[derive(Debug, thiserror::Error)]
#[error("there is no home folder; set HOME")]
pub struct NoHome;

fn base() -> Result<Xdg, NoHome> {
    Xdg::new().ok().filter(|base| base.home_dir().is_absolute()).ok_or(NoHome)
}

pub fn home() -> Result<PathBuf, NoHome> {
    Ok(base()?.home_dir().to_owned())
}

/// The folder of all programs' settings.
pub fn config_home() -> Result<PathBuf, NoHome> {
    Ok(base()?.config_dir())
}

pub fn config_dir() -> Result<PathBuf, NoHome> {
    Ok(config_home()?.join("tend"))
}

pub fn config_file() -> Result<PathBuf, NoHome> {
    Ok(config_dir()?.join("config.jsonc"))
}

/// Holds the store and the logs.
pub fn state_dir() -> Result<PathBuf, NoHome> {
    Ok(base()?.state_dir().ok_or(NoHome)?.join("tend"))
}

/// Holds the unpacked plugins.
pub fn data_dir() -> Result<PathBuf, NoHome> {
    Ok(base()?.data_dir().join("tend"))
}

/// Pi's own folder of settings and extensions.
pub fn pi_agent_dir() -> Result<PathBuf, NoHome> {
    match std::env::var_os("PI_CODING_AGENT_DIR").filter(|dir| !dir.is_empty()) {
        Some(dir) => expand_home(dir.into()),
        None => Ok(home()?.join(".pi/agent")),
    }
}

/// Replaces a leading `~`.
pub fn expand_home(path: PathBuf) -> Result<PathBuf, NoHome> {
    match path.strip_prefix("~") {
        Ok(below_home) => Ok(home()?.join(below_home)),
        Err(_) => Ok(path),
    }
}
