//! `tend __agent`: the driver of one child host, which a keeper starts.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::agents::{self, Invocation};
use crate::job::Host;
use crate::setup;

pub fn run() -> anyhow::Result<ExitCode> {
    Ok(if agents::drive(load_plugin)? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn load_plugin(host: Host, args: Vec<OsString>) -> anyhow::Result<Invocation> {
    let launch = setup::launch(&host.to_string(), args)?;
    Ok(Invocation { args: launch.args, env: launch.env })
}
