//! Limits on tasks. They are counted in the store, so they hold across a whole tree of hosts.

use anyhow::Result;
use rusqlite::params;

use super::{Selection, Store};
use crate::config::Config;
use crate::job::{EndedBy, Ending, Job, JobId, JobKey, Report, Slot, Task, Timestamp};
use crate::os::Identity;

impl Store {
    /// Records a task: holding a slot, queued for one, or ended by a limit.
    pub fn add_task(&self, job: &mut Job, config: &Config) -> Result<()> {
        let Some(task) = job.task.clone() else { return self.add(job, Some(config.jobs.max_running)) };
        self.live_tree(task.root)?;
        self.write(|changed| {
            self.check_room(job, Some(config.jobs.max_running))?;
            job.id = JobId::new_task();
            job.ending = self
                .broken_limit(&task, config)?
                .map(|why| Ending::since(job.started_at, EndedBy::Limit, Some(why)));
            self.insert(job, changed)?;
            self.admit_queued(task.root, changed)?;
            *job = self.job(job.key)?;
            Ok(())
        })
    }

    fn broken_limit(&self, task: &Task, config: &Config) -> Result<Option<String>> {
        let limits = &config.subagents;
        if task.depth > limits.max_depth {
            return Ok(Some(format!("tasks may nest only {} deep (subagents.max_depth)", limits.max_depth)));
        }
        let running = self.tree(task.root)?;
        // The count starts again once nothing runs, so a long conversation never uses it up.
        let first = running.first().map_or(i64::MAX, |oldest| oldest.key.0);
        let sql = "SELECT count(*) FROM jobs WHERE root = ?1 AND key >= ?2 AND record ->> '$.ending.by' IS NOT 'limit'";
        let total: u32 = self.db.query_row(sql, params![task.root.to_string(), first], |row| row.get(0))?;
        if total >= limits.max_total {
            return Ok(Some(format!("this tree of tasks has started {total} already (subagents.max_total)")));
        }
        Ok(task.background.then(|| too_many_in_background(&running, config)).flatten())
    }

    /// The running and queued tasks under one root, oldest first.
    pub fn tree(&self, root: Identity) -> Result<Vec<Job>> {
        self.select("root = ?1 AND running = 1 ORDER BY key", [root.to_string()])
    }

    /// The same, after recording those that are lost, which gives their slots back.
    pub fn live_tree(&self, root: Identity) -> Result<Vec<Job>> {
        Ok(self.tree(root)?.into_iter().map(|job| self.checked(job)).filter(Job::is_running).collect())
    }

    /// Gives free slots to the oldest queued tasks. A task with live children counts as waiting
    /// for them and takes up no slot, so a full tree cannot block itself.
    pub(super) fn admit_queued(&self, root: Identity, changed: &mut Vec<Job>) -> Result<()> {
        let tree = self.tree(root)?;
        let parents: Vec<JobKey> = tree.iter().filter_map(|job| job.task.as_ref()?.parent).collect();
        let holds = |job: &&Job| {
            job.task.as_ref().is_some_and(|t| t.slot == Slot::Held) && !parents.contains(&job.key)
        };
        let mut taken = tree.iter().filter(holds).count();
        for mut job in tree {
            let Some(task) = job.task.as_mut() else { continue };
            if task.slot == Slot::Queued && task.stop_requested.is_none() && taken < task.max_running as usize
            {
                task.slot = Slot::Held;
                taken += 1;
                self.save(&job, changed)?;
            }
        }
        Ok(())
    }

    /// Marks a running foreground task as a background one. Whoever waits for it sees that and returns.
    pub fn move_task(&self, job: &Job, config: &Config) -> Result<Job> {
        if let Some(task) = job.task.as_ref().filter(|task| !task.background)
            && let Some(why) = too_many_in_background(&self.tree(task.root)?, config)
        {
            anyhow::bail!("{} stays in the foreground: {why}", job.id);
        }
        self.update(job.key, |job| {
            let is_running = job.is_running();
            if let Some(task) = job.task.as_mut().filter(|task| is_running && !task.background) {
                (task.background, task.moved_at) = (true, Some(Timestamp::now()));
                job.report = Report::usual(&job.scope);
            }
        })
    }

    /// Finished tasks that started at or after `since`, newest first, until `take` returns false.
    pub fn each_task(
        &self,
        selection: Selection,
        since: Timestamp,
        mut take: impl FnMut(Job) -> bool,
    ) -> Result<()> {
        let (condition, values) = selection.condition();
        let sql = format!(
            "SELECT key FROM jobs INDEXED BY tasks WHERE root IS NOT NULL AND running = 0 AND {condition} ORDER BY key DESC"
        );
        let mut query = self.db.prepare(&sql)?;
        for key in query.query_map(values, |row| row.get(0))? {
            let job = self.job(JobKey(key?))?;
            if job.started_at < since || !take(job) {
                break;
            }
        }
        Ok(())
    }

    /// The session's latest task that ran in this child session.
    pub fn task_of_child(&self, session: &str, child_session: &str) -> Result<Option<Job>> {
        let condition = "session = ?1 AND root IS NOT NULL AND record ->> '$.task.child_session' = ?2";
        let found =
            self.select(&format!("{condition} ORDER BY key DESC LIMIT 1"), [session, child_session])?;
        Ok(found.into_iter().next().map(|job| self.checked(job)))
    }
}

fn too_many_in_background(running: &[Job], config: &Config) -> Option<String> {
    let most = config.subagents.security.max_concurrent_bg_tasks?;
    let count = running.iter().filter(|job| job.task.as_ref().is_some_and(|task| task.background)).count();
    (count >= most as usize)
        .then(|| format!("{count} background tasks are running (max_concurrent_bg_tasks)"))
}
