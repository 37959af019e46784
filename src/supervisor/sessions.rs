//! Opening and closing sessions, and what their plugins show of them.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::time::Instant;

use super::peers::{Asker, Served, now};
use super::waits::Awaited;
use super::{Supervisor, stop_time};
use crate::config::{self, Config, paths};
use crate::job::{EndedBy, Host, Job, JobKey, Scope};
use crate::policy;
use crate::protocol::host::{CloseReason, Event, Notes, Open, Opened, Row, Variables};
use crate::render::words;
use crate::store::Opening;

const MOST_RUNNING_ROWS: usize = 50;

pub struct Session {
    pub opening: Opening,
    project: Option<PathBuf>,
    pub tools: Vec<String>,
    pub variables: Variables,
    /// Why a job that turns up after the session's end is stopped.
    pub closed_by: Option<EndedBy>,
    /// The latest finished jobs, newest first.
    pub finished: VecDeque<Job>,
    pub rows_changed: bool,
    pub inbox_changed: bool,
    /// The newest notice that a `Wake` has been sent for.
    pub last_woken: i64,
    /// A wake that waits for more results to merge, and the latest that it may come.
    pub wake_at: Option<Instant>,
    pub wake_by: Option<Instant>,
    /// When a headless run stops being held open.
    pub hold_until: Option<Instant>,
    /// Jobs that may never end, which the model has been asked about.
    pub endless: HashSet<JobKey>,
}

impl Supervisor {
    /// A session that no plugin has opened gets the defaults.
    pub fn session(&mut self, id: &str) -> &mut Session {
        self.sessions.entry(id.to_owned()).or_insert_with(|| Session {
            opening: Opening::new(Scope::new(self.owner, self.host, Some(id.to_owned())), None),
            project: None,
            tools: Vec::new(),
            variables: Variables::new(),
            closed_by: None,
            finished: VecDeque::new(),
            rows_changed: false,
            inbox_changed: false,
            last_woken: 0,
            wake_at: None,
            wake_by: None,
            hold_until: None,
            endless: HashSet::new(),
        })
    }

    pub fn scope(&mut self, session: &str) -> Scope {
        self.session(session).opening.scope.clone()
    }

    /// Read for each use, so that an edit applies at once.
    pub fn config(&mut self, session: &str) -> Config {
        let loaded = config::load(self.session(session).project.as_deref());
        loaded.problems.iter().for_each(|problem| self.warn(problem.to_string()));
        loaded.config
    }

    pub fn open(&mut self, open: Open) -> Opened {
        let (owner, host) = (self.owner, self.host);
        let identity = open.identity.unwrap_or_default();
        let session = self.session(&open.session);
        // A second client that only wants to watch must not undo what the plugin has said.
        let file = open.file.or(session.opening.file.take());
        session.opening = identify(Scope::new(owner, host, Some(open.session.clone())), file, &identity);
        session.project = open.project.map(PathBuf::from).or(session.project.take());
        session.tools = open.tools.unwrap_or(std::mem::take(&mut session.tools));
        session.variables = variables(&session.opening, &identity);
        (session.closed_by, session.rows_changed, session.inbox_changed, session.last_woken) =
            (None, true, true, 0);
        let (opening, variables) = (session.opening.clone(), session.variables.clone());
        let config::Loaded { config, problems, .. } = config::load(session.project.as_deref());
        let blocked =
            policy::blocked_tools(&config.subagents.security.blocked_tools_in_bg, host, &session.tools);

        self.notes.extend(problems.iter().map(ToString::to_string));
        self.notes.extend(blocked.unknown.iter().map(|name| unknown_tool(name)));
        let recorded = if host == Host::Pi { self.store.record_opening(&opening) } else { Ok(()) };
        if let Err(error) = recorded.and_then(|()| self.store.notice_losses(&open.session)) {
            self.notes.push(format!("the store cannot be written: {error:#}"));
        }
        self.load_jobs(&open.session);
        self.free_orphaned_tasks(&open.session);
        if host == Host::Pi {
            self.prepare_keeper();
        }
        Opened {
            variables,
            bin_folder: self.bin_folder.as_ref().map(|folder| folder.display().to_string()),
            job_keys: config.jobs.keys,
            task_keys: config.subagents.keys,
            notes: self.take_notes(),
        }
    }

    pub fn close(&mut self, asker: Asker, session: &str, reason: CloseReason) -> Served {
        let config = self.config(session);
        let by = match reason {
            CloseReason::Reload if !config.jobs.stop_on_reload => return now(Notes::default()),
            CloseReason::Clear if !config.jobs.stop_on_clear => return now(Notes::default()),
            CloseReason::Quit => EndedBy::OwnerDied,
            _ => EndedBy::SessionEnd,
        };
        let (sessions, jobs) = self.stop_session(session, by);
        self.defer(asker, Awaited::Cleanup { sessions, jobs, until: Instant::now() + stop_time(&config) })
    }

