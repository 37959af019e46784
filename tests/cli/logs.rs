//! Logs, and reading them.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::support::Home;

fn finished(home: &Home, script: &str) -> (String, Vec<u8>) {
    let id = home.start(&[], script);
    let log = fs::read(home.wait(&id)["log_path"].as_str().unwrap()).unwrap();
    (id, log)
}

#[test]
fn a_capped_log_keeps_its_start_and_end_and_counts_the_rest() {
    let home = Home::new();
    home.configure(json!({"jobs": {"log_cap_bytes": 1_000_000}}));
    let (id, log) = finished(&home, "echo first; yes | head -c 50000000; echo last");
    assert!(log.len() <= 1_000_000 && log.starts_with(b"first\n") && log.ends_with(b"last\n"));
    let text = home.tend(&["tail", &id, "--full"]).ok();
    let note = text.lines().find(|line| line.len() > 5).unwrap();
    let counted: usize =
        note.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty()).unwrap().parse().unwrap();
    assert!((counted + log.len()).abs_diff(50_000_011) < 200, "{note}");

    let follows_itself = "seq 20000; tail -c +1 -s 0.01 -F $(tend status bg002 --json | grep -o '/[^\"]*log') | head -c 3000000";
    assert!(
        finished(&home, &format!("timeout 3 bash -c {}", shlex::try_quote(follows_itself).unwrap())).1.len()
            <= 1_000_000
    );
}

#[test]
fn progress_frames_are_folded_for_the_reader_and_kept_in_the_log() {
    let home = Home::new();
    let (id, log) = finished(&home, r"for i in $(seq 5000); do printf '\r\033[32m%d\033[0m' $i; done; echo");
    assert_eq!(home.tend(&["tail", &id]).ok(), "5000\n");
    assert!(log.starts_with(b"\r\x1b[32m1\x1b[0m\r"));
    assert_eq!(home.command(&["tail", &id, "--full", "--raw"]).output().unwrap().stdout, log);
}

#[test]
fn reopening_standard_output_erases_nothing() {
    let home = Home::new();
    assert_eq!(finished(&home, "echo a; echo b >/dev/stdout; echo c | tee /dev/stderr").1, b"a\nb\nc\nc\n");
}

#[test]
fn binary_output_is_flagged_and_not_shown() {
    let home = Home::new();
    let job = home.tend(&["run", "--json", "--", "head -c 20000000 /dev/zero"]).json();
    assert_eq!(job["output"], "");
    assert_eq!(fs::metadata(job["log_path"].as_str().unwrap()).unwrap().len(), 20_000_000);
    let (id, _) = finished(&home, "head -c 5000 /dev/zero");
    assert!(home.tend(&["tail", &id]).err.contains("binary"));
}

#[test]
fn tail_counts_lines_filters_and_remembers_what_was_read() {
    let home = Home::new();
    let go = home.fifo("go");
    let id = home.start(
        &["--ready-line", "^100$"],
        r"seq 100; printf '\342\202'; read <go; printf '\254\n'; echo end",
    );
    assert_eq!(home.tend(&["tail", &id, "-n", "3"]).ok(), "98\n99\n100\n");
    assert_eq!(home.tend(&["tail", &id, "--grep", "^9.$", "-n", "2"]).ok(), "98\n99\n");
    assert_eq!(home.tend(&["tail", &id, "--new"]).ok(), "");
    let _open = go.release();
    home.wait(&id);
    assert_eq!(home.tend(&["tail", &id, "--new"]).ok(), "€\nend\n");
    assert_eq!(home.tend(&["tail", &id, "--new", "--json"]).json()["output"], "");
    assert_eq!(home.tend(&["tail", &id, "--full", "--grep", "^10"]).ok(), "10\n100\n");
}

#[test]
fn follow_shows_later_output_and_ends_with_the_job() {
    use std::io::BufRead;
    let home = Home::new();
    let go = home.fifo("go");
    let id = home.start(&[], "echo early; read <go; printf late");
    let mut tail = home.command(&["tail", "--follow", &id]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufReader::new(tail.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "early");
    let _open = go.release();
    assert_eq!(lines.collect::<Vec<_>>(), ["late"]);
    assert!(tail.wait().unwrap().success());
}

#[test]
fn listings_are_plain_in_a_pipe_and_never_carry_a_commands_escape_codes() {
    let home = Home::new();
    let (id, _) = finished(&home, "true '\x1b]0;title\x07\x1b[2J'\ntrue second line");
    for args in [&["list"][..], &["status", &id], &["wait", &id]] {
        assert!(!home.tend(args).ok().contains(['\x1b', '\x07']), "{args:?}");
    }
    assert_eq!(home.tend(&["list"]).ok().lines().count(), 2);
    let coloured = |no_colour: &str| {
        let output = home
            .command(&["list"])
            .envs([("CLICOLOR_FORCE", "1"), ("NO_COLOR", no_colour)])
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(coloured("").contains("\x1b[32mexit 0") && !coloured("").contains("\x1b[2J"));
    assert!(!coloured("1").contains('\x1b'));
}

#[test]
fn old_and_oversized_logs_go_and_running_jobs_stay() {
    let home = Home::new();
    home.configure(json!({"jobs": {"retention_bytes": 250_000}}));
    let running = home.start(&["--ready-line", "up"], "yes | head -c 50000; echo up; sleep 300");
    let mut pruned = home.fifo("pruned");
    for _ in 0..4 {
        // The keeper prunes last of all, so its exit is what is waited for.
        home.start(&[], "echo $TEND_JOB >pruned; yes | head -c 90000");
        let keeper: tend::os::Identity = pruned.line().parse().unwrap();
        crate::support::wait_for_exit(keeper);
        pruned = {
            fs::remove_file(home.path().join("pruned")).unwrap();
            home.fifo("pruned")
        };
    }
    let ids: Vec<_> = home
        .tend(&["list", "--json"])
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|job| job["id"].clone())
        .collect();
    assert_eq!(ids, [running.as_str(), "bg004", "bg005"]);
    assert_eq!(fs::read_dir(home.state().join("logs")).unwrap().count(), 3);

    home.configure(json!({"jobs": {"retention_days": 0}}));
    fs::remove_file(home.state().join("pruned")).unwrap();
    assert_eq!(home.start(&[], "echo $TEND_JOB >pruned"), "bg006", "ids are never reused");
    crate::support::wait_for_exit(pruned.line().parse().unwrap());
    assert_eq!(home.tend(&["list", "--json"]).json().as_array().unwrap().len(), 2);
}
