//! `tend __worktree`: the worktree of a task that runs inside its host.

use std::io::Write;
use std::process::ExitCode;

use crate::agents::worktree;
use crate::job::Scope;
use crate::store::Store;

#[derive(Debug, clap::Args)]
pub struct Args {
    step: Step,
    task: String,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Step {
    /// Prints the folder to work in
    Create,
    /// Prints what the task changed
    Finish,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let store = Store::open()?;
    let key = store.find(&args.task, &Scope::of_caller()?)?.key;
    let line = match args.step {
        Step::Create => worktree::create(&store, key)?.into_os_string(),
        Step::Finish => worktree::finish(&store, key)?.into(),
    };
    std::io::stdout().write_all(&[line.as_encoded_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
