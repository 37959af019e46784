//! Starting commands: one, five hundred, and beside a thousand others.

use std::io::{Read, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::measure::{commands, compare, in_turns, time, time_command};
use crate::peers::{Pueue, Spooler};
use crate::support::{Home, Plugin, TEND};

pub fn short_command() {
    let home = Home::new();
    let spooler = Spooler(&home);
    let mut forked = home.program("/usr/bin/timeout");
    forked.args(["60", "/bin/bash", "-c", "true"]);
    let [ours, theirs, floor] = commands(
        500,
        [home.command(&["run", "--", "true"]), spooler.command(&["-f", "bash", "-c", "true"]), forked],
    );
    compare("`tend run -- true`", ours, "`tsp -f bash -c true`", theirs, Some(1.0));
    compare("the same", ours, "`timeout 60 bash -c true`", floor, None);
}

pub fn waiting() {
    let home = Home::new();
    let spooler = Spooler(&home);
    let gate = std::fs::File::create(home.path().join("gate")).unwrap();
    let job = ["flock", "gate", "true"];
    let [ours, theirs] = in_turns(51, |which| {
        gate.lock().unwrap();
        let [mut start, mut wait] = match which {
            0 => [home.command(&["run", "--background", "--"]), home.command(&["wait"])],
            _ => [spooler.command(&[]), spooler.command(&["-w"])],
        };
        time_command(start.args(job));
        let mut waiter = wait.stdout(Stdio::null()).spawn().unwrap();
        // Long enough for both to be waiting, and for the keeper to have closed the store.
        std::thread::sleep(Duration::from_millis(100));
        time(|| assert!(gate.unlock().and_then(|()| waiter.wait()).unwrap().success()))
    });
    compare("A job's release to the end of `tend wait`", ours, "`tsp -w`", theirs, None);
}

pub fn five_hundred_jobs() {
    const JOBS: usize = 500;
    let [ours, theirs, by_plugin, with_sh] = in_turns(5, |which| {
        let home = Home::new();
        if which == 2 {
            let mut plugin = Plugin::start(&home);
            return time(|| {
                for _ in 0..JOBS {
                    plugin.run_in_background("true");
                    plugin.events.clear();
                }
                assert!(plugin.command(&home, &["wait"]).output().unwrap().status.success());
            });
        }
        let pueue = (which == 1).then(|| Pueue::start(&home));
        let mut add = pueue.as_ref().map_or_else(
            || home.command(&["run", "--background", "--", "true"]),
            |it| it.command(&["add", "true"]),
        );
        add.stderr(Stdio::null()).envs((which == 3).then_some(("SHELL", "/bin/sh")));
        time(|| {
            for _ in 0..JOBS {
                time_command(&mut add);
            }
            match &pueue {
                Some(pueue) => pueue.wait_for(JOBS),
                None => drop(home.tend(&["wait"]).ok()),
            }
        })
    });
    compare("500 background jobs, start to last result", ours, "pueue", theirs, Some(0.5));
    compare("the same with `sh`, as pueue uses, in place of bash", with_sh, "pueue", theirs, None);
    compare("the same through a plugin", by_plugin, "pueue", theirs, Some(0.5));
}

/// A host with this many jobs running.
fn crowd(jobs: usize) -> (Home, Plugin) {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    for number in 0..jobs {
        plugin.run_in_background(&format!("echo job {number}; exec sleep 3600"));
        plugin.events.clear();
    }
    (home, plugin)
}

fn first_screen(home: &Home) -> Duration {
    let (mut terminal, inside) = pty_process::blocking::open().unwrap();
    terminal.resize(pty_process::Size::new(24, 80)).unwrap();
    let start = Instant::now();
    let command = pty_process::blocking::Command::new(TEND).arg("top").env_clear().env("HOME", home.path());
    let mut top = command.spawn(inside).unwrap();
    let mut shown = Vec::new();
    while !String::from_utf8_lossy(&shown).contains("quit") {
        let mut bytes = [0; 4096];
        let read = terminal.read(&mut bytes).unwrap();
        shown.extend(&bytes[..read]);
    }
    let taken = start.elapsed();
    terminal.write_all(b"q").unwrap();
    top.wait().unwrap();
    taken
}

pub fn thousand_live_jobs() {
    let mut hosts = [crowd(1000), crowd(10)];
    // Past the time in which a new job would count as their sibling.
    std::thread::sleep(Duration::from_millis(1100));
    let mut measure = |work: &str, rounds: usize, operation: &dyn Fn(&Home, &mut Plugin) -> Duration| {
        let [many, few] = in_turns(rounds, |which| {
            let (home, plugin) = &mut hosts[which];
            plugin.ask(json!({"type": "confirm", "notices": []}));
            plugin.events.clear();
            operation(home, plugin)
        });
        compare(&format!("With 1,000 live jobs: {work}"), many, "with 10", few, Some(2.0));
    };
    let verb = |args: &'static [&'static str]| {
        move |home: &Home, plugin: &mut Plugin| time_command(&mut plugin.command(home, args))
    };
    measure("a plugin's `true`", 200, &|_, plugin| time(|| drop(plugin.run("true"))));
    measure("`tend run -- true`", 100, &verb(&["run", "--", "true"]));
    measure("`tend status`", 100, &verb(&["status", "bg005"]));
    measure("`tend tail`", 100, &verb(&["tail", "bg005"]));
    measure("`tend list`", 30, &verb(&["list"]));
    measure("`tend top`, to its first screen", 30, &|home, _| first_screen(home));
    measure("a job, from start to notice", 50, &|_, plugin| {
        time(|| drop((plugin.run_in_background("true"), plugin.hear())))
    });
    measure("`tend kill`", 50, &|home, plugin| {
        let id = plugin.run_in_background("sleep 3600");
        time_command(&mut plugin.command(home, &["kill", &id]))
    });
    measure("closing another session with a job", 50, &|_, plugin| {
        plugin.ask(json!({"type": "open", "session": "other"}));
        plugin.ask(plugin.bash("sleep 3600", json!({"session": "other", "background": true})));
        time(|| drop(plugin.ask(json!({"type": "close", "session": "other", "reason": "new"}))))
    });
    let (home, plugin) = &hosts[0];
    let mut ps = home.program("ps");
    ps.args(["-e", "-o", "pid,rss,time"]);
    let [ours, floor] = commands(10, [plugin.command(home, &["list"]), ps]);
    compare("With 1,000 live jobs: `tend list`", ours, "`ps -e`", floor, None);
    let [many, few] = hosts
        .each_mut()
        .map(|(_, plugin)| time(|| drop(plugin.ask(json!({"type": "close", "reason": "quit"})))));
    compare("Quitting with 1,000 live jobs, for each job", many / 1000, "with 10", few / 10, Some(2.0));
}
