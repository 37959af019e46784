//! `tend run` in the foreground and the background, and what becomes of the processes.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use serde_json::json;
use tend::os::{Identity, Pid, Signal};

use crate::support::{Home, Plugin, Ran, free_port};

#[test]
fn a_short_command_passes_everything_through_and_touches_no_disk() {
    let home = Home::new();
    let mut command = home.command(&["run", "--", "tr a-z A-Z; printf 'raw\\033[1m\\377' >&2; exit 3"]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"piped").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(3), &b"PIPED"[..], &b"raw\x1b[1m\xff"[..])
    );
    assert!(!home.state().exists());
}

#[test]
fn a_short_command_leaves_no_keeper_for_init_to_reap() {
    let keeper = Home::new().tend(&["run", "--", "echo $TEND_JOB"]).ok().trim().parse::<Identity>().unwrap();
    assert_ne!(Identity::of(keeper.pid()).ok(), Some(keeper));
}

#[test]
fn several_arguments_are_never_shell_text() {
    let home = Home::new();
    assert_eq!(home.tend(&["run", "--", "printf", "%s|", "a b", "$HOME", "; x"]).ok(), "a b|$HOME|; x|");
    assert_eq!(home.tend(&["run", "--", "kill -9 $$"]).code, 137);
}

#[test]
fn streams_that_go_to_one_place_keep_their_order_and_other_descriptors_pass() {
    let home = Home::new();
    let script =
        "tend run -- 'for i in $(seq 200); do echo o$i; echo e$i >&2; done; cat <&3' 2>&1 3< <(echo third)";
    let expected: String = (1..=200).map(|i| format!("o{i}\ne{i}\n")).collect();
    assert_eq!(
        Ran::from(home.program("bash").args(["-c", script]).output().unwrap()).ok(),
        expected + "third\n"
    );
}

#[test]
fn pass_through_is_lossless_and_leaves_no_log() {
    let home = Home::new();
    let script = "cmp <(tend run -- seq 3000000) <(seq 3000000)";
    Ran::from(home.program("bash").args(["-c", script]).output().unwrap()).ok();
    assert_eq!(home.tend(&["list", "--all", "--json"]).json(), json!([]));
}

#[test]
fn a_reader_that_goes_away_ends_the_command() {
    let home = Home::new();
    let ran = Ran::from(
        home.program("bash")
            .args(["-c", "tend run -- yes | head -n1; echo ${PIPESTATUS[0]}"])
            .output()
            .unwrap(),
    );
    assert_eq!(ran.ok(), "y\n141\n");
}

#[test]
fn a_signal_reaches_the_command_even_while_its_reader_is_stalled() {
    let home = Home::new();
    let mut alive = home.fifo("alive");
    let mut run = home.command(&[
        "run",
        "--",
        "exec 3>alive; trap 'echo trapped >&3; exit' TERM; yes & echo >&3; wait",
    ]);
    let mut run = run.stdout(Stdio::piped()).spawn().unwrap();
    alive.line();
    run.stdout.as_mut().unwrap().read_exact(&mut [0; 100_000]).unwrap();
    Identity::of(Pid::from_child(&run)).unwrap().signal(Signal::TERM).unwrap();
    assert_eq!(alive.line(), "trapped");
    assert_eq!(run.wait().unwrap().signal(), Some(libc::SIGTERM));
    alive.wait_until_closed();
}

#[test]
fn a_foreground_command_ends_when_its_caller_is_killed() {
    let home = Home::new();
    let mut alive = home.fifo("alive");
    let mut run =
        home.command(&["run", "--", "exec 3>alive; setsid sleep 300 & echo >&3; sleep 300"]).spawn().unwrap();
    alive.line();
    run.kill().unwrap();
    run.wait().unwrap();
    alive.wait_until_closed();
}

#[test]
fn everything_ends_with_the_owner_and_the_record_says_why() {
    let mut home = Home::new();
    let mut alive = home.fifo("alive");
    let id = home.start(
        &[],
        "exec 3>alive; env -i setsid sleep 300 >/dev/null 2>&1 & sleep 300 & echo >&3; sleep 300",
    );
    let id = home.status(&id)["global_id"].as_str().unwrap().to_owned();
    alive.line();
    home.kill_owner();
    alive.wait_until_closed();
    let job = home.wait(&id);
    assert_eq!(
        (&job["outcome"], &job["ended_by"], &job["exit_code"]),
        (&json!("abort"), &json!("owner_died"), &json!(null))
    );
}

