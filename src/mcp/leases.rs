//! A job of ours ends once no server has been connected to its keeper for `mcp.grace_period_ms`.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::job::{Job, JobKey};
use crate::protocol::KeeperClient;
use crate::protocol::keeper::ToKeeper;

#[derive(Default)]
pub struct Leases(Mutex<HashMap<JobKey, KeeperClient>>);

impl Leases {
    /// Keeps these jobs alive for as long as this server runs.
    pub fn hold<'a>(&self, jobs: impl IntoIterator<Item = &'a Job>) {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.retain(|_, keeper| {
            keeper.connection.transfer();
            !keeper.connection.has_ended()
        });
        for job in jobs.into_iter().filter(|job| job.is_running() && job.has_keeper()) {
            // A keeper that cannot be reached has just ended.
            if !held.contains_key(&job.key)
                && let Ok(mut keeper) = KeeperClient::connect(job.keeper)
            {
                keeper.connection.send(&ToKeeper::Lease);
                held.insert(job.key, keeper);
            }
        }
    }
}
