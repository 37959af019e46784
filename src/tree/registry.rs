//! Follows a tree whose orphans are not handed to us: on macOS, and after a reaper has died.
//!
//! A process is confirmed when it is the child of a confirmed one, carries the root's marker, is in a
//! cgroup named `*-ROOT.*`, or shares a session or group that a confirmed process founded with one
//! that is still alive. It stays confirmed, by identity, for life. Without a cgroup, what detaches,
//! drops its environment and loses its parent between two looks is missed.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use rustix::process::getpid;

use super::survey::MAX_LISTINGS;
use crate::os::{self, Identity, Liveness, Pid, Process, Role};

/// An environment variable by which a reaper's descendants can be told after it has died.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// A keeper's.
    Job(Identity),
    Guard(Identity),
}

impl Marker {
    pub const JOB: &str = "TEND_JOB";
    pub const GUARD: &str = "TEND_GUARD";

    fn parts(self) -> (&'static str, Identity) {
        match self {
            Self::Job(keeper) => (Self::JOB, keeper),
            Self::Guard(guard) => (Self::GUARD, guard),
        }
    }
}

pub(super) struct Registry {
    root: Identity,
    /// The `NAME=value` entries that mark a descendant.
    markers: Vec<String>,
    confirmed: HashSet<Identity>,
    /// Sessions and groups founded inside the tree.
    circles: HashSet<Pid>,
}

impl Registry {
    fn new(root: Identity, variables: &[&str]) -> Self {
        let markers = variables.iter().map(|name| format!("{name}={root}")).collect();
        Self { root, markers, confirmed: HashSet::from([root]), circles: HashSet::new() }
    }

    pub fn of_survivors(marker: Marker) -> Option<Self> {
        let (variable, root) = marker.parts();
        let mut registry = Self::new(root, &[variable]);
        // A keeper founds the session that its command runs in.
        registry.circles.extend(matches!(marker, Marker::Job(_)).then_some(root.pid()));
        (root.liveness() == Liveness::Gone).then_some(registry)
    }

    /// Looks at the process table, and gives the confirmed processes that no other one is parent to.
    pub fn refresh(&mut self) -> Vec<Process> {
        let (table, marked) = self.read_table();
        let mut tops = self.absorb(table, |process| marked.contains(&process.identity));
        tops.retain(|top| !self.has_another_keeper(top));
        tops
    }

    /// The processes that are young enough to descend from the root, and which of them are marked.
    ///
    /// A process that is gone or shows no marker may be ending, and have left a successor. So the
    /// table is listed again until it brings no more of those.
    fn read_table(&self) -> (Vec<Process>, HashSet<Identity>) {
        let (mut table, mut marked, mut seen) = (Vec::new(), HashSet::new(), HashSet::new());
        for _ in 0..MAX_LISTINGS {
            // With no table to read, those already confirmed can still be reached.
            let pids =
                os::all_pids().unwrap_or_else(|_| self.confirmed.iter().map(|known| known.pid()).collect());
            let mut is_settled = true;
            for pid in pids.into_iter().filter(|&pid| seen.insert(pid)) {
                match Process::of(pid) {
                    Ok(process) if !process.identity.started_since(self.root) => {}
                    Ok(process) if !process.exited => {
                        if self.confirmed.contains(&process.identity) || self.is_marked(&process) {
                            marked.insert(process.identity);
                        } else {
                            is_settled = false;
                        }
                        table.push(process);
                    }
                    _ => is_settled = false,
                }
            }
            if is_settled {
                break;
            }
        }
        (table, marked)
    }

    fn is_marked(&self, process: &Process) -> bool {
        os::environment(process.pid()).iter().any(|entry| self.markers.contains(entry))
            || os::cgroup_of(process.pid()).is_some_and(|path| path.contains(&format!("-{}.", self.root)))
    }

    fn absorb(&mut self, table: Vec<Process>, is_marked: impl Fn(&Process) -> bool) -> Vec<Process> {
        let mut relatives: HashMap<Pid, Vec<usize>> = HashMap::new();
        for (index, process) in table.iter().enumerate() {
            // The root's own group may be a shell's job, shared with the rest of a pipeline.
            let group = process.group.filter(|&group| group != self.root.pid());
            for link in [process.parent, process.session, group].into_iter().flatten() {
                relatives.entry(link).or_default().push(index);
            }
        }
        let known = |process: &Process| self.confirmed.contains(&process.identity) || is_marked(process);
        let mut queue: Vec<usize> = (0..table.len()).filter(|&index| known(&table[index])).collect();
        let (mut members, mut circles) = (HashMap::new(), HashSet::new());
        while let Some(index) = queue.pop() {
            let process = &table[index];
            if members.insert(process.pid(), process).is_some() {
                continue;
            }
            queue.extend(relatives.remove(&process.pid()).unwrap_or_default());
            // The number of a session or group cannot be reused while a member lives.
            for circle in [process.session, process.group].into_iter().flatten() {
                if circle == process.pid() || self.circles.contains(&circle) {
                    circles.insert(circle);
                    queue.extend(relatives.remove(&circle).unwrap_or_default());
                }
            }
        }
        self.confirmed = members.values().map(|process| process.identity).collect();
        self.circles = circles;
        members.retain(|_, process| process.identity != self.root);
        let is_top = |process: &&Process| !process.parent.is_some_and(|parent| members.contains_key(&parent));
        members.values().copied().filter(is_top).cloned().collect()
    }

