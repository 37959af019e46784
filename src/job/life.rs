//! One command's life as a pure state machine. The keeper reports events and carries out the
//! effect; nothing else decides what happens next.
//!
//! ```text
//! Running ─exit─▶ Draining ─100 ms─▶ Lingering ─▶ Ended
//!    └───────────────┴──── stop ────────┴─▶ Stopping ─▶ Ended, or Holding what was spared
//! ```

use super::{EndedBy, Exit};

/// Why and how the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub by: EndedBy,
    pub exit: Option<Exit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// The shell has exited; its descendants get a moment to finish writing.
    Draining(Exit),
    /// The result has been given; processes are left.
    Lingering(Exit),
    /// `answered` says that the result was given before this stop.
    Stopping {
        verdict: Verdict,
        answered: bool,
    },
    /// Only spared processes are left, and the job has no owner any more.
    Holding(Verdict),
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    ShellExited(Exit),
    DrainTimeOver,
    /// No process of the job is left.
    TreeEmpty,
    Stop(EndedBy),
    TeardownDone {
        spared: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    StartDrainTimer,
    /// Give the result now, and go on as the keeper of what is left.
    Linger(Verdict),
    /// `spare` is false when someone stops a job that holds nothing but spared processes.
    Teardown {
        spare: bool,
    },
    /// A second, explicit request: skip the rest of the grace period.
    Hurry,
    /// Drop the owner and go on holding the spared processes. `result` is still to be given.
    Hold {
        result: Option<Verdict>,
    },
    Finish(Verdict),
}

fn by_itself(exit: Exit) -> Verdict {
    Verdict { by: EndedBy::Itself, exit: Some(exit) }
}

fn is_explicit(by: EndedBy) -> bool {
    matches!(by, EndedBy::User | EndedBy::Model | EndedBy::Restart)
}

fn stopping(by: EndedBy, exit: Option<Exit>, answered: bool, spare: bool) -> (State, Option<Effect>) {
    (State::Stopping { verdict: Verdict { by, exit }, answered }, Some(Effect::Teardown { spare }))
}

pub fn step(state: State, event: Event) -> (State, Option<Effect>) {
    use Event::{DrainTimeOver, ShellExited, Stop, TeardownDone, TreeEmpty};
    use State::{Draining, Ended, Holding, Lingering, Running, Stopping};
    match (state, event) {
        (Running, ShellExited(exit)) => (Draining(exit), Some(Effect::StartDrainTimer)),
        (Running, Stop(by)) => stopping(by, None, false, true),
        (Running, DrainTimeOver | TreeEmpty | TeardownDone { .. }) => (state, None),

        (Draining(exit) | Lingering(exit), TreeEmpty) => (Ended, Some(Effect::Finish(by_itself(exit)))),
        (Draining(exit), DrainTimeOver) => (Lingering(exit), Some(Effect::Linger(by_itself(exit)))),
        // The time limit is for the command, which has made it.
        (Draining(_) | Lingering(_), Stop(EndedBy::Timeout)) => (state, None),
        (Draining(exit), Stop(by)) => stopping(by, Some(exit), false, true),
        (Lingering(exit), Stop(by)) => stopping(by, Some(exit), true, true),
        (Draining(_) | Lingering(_), ShellExited(_) | TeardownDone { .. }) => (state, None),
        (Lingering(_), DrainTimeOver) => (state, None),

        (Stopping { verdict, answered }, ShellExited(exit)) => {
            (Stopping { verdict: Verdict { exit: Some(exit), ..verdict }, answered }, None)
        }
        (Stopping { .. }, Stop(by)) => (state, is_explicit(by).then_some(Effect::Hurry)),
        (Stopping { verdict, .. }, TeardownDone { spared: false }) => (Ended, Some(Effect::Finish(verdict))),
        (Stopping { verdict, answered }, TeardownDone { spared: true }) => {
            (Holding(verdict), Some(Effect::Hold { result: (!answered).then_some(verdict) }))
        }
        (Stopping { .. }, DrainTimeOver | TreeEmpty) => (state, None),

        (Holding(verdict), ShellExited(exit)) => (Holding(Verdict { exit: Some(exit), ..verdict }), None),
        (Holding(verdict), TreeEmpty) => {
            (Ended, Some(Effect::Finish(Verdict { by: EndedBy::Itself, ..verdict })))
        }
        (Holding(verdict), Stop(by)) if is_explicit(by) => stopping(by, verdict.exit, true, false),
        (Holding(_), Stop(_) | DrainTimeOver | TeardownDone { .. }) => (state, None),

        (Ended, ShellExited(_) | DrainTimeOver | TreeEmpty | Stop(_) | TeardownDone { .. }) => (state, None),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use strum::IntoEnumIterator;

    use super::*;

    fn event() -> impl Strategy<Value = Event> {
        prop_oneof![
            (0..3).prop_map(|code| Event::ShellExited(Exit::Code(code))),
            Just(Event::DrainTimeOver),
            Just(Event::TreeEmpty),
            prop::sample::select(EndedBy::iter().skip(1).collect::<Vec<_>>()).prop_map(Event::Stop),
            any::<bool>().prop_map(|spared| Event::TeardownDone { spared }),
        ]
    }

    fn play(events: &[Event]) -> (State, Vec<Effect>) {
        events.iter().fold((State::Running, Vec::new()), |(state, mut effects), &event| {
            let (next, effect) = step(state, event);
            effects.extend(effect);
            (next, effects)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn at_most_one_early_result_and_nothing_after_the_end(events in prop::collection::vec(event(), 0..12)) {
            let (state, effects) = play(&events);
            let early = effects.iter().filter(|e| matches!(e, Effect::Linger(_) | Effect::Hold { result: Some(_) }));
            prop_assert!(early.count() <= 1);
            let finish = effects.iter().position(|e| matches!(e, Effect::Finish(_)));
            prop_assert_eq!(finish, (state == State::Ended).then(|| effects.len() - 1));
        }

        #[test]
        fn a_kill_ends_it_from_any_state(mut events in prop::collection::vec(event(), 0..12)) {
            events.extend([Event::Stop(EndedBy::User), Event::TeardownDone { spared: false }]);
            prop_assert_eq!(play(&events).0, State::Ended);
        }

        #[test]
        fn only_an_explicit_request_ends_spared_processes(events in prop::collection::vec(event(), 0..12)) {
            let asked = events.iter().any(|e| matches!(e, Event::Stop(by) if is_explicit(*by)));
            let strict = Effect::Teardown { spare: false };
            prop_assert!(asked || !play(&events).1.contains(&strict));
        }
    }

    #[test]
    fn a_trap_that_exits_zero_does_not_hide_the_timeout() {
        let events = [
            Event::Stop(EndedBy::Timeout),
            Event::ShellExited(Exit::Code(0)),
            Event::Stop(EndedBy::OwnerDied),
            Event::TeardownDone { spared: false },
        ];
        let verdict = Verdict { by: EndedBy::Timeout, exit: Some(Exit::Code(0)) };
        assert_eq!(play(&events).1, [Effect::Teardown { spare: true }, Effect::Finish(verdict)]);
    }
}
