//! `tend mcp`: the MCP server.

use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also offer a shell tool, which runs outside the host's shell rules and sandbox
    #[arg(long)]
    shell: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::mcp::serve(args.shell).map(|()| ExitCode::SUCCESS)
}