    /// An orphan whose own keeper lives is that keeper's to end or to keep.
    fn has_another_keeper(&self, orphan: &Process) -> bool {
        let keeper = orphan.variable(Marker::JOB).and_then(|text| text.parse::<Identity>().ok());
        let keeper = keeper.or_else(|| Identity::of(orphan.session?).ok());
        keeper.is_some_and(|keeper| {
            orphan.role().is_none()
                && keeper != self.root
                && self.confirmed.contains(&keeper)
                && matches!(os::role_of(keeper.pid()), Some(Role::Keeper | Role::Job | Role::Kept))
        })
    }
}

struct Sampler {
    registry: Registry,
    interval: Duration,
    due: Instant,
}

thread_local! {
    static SAMPLER: RefCell<Option<Sampler>> = const { RefCell::new(None) };
}

pub(super) fn start_sampling(interval: Duration) {
    let sampler = |root| {
        let registry = Registry::new(root, &[Marker::JOB, Marker::GUARD]);
        Sampler { registry, interval, due: Instant::now() + interval }
    };
    SAMPLER.set(Identity::current().ok().map(sampler));
}

fn with_sampler<T>(work: impl FnOnce(&mut Sampler) -> T) -> Option<T> {
    // A forked child must not take its parent's tree for its own.
    SAMPLER
        .with_borrow_mut(|sampler| sampler.as_mut().filter(|s| s.registry.root.pid() == getpid()).map(work))
}

/// When `sample` is next due. `None` where orphans are handed to us, as on Linux.
pub fn next_sample() -> Option<Instant> {
    with_sampler(|sampler| sampler.due)
}

/// Records the current descendants if that is due, and otherwise does nothing.
pub fn sample(now: Instant) {
    with_sampler(|sampler| {
        if now >= sampler.due {
            sampler.registry.refresh();
            sampler.due = now + sampler.interval;
        }
    });
}

pub(super) fn sampled_tops() -> Option<Vec<Process>> {
    with_sampler(|sampler| sampler.registry.refresh())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const INIT: usize = 0;
    const ROOT: usize = 1;

    #[derive(Clone, Debug)]
    enum Step {
        Fork(usize),
        FoundSession(usize),
        FoundGroup(usize),
        Exit(usize),
        Look,
    }

    /// A process table that hands out the lowest pid not in use, so that reuse is common.
    struct World {
        /// Each process, and whether it truly descends from the root.
        live: Vec<(Process, bool)>,
        clock: u64,
    }

    impl World {
        /// The root leads a shell's job, which a stranger shares.
        fn new() -> Self {
            let name = "init".to_owned();
            let (identity, one) = ("1-0-0-0".parse().unwrap(), Pid::from_raw(1));
            let init = Process {
                identity,
                name,
                parent: None,
                group: one,
                session: one,
                has_terminal: false,
                exited: false,
                is_threaded: false,
            };
            let mut world = Self { live: vec![(init, false)], clock: 0 };
            world.fork(INIT);
            world.fork(INIT);
            let job = Some(world.live[ROOT].0.pid());
            (world.live[ROOT].0.group, world.live[2].0.group) = (job, job);
            world
        }

        fn fork(&mut self, index: usize) {
            let taken = |pid: Pid| {
                self.live.iter().any(|(p, _)| [Some(p.pid()), p.group, p.session].contains(&Some(pid)))
            };
            let pid = (1..).filter_map(Pid::from_raw).find(|&pid| !taken(pid)).unwrap();
            self.clock += 1;
            let (parent, descends) = self.live[index].clone();
            let identity = format!("{pid}-{:x}-0-0", self.clock).parse().unwrap();
            self.live.push((
                Process { identity, parent: Some(parent.pid()), ..parent },
                descends || index == ROOT,
            ));
        }

        fn apply(&mut self, step: &Step) {
            let (count, init) = (self.live.len(), Some(self.live[INIT].0.pid()));
            match *step {
                Step::Fork(index) => self.fork(index % count),
                Step::FoundSession(index) | Step::FoundGroup(index) if index % count > ROOT => {
                    let process = &mut self.live[index % count].0;
                    process.group = Some(process.pid());
                    if matches!(step, Step::FoundSession(_)) {
                        process.session = process.group;
                    }
                }
                Step::Exit(index) if index % count > ROOT => {
                    let dead = Some(self.live.remove(index % count).0.pid());
                    self.live.iter_mut().filter(|(p, _)| p.parent == dead).for_each(|(p, _)| p.parent = init);
                }
                _ => {}
            }
        }

        fn show_to(&self, registry: &mut Registry) {
            registry.absorb(self.live.iter().map(|(process, _)| process.clone()).collect(), |_| false);
        }

        fn family(&self) -> HashSet<Identity> {
            let descendants = self.live.iter().filter(|(_, descends)| *descends);
            descendants.chain([&self.live[ROOT]]).map(|(process, _)| process.identity).collect()
        }
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let index = || 0..64usize;
        let step = prop_oneof![
            4 => index().prop_map(Step::Fork),
            1 => index().prop_map(Step::FoundSession),
            1 => index().prop_map(Step::FoundGroup),
            3 => index().prop_map(Step::Exit),
            2 => Just(Step::Look),
        ];
        prop::collection::vec(step, 0..80)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn no_stranger_is_ever_confirmed(steps in steps()) {
            let mut world = World::new();
            let mut registry = Registry::new(world.live[ROOT].0.identity, &[]);
            for step in &steps {
                world.apply(step);
                if matches!(step, Step::Look) {
                    world.show_to(&mut registry);
                    prop_assert!(registry.confirmed.is_subset(&world.family()));
                }
            }
        }

        #[test]
        fn no_descendant_is_lost_if_each_change_is_seen(steps in steps()) {
            let mut world = World::new();
            let mut registry = Registry::new(world.live[ROOT].0.identity, &[]);
            for step in &steps {
                world.apply(step);
                world.show_to(&mut registry);
                prop_assert_eq!(&registry.confirmed, &world.family());
            }
        }
    }
}
