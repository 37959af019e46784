//! `tend run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::caller::{self, Caller};
use super::{exit_code, foreground, say};
use crate::config::{Config, parse_size, parse_time};
use crate::job::{Input, Job, Launch, OsText, Program, Scope};
use crate::os::{Identity, Liveness};
use crate::output::{self, Limits};
use crate::protocol::keeper::{Answer, Live, Release, Spec, Start};
use crate::render::{JobView, Vitals, command};
use crate::tree::Marker;

/// What a service that failed to start shows of its output.
const FAILURE_LINES: usize = 40;

const EXAMPLES: &str = "Examples:
  tend run -- 'make && make test'          one argument is shell text
  tend run --background -- cargo build     prints the job's id
  tend run --name web --ready-port 5173 --watch '(?i)error' -- npm run dev
  tend run --tty --name py -- python3      then: tend send py '1 + 1'

--keep, --ready-*, --watch, --stdin and --tty imply --background.
Exit status: the command's; 124 on a timeout; 75 if --background-after moved it;
125 if it could not start (127 if it was not found).";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the job's id and return
    #[arg(short, long)]
    background: bool,
    /// Move it to the background if it runs this long
    #[arg(long, value_name = "TIME", value_parser = positive_time, conflicts_with = "background")]
    background_after: Option<Duration>,
    /// Stop it if it runs this long (seconds, or with a unit: 90s, 5m)
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    timeout: Option<Duration>,
    /// Let it outlive its host or shell
    #[arg(long)]
    keep: bool,
    /// A name to use instead of its id
    #[arg(long)]
    name: Option<String>,
    /// Return once one of its processes listens on this TCP port
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    ready_port: Option<u16>,
    /// Return once a line of its output matches
    #[arg(long, value_name = "REGEX", value_parser = pattern, allow_hyphen_values = true)]
    ready_line: Option<String>,
    /// Stop it if it is not ready by then [default: jobs.ready_timeout_seconds]
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    ready_timeout: Option<Duration>,
    /// Wake the agent when a line of its output matches
    #[arg(long, value_name = "REGEX", value_parser = pattern, allow_hyphen_values = true)]
    watch: Option<String>,
    /// Give it a pipe for `tend send`
    #[arg(long, conflicts_with = "tty")]
    stdin: bool,
    /// Give it a terminal for `tend send` and `tend attach`
    #[arg(long)]
    tty: bool,
    /// Stop it if its processes together use more memory (such as 512MB)
    #[arg(long, value_name = "SIZE", value_parser = parse_size, alias = "memory")]
    memory_limit: Option<u64>,
    /// The folder to run it in
    #[arg(long, value_name = "FOLDER")]
    cwd: Option<PathBuf>,
    /// The shell for shell text [default: the host's, else $SHELL]
    #[arg(long)]
    shell: Option<OsString>,
    /// Print the job as JSON; in the foreground, with the end of its output instead of all of it
    #[arg(long)]
    json: bool,
    /// Shell text if it is one argument, else a program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn pattern(text: &str) -> Result<String> {
    Ok(output::pattern(text).map(|_| text.to_owned())?)
}

pub fn positive_time(text: &str) -> Result<Duration> {
    let time = parse_time(text).map_err(anyhow::Error::msg)?;
    ensure!(time >= Duration::from_millis(1), "the time must be above zero");
    Ok(time)
}

fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}

impl Args {
    fn is_background(&self) -> bool {
        let is_service = self.ready_port.is_some() || self.ready_line.is_some();
        self.background || self.keep || is_service || self.watch.is_some() || self.stdin || self.tty
    }

    /// Inside another job, a keeper of its own would add nothing.
    fn is_part_of_outer_job(&self) -> bool {
        let outer = std::env::var(Marker::JOB).ok().and_then(|keeper| keeper.parse::<Identity>().ok());
        let is_plain =
            self.timeout.is_none() && self.background_after.is_none() && self.memory_limit.is_none();
        is_plain
            && self.name.is_none()
            && !self.json
            && outer.is_some_and(|keeper| keeper.liveness() == Liveness::Alive)
    }

