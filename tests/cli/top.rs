//! `tend top` in a real terminal.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::Child;
use std::time::Instant;

use pty_process::Size;
use pty_process::blocking::{Command, Pty};
use tend::os::{self, Interest};
use tend::output::Screen;

use crate::support::{Home, PATIENCE, TEND};

struct Top {
    terminal: Pty,
    process: Child,
    screen: Screen,
}

impl Top {
    fn open(home: &Home) -> Self {
        let (terminal, inside) = pty_process::blocking::open().unwrap();
        terminal.resize(Size::new(24, 80)).unwrap();
        let command = Command::new(TEND).arg("top").env_clear().env("HOME", home.path()).env("TERM", "xterm");
        Self { terminal, process: command.spawn(inside).unwrap(), screen: Screen::new(24, 80) }
    }

    fn press(&mut self, keys: &str) {
        self.terminal.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn shows(&mut self, pattern: &str) {
        let (pattern, deadline) = (tend::output::pattern(pattern).unwrap(), Instant::now() + PATIENCE);
        let mut bytes = [0; 4096];
        while !pattern.is_match(&self.screen.text()) {
            let is_ready = os::poll(&[(self.terminal.as_fd(), Interest::Read)], Some(deadline))[0].read;
            let read = if is_ready && Instant::now() < deadline {
                self.terminal.read(&mut bytes).unwrap_or(0)
            } else {
                0
            };
            assert!(read > 0, "no {pattern} in:\n{}", self.screen.text());
            self.screen.feed(&bytes[..read]);
        }
    }
}

#[test]
fn it_follows_jobs_and_their_output_and_acts_on_them() {
    let home = Home::new();
    let mut top = Top::open(&home);
    top.shows("No jobs yet");
    home.start(&["--stdin", "--name", "echoes"], "cat");
    top.shows(r"bg001 +running .* \d+% +[\d.]+[KM]B +echoes \$ cat");
    home.tend(&["send", "echoes", "a new line"]).ok();
    top.shows("^a new line");

    top.terminal.resize(Size::new(10, 100)).unwrap();
    top.screen.resize(10, 100);
    top.shows(r"^─ bg001  echoes \$ cat ─{77}");

    top.press("p");
    top.shows("bg001 +kept");
    top.press("x");
    top.shows(r"Kill bg001 \(echoes \$ cat\)\? y/n");
    top.press("y");
    top.shows("bg001 +stopped");
    assert_eq!(home.status("bg001")["ended_by"], "user");
    top.press("q");
    top.shows(r"\A\s*\z");
    assert!(top.process.wait().unwrap().success());
}

#[test]
fn it_hands_the_terminal_to_a_job_and_takes_it_back() {
    let home = Home::new();
    home.start(&["--tty"], "read -p 'Name? ' name; echo \"hello $name\"");
    let mut top = Top::open(&home);
    top.shows(r"^Name\?");
    top.press("a");
    top.shows(r"\A\s*Name\?");
    top.press("you\r");
    top.shows("(?s)bg001 +exit 0.*hello you");
    top.press("\x03");
    top.shows(r"\A[^─]*\z");
    assert!(top.process.wait().unwrap().success());
}

#[test]
fn without_a_terminal_it_points_to_the_list() {
    Home::new().tend(&["top"]).fails_with("tend list --all");
}
