//! tend's own log: a line of JSON per message. Callers pass names and pids, never command lines.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use serde_json::json;

use crate::config::{Guard, LogLevel, paths};
use crate::output::CappedLog;
use crate::store::Folder;

const CAP_BYTES: u64 = 1 << 20;

pub fn log_path(settings: &Guard) -> Result<PathBuf, paths::NoHome> {
    settings.log_file.clone().map_or_else(|| Ok(paths::state_dir()?.join("tend.log")), paths::expand_home)
}

/// Touches nothing if the level is below the one set. A log that cannot be written is passed over.
pub fn log(settings: &Guard, level: LogLevel, message: &str) {
    if level < settings.log_level {
        return;
    }
    if settings.log_to_stderr {
        super::tell_user(&format!("{level}: {message}"));
    }
    if let Ok(mut log) = open(settings) {
        let time = jiff::Timestamp::now().to_string();
        let entry = json!({ "time": time, "level": level, "pid": std::process::id(), "message": message });
        log.append(format!("{entry}\n").as_bytes());
    }
}

fn open(settings: &Guard) -> anyhow::Result<CappedLog> {
    let path = log_path(settings)?;
    match path.parent().filter(|_| settings.log_file.is_some()) {
        Some(folder) => DirBuilder::new().recursive(true).mode(0o700).create(folder)?,
        None => drop(Folder::prepare()?),
    }
    Ok(CappedLog::open_append(&path, CAP_BYTES)?)
}
