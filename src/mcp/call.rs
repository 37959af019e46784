//! One request: who made it, and what its tool works with.

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use rmcp::RoleServer;
use rmcp::service::RequestContext;

use super::leases::Leases;
use crate::job::{Host, Job, Scope};
use crate::os::{self, Identity, Interest};
use crate::store::Store;

#[derive(Clone)]
pub struct Caller {
    pub scope: Scope,
    /// The host that it is, if we can run that one as a subagent.
    pub program: Option<Host>,
    /// It declared the tasks extension, so it follows background work and reports it by itself.
    pub takes_tasks: bool,
}

impl Caller {
    pub fn of(owner: Identity, request: &RequestContext<RoleServer>) -> Self {
        let name = request.client_info().map(|client| client.name).unwrap_or_default();
        let program = name.split('-').next().and_then(|word| word.parse().ok());
        let program = program.filter(|host| !matches!(host, Host::Mcp | Host::Shell));
        let thread = request.meta.get("threadId").and_then(|id| id.as_str()).map(str::to_owned);
        let scope = match program {
            Some(Host::Claude) => {
                Scope::new(owner, Host::Claude, std::env::var("CLAUDE_CODE_SESSION_ID").ok())
            }
            Some(Host::Codex) => Scope::new(owner, Host::Codex, thread),
            // The others name no conversation.
            _ => Scope::new(owner, Host::Mcp, None),
        };
        let takes_tasks = request.client_capabilities().is_some_and(|declared| declared.supports_tasks());
        Self { scope, program, takes_tasks }
    }
}

pub struct Call {
    pub caller: Caller,
    pub store: Store,
    pub leases: Arc<Leases>,
    /// Turns readable when nobody waits for the reply any more.
    pub abandoned: PipeReader,
}

impl Call {
    pub fn is_abandoned(&self) -> bool {
        os::poll(&[(self.abandoned.as_fd(), Interest::Read)], Some(Instant::now()))[0].read
    }

    /// These tools run outside any sandbox, so they reach only the caller's own conversation.
    pub fn job(&self, reference: &str) -> Result<Job> {
        let job = self.store.find(reference, &self.caller.scope)?;
        ensure!(
            job.scope.session == self.caller.scope.session,
            "{reference} belongs to another conversation"
        );
        Ok(job)
    }
}
