//! `tend __slash NAME TEXT`: a host's slash command, or any verb, as the user typed it.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::caller::{self, Caller};
use super::{guard_slash, kill};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    name: String,
    /// Split as a shell would, if it is one argument
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    text: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let words = match &args.text[..] {
        [text] => shlex::split(text).context("a quote is not closed")?,
        words => words.to_vec(),
    };
    let first = words.first().map_or("", String::as_str);
    let text = match args.name.as_str() {
        "guard" => guard_slash::settings()?,
        "plugin:pg" => guard_slash::plugin_pg(first)?,
        "process-guard" => {
            let (caller, store) = (Caller::new(true)?, caller::open_store()?);
            let mut jobs = store.running(caller.selection())?;
            jobs.retain(|job| !job.kept);
            match first {
                "cleanup-session" if jobs.is_empty() => "This session has no jobs to stop.".to_owned(),
                "cleanup-session" => return kill::stop_all(&store, &jobs, None, false, &caller),
                _ => guard_slash::process_guard(first, jobs.len())?,
            }
        }
        verb => {
            return super::dispatch(
                ["tend", verb].into_iter().map(Into::into).chain(words.iter().map(OsString::from)).collect(),
                true,
            );
        }
    };
    caller::print(&format!("{}\n", text.trim_end()))
}
