//! Whom a job belongs to.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::os::{self, Identity, Liveness};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Host {
    Pi,
    Opencode,
    Claude,
    Codex,
    /// Any other program that runs `tend mcp`.
    Mcp,
    /// A plain shell, or any program under `tend guard`.
    Shell,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// The process that the job does not outlive.
    pub owner: Identity,
    pub host: Host,
    /// The owner's name, as in `INSTANCE:bg001`.
    pub instance: String,
    /// The conversation. Where there is none, the instance stands for it.
    pub session: String,
}

impl Scope {
    pub fn new(owner: Identity, host: Host, session: Option<String>) -> Self {
        // Pi's instances keep the form that pi-background-bash gave them.
        let prefix = if host == Host::Pi { "pbb".to_owned() } else { host.to_string() };
        let instance = format!("{prefix}_{}_{}", owner.pid(), Self::digest(owner.to_string().as_bytes(), 8));
        Self { owner, host, session: session.unwrap_or_else(|| instance.clone()), instance }
    }

    /// The scope that this process was started in: a host's or a guard's, else its shell's.
    pub fn of_caller() -> std::io::Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let owner = variable("TEND_OWNER").and_then(|owner| owner.parse::<Identity>().ok());
        let owner = owner.or_else(|| variable("TEND_SANDBOXED").and_then(|_| Identity::current().ok()));
        // A kept job or a spared tmux server carries the variables of an owner that has gone.
        let Some(owner) = owner.filter(|owner| owner.liveness() != Liveness::Gone) else {
            return Ok(Self::new(os::default_owner()?, Host::Shell, None));
        };
        let Some(session) = variable("TEND_SESSION") else { return Ok(Self::new(owner, Host::Shell, None)) };
        let host = variable("TEND_HOST").and_then(|host| host.parse().ok()).unwrap_or(Host::Shell);
        let scope = Self::new(owner, host, Some(session));
        Ok(Self { instance: variable("TEND_INSTANCE").unwrap_or(scope.instance), ..scope })
    }

    /// The first `digits` hexadecimal digits of the SHA-256 of `bytes`.
    pub fn digest(bytes: &[u8], digits: usize) -> String {
        format!("{:.digits$x}", Sha256::digest(bytes))
    }

    /// The variables by which a `tend` started inside this scope finds it.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            ("TEND_OWNER", self.owner.to_string()),
            ("TEND_HOST", self.host.to_string()),
            ("TEND_INSTANCE", self.instance.clone()),
            ("TEND_SESSION", self.session.clone()),
        ]
    }

    /// Whether this process is cut off from the owner, so that it can start no job of its own.
    /// Codex's wrapper says so, since it cannot name the owner inside the sandbox.
    pub fn is_sandboxed(&self) -> bool {
        std::env::var_os("TEND_SANDBOXED").is_some() || self.owner.liveness() == Liveness::Elsewhere
    }

    /// Whether a model can be told about this scope's jobs.
    pub fn has_model(&self) -> bool {
        self.host != Host::Shell
    }
}
