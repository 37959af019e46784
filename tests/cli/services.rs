//! Readiness, ports, names, restarts, input and the memory limit.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::support::{Home, TEND, free_port};

fn server(port: u16) -> String {
    format!("python3 -m http.server {port} -b 127.0.0.1")
}

#[test]
fn a_service_is_up_when_the_call_returns_and_again_after_a_restart() {
    let home = Home::new();
    let port = free_port();
    home.start(
        &["--name", "web", "--ready-port", &port.to_string()],
        &format!("echo run >>runs; {}", server(port)),
    );
    TcpStream::connect(("127.0.0.1", port)).unwrap();
    let before = home.status("web");
    assert_eq!(before["ports"], json!([port]));
    assert!(before["memory_bytes"].as_u64().unwrap() > 1_000_000 && before["cpu_ms"].is_u64());
    assert!(home.tend(&["list"]).ok().contains(&port.to_string()));

    let after = home.tend(&["restart", "web", "--json"]).json();
    TcpStream::connect(("127.0.0.1", port)).unwrap();
    assert_eq!(
        (&after["id"], &after["name"], &after["ports"]),
        (&json!("bg002"), &json!("web"), &json!([port]))
    );
    assert_eq!(home.status("bg001")["ended_by"], "restart");
    assert_eq!(home.tend(&["restart", "bg001"]).ok(), "bg003\n");
    assert_eq!(std::fs::read_to_string(home.path().join("runs")).unwrap(), "run\nrun\nrun\n");
}

#[test]
fn a_server_that_backgrounds_itself_still_becomes_ready() {
    let home = Home::new();
    let port = free_port();
    let id = home.start(&["--ready-port", &port.to_string()], &format!("(sleep 0.3; {}) &", server(port)));
    assert_eq!(home.status(&id)["ports"], json!([port]));
}

#[test]
fn a_service_that_dies_first_fails_with_the_end_of_its_output() {
    let home = Home::new();
    let died = home.tend(&["run", "--ready-line", "listening", "--", "seq 500; echo missing module; exit 3"]);
    died.fails_with("missing module");
    assert!(died.code == 3 && !died.err.contains("\n100\n"), "{}", died.err);
    assert_eq!(home.tend(&["run", "--ready-line", "listening", "--", "true"]).code, 1);
}

#[test]
fn someone_elses_port_is_not_readiness_and_the_wait_leaves_nothing() {
    let home = Home::new();
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = other.local_addr().unwrap().port().to_string();
    let waited = home.tend(&["run", "--ready-port", &port, "--ready-timeout", "0.5", "--", "sleep 300"]);
    waited.fails_with(&format!("listens on port {port}"));
    assert_eq!((waited.code, &home.status("bg001")["ended_by"]), (124, &json!("not_ready")));
}

#[test]
fn a_command_that_finds_its_port_taken_is_told_by_which_job() {
    let home = Home::new();
    let port = free_port();
    home.start(&["--name", "web", "--ready-port", &port.to_string()], &server(port));
    let named = format!("Port {port} is held by bg001 \"web\"");
    home.tend(&["run", "--", &format!("cd /; {}", server(port))]).fails_with(&named);
    let again = home.tend(&["run", "--ready-port", &port.to_string(), "--", &server(port)]);
    again.fails_with(&named);
    again.fails_with("bg001 was already running the same command");
    let later = home.start(&[], &format!("cd /; {}", server(port)));
    assert!(home.tend(&["wait", &later]).out.contains(&named));
}

#[test]
fn a_job_over_its_memory_limit_ends_alone_and_says_why() {
    let home = Home::new();
    let other = home.start(&["--memory-limit", "64MB"], "sleep 300");
    let greedy =
        home.start(&["--memory-limit", "64MB", "--stdin"], r#"python3 -c 'x=b"x"*(256<<20); input()'"#);
    let job = home.wait(&greedy);
    assert_eq!((&job["outcome"], &job["ended_by"]), (&json!("error"), &json!("memory_limit")));
    assert!(job["reason"].as_str().unwrap().contains("over its limit"));
    assert_eq!(home.status(&other)["running"], true);
}

#[test]
fn a_piped_job_reads_what_is_sent_and_its_end() {
    let home = Home::new();
    let id = home.start(&["--stdin"], "sort");
    home.tend(&["send", &id, "pear"]).ok();
    home.tend(&["send", &id, "apple", "--eof"]).ok();
    home.wait(&id);
    assert_eq!(home.tend(&["tail", &id]).ok(), "apple\npear\n");
    home.tend(&["send", &id, "late"]).fails_with("has ended");
}

#[test]
fn a_repl_and_a_question_are_driven_through_send() {
    let home = Home::new();
    let repl = home.start(&["--tty", "--ready-line", ">>>"], "python3");
    assert!(home.tend(&["send", &repl, "print(6 * 7)"]).ok().ends_with("42\n>>>\n"));
    assert!(home.tend(&["tail", &repl]).ok().contains(">>> print(6 * 7)\n42"));
    home.tend(&["send", &repl, "--key", "ctrl+d"]).ok();
    assert_eq!(home.wait(&repl)["exit_code"], 0);

    let asks = home
        .start(&["--tty", "--ready-line", "Name\\?"], "read -p 'Name? ' name </dev/tty; echo hello $name");
    assert!(home.tend(&["send", &asks, "tend"]).ok().contains("hello tend"));
}

#[test]
fn a_person_attaches_types_a_secret_that_is_stored_nowhere_and_detaches() {
    let home = Home::new();
    let id = home.start(
        &["--tty", "--ready-line", "Password:"],
        "read -s -p Password: word; echo got ${#word} $(stty size); cat",
    );
    let (mut terminal, inside) = pty_process::blocking::open().unwrap();
    terminal.resize(pty_process::Size::new(30, 100)).unwrap();
    let mut attach = pty_process::blocking::Command::from(home.program(TEND)).args(["attach", &id]);
    attach = attach.stdin(std::os::fd::AsFd::as_fd(&inside).try_clone_to_owned().unwrap());
    let mut attach = attach.spawn(inside).unwrap();
    let read_until = |terminal: &mut pty_process::blocking::Pty, text: &str| {
        let mut seen = Vec::new();
        while !String::from_utf8_lossy(&seen).contains(text) {
            let mut byte = [0];
            assert!(
                terminal.read_exact(&mut byte).is_ok(),
                "no {text:?} in {}",
                String::from_utf8_lossy(&seen)
            );
            seen.push(byte[0]);
        }
    };
    read_until(&mut terminal, "Password:");
    terminal.write_all(b"hunter2xyz\r").unwrap();
    read_until(&mut terminal, "got 10 30 100");
    terminal.write_all(b"\x1d").unwrap();
    read_until(&mut terminal, "goes on");
    assert!(attach.wait().unwrap().success());
    assert_eq!(home.status(&id)["running"], true);
    assert_eq!(home.program("grep").args(["-ra", "hunter2xyz", "."]).status().unwrap().code(), Some(1));
}