    fn launch(&self, config: &Config) -> Result<Launch> {
        let program = match &self.command[..] {
            [text] => {
                let from_variable = |name| std::env::var_os(name).filter(|shell| !shell.is_empty());
                let shell = self
                    .shell
                    .clone()
                    .or_else(|| from_variable("TEND_SHELL"))
                    .or_else(|| from_variable("SHELL"));
                let shell =
                    shell.unwrap_or_else(|| which::which("bash").map_or("/bin/sh".into(), Into::into));
                Program::Script {
                    shell: OsText(shell),
                    login: config.jobs.login_shell,
                    prefix: None,
                    text: text.into(),
                }
            }
            words => Program::Argv(words.iter().map(Into::into).collect()),
        };
        let cwd = if self.cwd.is_none() && !self.is_background() {
            foreground::working_folder()
        } else {
            let cwd = std::path::absolute(self.cwd.as_deref().unwrap_or(".".as_ref()));
            cwd.context("the working folder no longer exists")?.components().as_path().into()
        };
        let launch = Launch {
            name: self.name.clone(),
            timeout_ms: self.timeout.map(millis),
            ready_port: self.ready_port,
            ready_line: self.ready_line.clone(),
            ready_timeout_ms: Some(millis(self.ready_timeout.unwrap_or(config.jobs.ready_timeout()))),
            watch: self.watch.clone(),
            input: match self {
                Self { tty: true, .. } => Input::Terminal,
                Self { stdin: true, .. } => Input::Pipe,
                _ if self.is_background() => Input::Closed,
                _ => foreground::piped_input(),
            },
            keep: self.keep,
            memory_limit: self.memory_limit,
            ..Launch::new(program, cwd)
        };
        ensure!(self.memory_limit != Some(0), "the memory limit must be above zero");
        launch.check().map(|()| launch)
    }
}

pub fn run(args: Args, caller: Result<Caller>) -> Result<ExitCode> {
    let config = caller::settings();
    let launch = args.launch(&config)?;
    if args.is_background() {
        ensure!(
            args.background_after.is_none(),
            "--background-after is for a command that starts in the foreground"
        );
        return start_job(launch, &caller?, config, args.json);
    }
    let scope = match caller {
        Ok(caller) if !args.is_part_of_outer_job() => caller.scope,
        _ => return Err(foreground::exec(&launch)),
    };
    let start = match args.background_after {
        Some(after) => Start::MoveAfter(Some(millis(after))),
        None => Start::ListAfter(config.jobs.background_after().map(millis)),
    };
    if !args.json {
        return foreground::run(Spec::new(launch, scope, start, foreground::streams()), config)
            .map(exit_code);
    }
    let answer =
        foreground::wait_for_answer(Spec::new(launch.clone(), scope.clone(), start, Live::Nothing), config)?;
    answer.warnings.iter().chain(&answer.hints).for_each(|line| say(line));
    print_answer(&answer, launch, scope)?;
    Ok(exit_code(if let Release::Ended(ending) = &answer.release {
        ending.status()
    } else {
        foreground::MOVED
    }))
}

/// A command that was too short to get an id is shown as a job without one.
fn print_answer(answer: &Answer, launch: Launch, scope: Scope) -> Result<ExitCode> {
    let mut job = answer.job.clone().unwrap_or_else(|| Job::new(scope.clone(), launch, scope.owner));
    if let Release::Ended(ending) = &answer.release {
        job.log_path = job.log_path.or(answer.log_path.clone());
        *if answer.job.as_ref().is_some_and(Job::is_running) {
            &mut job.early_result
        } else {
            &mut job.ending
        } = Some(ending.clone());
    }
    let mut view = serde_json::to_value(JobView::new(&job, &Vitals::default()))?;
    if answer.job.is_none() {
        (view["id"], view["global_id"]) = Default::default();
    }
    view["output"] = answer.output.as_ref().map(|output| output.text.clone()).into();
    caller::print_json(&view)
}

/// Starts a job in the background, and prints its id once it has started or is ready.
pub fn start_job(launch: Launch, caller: &Caller, config: Config, json: bool) -> Result<ExitCode> {
    caller.refuse_in_sandbox()?;
    if launch.watch.is_some() && !caller.scope.has_model() {
        say("--watch has no agent to wake here; `tend tail --follow --grep` shows the same lines");
    }
    let spec = Spec::new(launch.clone(), caller.scope.clone(), Start::Background, Live::Nothing);
    let answer = foreground::wait_for_answer(spec, config)?;
    let Release::Ended(ending) = &answer.release else {
        let job = answer.job.context("the job has no id")?;
        answer.warnings.iter().chain(&answer.hints).for_each(|line| say(line));
        return match (json, &answer.release) {
            (true, Release::Started) => caller::print_json(&JobView::new(&job, &Vitals::default())),
            (true, _) => caller::print_jobs(&[job]),
            (false, _) => caller::print(&format!("{}\n", job.id)),
        };
    };
    let text = answer
        .output
        .as_ref()
        .map(|it| command::body(it, Limits::REPLY, &command::log_of(&answer)))
        .unwrap_or_default();
    let lines: Vec<&str> = text.lines().collect();
    let end = lines[lines.len().saturating_sub(FAILURE_LINES)..].join("\n");
    say(&command::failed_to_start(answer.job.as_ref(), ending, &launch, &end));
    answer.warnings.iter().chain(&command::remarks(&answer)).for_each(|line| say(line));
    if json {
        print_answer(&answer, launch, caller.scope.clone())?;
    }
    Ok(exit_code(ending.status().max(1)))
}
