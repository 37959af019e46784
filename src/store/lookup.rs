//! From what a person or model typed to one job.

use anyhow::Result;

use super::Store;
use crate::job::{Job, Scope};

/// Enough to tell one match from several, and to list some.
const MOST_MATCHES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error(
        "there is no job {0:?} here; `tend list` shows this session's ids and names, `tend list --all` the others"
    )]
    Unknown(String),
    #[error("there is no task {0:?}; `/task list` or `tend task list` shows their ids")]
    UnknownTask(String),
    #[error("{reference:?} is ambiguous: name one of {}", .choices.join(", "))]
    Ambiguous { reference: String, choices: Vec<String> },
}

impl Store {
    /// `reference` is an id or a name, after `INSTANCE:` or `SESSION:` to reach beyond `scope`.
    ///
    /// Inside a host a bare one never means another session's command: every session has a `bg001`.
    pub fn find(&self, reference: &str, scope: &Scope) -> Result<Job> {
        let (place, name) = reference.rsplit_once(':').unwrap_or(("", reference));
        let latest = format!("ORDER BY running DESC, key DESC LIMIT {MOST_MATCHES}");
        let keys = |within: &str| {
            format!(
                "key IN (SELECT key FROM jobs INDEXED BY jobs_by_id WHERE id = ?1 AND {within}
                   UNION ALL SELECT key FROM jobs INDEXED BY jobs_by_name WHERE name = ?1 AND {within}) {latest}"
            )
        };
        let own = self.select(&keys("session = ?2"), [name, &scope.session])?;
        let mut found = match own.into_iter().find(|job| place.is_empty() || job.scope.instance == place) {
            Some(job) => vec![job],
            None if !place.is_empty() => self.select(&keys("?2 IN (instance, session)"), [name, place])?,
            None if !scope.has_model() || name.starts_with("tsk_") => self.select(&keys("1"), [name])?,
            None => Vec::new(),
        };
        found = found.into_iter().map(|job| self.checked(job)).collect();
        if found.iter().any(Job::is_running) {
            found.retain(Job::is_running);
        }
        // A name that was used again in one session means its latest job.
        found.dedup_by(|older, newer| older.scope.session == newer.scope.session);
        if found.len() > 1 {
            let shares_instance =
                |job: &Job| found.iter().filter(|j| j.scope.instance == job.scope.instance).count() > 1;
            let qualified = |job: &Job| {
                if shares_instance(job) {
                    format!("{}:{}", job.scope.session, job.id)
                } else {
                    job.global_id()
                }
            };
            let choices = found.iter().map(qualified).collect();
            return Err(LookupError::Ambiguous { reference: reference.to_owned(), choices }.into());
        }
        found.pop().ok_or_else(|| LookupError::Unknown(reference.to_owned()).into())
    }
}
