//! The tools that start work.

use std::os::fd::AsFd;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::jobs::{self, LONGEST_CALL};
use super::reply::{Reply, TEXT_BYTES};
use super::tools::{Effect, Tool};
use crate::config::{self, Config};
use crate::job::{Host, Job, Launch, Program, Report, Runner};
use crate::os::{self, Interest};
use crate::{keeper, setup};

use crate::policy::Mode;
use crate::protocol::Frame;
use crate::protocol::host::{ChildHost, RunnerCall, TaskCall};
use crate::protocol::keeper::{Answer, FromKeeper, Live, Release, Spec, Start, ToKeeper};
use crate::render::{command, mcp as texts, task};
use crate::supervisor::tasks::{self, Routed};

/// Even with no grace period, a new keeper needs a moment to learn of its lease.
const HANDOVER_MS: u64 = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskBg {
    /// The whole task. The subagent sees nothing else.
    prompt: String,
    /// The agent's name; "general" by default.
    subagent_type: Option<String>,
    /// A few words for lists.
    description: Option<String>,
    /// The program that runs it: pi, opencode, claude or codex.
    #[schemars(with = "Option<String>")]
    host: Option<Host>,
    /// Send the prompt to this earlier task, running or finished.
    task_id: Option<String>,
    /// Work in a git worktree of its own.
    isolate: Option<bool>,
    /// bg-subagents' tool took this and did nothing with it.
    #[serde(rename = "policy_override")]
    #[schemars(skip)]
    _policy_override: Option<Mode>,
}

impl Tool for TaskBg {
    const NAME: &str = "task_bg";
    const DESCRIPTION: &str = "Start a subagent in the background and return at once. It can only read files, unless \
                               the user has granted it more.";
    const EFFECT: Effect = Effect::Delegates;

    fn run(self, call: &Call) -> Result<Reply> {
        let Call { store, caller, .. } = call;
        let cwd = std::env::current_dir().context("the server's folder is gone")?;
        let config = config::load(None).config;
        let earlier =
            self.task_id.as_deref().filter(|id| !id.is_empty()).map(|id| call.job(id)).transpose()?;
        let earlier_task = earlier.as_ref().and_then(|job| job.task.as_ref());
        if let Some(running) = earlier.as_ref().filter(|job| job.is_running() && job.task.is_some()) {
            tasks::send_follow_up(running, &self.prompt)?;
            return Ok(Reply::about(running, task::followed_up(running)));
        }
        let earlier_host = earlier_task
            .and_then(|task| if let Runner::Child(host) = task.runner { Some(host) } else { None });
        let host = self.host.or(earlier_host).or(config.mcp.default_host).or(caller.program);
        let host = host.context("name a host: pi, opencode, claude or codex (or set mcp.default_host)")?;
        let child = ChildHost {
            host,
            program: None,
            env: None,
            model: None,
            thinking: None,
            parent_tools: None,
            trusted: None,
        };
        let agent = self.subagent_type.or_else(|| earlier_task.map(|task| task.agent.clone()));
        let request = TaskCall {
            session: caller.scope.session.clone(),
            call_id: None,
            agent: agent.unwrap_or_else(|| "general".to_owned()),
            prompt: self.prompt,
            description: self.description,
            cwd: cwd.to_str().context("the server's folder has a name that is not UTF-8")?.to_owned(),
            asked: None,
            always_background: true,
            follow_up: self.task_id,
            isolate: self.isolate,
            runner: RunnerCall::Child(Box::new(child)),
        };
        let routed = Routed { background: true, rule: "task_bg".to_owned() };
        let mut job = tasks::record(
            store,
            caller.scope.clone(),
            &request,
            routed,
            tasks::enclosing(store).as_ref(),
            &config,
        )?;
        if caller.takes_tasks {
            job = store.update(job.key, |job| job.report = Report::Never)?;
        }
        if let Some(spec) = tasks::keeper_spec(store, &job, &request, Start::Background)?
            && let Err(error) = run(call, spec, &config)
        {
            tasks::fail(store, &job, &error)?;
        }
        started(call, &store.current(job.key)?)
    }
}