#[test]
fn the_port_is_free_when_kill_returns_though_the_server_ignores_term() {
    let home = Home::new();
    home.configure(json!({"guard": {"term_grace_ms": 200}}));
    let port = free_port();
    let script = format!("(trap '' TERM; exec python3 -m http.server {port} -b 127.0.0.1) & wait");
    let id = home.start(&["--ready-port", &port.to_string()], &script);
    assert_eq!(home.tend(&["kill", &id, "--json"]).json()["ended_by"], "user");
    TcpListener::bind(("127.0.0.1", port)).unwrap();
}

#[test]
fn a_trap_gets_its_time_and_a_quick_death_costs_no_grace() {
    let home = Home::new();
    home.configure(json!({"guard": {"term_grace_ms": 3_600_000}}));
    let id = home.start(
        &["--ready-line", "up"],
        "trap 'sleep 1; echo saved >f; exit' TERM; sleep 300 & echo up; wait",
    );
    home.tend(&["kill", &id]).ok();
    assert_eq!(std::fs::read_to_string(home.path().join("f")).unwrap(), "saved\n");
    assert_eq!(home.tend(&["wait", &id]).code, 143, "a trap that exits 0 is no success");
}

#[test]
fn a_signal_that_ends_nothing_is_only_passed_on() {
    let home = Home::new();
    let mut heard = home.fifo("heard");
    let id = home.start(
        &["--stdin", "--ready-line", "up"],
        "exec 3>heard; trap 'echo usr1 >&3' USR1; echo up; while :; do read -t1; done",
    );
    home.tend(&["kill", &id, "--signal", "usr1"]).ok();
    assert_eq!(heard.line(), "usr1");
    assert_eq!(home.status(&id)["running"], true);
}

