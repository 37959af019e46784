//! Decides where a subagent runs and which tools it loses. Nothing here does input or output.

mod route;
mod tools;

pub use route::{Decision, Mode, Rule, Rules, route};
pub use tools::{BlockedTools, blocked_tools};
