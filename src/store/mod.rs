//! Jobs, tasks and the inbox: one SQLite database, and one log file for each job.
//!
//! Whoever changes a record also queues its notices and admits queued tasks in the same
//! transaction, then announces the change. So nothing depends on a supervisor being alive.

mod changes;
mod folder;
mod inbox;
mod jobs;
mod lookup;
mod open;
mod retention;
mod sessions;
mod tasks;

use std::cell::RefCell;

use anyhow::Result;
use rusqlite::{Connection, Transaction, TransactionBehavior};

pub use changes::Changes;
pub use folder::Folder;
pub use inbox::{Notice, NoticeKind};
pub use jobs::{Refusal, Selection};
pub use lookup::LookupError;
pub use sessions::Opening;

use crate::job::Job;
use crate::os::Identity;

pub struct Store {
    db: Connection,
    /// Absent for a store in memory.
    folder: Option<Folder>,
    inode: Option<u64>,
    /// Changes to this owner's jobs wait in `own_changes` instead of going to its supervisor's socket.
    supervised: Option<Identity>,
    own_changes: RefCell<Vec<Job>>,
    /// Confirmed notices that could not be deleted, as on a full disk. They do not come again from here.
    undeleted: RefCell<Vec<i64>>,
    /// What the user should hear about how it was opened.
    pub warning: Option<String>,
}

impl Store {
    /// Runs `change` as one transaction, then announces the jobs that it lists as changed.
    fn write<T>(&self, change: impl FnOnce(&mut Vec<Job>) -> Result<T>) -> Result<T> {
        let mut changed = Vec::new();
        let attempt = || {
            let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
            let value = change(&mut changed)?;
            transaction.commit()?;
            Ok(value)
        };
        let value = attempt().map_err(|error| self.set_aside_if_corrupt(error))?;
        self.announce(changed);
        Ok(value)
    }

    pub fn folder(&self) -> Option<&Folder> {
        self.folder.as_ref()
    }

    /// SQLite's own verdict on the database: `ok`, or what is wrong.
    pub fn integrity(&self) -> Result<String> {
        Ok(self.db.query_row("PRAGMA integrity_check", [], |row| row.get(0))?)
    }
}
