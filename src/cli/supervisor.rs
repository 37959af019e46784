//! `tend __supervisor` and `tend __attach`, which plugins start.

use std::os::fd::OwnedFd;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::job::Host;
use crate::os::{self, Identity};
use crate::protocol::supervisor_address;
use crate::setup::Plugins;
use crate::store::Folder;
use crate::supervisor::{self, Options};
use crate::{config, guard};

#[derive(clap::Args)]
pub struct Args {
    /// The host, if it is not the parent process
    #[arg(long)]
    owner: Option<Identity>,
    /// Until a client says hello
    #[arg(long, default_value = "mcp")]
    host: Host,
    /// Serve only the socket, until the owner ends
    #[arg(long)]
    socket_only: bool,
}

fn parent() -> Result<Identity> {
    Ok(Identity::of(rustix::process::getppid().context("there is no parent process")?)?)
}

pub fn serve(args: &Args) -> Result<ExitCode> {
    let owner = args.owner.map_or_else(parent, Ok)?;
    let mut notes = guard::recover(&config::load(None).config.guard);
    let plugins = Plugins::unpack()
        .inspect_err(|error| notes.push(format!("`tend` and `pbb` may not be on the PATH: {error:#}")));
    let bin_folder = plugins.ok().map(|plugins| plugins.path("bin"));
    supervisor::run(Options { owner, host: args.host, piped: !args.socket_only, bin_folder, notes })?;
    Ok(ExitCode::SUCCESS)
}

/// Relays standard input and output to the supervisor of the parent process, else of `TEND_OWNER`.
pub fn attach() -> Result<ExitCode> {
    let folder = Folder::locate()?;
    let inherited = std::env::var("TEND_OWNER").ok().and_then(|owner| owner.parse().ok());
    let mut owners = parent().ok().into_iter().chain(inherited);
    let socket = owners.find_map(|owner| os::connect(&supervisor_address(owner, folder.path())).ok());
    let mut socket = socket.context("no supervisor is running for this host")?;
    let mut writer = std::fs::File::from(OwnedFd::from(socket.try_clone()?));
    std::thread::spawn(move || {
        // Either way the client has gone.
        let _ = std::io::copy(&mut std::io::stdin(), &mut writer);
        os::exit_now(0)
    });
    let mut buffer = vec![0; 64 * 1024];
    while let read @ 1.. = std::io::Read::read(&mut socket, &mut buffer)? {
        std::io::Write::write_all(&mut std::io::stdout(), &buffer[..read])?;
    }
    Ok(ExitCode::SUCCESS)
}
