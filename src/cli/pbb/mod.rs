//! `pbb`: pi-background-bash's command, with its flags, formats and exit codes.

mod identity;
mod record;
mod reply;
mod tail;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};
use serde_json::json;

use super::caller::{self, Caller};
use crate::job::{Job, Timestamp};
use crate::keeper::control;
use crate::os::{self, Signal};
use crate::render::listing;
use crate::store::{Selection, Store};
use identity::Identity;
use record::Record;
use reply::Reply;

/// Inspects and stops the background commands of a Pi session
#[derive(Parser)]
#[command(name = "pbb", version)]
struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Whose jobs [default: current-instance]
    #[arg(long, global = true)]
    scope: Option<Reach>,
    /// Only the jobs of this Pi
    #[arg(long, global = true, value_name = "ID")]
    instance: Option<String>,
    /// How many lines `tail` shows
    #[arg(short = 'n', long, global = true, default_value_t = 80)]
    lines: usize,
    /// `tail` shows the whole log
    #[arg(long, global = true)]
    full: bool,
    /// `tail` shows only what came after this cursor of an earlier reply
    #[arg(long, visible_alias = "cursor", global = true, value_name = "CURSOR", default_value_t = 0)]
    since: u64,
    /// What `kill` sends first: TERM, INT, HUP, QUIT or KILL
    #[arg(long, global = true, value_name = "SIG", value_parser = ending_signal, default_value = "TERM")]
    signal: Signal,
    /// Accepted; `kill` reaches a job whether or not its Pi is alive
    #[arg(long, global = true)]
    stale: bool,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Verb {
    /// Shows this session's identity
    #[command(name = "self", visible_alias = "whoami")]
    Identify,
    /// Lists jobs (the default)
    #[command(visible_alias = "ls")]
    List,
    /// Lists each Pi that has had this session open
    Instances,
    /// Shows a job's record
    Status { job: Option<String> },
    /// Shows the end of a job's log
    Tail { job: String },
    /// Stops a job
    Kill { job: String },
}

#[derive(Clone, Copy, PartialEq, ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum Reach {
    CurrentInstance,
    Session,
}

#[derive(Debug, thiserror::Error)]
enum Mistake {
    #[error("unknown job {0}")]
    UnknownJob(String),
    #[error("ambiguous job {0}; name one of these:\n{1}")]
    AmbiguousJob(String, String),
    #[error("no Pi session is named here: run pbb from Pi, or set PBB_SESSION_KEY and PBB_INSTANCE_ID")]
    MissingIdentity,
}

fn ending_signal(text: &str) -> Result<Signal> {
    let ending = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::KILL];
    os::parse_signal(text)
        .filter(|signal| ending.contains(signal))
        .context("use TERM, INT, HUP, QUIT or KILL")
}

pub fn run(args: Vec<OsString>) -> Result<ExitCode> {
    let args = Args::parse_from(args);
    let identity = Identity::from_environment();
    let across = args.instance.is_some() || matches!(args.verb, Some(Verb::Instances));
    let reach = args.scope.unwrap_or(if across { Reach::Session } else { Reach::CurrentInstance });
    let reply = Reply { identity: &identity, scope: reach.into(), json: args.json };
    let error = match answer(&args, reach, &reply) {
        Ok(()) => return Ok(ExitCode::SUCCESS),
        Err(error)
            if error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe) =>
        {
            return Err(error);
        }
        Err(error) => error,
    };
    let (name, code) = match error.downcast_ref() {
        Some(Mistake::UnknownJob(_)) => ("unknown_job", 2),
        Some(Mistake::AmbiguousJob(..)) => ("ambiguous_job", 3),
        Some(Mistake::MissingIdentity) => ("missing_identity", 3),
        None => ("failed", 4),
    };
    reply.error(name, &format!("{error:#}"))?;
    Ok(ExitCode::from(code))
}