#[test]
fn what_a_command_leaves_becomes_a_job_whose_output_is_logged() {
    let home = Home::new();
    let port = free_port();
    let mut up = home.fifo("up");
    let server = format!(
        "import http.server as h; s = h.HTTPServer(('127.0.0.1', {port}), h.SimpleHTTPRequestHandler); print(file=open('up', 'w'), flush=True); s.handle_request()"
    );
    let ran = home.tend(&["run", "--", &format!("python3 -c \"{server}\" & echo started")]);
    assert!(ran.err.contains("bg001"), "{}", ran.err);
    assert_eq!(ran.ok(), "started\n");
    up.line();
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    client.write_all(b"GET /?asked HTTP/1.0\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(client).unwrap().contains("200 OK"));
    assert_eq!(home.wait("bg001")["leftover"], true);
    assert!(home.tend(&["tail", "bg001"]).ok().contains("GET /?asked"));
}

#[test]
fn a_child_that_prints_for_ever_does_not_hold_the_call() {
    let home = Home::new();
    home.configure(json!({"jobs": {"log_cap_bytes": 100_000}}));
    let job = home.tend(&["run", "--json", "--", "yes & echo started"]).json();
    assert_eq!((&job["id"], &job["running"], &job["exit_code"]), (&json!("bg001"), &json!(true), &json!(0)));
    home.tend(&["kill", "bg001"]).ok();
}

#[test]
fn a_background_jobs_result_is_its_shells_and_its_leftovers_stay_in_it() {
    let home = Home::new();
    let mut alive = home.fifo("alive");
    let id = home.start(&[], "exec 3>alive; setsid sleep 300 & echo >&3; exit 5");
    assert_eq!(home.tend(&["wait", &id]).code, 5);
    assert_eq!(home.status(&id)["running"], true);
    home.tend(&["kill", &id]).ok();
    assert!(!alive.is_held());
}

#[test]
fn output_written_just_after_the_shell_exits_is_part_of_the_result() {
    let home = Home::new();
    for _ in 0..40 {
        assert_eq!(home.tend(&["run", "--", "exec > >(sort); seq 3"]).ok(), "1\n2\n3\n");
    }
    assert!(!home.state().exists());
}

#[test]
fn nothing_waits_for_a_keyboard_a_pager_or_an_editor() {
    let home = Home::new();
    assert_eq!(home.wait(&home.start(&[], "read -r x </dev/tty || cat"))["exit_code"], 0);
    let script = "git init -q . && git config user.name t && git config user.email t@example.invalid &&
        for i in 1 2 3; do git commit -q --allow-empty -m $i; done
        git commit --allow-empty || echo no-commit; git -p log --format=%s; git rebase -i HEAD~2 || echo no-rebase";
    let mut run = home.command(&["run", "--", script]);
    run.envs([("GIT_EDITOR", "vi"), ("GIT_SEQUENCE_EDITOR", "vi"), ("GIT_PAGER", "less")]);
    assert_eq!(Ran::from(run.output().unwrap()).ok(), "no-commit\n3\n2\n1\nno-rebase\n");
}

#[test]
fn the_command_text_is_in_no_argument_list() {
    let home = Home::new();
    let marker = format!("unique-{}", home.owner);
    home.tend(&["run", "--timeout", "60", "--", &format!("while pgrep -f {marker}; do sleep 0.05; done")])
        .ok();
}

#[test]
fn moving_restarts_nothing_loses_nothing_and_keeps_the_time_limit() {
    let home = Home::new();
    let go = home.fifo("go");
    let moved = home.tend(&[
        "run",
        "--background-after",
        "50ms",
        "--",
        "echo once >>runs; echo before; read <go; echo after",
    ]);
    assert_eq!(moved.code, 75);
    let _open = go.release();
    assert_eq!(home.wait("bg001")["exit_code"], 0);
    assert_eq!(home.tend(&["tail", "bg001"]).ok(), "before\nafter\n");
    assert_eq!(std::fs::read_to_string(home.path().join("runs")).unwrap(), "once\n");

    assert_eq!(
        home.tend(&["run", "--background-after", "50ms", "--timeout", "1.5", "--", "sleep 300"]).code,
        75
    );
    assert_eq!(home.tend(&["wait", "bg002"]).code, 124);
    assert_eq!(home.status("bg002")["outcome"], "timeout");
    assert_eq!(home.tend(&["run", "--timeout", "50ms", "--", "sleep 300"]).code, 124);
}

#[test]
fn a_slow_foreground_command_is_listed_and_still_waited_for() {
    let home = Home::new();
    home.configure(json!({"jobs": {"background_after_seconds": 0.01}}));
    let ran = home.tend(&[
        "run",
        "--",
        "until tend status bg001 >/dev/null 2>&1; do sleep 0.02; done; echo listed; exit 4",
    ]);
    assert_eq!((ran.code, ran.out.as_str()), (4, "listed\n"));
    assert_eq!(home.status("bg001")["exit_code"], 4);
}

#[test]
fn a_job_started_inside_a_job_is_its_own() {
    let home = Home::new();
    let outer =
        home.start(&["--ready-line", "bg002"], "tend run -- tend run --background -- sleep 300; sleep 300");
    home.tend(&["kill", &outer]).ok();
    assert_eq!(home.status("bg002")["running"], true);
    assert_eq!(
        home.tend(&["run", "--", "tend run --background -- sleep 300"]).err,
        "tend: Note: bg002 was already running the same command in this folder.\n"
    );
    assert_eq!(home.tend(&["list", "--json"]).json().as_array().unwrap().len(), 3);
}

#[test]
fn a_kept_job_outlives_its_owner_and_records_its_exit() {
    let mut home = Home::new();
    let (go, mut alive) = (home.fifo("go"), home.fifo("alive"));
    home.start(&["--keep", "--name", "first"], "read <go; echo done; exit 7");
    home.start(&["--name", "second"], "sleep 300");
    home.start(&[], "exec 3>alive; echo >&3; sleep 300");
    home.tend(&["keep", "second"]).ok();
    alive.line();
    home.kill_owner();
    alive.wait_until_closed();
    let _open = go.release();
    assert_eq!(home.wait("first")["exit_code"], 7);
    assert_eq!(home.tend(&["tail", "first"]).ok(), "done\n");
    assert!(
        home.tend(&["list", "--all"])
            .ok()
            .lines()
            .any(|line| line.contains("second") && line.contains("kept"))
    );
}

#[test]
fn a_killed_keepers_job_is_lost_and_its_processes_are_ended() {
    let home = Home::new();
    let mut alive = home.fifo("alive");
    let id = home.start(&[], "exec 3>alive; setsid sleep 300 & echo $TEND_JOB >&3; sleep 300");
    alive.line().parse::<Identity>().unwrap().signal(Signal::KILL).unwrap();
    assert_eq!(home.wait(&id)["outcome"], "lost");
    alive.wait_until_closed();
}

#[test]
fn a_stale_record_never_gets_a_live_process_signalled() {
    let home = Home::new();
    let mut bystander = home.program("cat").stdin(Stdio::piped()).spawn().unwrap();
    let real = Identity::of(Pid::from_child(&bystander)).unwrap().to_string();
    let id = home.start(&[], "true");
    home.wait(&id);
    let store = rusqlite::Connection::open(home.state().join("tend.db")).unwrap();
    // Another start time, then another boot, then another namespace.
    for part in 1..4 {
        let stale: Vec<&str> =
            real.split('-').enumerate().map(|(index, text)| if index == part { "1" } else { text }).collect();
        let forge = "UPDATE jobs SET running = 1, record = json_set(record, '$.ending', null, '$.keeper', ?1, '$.pid', ?2)";
        store.execute(forge, rusqlite::params![stale.join("-"), bystander.id()]).unwrap();
        home.tend(&["kill", &id, "--signal", "KILL"]);
        assert_eq!(home.status(&id)["outcome"], if part < 3 { json!("lost") } else { json!(null) });
    }
    drop(bystander.stdin.take());
    assert!(bystander.wait().unwrap().success());
}

#[test]
fn wait_gives_the_first_failure_or_the_first_to_end() {
    let home = Home::new();
    let (fine, failing, slow) =
        (home.start(&[], "true"), home.start(&[], "exit 6"), home.start(&[], "sleep 300"));
    assert_eq!(home.tend(&["wait", &fine, &failing]).code, 6);
    assert_eq!(home.tend(&["wait", "--any", &slow, &fine, "--json"]).json()["id"], fine);
    assert_eq!(home.tend(&["wait", &slow, "--timeout", "10ms"]).code, 124);
    assert_eq!(home.status(&slow)["running"], true);
}

#[test]
fn a_bare_wait_reports_each_result_once_however_early_it_came() {
    let home = Home::new();
    let plugin = Plugin::start(&home);
    let in_host = |args: &[&str]| Ran::from(plugin.command(&home, args).output().unwrap());
    let in_shell = |args: &[&str]| home.tend(args);
    for tend in [&in_shell as &dyn Fn(&[&str]) -> Ran, &in_host] {
        let start = |script: &str| tend(&["run", "--background", "--json", "--", script]).json();
        let (failing, stopped) = (start("echo broken; exit 6"), start("sleep 300"));
        tend(&["kill", stopped["id"].as_str().unwrap()]).ok();
        // Another shell's wait reads nothing on this one's behalf.
        let mut other = home.command(&["wait", failing["global_id"].as_str().unwrap()]);
        assert_eq!(Ran::from(other.env_remove("TEND_OWNER").output().unwrap()).code, 6);
        start("true");
        let waited = tend(&["wait"]);
        assert!(
            waited.code == 6 && waited.out.contains("broken") && waited.out.contains("bg003"),
            "{}",
            waited.out
        );
        assert!(!waited.out.contains("bg002"), "{}", waited.out);
        start("true");
        assert_eq!(tend(&["wait", "--json"]).json()[0]["id"], "bg004");
        assert_eq!(tend(&["wait"]).ok(), "");
    }
}

#[test]
fn a_program_is_told_its_own_folder() {
    let home = Home::new();
    let mut command = home.command(&["run", "--cwd", "/usr/..", "--", "printenv", "PWD"]);
    assert_eq!(Ran::from(command.env("PWD", home.path()).output().unwrap()).ok(), "/\n");
}
