//! Keeping the store bounded in age and size. Running jobs and undelivered results are spared.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rusqlite::params;

use super::{Folder, Store};
use crate::config::Config;
use crate::job::{Timestamp, optional_path};
use crate::os::{Identity, Liveness};

const INTERVAL: Duration = Duration::from_hours(1);

/// A notice that only says that a job went with its session would otherwise pin every such job
/// of every conversation that is never resumed. A shell need never ask for its results.
const REMOVABLE: &str = "NOT running AND (key NOT IN (SELECT job FROM notices WHERE job IS NOT NULL)
    OR record ->> '$.ending.by' IN ('session_end', 'owner_died') OR record ->> '$.scope.host' = 'shell')";

impl Folder {
    /// Whether to prune after writing a log of this size. Claims the turn if so.
    pub fn is_prune_due(&self, log_bytes: u64, config: &Config) -> bool {
        let stamp = self.path().join("pruned");
        let age = fs::symlink_metadata(&stamp).and_then(|stamp| stamp.modified()).map(|at| at.elapsed());
        let is_due =
            log_bytes > config.jobs.retention_bytes / 1000 || !matches!(age, Ok(Ok(age)) if age < INTERVAL);
        // Removed first, so that a link in its place is not followed.
        is_due && {
            let _ = fs::remove_file(&stamp);
            File::options().write(true).create_new(true).mode(0o600).open(&stamp).is_ok()
        }
    }
}

struct Log {
    path: PathBuf,
    bytes: u64,
    written: SystemTime,
}

impl Store {
    /// `fresh` is the log that the caller has just named in a reply.
    pub fn prune(&self, config: &Config, fresh: Option<&PathBuf>) -> Result<()> {
        let before = |age: Duration| Timestamp::now().0 - age.as_millis() as i64;
        let history = &config.subagents.history;
        let too_old = "record ->> '$.ending.at' < iif(root IS NULL, ?1, ?2)";
        let past_size =
            "key IN (SELECT key FROM (SELECT key, sum(length(record)) OVER (ORDER BY key DESC) AS size
            FROM jobs WHERE root IS NOT NULL) WHERE size > ?3)";
        // The latest job stays, since someone may be about to read it.
        let sql = format!(
            "SELECT key, record -> 'log_path', (started_at < max(?1, ?2) AND {too_old}) OR {past_size}
             FROM jobs WHERE {REMOVABLE} AND key < (SELECT max(key) FROM jobs)"
        );
        let limits =
            params![before(config.jobs.retention()), before(history.retention()), history.max_bytes() as i64];
        let (mut doomed, mut owners) = (HashSet::new(), HashMap::new());
        for row in
            self.db.prepare(&sql)?.query_map(limits, |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?
        {
            let (key, log, is_expired): (i64, String, bool) = row?;
            doomed.extend(is_expired.then_some(key));
            owners.extend(path_in(&log).map(|log| (log, key)));
        }
        let mut recorded = self.db.prepare("SELECT record -> 'log_path' FROM jobs")?;
        let recorded = recorded.query_map([], |row| Ok(path_in(&row.get::<_, String>(0)?)))?;
        let recorded: HashSet<PathBuf> = recorded.filter_map(Result::transpose).collect::<Result<_, _>>()?;

        let logs = self.logs()?;
        let mut total: u64 = logs.iter().map(|log| log.bytes).sum();
        for log in logs {
            let is_over = total > config.jobs.retention_bytes;
            let goes = match owners.get(&log.path) {
                Some(key) => is_over || doomed.contains(key),
                None if recorded.contains(&log.path) || is_being_written(&log) => false,
                None => is_over || log.written.elapsed().is_ok_and(|age| age > config.jobs.retention()),
            };
            if goes && Some(&log.path) != fresh && fs::remove_file(&log.path).is_ok() {
                total -= log.bytes;
                doomed.extend(owners.get(&log.path));
            }
        }
        self.remove(&doomed, before(config.jobs.retention()))
    }

    /// Oldest first.
    fn logs(&self) -> Result<Vec<Log>> {
        let Some(folder) = &self.folder else { return Ok(Vec::new()) };
        let describe = |entry: fs::DirEntry| {
            let file = entry.metadata().ok()?;
            Some(Log { path: entry.path(), bytes: file.len(), written: file.modified().ok()? })
        };
        let mut logs: Vec<Log> = fs::read_dir(folder.logs())?.flatten().filter_map(describe).collect();
        logs.sort_by_key(|log| log.written);
        Ok(logs)
    }

    fn remove(&self, keys: &HashSet<i64>, opened_before: i64) -> Result<()> {
        // In batches, so that other writers get their turns.
        for batch in Vec::from_iter(keys).chunks(1000) {
            let batch = serde_json::to_string(batch)?;
            self.write(|_| {
                self.db.execute(
                    "DELETE FROM notices WHERE job IN (SELECT value FROM json_each(?1))",
                    [&batch],
                )?;
                Ok(self
                    .db
                    .execute("DELETE FROM jobs WHERE key IN (SELECT value FROM json_each(?1))", [&batch])?)
            })?;
        }
        let unused =
            "opened_at < ?1 AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.session = openings.session)";
        self.db.execute(&format!("DELETE FROM openings WHERE {unused}"), [opened_before])?;
        Ok(())
    }
}

fn path_in(json: &str) -> Option<PathBuf> {
    optional_path::deserialize(&mut serde_json::Deserializer::from_str(json)).ok()?
}

fn is_being_written(log: &Log) -> bool {
    let keeper = log.path.file_stem().and_then(|stem| stem.to_str()?.parse::<Identity>().ok());
    keeper.is_some_and(|keeper| keeper.liveness() != Liveness::Gone)
}
