//! Each mistake gets a message that names its cause, and starts nothing.

use serde_json::json;
use tend::job::limits::{COMMAND_BYTES, INPUT_BYTES, NAME_CHARS};

use crate::support::{Home, Ran};

#[test]
fn bad_options_start_nothing() {
    let home = Home::new();
    let long_name = "n".repeat(NAME_CHARS + 1);
    for (options, cause) in [
        (&["--bakground"][..], "--bakground"),
        (&["--timeout", "soon"], "soon"),
        (&["--timeout", "0"], "above zero"),
        (&["--ready-port", "70000"], "70000"),
        (&["--ready-port", "0"], "--ready-port"),
        (&["--ready-line", "(open"], "(open"),
        (&["--watch", "*"], "--watch"),
        (&["--memory-limit", "lots"], "lots"),
        (&["--stdin", "--tty"], "--tty"),
        (&["--name", "bg007"], "taken for a job id"),
        (&["--name", "a\x1bb"], "control character"),
        (&["--name", &long_name], "1 to 64"),
        (&["--cwd", "/no/such/folder"], "does not exist: /no/such/folder"),
        (&["--shell", "/no/such/shell"], "the shell \"/no/such/shell\" was not found"),
        (&["--background", "--shell", "/no/such/shell"], "was not found"),
    ] {
        home.tend(&[&["run"], options, &["--", "touch $HOME/ran"]].concat()).fails_with(cause);
    }
    assert!(!home.path().join("ran").exists());
    assert_eq!(home.tend(&["run", "--", "no-such-program", "x"]).code, 127);
}

#[test]
fn limits_refuse_just_past_their_size() {
    let home = Home::new();
    let comment = |bytes: usize| format!("#{}", "x".repeat(bytes - 1));
    home.tend(&["run", "--", &comment(COMMAND_BYTES)]).ok();
    home.tend(&["run", "--", &comment(COMMAND_BYTES + 1)]).fails_with("above the limit");

    home.configure(json!({"jobs": {"max_running": 2}}));
    let (first, deaf) = (home.start(&[], "sleep 300"), home.start(&["--stdin"], "sleep 301"));
    home.tend(&["run", "--background", "--", "touch ran"]).fails_with("jobs.max_running");
    assert_eq!(home.tend(&["run", "--", "echo still works"]).ok(), "still works\n");
    home.tend(&["kill", &first]).ok();
    home.start(&[], "true");
    assert!(!home.path().join("ran").exists());

    let piece = "x".repeat(100_000);
    let sends = (0..INPUT_BYTES / piece.len() + 3).map(|_| home.tend(&["send", &deaf, &piece]));
    sends.into_iter().find(|sent| sent.code != 0).unwrap().fails_with("unread input");
}

#[test]
fn a_line_that_a_terminal_would_cut_is_refused() {
    let home = Home::new();
    let (id, line) = (home.start(&["--tty"], "wc -c"), "x".repeat(tend::os::TERMINAL_LINE_BYTES));
    home.tend(&["send", &id, &format!("{line}x")]).fails_with("bytes in a line");
    home.tend(&["send", &id, &line, "--eof"]).ok();
    home.wait(&id);
    assert!(home.tend(&["tail", &id]).ok().ends_with(&format!("{}\n", line.len() + 1)));
}

#[test]
fn a_taken_name_and_input_for_a_job_that_takes_none_are_refused() {
    let home = Home::new();
    home.start(&["--name", "web"], "sleep 300");
    home.tend(&["run", "--background", "--name", "web", "--", "touch ran"]).fails_with("taken by bg001");
    home.tend(&["send", "web", "text"]).fails_with("--stdin or --tty");
    home.tend(&["attach", "web"]).fails_with("--tty");
    home.tend(&["kill", "web", "--signal", "NOPE"]).fails_with("NOPE");
    assert!(!home.path().join("ran").exists());
    assert_eq!(std::fs::read_dir(home.state().join("logs")).unwrap().count(), 1);
}

#[test]
fn an_id_means_this_sessions_job_and_elsewhere_must_be_unambiguous() {
    let home = Home::new();
    let in_session = |session: &str, args: &[&str]| -> Ran {
        home.command(args).envs([("TEND_SESSION", session), ("TEND_HOST", "pi")]).output().unwrap().into()
    };
    for session in ["a", "b"] {
        assert_eq!(in_session(session, &["run", "--background", "--", "sleep 300"]).ok(), "bg001\n");
    }
    let unknown = in_session("c", &["kill", "bg001"]);
    unknown.fails_with("no job \"bg001\"");
    assert_eq!(unknown.code, 2);
    home.tend(&["kill", "bg001"]).fails_with("ambiguous: name one of b:bg001, a:bg001");
    home.tend(&["kill", "a:bg001"]).ok();
    assert_eq!(in_session("b", &["status", "bg001", "--json"]).json()["running"], true);
    assert!(in_session("a", &["list"]).ok().starts_with("bg001 stopped "));
}

#[test]
fn a_broken_settings_file_is_named_and_the_command_still_runs() {
    let home = Home::new();
    home.write(".config/tend/config.jsonc", "{\n  \"jobs\": {\"max_running\": \"many\"}\n}");
    let ran = home.tend(&["run", "--", "echo fine"]);
    assert!(ran.err.contains("config.jsonc:2") && ran.err.contains("max_running"), "{}", ran.err);
    assert_eq!(ran.ok(), "fine\n");
}

#[test]
fn task_commands_say_what_is_valid() {
    let home = Home::new();
    home.tend(&["task", "list", "--status=done"]).fails_with("killed_on_disconnect");
    home.tend(&["task", "list", "--since=yesterday"]).fails_with("7d");
    home.tend(&["task", "show", "tsk_000000000000"]).fails_with("task list");
    home.tend(&["task", "policy", "sideways"]).fails_with("bg, fg, default");
    home.tend(&["task", "frobnicate"]).fails_with("move-bg");
}
