//! `tend config`: show and change settings.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{caller, say};
use crate::config::{self, Loaded, Setting, paths};
use crate::output::plain;

const DIM: anstyle::Style = anstyle::Style::new().dimmed();
const BOLD: anstyle::Style = anstyle::Style::new().bold();
/// A list longer than this as text is counted instead.
const MAX_VALUE_WIDTH: usize = 60;

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Examples:
  tend config
  tend config set jobs.background_after_seconds 10
  tend config set subagents.default_mode_by_agent_name.explore background
  tend config get guard.spare")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Print the JSON Schema of the settings file
    #[arg(long)]
    schema: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Print one setting, or one section
    Get { key: String },
    /// Change a setting in your own file
    Set {
        key: String,
        /// JSON, or else text
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a setting from your own file
    Unset { key: String },
}

pub fn run(args: Args) -> Result<ExitCode> {
    let load = || config::load(std::env::current_dir().ok().as_deref());
    let (text, loaded) = match args.action {
        None if args.schema => (config::schema(), Loaded::default()),
        None => {
            let loaded = load();
            (if args.json { format!("{:#}\n", as_json(&loaded)) } else { table(&loaded) }, loaded)
        }
        Some(Action::Get { ref key }) => {
            let loaded = load();
            match value_of(&loaded, key)? {
                Value::String(text) if !args.json => (format!("{}\n", plain(&text)), loaded),
                value => (format!("{value:#}\n"), loaded),
            }
        }
        Some(Action::Set { ref key, ref value }) => {
            let value = serde_json::from_str(value).unwrap_or_else(|_| Value::from(value.as_str()));
            let file = config::set(&config::parse_key(key), &value)?;
            let loaded = load();
            (after_change(&loaded, key, &file, args.json), loaded)
        }
        Some(Action::Unset { ref key }) => {
            let file = config::unset(&config::parse_key(key))?;
            let loaded = load();
            (after_change(&loaded, key, &file, args.json), loaded)
        }
    };
    caller::print(&text)?;
    loaded.problems.iter().for_each(|problem| say(&problem.to_string()));
    let is_sound = loaded.problems.is_empty() || args.action.is_some();
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn value_of(loaded: &Loaded, key: &str) -> Result<Value> {
    let all = json!(loaded.config);
    let found = config::parse_key(key).iter().try_fold(&all, |parent, name| parent.get(name));
    found.cloned().with_context(|| format!("there is no setting {key:?}; `tend config` lists them"))
}

/// The value now in force, with its source, which may be a layer above the file that was changed.
fn after_change(loaded: &Loaded, key: &str, file: &Path, json: bool) -> String {
    let value = value_of(loaded, key).unwrap_or_default();
    let source = loaded.assignments.get(&config::parse_key(key)).map(|assignment| &assignment.origin);
    if json {
        return format!(
            "{:#}\n",
            json!({ "key": key, "value": value, "source": source, "file": file.to_string_lossy() })
        );
    }
    let from = source.map(|source| format!(", from {source}")).unwrap_or_default();
    format!("{} is now {}{from}\n", plain(key), short(&value))
}

fn as_json(loaded: &Loaded) -> Value {
    let mut report = json!(loaded.config);
    let sources =
        loaded.settings().into_iter().filter_map(|setting| Some((setting.key, json!(setting.source?))));
    report["sources"] = Value::Object(sources.collect());
    report["unneeded"] = json!(loaded.unneeded);
    report["problems"] = json!(loaded.problems);
    report
}

fn table(loaded: &Loaded) -> String {
    let settings = loaded.settings();
    let width =
        settings.iter().map(|setting| setting.key.chars().count()).max().unwrap_or(0).min(MAX_VALUE_WIDTH);
    let mut text = String::new();
    for Setting { key, value, source } in settings {
        let (key, value) = (plain(&key), short(&value));
        text += &match source {
            Some(source) => format!("{BOLD}{key:width$}  {value}{BOLD:#}  {DIM}from {source}{DIM:#}\n"),
            None => format!("{key:width$}  {value}\n"),
        };
    }
    for setting in &loaded.unneeded {
        text +=
            &format!("{DIM}{}: {} needs no effect: {}{DIM:#}\n", setting.origin, setting.key, setting.reason);
    }
    if let Ok(file) = paths::config_file() {
        text += &format!("\n{DIM}Your own settings go in {}{DIM:#}\n", plain(&file.to_string_lossy()));
    }
    text
}

fn short(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::Number(number) => number.to_string().trim_end_matches(".0").into(),
        Value::Array(items) if value.to_string().len() > MAX_VALUE_WIDTH => {
            format!("{} entries", items.len())
        }
        _ => plain(&value.to_string()),
    }
}
