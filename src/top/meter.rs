//! Samples what the jobs on screen use, which the system does not announce.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::job::{Job, JobKey};
use crate::keeper::control;
use crate::render::Vitals;

pub(super) const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Reading {
    /// Of one core, since the reading before. The first has none.
    pub cpu_percent: Option<u64>,
    pub memory_bytes: u64,
    pub ports: Vec<u16>,
    pub cpu_ms: u64,
    pub at: Instant,
}

pub(super) type Readings = HashMap<JobKey, Reading>;

/// Measures those of `jobs` that have no recent reading, and forgets all other jobs.
pub(super) fn update<'a>(readings: &mut Readings, jobs: impl Iterator<Item = &'a Job>) {
    let now = Instant::now();
    let jobs: Vec<_> = jobs.filter(|job| job.is_running()).collect();
    readings.retain(|key, _| jobs.iter().any(|job| job.key == *key));
    let is_due = |job: &&Job| readings.get(&job.key).is_none_or(|reading| now - reading.at >= INTERVAL / 2);
    let due: Vec<_> = jobs.into_iter().filter(is_due).cloned().collect();
    for (job, Vitals { ports, usage }) in due.iter().zip(control::vitals(&due)) {
        let Some(usage) = usage else { continue };
        let cpu_percent = readings
            .get(&job.key)
            .map(|last| usage.cpu_ms.saturating_sub(last.cpu_ms) * 100 / (now - last.at).as_millis() as u64);
        let reading =
            Reading { cpu_percent, memory_bytes: usage.memory_bytes, ports, cpu_ms: usage.cpu_ms, at: now };
        readings.insert(job.key, reading);
    }
}
