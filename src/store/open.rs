//! Opening, migrating and closing the database.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use super::folder::check_ours;
use super::{Folder, Store};
use crate::job::Timestamp;

/// Step N takes `user_version` from N to N + 1. Steps only add: an older keeper may still write.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

/// A process that opens the store alone reads the whole journal first, so it is kept short.
const JOURNAL_BYTES: u64 = 256 * 1024;

impl Store {
    /// For writing. Makes the store if need be, sets a corrupt one aside and refuses a newer one.
    pub fn open() -> Result<Self> {
        let folder = Folder::prepare()?;
        let file_before = folder.database_inode();
        match Self::open_in(&folder, false) {
            Err(error) if is_corruption(&error) => {
                let warning = set_aside(&folder, file_before, &error)?;
                let mut store = Self::open_in(&folder, false)?;
                store.warning = warning;
                Ok(store)
            }
            opened => opened,
        }
    }

    /// Whether `open` would give another database: this one is in memory, or has been set aside.
    pub fn is_stale(&self) -> bool {
        self.folder.as_ref().is_none_or(|folder| folder.database_inode() != self.inode)
    }

    /// Damage behind a sound first page shows only in use.
    pub(super) fn set_aside_if_corrupt(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(folder) = self.folder.as_ref().filter(|_| is_corruption(&error)) else { return error };
        match set_aside(folder, self.inode, &error) {
            Ok(warning) => warning.map_or(error, anyhow::Error::msg),
            Err(error) => error,
        }
    }

    /// For a keeper whose job is in the store already, which an upgrade may have migrated since.
    pub fn reopen() -> Result<Self> {
        Self::open_in(&Folder::prepare()?, true)
    }

    /// For looking, also in a read-only home. Where there is no store yet, it is empty and none is made.
    pub fn read() -> Result<Self> {
        let folder = Folder::locate()?;
        if !folder.database().exists() {
            return Self::in_memory();
        }
        check_ours(folder.path())?;
        Self::open_in(&folder, false)
            .or_else(|error| if is_corruption(&error) { Self::open() } else { Err(error) })
    }

    /// Stands in for a store that cannot be used, so that results still arrive.
    pub fn in_memory() -> Result<Self> {
        let db = Connection::open_in_memory()?;
        migrate(&db)?;
        Ok(Self::over(db, None))
    }

    fn over(db: Connection, folder: Option<Folder>) -> Self {
        Self {
            db,
            inode: folder.as_ref().and_then(Folder::database_inode),
            folder,
            supervised: None,
            own_changes: RefCell::default(),
            undeleted: RefCell::default(),
            warning: None,
        }
    }

    fn open_in(folder: &Folder, accept_newer: bool) -> Result<Self> {
        let path = folder.database();
        let db = connect(&path, accept_newer).with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Self::over(db, Some(folder.clone())))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let is_long =
            |folder: &Folder| fs::metadata(folder.journal()).is_ok_and(|wal| wal.len() > JOURNAL_BYTES);
        if self.db.total_changes() > 0 && self.folder.as_ref().is_some_and(is_long) {
            // If others are using the store just now, the next writer does it.
            let _ = self.db.busy_timeout(Duration::ZERO);
            let _ = self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
    }
}

fn connect(path: &Path, accept_newer: bool) -> Result<Connection> {
    // An existing file is not opened here: closing it would drop this process's locks on it.
    match fs::symlink_metadata(path) {
        Ok(file) => ensure!(file.is_file(), "it is a link or a folder, not a plain file"),
        Err(_) => match File::options().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        },
    }
    let mut db = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    db.busy_handler(Some(wait_for_writer))?;
    // The journal files stay, which saves a sync on each close and lets a read-only home open the store.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.execute_batch("PRAGMA synchronous = NORMAL")?;
    match version(&db)? {
        0 => {
            // Two processes that switch a new file to WAL at once get an error instead of a wait.
            let _turn = lock(path.parent().unwrap_or(path))?;
            db.execute_batch("PRAGMA page_size = 2048; PRAGMA journal_mode = WAL")?;
            migrate(&db)?;
        }
        found if found < MIGRATIONS.len() => migrate(&db)?,
        found if found > MIGRATIONS.len() && !accept_newer => {
            bail!("a newer tend wrote it (format {found}; this one knows {}): upgrade tend", MIGRATIONS.len())
        }
        _ => {}
    }
    Ok(db)
}

/// SQLite has no way to wait for a lock but to try again. Gives up after about ten seconds.
fn wait_for_writer(tries: i32) -> bool {
    let longest = 100u64 << tries.clamp(0, 7);
    std::thread::sleep(Duration::from_micros(fastrand::u64(longest / 2..=longest)));
    tries < 1000
}

fn version(db: &Connection) -> Result<usize> {
    Ok(db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

fn migrate(db: &Connection) -> Result<()> {
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    for (done, step) in MIGRATIONS.iter().enumerate().skip(version(db)?) {
        db.execute_batch(step)?;
        db.pragma_update(None, "user_version", done as u32 + 1)?;
    }
    Ok(transaction.commit()?)
}

fn lock(folder: &Path) -> Result<File> {
    let handle = File::open(folder)?;
    handle.lock()?;
    Ok(handle)
}

fn is_corruption(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

/// Renames the database that had inode `corrupt`, unless another process already has.
fn set_aside(folder: &Folder, corrupt: Option<u64>, cause: &anyhow::Error) -> Result<Option<String>> {
    let _turn = lock(folder.path())?;
    if folder.database_inode() != corrupt {
        return Ok(None);
    }
    let aside = format!("corrupt-{}.db", Timestamp::now().0);
    for suffix in ["-wal", "-shm", ""] {
        let from = folder.path().join(format!("tend.db{suffix}"));
        if from.exists() {
            fs::rename(&from, folder.path().join(format!("{aside}{suffix}")))
                .with_context(|| format!("{cause:#}, and it cannot be set aside"))?;
        }
    }
    Ok(Some(format!("{cause:#}; it was set aside as {aside} and a new store begun")))
}
