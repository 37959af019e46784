//! What Codex's own files say about one thread.

use std::fs::{self, File, TryLockError};
use std::io::{self, PipeReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memchr::memmem::rfind;

/// Codex may let go of a thread and take it again, as when it reloads one.
const RELOAD_TIME: Duration = Duration::from_secs(1);
/// The end of a turn is among the last records of an idle thread's transcript.
const TAIL_BYTES: u64 = 256 * 1024;

pub struct Thread {
    pub home: PathBuf,
    pub id: String,
}

impl Thread {
    /// Turns readable once Codex has unloaded the thread, and never if it holds no lock for it.
    pub fn unload_notice(&self) -> io::Result<PipeReader> {
        let (notice, writer) = io::pipe()?;
        let path = self.home.join(format!("thread-writer-locks/{}.lock", self.id));
        std::thread::spawn(move || {
            let mut was_loaded = false;
            while let Some(lock) = held_lock(&path) {
                was_loaded = lock.lock_shared().is_ok();
                // At once: while we have it, Codex could not load the thread.
                drop(lock);
                std::thread::sleep(RELOAD_TIME);
            }
            if was_loaded { drop(writer) } else { std::mem::forget(writer) }
        });
        Ok(notice)
    }

    /// `sessions/YEAR/MONTH/DAY/rollout-TIME-ID.jsonl`, looking at the latest days first.
    pub fn transcript(&self) -> Option<PathBuf> {
        let years = newest_first(self.home.join("sessions")).into_iter();
        let days = years.flat_map(newest_first).flat_map(newest_first);
        let is_ours =
            |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().contains(&self.id));
        days.flat_map(newest_first).find(is_ours)
    }
}

fn held_lock(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn newest_first(folder: PathBuf) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| b.cmp(a));
    paths
}

pub fn is_busy(transcript: &Path) -> io::Result<bool> {
    let mut file = File::open(transcript)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    // Text that quotes a record has its quotes escaped, so it cannot match.
    let last = |event: &str| rfind(&tail, format!(r#""payload":{{"type":"{event}""#).as_bytes());
    Ok(last("task_complete").max(last("turn_aborted")) <= last("task_started"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_thread_is_busy_until_its_latest_turn_has_ended() {
        let event =
            |kind: &str| json!({ "type": "event_msg", "payload": { "type": kind } }).to_string() + "\n";
        let quoting = json!({ "payload": { "output": event("task_complete") } }).to_string();
        let long_output = " ".repeat(TAIL_BYTES as usize);
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut transcript = String::new();
        for (record, busy) in [
            (event("task_started"), true),
            (quoting, true),
            (event("task_complete"), false),
            (event("token_count"), false),
            (event("task_started"), true),
            (long_output, true),
            (event("turn_aborted"), false),
        ] {
            transcript += &record;
            fs::write(&file, &transcript).unwrap();
            assert_eq!(is_busy(file.path()).unwrap(), busy, "after {record:.60}");
        }
    }
}
