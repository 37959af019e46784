//! `tend send`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::caller::{self, Caller};
use crate::job::Input;
use crate::keeper::control;
use crate::protocol::keeper::{FromKeeper, ToKeeper};

const EXAMPLES: &str = "Examples:
  tend send py 'print(6 * 7)'
  tend send setup --key down --key enter
  tend send sorter --eof

For a --tty job it prints the screen once that has settled.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An id or a name
    job: String,
    /// Typed, then Enter
    #[arg(required_unless_present_any = ["key", "eof"], allow_negative_numbers = true)]
    text: Option<String>,
    /// Leave out the Enter
    #[arg(short = 'n', long)]
    no_enter: bool,
    /// Press a key afterwards: enter, tab, esc, space, backspace, up, down, left, right or ctrl+LETTER
    #[arg(long, value_parser = key)]
    key: Vec<String>,
    /// End its input afterwards
    #[arg(long)]
    eof: bool,
    #[arg(long)]
    json: bool,
}

fn key(name: &str) -> Result<String> {
    let name = name.to_ascii_lowercase();
    Ok(match (name.as_str(), name.strip_prefix("ctrl+").or(name.strip_prefix("ctrl-")).map(str::as_bytes)) {
        (_, Some([letter @ b'a'..=b'z'])) => char::from(letter & 0x1f).to_string(),
        ("enter", _) => "\r".into(),
        ("tab", _) => "\t".into(),
        ("esc", _) => "\x1b".into(),
        ("space", _) => " ".into(),
        ("backspace", _) => "\x7f".into(),
        ("up", _) => "\x1b[A".into(),
        ("down", _) => "\x1b[B".into(),
        ("right", _) => "\x1b[C".into(),
        ("left", _) => "\x1b[D".into(),
        _ => bail!("use enter, tab, esc, space, backspace, up, down, left, right or ctrl+LETTER"),
    })
}

pub fn run(args: &Args, caller: &Caller) -> Result<ExitCode> {
    let (store, job) = caller.find(&args.job)?;
    anyhow::ensure!(
        job.task.is_none(),
        "{} is a task; send it a follow-up with `tend task run --resume {0}`",
        job.id
    );
    let enter = if job.launch.input == Input::Terminal { "\r" } else { "\n" };
    let line = args.text.as_ref().map(|text| format!("{text}{}", if args.no_enter { "" } else { enter }));
    let keys = args.key.iter().map(|key| key.replace('\r', enter));
    let request = ToKeeper::Send { text: line.into_iter().chain(keys).collect(), close: args.eof };
    let screen = match control::ask(&job, &request)? {
        FromKeeper::Screen { text } => Some(format!("{}\n", text.trim_end())),
        _ => None,
    };
    caller.has_read(&store, &job);
    if args.json {
        let mut view = serde_json::to_value(caller::views(&[store.current(job.key)?]).pop())?;
        view["screen"] = screen.into();
        return caller::print_json(&view);
    }
    caller::print(&screen.unwrap_or_default())
}
