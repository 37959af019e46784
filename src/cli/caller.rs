//! Who runs this `tend` command, and how they read what it prints.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::config::{self, Config};
use crate::job::{EndedBy, Job, Scope};
use crate::keeper::control;
use crate::render::JobView;
use crate::store::{Selection, Store};

/// For output that goes to no terminal.
const PIPED_WIDTH: usize = 240;

pub struct Caller {
    pub scope: Scope,
    /// A model reads the output: it gets compact text, and is not told again what it has read.
    pub is_model: bool,
}

impl Caller {
    pub fn new(by_user: bool) -> Result<Self> {
        let scope = Scope::of_caller().context("cannot tell which process this belongs to")?;
        let by_user = by_user || std::env::var_os("TEND_ACTOR").is_some_and(|actor| actor == "user");
        Ok(Self { is_model: scope.has_model() && !by_user, scope })
    }

    pub fn actor(&self) -> EndedBy {
        if self.is_model { EndedBy::Model } else { EndedBy::User }
    }

    /// The jobs that this caller means when it names none.
    pub fn selection(&self) -> Selection<'_> {
        if self.scope.is_sandboxed() {
            Selection::Session(&self.scope.session)
        } else {
            Selection::Scope(&self.scope)
        }
    }

    pub fn refuse_in_sandbox(&self) -> Result<()> {
        let reason =
            "this runs in a sandbox or container, where a job can be neither tracked nor outlive the command";
        ensure!(!self.scope.is_sandboxed(), "{reason}; use the host's own background option");
        Ok(())
    }

    pub fn find(&self, reference: &str) -> Result<(Store, Job)> {
        let store = open_store()?;
        let job = store.find(reference, &self.scope)?;
        Ok((store, job))
    }

    /// What a person reads of a model's job is still news to the model.
    pub fn is_reader_of(&self, job: &Job) -> bool {
        self.is_model == job.scope.has_model() && self.scope.session == job.scope.session
    }

    /// In a read-only home the notice stays, and the result comes twice.
    pub fn has_read(&self, store: &Store, job: &Job) {
        if self.is_reader_of(job) {
            let _ = store.mark_read(job, &self.scope);
        }
    }
}

pub fn open_store() -> Result<Store> {
    let store = Store::read()?;
    store.warning.iter().for_each(|warning| super::say(warning));
    Ok(store)
}

/// With this folder's project settings. Problems are named, and stop nothing.
pub fn settings() -> Config {
    let loaded = config::load(std::env::current_dir().ok().as_deref());
    loaded.problems.iter().for_each(|problem| super::say(&problem.to_string()));
    loaded.config
}

pub fn width() -> usize {
    let columns = rustix::termios::tcgetwinsize(std::io::stdout()).map(|size| usize::from(size.ws_col));
    columns.ok().filter(|&columns| columns > 0).unwrap_or(PIPED_WIDTH)
}

/// Keeps our own colours only where they are wanted.
pub fn print(text: &str) -> Result<ExitCode> {
    let mut bytes = anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&std::io::stdout()));
    bytes.write_all(text.as_bytes())?;
    std::io::stdout().write_all(&bytes.into_inner())?;
    std::io::stdout().flush()?;
    Ok(ExitCode::SUCCESS)
}

pub fn print_json(value: &impl Serialize) -> Result<ExitCode> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    std::io::stdout().write_all(&line)?;
    Ok(ExitCode::SUCCESS)
}

pub fn views(jobs: &[Job]) -> Vec<JobView> {
    jobs.iter().zip(control::vitals(jobs)).map(|(job, vitals)| JobView::new(job, &vitals)).collect()
}

/// One job as an object, and any other number as an array.
pub fn print_jobs(jobs: &[Job]) -> Result<ExitCode> {
    match &views(jobs)[..] {
        [one] => print_json(one),
        all => print_json(&all),
    }
}
