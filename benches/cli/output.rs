//! Writing output to a log, and reading it back.

use std::time::Duration;

use crate::measure::{commands, compare, in_turns, proc_field, row, time, time_command};
use crate::support::Home;

const LINES: &str = "yes 'Compiling some-crate v1.2.3 (a line of about the usual length for a build log)'";

fn logged(home: &Home, options: &[&str], script: &str) -> Duration {
    let mut job = serde_json::Value::Null;
    let taken = time(|| job = home.wait(&home.start(options, script)));
    std::fs::remove_file(job["log_path"].as_str().unwrap()).unwrap();
    taken
}

fn piped(home: &Home, script: &str) -> Duration {
    let taken = time_command(home.program("/bin/bash").args(["-c", &format!("({script}) | cat >file")]));
    std::fs::remove_file(home.path().join("file")).unwrap();
    taken
}

pub fn logging() {
    let (home, script) = (Home::new(), format!("{LINES} | head -c 500000000"));
    let [plain, watched, floor] = in_turns(7, |which| match which {
        0 => logged(&home, &[], &script),
        1 => logged(&home, &["--watch", "(?i)error|panicked"], &script),
        _ => piped(&home, &script),
    });
    compare("500 MB into a job's log", plain, "`\\| cat > file`", floor, Some(1.1));
    compare("the same with a watch", watched, "`\\| cat > file`", floor, Some(2.0));
    let [large, small] = [500, 5].map(|megabytes| {
        let mut done = home.fifo(&format!("done{megabytes}"));
        let id = home.start(
            &[],
            &format!("{LINES} | head -c {megabytes}000000; echo $PPID >done{megabytes}; sleep 300"),
        );
        let peak = proc_field(done.line(), "status", "VmHWM") as f64 / 1024.0;
        home.tend(&["kill", &id]).ok();
        peak
    });
    let (ours, against) = (format!("{large:.1} MB"), format!("after 5 MB: {small:.1} MB"));
    row(
        "its keeper's peak memory",
        &ours,
        &against,
        &format!("{:.2}×", large / small),
        "flat",
        large < small * 1.2,
    );
}

pub fn shapes() {
    let home = Home::new();
    let colours = r"yes $'\e[1;31me\e[0m\e[32mr\e[0m\e[33mr\e[0m \e[38;5;208mok\e[0m'";
    for (shape, script) in [
        ("500,000 one-byte writes", "dd if=<(yes) bs=1 count=500000 status=none".to_owned()),
        ("one line of 200 MB", "head -c 200000000 /dev/zero | tr '\\0' x".to_owned()),
        ("200 MB of dense colour codes", format!("{colours} | head -c 200000000")),
        (
            "200 MB of progress frames",
            "yes '[=====>    ] 57% 1.2MB/s' | head -c 200000000 | tr '\\n' '\\r'".to_owned(),
        ),
        ("200 MB of binary", "head -c 200000000 /dev/urandom".to_owned()),
    ] {
        let [answered, floor] = in_turns(3, |which| match which {
            0 => time_command(&mut home.command(&["run", "--json", "--", &script])),
            _ => piped(&home, &script),
        });
        compare(&format!("Logged, and its end cleaned: {shape}"), answered, "`\\| cat > file`", floor, None);
    }
}

pub fn passing_through() {
    let (home, script) = (Home::new(), format!("{LINES} | head -c 200000000"));
    let [ours, floor] = in_turns(5, |which| {
        let source = if which == 0 { "tend run -- \"$0\"" } else { "bash -c \"$0\" | tee file" };
        time_command(home.program("/bin/bash").args(["-c", &format!("{source} | cat"), &script]))
    });
    compare("200 MB through `tend run` into a pipe", ours, "`\\| tee file`", floor, None);
}

pub fn tail() {
    let home = Home::new();
    let [large, small] =
        [1 << 30, 1024].map(|bytes: u64| home.start(&[], &format!("{LINES} | head -c {bytes}")));
    home.tend(&["wait", &large, &small]).ok();
    let [ours, theirs] = commands(300, [&large, &small].map(|id| home.command(&["tail", id, "-n", "80"])));
    compare("`tend tail -n 80` of a 1 GiB log", ours, "of a 1 KB log", theirs, Some(1.2));
    let mut grep = home.program("sh");
    grep.args([
        "-c",
        "grep -E 'error|warn' \"$0\" | tail -n 80",
        home.status(&large)["log_path"].as_str().unwrap(),
    ]);
    let [ours, theirs] = commands(3, [home.command(&["tail", &large, "--grep", "error|warn"]), grep]);
    compare("`tend tail --grep` of it, with no match", ours, "`grep`", theirs, None);
}
