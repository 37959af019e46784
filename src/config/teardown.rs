use super::Guard;
use crate::os::Signal;
use crate::tree::{Plan, Scope};

impl Guard {
    /// A teardown with these settings, starting with SIGTERM.
    pub fn plan(&self, scope: Scope) -> Plan {
        Plan {
            signal: Signal::TERM,
            grace: self.term_grace(),
            verify: self.kill_verify(),
            spare: self.spare.clone(),
            scope,
        }
    }
}
