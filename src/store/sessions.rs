//! What outlasts a session's jobs: its next id, its routing override and who has had it open.

use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::Store;
use crate::job::{Scope, Timestamp};
use crate::policy::Mode;

/// One host having one session open, under the names that pi-background-bash's formats use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    pub scope: Scope,
    pub opened_at: Timestamp,
    /// pi-lane's id for the session where it gives one, else the host's.
    pub session_id: String,
    pub session_key: String,
    pub file: Option<String>,
    pub lane: Option<String>,
}

impl Opening {
    pub fn new(scope: Scope, file: Option<String>) -> Self {
        let session_id = scope.session.clone();
        let session_key = Self::key(&session_id, file.as_deref());
        Self { scope, opened_at: Timestamp::now(), session_id, session_key, file, lane: None }
    }

    pub fn key(session_id: &str, file: Option<&str>) -> String {
        Scope::digest(format!("{session_id}\n{}", file.unwrap_or_default()).as_bytes(), 24)
    }
}

impl Store {
    pub(super) fn next_number(&self, session: &str) -> Result<i64> {
        let sql = "INSERT INTO sessions (id, last_number) VALUES (?1, 1)
                   ON CONFLICT DO UPDATE SET last_number = last_number + 1 RETURNING last_number";
        Ok(self.db.query_row(sql, [session], |row| row.get(0))?)
    }

    pub fn forced_mode(&self, session: &str) -> Result<Option<Mode>> {
        let sql = "SELECT forced_mode FROM sessions WHERE id = ?1 AND forced_mode IS NOT NULL";
        let stored: Option<String> = self.db.query_row(sql, [session], |row| row.get(0)).optional()?;
        Ok(stored.map(|mode| serde_json::from_str(&mode)).transpose()?)
    }

    pub fn force_mode(&self, session: &str, mode: Option<Mode>) -> Result<()> {
        let sql = "INSERT INTO sessions (id, forced_mode) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET forced_mode = ?2";
        self.db.execute(sql, params![session, mode.map(|mode| serde_json::to_string(&mode)).transpose()?])?;
        Ok(())
    }

    pub fn record_opening(&self, opening: &Opening) -> Result<()> {
        let Scope { session, instance, .. } = &opening.scope;
        let values = params![session, instance, opening.opened_at.0, serde_json::to_string(opening)?];
        self.db.execute("INSERT OR REPLACE INTO openings VALUES (?1, ?2, ?3, ?4)", values)?;
        Ok(())
    }

    /// Oldest first. `session` is the host's id, pi-lane's id or the session key.
    pub fn openings(&self, session: &str) -> Result<Vec<Opening>> {
        let sql = "SELECT record FROM openings
                   WHERE ?1 IN (session, record ->> 'session_id', record ->> 'session_key') ORDER BY opened_at";
        let mut query = self.db.prepare(sql)?;
        let openings =
            query.query_and_then([session], |row| Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?))?;
        openings.collect()
    }
}
