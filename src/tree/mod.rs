//! Finding and ending the processes below this one.
//!
//! A process is signalled only while it is provably a descendant, and only by its identity.

mod registry;
mod spare;
mod survey;
mod teardown;

use std::time::{Duration, Instant};

pub use registry::{Marker, next_sample, sample};
pub use spare::{SpareList, SpareRule};
pub use survey::Scope;
pub use teardown::{Named, Plan, Progress, Report, Teardown};

use crate::os::{self, Reaped, Signal};
use registry::Registry;
use survey::{Standing, Survey};

/// Makes this process answerable for all that it starts from now on. Call it after `setsid`, if
/// at all, and again in a forked child.
///
/// Where the system cannot hand orphans to us, descendants are recorded every `sample_interval`
/// instead: the caller then wakes at `next_sample` and calls `sample`.
pub fn take_charge(sample_interval: Duration) {
    survey::disown_present_children();
    if os::become_reaper().is_err() {
        take_charge_by_sampling(sample_interval);
    }
}

/// What `take_charge` does on a system without subreapers.
pub fn take_charge_by_sampling(sample_interval: Duration) {
    registry::start_sampling(sample_interval);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leftovers {
    pub ordinary: bool,
    pub spared: bool,
}

/// What still runs below this process, apart from jobs that have a keeper and an owner of their own.
pub fn leftovers(spare: &SpareList) -> Leftovers {
    let survey = Survey::below_us(Scope::Job, spare, true);
    let any = |wanted: fn(&Standing) -> bool| survey.members.iter().any(|member| wanted(&member.standing));
    Leftovers {
        ordinary: survey.unsettled || any(Standing::must_end),
        spared: any(|standing| matches!(standing, Standing::Spared(_))),
    }
}

/// Passes a signal to every process of this keeper's job, and says how many got it.
pub fn signal_all(signal: Signal) -> usize {
    let survey = Survey::below_us(Scope::Job, &SpareList::strict(), true);
    let ordinary = survey.members.iter().filter(|member| member.standing == Standing::Ordinary);
    ordinary.filter(|member| member.signal(signal).unwrap_or(false)).count()
}

/// Ends the tree below this process and blocks until that is done. Reaps every child.
pub fn sweep(plan: Plan) -> Report {
    finish(Teardown::start(plan, Instant::now()), || while let Reaped::Child(..) = os::reap() {})
}

/// Ends what a dead reaper left behind, and blocks until that is done. Reaps nothing, and does
/// nothing unless that reaper is known to be gone.
pub fn end_survivors(marker: Marker, plan: Plan) -> Report {
    match Registry::of_survivors(marker) {
        Some(registry) => finish(Teardown::start_on(Some(registry), plan, Instant::now()), || ()),
        None => Report::default(),
    }
}

fn finish(mut teardown: Teardown, reap: impl Fn()) -> Report {
    loop {
        // The dead that have been reaped cost the step nothing.
        reap();
        let progress = teardown.step(Instant::now());
        reap();
        match progress {
            Progress::Done(report) => return report,
            Progress::Pending { deadline } => std::thread::sleep(deadline - Instant::now()),
        }
    }
}
