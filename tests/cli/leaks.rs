//! Every way to detach, against every way for a host to end.

#![cfg(target_os = "linux")]

use rustix::process::kill_process_group;
use serde_json::json;
use tend::os::{self, Role, Signal};

use crate::puppet::{Puppet, Stage, await_exit};
use crate::support::Home;
use crate::terminal::Terminal;

/// A name, shell text in which `@` is the process, and what that process does once it has started.
type Kind = (&'static str, &'static str, &'static str);

const DROPS_ENVIRONMENT: Kind = ("no environment", "env -i setsid -f @ <&- >&- 2>&-", "");
const KINDS: [Kind; 11] = [
    ("foreground", "@", ""),
    ("ampersand", "@ &", ""),
    ("nohup", "nohup @ &", ""),
    ("setsid", "setsid -f @", ""),
    ("double fork", "@", "daemonize()"),
    ("ignores TERM", "@", "catch('TERM', 'HUP', 'INT')"),
    ("stopped", "@", "stop()"),
    ("respawner", "@ &", "respawn()"),
    ("hopper", "@", "hop(0.02)"),
    ("private tmux", "tmux -f /dev/null -S tmux.socket new-session -d @", ""),
    DROPS_ENVIRONMENT,
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Exit,
    Signal(Signal),
    HangUp,
    KillOuterGuard,
    KillJob,
    /// The host carries on until it is killed too.
    KillHelpers(Role),
}

const ENDINGS: [Ending; 8] = [
    Ending::Exit,
    Ending::Signal(Signal::TERM),
    Ending::Signal(Signal::SEGV),
    Ending::Signal(Signal::KILL),
    Ending::HangUp,
    Ending::KillOuterGuard,
    Ending::KillJob,
    Ending::KillHelpers(Role::Guard),
];

/// `shell` is what the host puts before a command.
fn trial(backend: &str, launcher: &str, shell: &str, kinds: &[Kind], ending: Ending) {
    println!("{ending:?}");
    let home = Home::new();
    home.configure(json!({"guard": {"term_grace_ms": 50, "backend": backend}}));
    let (mut stage, mut terminal) = (Stage::new(&home), Terminal::open(&home));
    // The bystander shares the host's terminal session, parent and environment.
    terminal.press(&format!(
        "(trap '' HUP; {} &)\n{launcher} {}\n",
        stage.shell("bystander"),
        stage.shell("host")
    ));
    let (mut bystander, mut host) = (stage.meet("bystander"), stage.meet("host"));
    bystander.ask("catch('TERM', 'INT', 'CONT', 'USR2')");

    host.ask(&format!("start(*{:?}, session=False)", stage.argv("helper")));
    for (name, text, _) in kinds {
        host.ask(&format!("start(*{shell:?}.split(), {:?})", text.replace('@', &stage.shell(name))));
    }
    let mut started = vec![stage.meet("helper")];
    for (name, _, action) in kinds {
        let mut puppet = stage.meet(name);
        puppet.ask(if action.is_empty() { "None" } else { action });
        started.push(puppet);
    }

    let ours = os::descendants(terminal.job().pid()).into_iter().filter(|process| process.role().is_some());
    let ours: Vec<_> = ours.map(|process| process.identity).chain([terminal.job()]).collect();
    end(ending, &mut terminal, &mut host);
    started.iter_mut().chain([&mut host]).for_each(Puppet::await_end);
    ours.into_iter().for_each(await_exit);
    bystander.identity.signal(Signal::USR2).unwrap();
    assert_eq!(bystander.ask("caught_until('USR2')"), "USR2");
}

fn end(ending: Ending, terminal: &mut Terminal, host: &mut Puppet) {
    match ending {
        Ending::Exit => host.tell("os._exit(0)"),
        Ending::Signal(signal) => assert!(host.identity.signal(signal).unwrap()),
        Ending::HangUp => terminal.hang_up(),
        Ending::KillOuterGuard => assert!(terminal.job().signal(Signal::KILL).unwrap()),
        Ending::KillJob => kill_process_group(terminal.job().pid(), Signal::KILL).unwrap(),
        Ending::KillHelpers(role) => {
            let mut helpers = os::descendants(terminal.job().pid());
            helpers.retain(|process| process.role() == Some(role));
            assert!(!helpers.is_empty());
            for helper in helpers {
                helper.identity.signal(Signal::KILL).unwrap();
                await_exit(helper.identity);
            }
            host.assert_alive();
            host.identity.signal(Signal::KILL).unwrap();
        }
    }
}

const NO_CGROUP: &str = "process-group";

#[test]
fn nothing_outlives_a_guarded_host() {
    for ending in ENDINGS {
        trial(NO_CGROUP, "tend guard --", "bash -c", &KINDS, ending);
    }
}

#[test]
fn nothing_outlives_a_guarded_host_that_runs_its_commands_as_jobs() {
    for ending in ENDINGS.into_iter().chain([Ending::KillHelpers(Role::Job)]) {
        trial("auto", "tend guard --", "tend run --background --", &KINDS, ending);
    }
}

#[test]
fn the_sampled_registry_finds_all_that_keep_their_environment() {
    let kinds: Vec<_> = KINDS.into_iter().filter(|kind| *kind != DROPS_ENVIRONMENT).collect();
    for ending in ENDINGS {
        trial(NO_CGROUP, "tend guard --sampled --", "bash -c", &kinds, ending);
    }
}

#[test]
fn the_sampled_registry_remembers_a_descendant_that_later_cuts_every_tie() {
    let home = Home::new();
    home.configure(json!({"guard": {"registry_interval_ms": 1, "backend": NO_CGROUP}}));
    let mut stage = Stage::new(&home);
    let mut guard = home.command(&["guard", "--sampled", "--"]).args(stage.argv("host")).spawn().unwrap();
    let mut host = stage.meet("host");
    host.ask(&format!("start(*{:?})", stage.argv("middle")));
    let mut middle = stage.meet("middle");
    middle.ask(&format!("start('env', '-i', *{:?})", stage.argv("loner")));
    let mut loner = stage.meet("loner");

    // The inner guard sleeps between samples, so three more sleeps mean a whole sample since.
    let sleeps = || crate::guard::voluntary_switches(host.parent());
    let before = sleeps();
    while sleeps() < before + 3 {
        std::thread::yield_now();
    }
    middle.tell("os._exit(0)");
    await_exit(middle.identity);
    host.tell("os._exit(0)");
    guard.wait().unwrap();
    loner.assert_ended();
}

#[test]
fn a_process_that_changes_its_pid_at_full_speed_is_caught() {
    for _ in 0..5 {
        let hopper = [("hopper", "@", "hop(0)")];
        trial(NO_CGROUP, "tend guard --", "bash -c", &hopper, Ending::Signal(Signal::KILL));
    }
}
