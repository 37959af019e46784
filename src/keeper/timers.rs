//! A keeper's deadlines. With none set, it sleeps until something happens.

use std::time::{Duration, Instant};

use strum::{EnumCount, IntoEnumIterator};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount, strum::EnumIter)]
pub enum Timer {
    Drain,
    Timeout,
    Threshold,
    Teardown,
    Progress,
    PortProbe,
    ReadyLimit,
    Watch,
    Prompt,
    Screen,
    Memory,
    Lease,
    Store,
}

#[derive(Default)]
pub struct Timers([Option<Instant>; Timer::COUNT]);

impl Timers {
    pub fn set_at(&mut self, timer: Timer, at: Instant) {
        self.0[timer as usize] = Some(at);
    }

    /// A delay too long for the clock never comes.
    pub fn set(&mut self, timer: Timer, after: Duration) {
        self.0[timer as usize] = Instant::now().checked_add(after);
    }

    pub fn set_ms(&mut self, timer: Timer, after_ms: Option<u64>) {
        if let Some(after_ms) = after_ms {
            self.set(timer, Duration::from_millis(after_ms));
        }
    }

    pub fn is_set(&self, timer: Timer) -> bool {
        self.0[timer as usize].is_some()
    }

    pub fn clear(&mut self, timer: Timer) {
        self.0[timer as usize] = None;
    }

    pub fn next(&self) -> Option<Instant> {
        self.0.iter().flatten().min().copied()
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Timer> {
        Timer::iter().find(|&timer| self.0[timer as usize].take_if(|at| *at <= now).is_some())
    }
}