fn started(call: &Call, job: &Job) -> Result<Reply> {
    match job.result() {
        Some(ending) => Ok(Reply { is_error: !ending.succeeded(), ..jobs::result(call, job, 0)? }),
        None => Ok(Reply { is_new: true, ..Reply::about(job, texts::started(job)) }),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    command: String,
    /// Return at once.
    #[serde(default)]
    background: bool,
    /// End the command after this long.
    timeout_seconds: Option<f64>,
}

impl Tool for Shell {
    const NAME: &str = "shell";
    const DESCRIPTION: &str =
        "Run a shell command. A slow one moves to the background, where job_wait gets its result.";
    const EFFECT: Effect = Effect::RunsCommands;

    fn run(self, call: &Call) -> Result<Reply> {
        ensure!(self.timeout_seconds.is_none_or(|seconds| seconds > 0.0), "timeout_seconds must be above 0");
        let config = config::load(None).config;
        let shell = which::which("bash").unwrap_or_else(|_| "/bin/sh".into()).into();
        let program = Program::Script {
            shell,
            login: config.jobs.login_shell,
            prefix: None,
            text: self.command.into(),
        };
        let launch = Launch {
            timeout_ms: self.timeout_seconds.map(|seconds| (seconds * 1000.0).ceil() as u64),
            memory_limit: config.jobs.memory_limit,
            ..Launch::new(program, std::env::current_dir().context("the server's folder is gone")?.into())
        };
        launch.check()?;
        let threshold = config.jobs.background_after().unwrap_or(LONGEST_CALL).min(LONGEST_CALL);
        let start = if self.background {
            Start::Background
        } else {
            Start::MoveAfter(Some(threshold.as_millis() as u64))
        };
        let mut spec = Spec::new(launch.clone(), call.caller.scope.clone(), start, Live::Nothing);
        spec.log_above_bytes = Some(TEXT_BYTES as u64 / 2);
        spec.report = if call.caller.takes_tasks { Report::Never } else { Report::Wake };
        let answer = run(call, spec, &config)?;
        match (&answer.release, &answer.job) {
            (Release::Ended(ending), _) => Reply::fitted(|bytes| {
                let text = texts::command_result(&answer, ending, &launch, bytes);
                Ok(Reply { is_error: !ending.succeeded(), ..Reply::text(text) })
            }),
            (_, Some(job)) => Ok(Reply { is_new: true, ..Reply::about(job, texts::started(job)) }),
            (_, None) => bail!("it runs in the background, but the store could not record it"),
        }
    }
}

/// Starts a keeper and waits until it lets its caller go. Leaving earlier ends a foreground command.
fn run(call: &Call, mut spec: Spec, config: &Config) -> Result<Answer> {
    spec.lease_ms = Some(config.mcp.grace_period_ms.max(HANDOVER_MS));
    let mut keeper = keeper::spawn(&spec)?.connection;
    keeper.send(&ToKeeper::Lease);
    loop {
        while let Some(frame) = keeper.next_frame() {
            match frame {
                Frame::Message(FromKeeper::Answer(answer)) => {
                    call.leases.hold(&answer.job);
                    if answer.job.is_some() && spec.scope.host == Host::Codex {
                        setup::codex::follow_thread(&spec.scope);
                    }
                    return Ok(*answer);
                }
                Frame::Message(FromKeeper::Refused { reason, .. }) => bail!(reason),
                _ => {}
            }
        }
        ensure!(!keeper.has_ended(), command::KEEPER_LOST);
        let waits = spec.start != Start::Background;
        ensure!(!(waits && call.is_abandoned()), "the call was cancelled");
        let abandoned = waits.then(|| (call.abandoned.as_fd(), Interest::Read));
        os::poll(&keeper.interests().chain(abandoned).collect::<Vec<_>>(), None);
        keeper.transfer();
    }
}
