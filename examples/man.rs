//! Writes a man page for each verb: `cargo run --example man -- FOLDER`.

use anyhow::Context;
use clap::CommandFactory;

fn main() -> anyhow::Result<()> {
    let folder = std::env::args_os().nth(1).context("name the folder to write to")?;
    std::fs::create_dir_all(&folder)?;
    Ok(clap_mangen::generate_to(tend::cli::Cli::command(), folder)?)
}
