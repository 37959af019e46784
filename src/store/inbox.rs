//! What a model, or a shell's `tend wait`, has yet to hear. A notice stays until the host confirms it
//! or the result is read.

use anyhow::Result;
use rusqlite::params;

use super::{Selection, Store};
use crate::job::{EndedBy, Job, JobKey, Report, Scope};
use crate::os::{Identity, Liveness};

/// Unread matches of one job pile up to this size; later ones wait for the next notice or are dropped.
const WATCH_NOTICES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    Result,
    /// What a command left running has ended.
    LeftoverEnded,
    Watch,
    /// A terminal job seems to wait for input.
    Prompt,
    /// What still runs, after compaction. It is written out when delivered.
    Reminder,
    /// A headless run is about to end while this job listens on a port.
    Server,
}

#[derive(Debug)]
pub struct Notice {
    pub id: i64,
    pub job: Option<JobKey>,
    pub kind: NoticeKind,
    pub wake: bool,
    pub text: String,
}

impl Store {
    /// Called for each change to a record, inside its transaction.
    pub(super) fn queue_result(&self, before: &Job, job: &Job) -> Result<()> {
        let has_ended = before.is_running() && !job.is_running();
        let (kind, ending) = match (before.result(), job.result(), &job.ending) {
            (None, Some(result), _) if !job.leftover => (NoticeKind::Result, result),
            (_, _, Some(ending)) if has_ended => (NoticeKind::LeftoverEnded, ending),
            _ => return Ok(()),
        };
        if has_ended {
            // Matches from a job that ended by itself are still news.
            let stale = if ending.by == EndedBy::Itself {
                "'prompt', 'server'"
            } else {
                "'prompt', 'server', 'watch'"
            };
            self.drop_notices(job, &format!("kind IN ({stale})"))?;
        }
        if job.report == Report::Never || ending.by == EndedBy::Restart {
            return Ok(());
        }
        let is_heard = !matches!(ending.by, EndedBy::SessionEnd | EndedBy::OwnerDied);
        let wake = job.report == Report::Wake && kind == NoticeKind::Result && is_heard;
        self.insert_notice(&job.scope, Some(job.key), kind, wake, "")
    }

    pub(super) fn drop_notices(&self, job: &Job, condition: &str) -> Result<()> {
        let sql = format!("DELETE FROM notices WHERE session = ?1 AND job = ?2 AND {condition}");
        self.db.prepare_cached(&sql)?.execute(params![job.scope.session, job.key.0])?;
        Ok(())
    }

    fn insert_notice(
        &self,
        scope: &Scope,
        job: Option<JobKey>,
        kind: NoticeKind,
        wake: bool,
        text: &str,
    ) -> Result<()> {
        self.db.execute(
            "INSERT INTO notices (session, owner, job, kind, wake, text) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            params![
                scope.session,
                scope.owner.to_string(),
                job.map(|key| key.0),
                <&str>::from(kind),
                wake,
                text
            ],
        )?;
        Ok(())
    }

    /// Wakes the model with news of a running job. False if it has enough of this kind unread.
    pub fn notify(&self, job: &Job, kind: NoticeKind, text: &str) -> Result<bool> {
        self.write(|changed| {
            let sql = "SELECT count(*) FROM notices WHERE session = ?1 AND job = ?2 AND kind = ?3";
            let unread: u32 =
                self.db.query_row(sql, params![job.scope.session, job.key.0, <&str>::from(kind)], |row| {
                    row.get(0)
                })?;
            let has_room = unread < if kind == NoticeKind::Watch { WATCH_NOTICES } else { 1 };
            if has_room {
                self.insert_notice(&job.scope, Some(job.key), kind, true, text)?;
                changed.push(self.job(job.key)?);
            }
            Ok(has_room)
        })
    }

    pub fn remind(&self, scope: &Scope) -> Result<()> {
        self.write(|_| {
            self.db
                .execute("DELETE FROM notices WHERE session = ?1 AND kind = 'reminder'", [&scope.session])?;
            self.insert_notice(scope, None, NoticeKind::Reminder, false, "")
        })
    }

    /// Records the session's lost jobs, so that a resumed session hears of them.
    pub fn notice_losses(&self, session: &str) -> Result<()> {
        self.running(Selection::Session(session)).map(drop)
    }

    /// Oldest first. They include a dead instance's, which wake nobody.
    pub fn notices(&self, scope: &Scope) -> Result<Vec<Notice>> {
        let sql = "SELECT id, owner, job, kind, wake, text FROM notices WHERE session = ?1 ORDER BY id";
        let mut query = self.db.prepare_cached(sql)?;
        let mut rows = query.query([&scope.session])?;
        let mut notices = Vec::new();
        while let Some(row) = rows.next()? {
            let owner: Option<Identity> = row.get_ref(1)?.as_str()?.parse().ok();
            let is_ours = owner == Some(scope.owner);
            // A kind that only a newer tend knows is left for it.
            let Ok(kind) = row.get_ref(3)?.as_str()?.parse() else { continue };
            if is_ours || owner.is_none_or(|owner| owner.liveness() == Liveness::Gone) {
                let job = row.get::<_, Option<i64>>(2)?.map(JobKey);
                notices.push(Notice {
                    id: row.get(0)?,
                    job,
                    kind,
                    wake: is_ours && row.get(4)?,
                    text: row.get(5)?,
                });
            }
        }
        notices.retain(|notice| !self.undeleted.borrow().contains(&notice.id));
        Ok(notices)
    }

    pub fn confirm(&self, notices: &[i64]) -> Result<()> {
        let ids = serde_json::to_string(notices)?;
        let known = "id IN (SELECT value FROM json_each(?1))";
        // Hosts repeat ids that were confirmed long ago, and a read takes no lock.
        if !notices.is_empty()
            && self.db.prepare_cached(&format!("SELECT 1 FROM notices WHERE {known}"))?.exists([&ids])?
        {
            let deleted = self.db.execute(&format!("DELETE FROM notices WHERE {known}"), [&ids]);
            deleted.inspect_err(|_| self.undeleted.borrow_mut().extend(notices))?;
        }
        Ok(())
    }

    /// The jobs whose results wait for this session, oldest first.
    pub fn unread(&self, scope: &Scope) -> Result<Vec<Job>> {
        let keys = "SELECT job FROM notices WHERE session = ?1 AND owner = ?2 AND kind = 'result'";
        self.select(&format!("key IN ({keys}) ORDER BY key"), [&scope.session, &scope.owner.to_string()])
    }

    /// The model or shell in `reader` has been shown this job as it is, so it need not be told.
    pub fn mark_read(&self, job: &Job, reader: &Scope) -> Result<()> {
        if reader.session == job.scope.session {
            let kinds = match (job.result(), job.is_running()) {
                (None, _) => "'prompt'",
                (Some(_), true) => "'result'",
                (Some(_), false) => "'result', 'leftover_ended'",
            };
            self.drop_notices(job, &format!("kind IN ({kinds})"))?;
        }
        Ok(())
    }

    /// The session is closing: what waits is told when it is resumed, without starting a turn.
    pub fn quieten(&self, scope: &Scope) -> Result<()> {
        if self.notices(scope)?.iter().any(|notice| notice.wake) {
            let sql = "UPDATE notices SET wake = 0 WHERE session = ?1 AND owner = ?2";
            self.db.execute(sql, [&scope.session, &scope.owner.to_string()])?;
        }
        Ok(())
    }
}