fn answer(args: &Args, reach: Reach, reply: &Reply) -> Result<()> {
    ensure!(reply.identity.is_known(), Mistake::MissingIdentity);
    let session = || Session::open(args, reach, reply.identity);
    match args.verb.as_ref().unwrap_or(&Verb::List) {
        Verb::Identify => reply.identity(),
        Verb::List | Verb::Status { job: None } => reply.list(&session()?.jobs_in_reach()?),
        Verb::Instances => {
            let session = session()?;
            let mut openings = session.store.openings(&reply.identity.session_key)?;
            openings.retain(|opening| session.reaches(&opening.scope.instance));
            reply.instances(&openings)
        }
        Verb::Status { job: Some(job) } => reply.status(&session()?.find(job)?),
        Verb::Tail { job } => {
            let session = session()?;
            let job = session.find(job)?;
            tail::print(args, reply, &job)?;
            Caller::new(false)?.has_read(&session.store, &job);
            Ok(())
        }
        Verb::Kill { job } => {
            let session = session()?;
            kill(args.signal, reply, &session.store, &session.find(job)?)
        }
    }
}

/// The commands of one conversation, in every Pi that has had it open.
struct Session<'a> {
    store: Store,
    identity: &'a Identity,
    /// `None` reaches them all.
    instance: Option<&'a str>,
}

impl<'a> Session<'a> {
    fn open(args: &'a Args, reach: Reach, identity: &'a Identity) -> Result<Self> {
        let own = (reach == Reach::CurrentInstance).then_some(identity.instance_id.as_str());
        Ok(Self { store: caller::open_store()?, identity, instance: args.instance.as_deref().or(own) })
    }

    fn reaches(&self, instance: &str) -> bool {
        self.instance.is_none_or(|wanted| wanted == instance)
    }

    fn jobs(&self) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for opening in self.store.openings(&self.identity.session_key)? {
            jobs.extend(self.store.list(Selection::Scope(&opening.scope), usize::MAX)?);
        }
        jobs.retain(|job| job.task.is_none());
        jobs.sort_by_key(|job| job.key);
        Ok(jobs)
    }

    fn jobs_in_reach(&self) -> Result<Vec<Job>> {
        Ok(self.jobs()?.into_iter().filter(|job| self.reaches(&job.scope.instance)).collect())
    }

    /// A finished job is found in any instance, since a resumed session is told to read an earlier one's logs.
    fn find(&self, reference: &str) -> Result<Job> {
        let (mut near, far): (Vec<Job>, Vec<Job>) = self
            .jobs()?
            .into_iter()
            .filter(|job| job.id.0 == reference || job.global_id() == reference)
            .partition(|job| job.id.0 != reference || self.reaches(&job.scope.instance));
        if near.is_empty() && self.instance == Some(&self.identity.instance_id) {
            near.extend(far.into_iter().filter(|job| !job.is_running()));
        }
        let choices: Vec<String> = near.iter().map(Job::global_id).collect();
        ensure!(near.len() <= 1, Mistake::AmbiguousJob(reference.into(), choices.join("\n")));
        Ok(near.pop().ok_or_else(|| Mistake::UnknownJob(reference.into()))?)
    }
}

/// The job's result still reaches the model, as it did with pi-background-bash.
fn kill(signal: Signal, reply: &Reply, store: &Store, before: &Job) -> Result<()> {
    let requested = before.is_running();
    let job = control::stop(store, before, Caller::new(false)?.actor(), Some(signal))?;
    ensure!(!requested || job.unstoppable.is_empty(), "{}", listing::stopped(before, &job));
    let request_id = requested.then(|| format!("kill_{}_{:08x}", Timestamp::now().0, fastrand::u32(..)));
    let record = Record::new(&job, reply.identity);
    if reply.json {
        return reply
            .object("kill", json!({ "job": record, "requested": requested, "requestId": request_id }));
    }
    let envelope = reply
        .about("kill", &job)
        .maybe("request_id", request_id)
        .with("status", record.status)
        .with("owner_live", record.owner_live)
        .with("requested", requested);
    let body = if requested {
        format!("kill requested for {}\n{}", job.id, listing::stopped(before, &job).trim_end())
    } else {
        format!("{} is not running; no kill requested", job.id)
    };
    reply::print(&envelope.around(&body))
}
