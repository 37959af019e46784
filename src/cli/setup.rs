//! `tend setup`: make a host load tend however it is started, or undo that.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::output::plain;
use crate::setup::{self, Adapter, Outcome};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tend setup                 every host on the PATH
  tend setup pi --dry-run
  tend setup --remove")]
pub struct Args {
    /// pi, opencode, claude or codex; without one, all that are installed
    host: Option<String>,
    /// Put the host's settings back as they were
    #[arg(long)]
    remove: bool,
    /// Show the changes and make none
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    host: &'static str,
    installed: bool,
    files: Vec<Outcome>,
    error: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let adapters = match &args.host {
        Some(name) => vec![Adapter::named(name)?],
        None => Adapter::all().iter().filter(|adapter| args.remove || adapter.is_installed()).collect(),
    };
    ensure!(
        !adapters.is_empty(),
        "no host is on the PATH; install pi, opencode, claude or codex, or name one"
    );
    let reports: Vec<_> = adapters.into_iter().map(|adapter| change(adapter, &args)).collect();
    let replaced = if args.remove { Vec::new() } else { setup::still_installed() };
    let mut out = std::io::stdout().lock();
    if args.json {
        writeln!(out, "{:#}", serde_json::json!({ "hosts": reports, "replaced": replaced }))?;
    } else {
        reports.iter().try_for_each(|report| print(&mut out, report, &args))?;
        replaced.iter().try_for_each(|tool| writeln!(out, "{tool}"))?;
    }
    Ok(if reports.iter().all(|report| report.error.is_none()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// For the npm package, which loads the plugins from there.
pub fn print_plugins_folder() -> Result<ExitCode> {
    writeln!(std::io::stdout(), "{}", setup::Plugins::unpack()?.path_text("")?)?;
    Ok(ExitCode::SUCCESS)
}

/// One host's failure does not stop the others.
fn change(adapter: &Adapter, args: &Args) -> Report {
    let changed = if args.remove { adapter.remove(args.dry_run) } else { adapter.set_up(args.dry_run) };
    let error = changed.as_ref().err().map(|error| format!("{error:#}"));
    Report {
        host: adapter.name,
        installed: adapter.is_installed(),
        files: changed.unwrap_or_default(),
        error,
    }
}

fn print(out: &mut impl Write, report: &Report, args: &Args) -> std::io::Result<()> {
    let host = report.host;
    if let Some(error) = &report.error {
        super::say(&format!("{host}: {error}"));
        return Ok(());
    }
    let changed: Vec<_> = report.files.iter().filter(|file| !file.changes.is_empty()).collect();
    let status = match (changed.is_empty(), args.remove, args.dry_run) {
        (true, true, _) => "nothing to remove",
        (true, false, _) => "already set up",
        (false, _, true) => "would change",
        (false, true, false) => "removed",
        (false, false, false) => "set up; this applies from its next start",
    };
    let missing = if report.installed || args.remove { "" } else { " (it is not on the PATH)" };
    writeln!(out, "{host}: {status}{missing}")?;
    for file in changed {
        writeln!(out, "  {}", plain(&file.path))?;
        file.changes.iter().try_for_each(|line| writeln!(out, "    {}", plain(line)))?;
    }
    Ok(())
}