    /// Asks all of the session's work to stop, and that of its tasks' child sessions. Gives those
    /// sessions and their jobs.
    pub fn stop_session(&mut self, session: &str, by: EndedBy) -> (Vec<String>, Vec<JobKey>) {
        let (mut sessions, mut keys) = (vec![session.to_owned()], Vec::new());
        let mut next = 0;
        while let Some(session) = sessions.get(next).cloned() {
            next += 1;
            // A job may be in the store before we have been told.
            self.load_jobs(&session);
            self.session(&session).closed_by = Some(by);
            self.stop_calls(&session, by);
            for job in self.jobs_of(&session).cloned().collect::<Vec<_>>() {
                let child = job
                    .task
                    .as_ref()
                    .filter(|_| !job.has_keeper())
                    .and_then(|task| task.child_session.clone());
                sessions.extend(child.filter(|child| !sessions.contains(child)));
                keys.push(job.key);
                self.stop_with_session(&job, by);
            }
            let scope = self.scope(&session);
            // At worst, a resumed session starts a turn for a result that it has not seen.
            let _ = self.store.quieten(&scope);
        }
        (sessions, keys)
    }

    pub fn send_rows(&mut self) {
        let is_heard = self
            .peers
            .iter()
            .filter(|(_, peer)| peer.listens)
            .all(|(&id, peer)| !peer.is_plugin || !self.is_slow(id));
        let changed = self.sessions.iter_mut().filter(|(_, session)| is_heard && session.rows_changed);
        let changed: Vec<String> =
            changed.map(|(id, session)| (session.rows_changed = false, id.clone()).1).collect();
        for session in changed {
            let running = self.jobs_of(&session).count();
            let finished = self.sessions[&session].finished.iter();
            let rows = self.jobs_of(&session).take(MOST_RUNNING_ROWS).chain(finished).map(row).collect();
            let blocking = self.foreground_tasks(&session).len() + self.count_wrappers(&session);
            self.tell_all(&Event::Rows {
                session,
                rows,
                more: running.saturating_sub(MOST_RUNNING_ROWS),
                blocking,
            });
        }
    }
}

pub fn unknown_tool(name: &str) -> String {
    format!("blocked_tools_in_bg names {name:?}, which matches no tool of this host")
}

/// pi-lane's names win, as they did with pi-background-bash.
fn identify(mut scope: Scope, file: Option<String>, identity: &Variables) -> Opening {
    let lane =
        |name: &str| identity.get(&format!("PI_LANE_{name}")).filter(|value| !value.is_empty()).cloned();
    scope.instance = lane("INSTANCE_ID").unwrap_or(scope.instance);
    let mut opening = Opening::new(scope, lane("SESSION_FILE").or(file));
    opening.session_id = lane("SESSION_ID").unwrap_or(opening.session_id);
    opening.session_key =
        lane("SESSION_KEY").unwrap_or_else(|| Opening::key(&opening.session_id, opening.file.as_deref()));
    opening.lane = lane("CURRENT_LANE");
    opening
}

fn variables(opening: &Opening, identity: &Variables) -> Variables {
    let mut variables: Variables =
        opening.scope.variables().into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    if opening.scope.host == Host::Pi {
        let state = || paths::state_dir().ok().map(|folder| folder.display().to_string());
        let pbb = [
            ("PBB_ROOT", identity.get("PBB_ROOT").cloned().or_else(state)),
            ("PBB_SESSION_ID", Some(opening.session_id.clone())),
            ("PBB_SESSION_KEY", Some(opening.session_key.clone())),
            ("PBB_SESSION_FILE", opening.file.clone()),
            ("PBB_INSTANCE_ID", Some(opening.scope.instance.clone())),
            ("PBB_LANE", opening.lane.clone()),
        ];
        variables.extend(pbb.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    }
    variables
}

fn row(job: &Job) -> Row {
    Row {
        id: job.id.clone(),
        is_task: job.task.is_some(),
        label: words::label(job, 200),
        agent: job.task.as_ref().map(|task| words::line(&task.agent, 40)),
        status: words::state(job),
        running: job.is_running(),
        background: job.task.as_ref().is_none_or(|task| task.background),
        started_at: job.started_at,
        duration_ms: job.ending.as_ref().map(|ending| ending.duration_ms),
        child_session: job.task.as_ref().and_then(|task| task.child_session.clone()),
    }
}
