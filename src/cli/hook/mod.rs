//! `tend __hook`: what Claude Code and Codex start to reach tend, since neither can hold a supervisor's pipe.

mod claude;
mod codex;
mod link;

use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub struct Args {
    hook: Hook,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Hook {
    Claude,
    ClaudeTool,
    ClaudeWake,
    ClaudeAttach,
    ClaudeAsk,
    ClaudeForks,
    CodexThread,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let done = match args.hook {
        Hook::Claude => claude::answer_event(),
        Hook::ClaudeTool => claude::check_tool(),
        Hook::ClaudeWake => claude::wake::wait(),
        Hook::ClaudeAttach => claude::relay::attach(),
        Hook::ClaudeAsk => claude::relay::ask(),
        Hook::ClaudeForks => claude::relay::check_forks(),
        Hook::CodexThread => codex::follow(),
    };
    // Never 2, which Claude Code takes as an order to block what the hook was asked about.
    Ok(done.unwrap_or_else(|error| {
        eprintln!("tend: {error:#}");
        ExitCode::FAILURE
    }))
}
