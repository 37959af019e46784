//! The command line: one file for each verb, and the one place that turns an error into an exit code.

mod agent;
mod attach;
mod caller;
mod completions;
mod config;
mod doctor;
mod foreground;
mod guard;
mod guard_slash;
mod hook;
mod host;
mod keep;
mod kill;
mod list;
mod mcp;
mod pbb;
mod pi_guard;
mod restart;
mod run;
mod send;
mod setup;
mod slash;
mod status;
mod supervisor;
mod tail;
mod task;
mod top;
mod wait;
mod worktree;
mod wrapper;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::output::clean;
use crate::store::LookupError;
use caller::Caller;

const EXAMPLES: &str = "Examples:
  tend pi                                  Pi, guarded, with background commands and tasks
  tend run --background -- make test       prints the job's id
  tend run --name web --ready-port 5173 -- npm run dev
  tend tail web --new                      what it has printed since the last look
  tend kill web";

/// Looks after a coding agent's background work
#[derive(Parser)]
#[command(name = "tend", bin_name = "tend", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

// Deferred, so that a run builds only its own verb's options.
#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Verb {
    /// Start Pi, guarded and with the extension
    Pi(host::Args),
    /// Start OpenCode, guarded and with the plugins
    Opencode(host::Args),
    /// Start Claude Code, guarded and with the plugin
    Claude(host::Args),
    /// Start Codex, guarded and with the MCP tools
    Codex(host::Args),
    /// Make the plain hosts load tend, by editing their settings
    Setup(setup::Args),
    /// Start any program so that nothing it starts outlives it
    Guard(guard::Args),
    /// Run a command, in the foreground or as a job
    Run(Box<run::Args>),
    /// List jobs
    #[command(visible_alias = "ls")]
    List(list::Args),
    /// Show one job
    Status(status::Args),
    /// Show a job's output
    Tail(tail::Args),
    /// Wait for jobs to end, and exit with their code
    Wait(wait::Args),
    /// Stop jobs, with all that they started
    Kill(kill::Args),
    /// Let a job outlive its host
    Keep(keep::Args),
    /// Stop a job and start it again
    Restart(restart::Args),
    /// Type into a job that was started with --stdin or --tty
    Send(send::Args),
    /// Take over the terminal of a --tty job
    Attach(attach::Args),
    /// List, control and start subagents
    Task(task::Args),
    /// Watch all jobs and tasks on the machine
    Top,
    /// Offer tasks and jobs to any host, as an MCP server
    Mcp(mcp::Args),
    /// Try a job and a cleanup, and say how to fix what fails
    Doctor(doctor::Args),
    /// Show or change the settings
    Config(config::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    #[command(name = "__supervisor", hide = true)]
    Supervisor(supervisor::Args),
    #[command(name = "__plugins", hide = true)]
    Plugins,
    #[command(name = "__attach", hide = true)]
    AttachSupervisor,
    #[command(name = "__slash", hide = true)]
    Slash(slash::Args),
    #[command(name = "__agent", hide = true)]
    Agent,
    #[command(name = "__worktree", hide = true)]
    Worktree(worktree::Args),
    #[command(name = "__hook", hide = true)]
    Hook(hook::Args),
}

/// Picks what to be by the program's name, then by its arguments.
pub fn main(args: Vec<OsString>) -> ExitCode {
    crate::os::confine_user_lookup();
    let name = args.first().and_then(|program| Path::new(program).file_name()).and_then(|name| name.to_str());
    let outcome = match (name, args.get(1).and_then(|verb| verb.to_str())) {
        _ if args.first().is_some_and(|it| wrapper::opencode::is_called_as(it)) => {
            wrapper::opencode::run(&args[1..])
        }
        (Some("pbb"), _) => pbb::run(args),
        (Some("pi-guard"), _) => Ok(pi_guard::run(args.into_iter().skip(1))),
        (Some("tend-claude"), _) => wrapper::claude::run(args.into_iter().nth(1)),
        (_, Some("__codex-shell")) => wrapper::codex::run(&args[2..]),
        // Started for every command, and takes no arguments.
        (_, Some("__keeper")) => crate::keeper::serve().map(|()| ExitCode::SUCCESS),
        _ => dispatch(args, false),
    };
    outcome.unwrap_or_else(|error| report(&error))
}

/// `by_user` is for a slash command, which a person typed though it runs in the model's session.
fn dispatch(args: Vec<OsString>, by_user: bool) -> Result<ExitCode> {
    let caller = || Caller::new(by_user);
    match Cli::parse_from(args).verb {
        Verb::Pi(args) => host::run("pi", args),
        Verb::Opencode(args) => host::run("opencode", args),
        Verb::Claude(args) => host::run("claude", args),
        Verb::Codex(args) => host::run("codex", args),
        Verb::Setup(args) => setup::run(args),
        Verb::Guard(args) => guard::run(args),
        Verb::Run(args) => run::run(*args, caller()),
        Verb::List(args) => list::run(&args, &caller()?),
        Verb::Status(args) => status::run(&args, &caller()?),
        Verb::Tail(args) => tail::run(&args, &caller()?),
        Verb::Wait(args) => wait::run(&args, &caller()?),
        Verb::Kill(args) => kill::run(&args, &caller()?),
        Verb::Keep(args) => keep::run(&args, &caller()?),
        Verb::Restart(args) => restart::run(&args, &caller()?),
        Verb::Send(args) => send::run(&args, &caller()?),
        Verb::Attach(args) => attach::run(&args, &caller()?),
        Verb::Task(args) => task::run(args, &caller()?),
        Verb::Top => top::run(),
        Verb::Mcp(args) => mcp::run(args),
        Verb::Doctor(args) => doctor::run(args),
        Verb::Config(args) => config::run(args),
        Verb::Completions(args) => completions::run(args, Cli::command()),
        Verb::Supervisor(args) => supervisor::serve(&args),
        Verb::Plugins => setup::print_plugins_folder(),
        Verb::AttachSupervisor => supervisor::attach(),
        Verb::Agent => agent::run(),
        Verb::Worktree(args) => worktree::run(args),
        Verb::Hook(args) => hook::run(args),
        Verb::Slash(args) => slash::run(&args),
    }
}

fn report(error: &anyhow::Error) -> ExitCode {
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::from(141);
    }
    say(&format!("{error:#}"));
    ExitCode::from(match error.downcast_ref::<foreground::NotStarted>() {
        Some(refusal) => refusal.code(),
        None if error.is::<LookupError>() => 2,
        None => 1,
    })
}

/// A line of our own on standard error. With that closed there is nobody to tell.
fn say(text: &str) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("tend: {}\n", clean(text.as_bytes()).trim_end()).as_bytes());
}

fn exit_code(code: i32) -> ExitCode {
    ExitCode::from(u8::try_from(code).unwrap_or(1))
}
