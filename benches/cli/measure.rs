//! Timing in turns, and printing table rows.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// From start to exit, with its output thrown away.
pub fn time_command(command: &mut Command) -> Duration {
    command.stdout(Stdio::null());
    time(|| assert!(command.status().unwrap().success(), "{command:?}"))
}

/// Each one's median. They take turns, and a different one goes first each round.
pub fn in_turns<const N: usize>(
    rounds: usize,
    mut contestant: impl FnMut(usize) -> Duration,
) -> [Duration; N] {
    let mut times: [Vec<Duration>; N] = std::array::from_fn(|_| Vec::new());
    for round in 0..rounds {
        for which in (0..N).map(|turn| (turn + round) % N) {
            times[which].push(contestant(which));
        }
    }
    times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    })
}

pub fn commands<const N: usize>(rounds: usize, mut commands: [Command; N]) -> [Duration; N] {
    in_turns(rounds, |which| time_command(&mut commands[which]))
}

pub fn ms(time: Duration) -> String {
    let ms = time.as_secs_f64() * 1000.0;
    format!("{ms:.*} ms", if ms < 20.0 { 2 } else { 0 })
}

pub fn row(work: &str, ours: &str, against: &str, ratio: &str, target: &str, holds: bool) {
    println!(
        "| {work} | {ours} | {against} | {ratio} | {target}{} |",
        if holds { "" } else { ", **missed**" }
    );
}

pub fn compare(work: &str, ours: Duration, rival: &str, theirs: Duration, most: Option<f64>) {
    let ratio = ours.as_secs_f64() / theirs.as_secs_f64();
    let target = most.map(|most| format!("≤ {most:.1}×")).unwrap_or_default();
    let against = format!("{rival}: {}", ms(theirs));
    row(work, &ms(ours), &against, &format!("{ratio:.2}×"), &target, most.is_none_or(|most| ratio <= most));
}

/// A number from a `name: number` line of a file under `/proc/PID`.
pub fn proc_field(pid: impl std::fmt::Display, file: &str, name: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}
