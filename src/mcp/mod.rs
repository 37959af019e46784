//! `tend mcp`: jobs and tasks as tools, for any host that speaks MCP over standard input and output.
//!
//! The server holds no state. Keepers watch the host and write the store, so the server can be
//! killed at any moment, and its replacement carries on.

mod call;
mod jobs;
mod leases;
mod reply;
mod server;
mod start;
mod tasks;
mod tools;
mod transport;

use anyhow::{Context, Result};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use crate::os::Identity;

/// Serves until the host closes our input. With `has_shell` the model can run commands.
pub fn serve(has_shell: bool) -> Result<()> {
    let parent = rustix::process::getppid().context("the host cannot be seen from this PID namespace")?;
    let owner = Identity::of(parent).context("the host has gone")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (transport, input_has_ended) = transport::Stdio::open()?;
    let server = server::Server::new(owner, has_shell, input_has_ended);
    let served = runtime.block_on(async {
        match server.serve(transport).await {
            Ok(running) => Ok(running.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    });
    // Waits that were cancelled may still hold their threads.
    runtime.shutdown_background();
    served
}
