//! A guarded host has its terminal as if it were started bare. Each test runs both ways.

#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::Child;
use std::time::{Duration, Instant};

use pty_process::Size;
use pty_process::blocking::{Command, Pty};
use rustix::process::kill_process_group;
use tend::os::{self, Identity, Interest, Pid, Process, Signal};

use crate::puppet::{Puppet, Stage};
use crate::support::Home;

/// An interactive bash.
pub struct Terminal {
    pty: Option<Pty>,
    shell: Child,
    unread: String,
}

impl Terminal {
    pub fn open(home: &Home) -> Self {
        let (pty, its_end) = pty_process::blocking::open().unwrap();
        let template = home.program("bash");
        let variables = template.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let bash = Command::new("bash").args(["--norc", "--noprofile", "--noediting", "-i"]);
        let shell = bash.env_clear().envs(variables).current_dir(home.path()).spawn(its_end).unwrap();
        Self { pty: Some(pty), shell, unread: String::new() }
    }

    pub fn press(&mut self, keys: &str) {
        self.pty.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) {
        let (pty, deadline) = (self.pty.as_mut().unwrap(), Instant::now() + Duration::from_secs(30));
        while !self.unread.contains(text) {
            let ready = os::poll(&[(pty.as_fd(), Interest::Read)], Some(deadline))[0].read;
            assert!(ready, "{text:?} never came:\n{}", self.unread);
            let mut chunk = [0; 4096];
            let length = pty.read(&mut chunk).unwrap();
            self.unread += &String::from_utf8_lossy(&chunk[..length]);
        }
        self.unread = self.unread.split_once(text).unwrap().1.to_owned();
    }

    pub fn hang_up(&mut self) {
        self.pty = None;
    }

    /// The process that the shell takes for the host.
    pub fn job(&self) -> Identity {
        os::descendants(Pid::from_child(&self.shell))[0].identity
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.hang_up();
        self.shell.kill().unwrap();
        self.shell.wait().unwrap();
    }
}

fn bare_and_guarded(check: impl Fn(&mut Terminal, &mut Puppet)) {
    for launcher in ["", "tend guard --"] {
        println!("launched by {launcher:?}");
        let home = Home::new();
        let (mut stage, mut terminal) = (Stage::new(&home), Terminal::open(&home));
        terminal.press(&format!("{launcher} {}\n", stage.shell("host")));
        check(&mut terminal, &mut stage.meet("host"));
    }
}

/// A signal through the launcher, which arrives after any that the launcher passed on before it.
fn caught_since(terminal: &Terminal, host: &mut Puppet) -> String {
    terminal.job().signal(Signal::USR2).unwrap();
    host.ask("caught_until('USR2')")
}

#[test]
fn the_host_reads_and_writes_its_terminal() {
    bare_and_guarded(|terminal, host| {
        terminal.press("typed\n");
        assert_eq!(host.ask("open('/dev/tty').readline().strip()"), "typed");
        host.ask("os.write(1, b'drawn')");
        terminal.shows("drawn");
    });
}

#[test]
fn each_interrupt_arrives_once() {
    bare_and_guarded(|terminal, host| {
        host.ask("catch('INT', 'USR2')");
        for _ in 0..3 {
            terminal.press("\x03");
            assert_eq!(host.ask("caught_until('INT')"), "INT");
            assert_eq!(caught_since(terminal, host), "USR2");
        }
    });
}

#[test]
fn a_signal_to_the_job_or_to_its_leader_arrives_once() {
    bare_and_guarded(|terminal, host| {
        host.ask("catch('TERM', 'USR2')");
        kill_process_group(terminal.job().pid(), Signal::TERM).unwrap();
        assert_eq!(host.ask("caught_until('TERM')"), "TERM");
        assert_eq!(caught_since(terminal, host), "USR2");
        terminal.job().signal(Signal::TERM).unwrap();
        assert_eq!(host.ask("caught_until('TERM')"), "TERM");
        assert_eq!(caught_since(terminal, host), "USR2");
    });
}

#[test]
fn suspending_returns_to_the_shell_and_fg_resumes() {
    bare_and_guarded(|terminal, host| {
        for by_key in [true, false, true] {
            // Full-screen hosts read the key themselves, and then stop their own group.
            if by_key {
                terminal.press("\x1a")
            } else {
                host.tell("os.kill(0, signal.SIGTSTP) or 'back'")
            }
            terminal.shows("Stopped");
            terminal.press("echo status $?; fg\n");
            terminal.shows(&format!("status {}", 128 + Signal::TSTP.as_raw()));
            if !by_key {
                assert_eq!(host.hear(), "back");
            }
            assert_eq!(host.ask("os.tcgetpgrp(0) == os.getpgrp()"), "True");
        }
        host.tell("os._exit(7)");
        terminal.press("echo status $?\n");
        terminal.shows("status 7");
    });
}

#[test]
fn suspending_a_foreground_run_reaches_its_command() {
    let home = Home::new();
    let (mut stage, mut terminal) = (Stage::new(&home), Terminal::open(&home));
    terminal.press(&format!("tend run -- {}\n", stage.shell("command")));
    let mut command = stage.meet("command");
    command.ask("bool(signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP, signal.SIGCONT]))");
    command.tell("signal.sigwait([signal.SIGTSTP]).name");
    terminal.press("\x1a");
    assert_eq!(command.hear(), "SIGTSTP");
    terminal.shows("Stopped");
    terminal.press("fg; echo status $?\n");
    assert_eq!(command.ask("signal.sigwait([signal.SIGCONT]).name"), "SIGCONT");
    command.tell("os._exit(7)");
    terminal.shows("status 7");
}

#[test]
fn a_host_that_handles_the_suspend_key_keeps_the_terminal() {
    bare_and_guarded(|terminal, host| {
        host.ask("catch('TSTP', 'USR2')");
        terminal.press("\x1a");
        assert_eq!(host.ask("caught_until('TSTP')"), "TSTP");
        assert_eq!(caught_since(terminal, host), "USR2");
        assert_eq!(host.ask("os.tcgetpgrp(0) == os.getpgrp()"), "True");
    });
}

#[test]
fn killing_a_suspended_host_ends_the_job() {
    bare_and_guarded(|terminal, host| {
        let job = terminal.job();
        terminal.press("\x1a");
        terminal.shows("Stopped");
        host.identity.signal(Signal::KILL).unwrap();
        crate::puppet::await_exit(job);
    });
}

#[test]
fn a_resize_arrives_once() {
    bare_and_guarded(|terminal, host| {
        host.ask("catch('WINCH', 'USR2')");
        terminal.pty.as_ref().unwrap().resize(Size::new(31, 97)).unwrap();
        assert_eq!(host.ask("caught_until('WINCH')"), "WINCH");
        assert_eq!(caught_since(terminal, host), "USR2");
        assert_eq!(host.ask("tuple(os.get_terminal_size(0))"), "(97, 31)");
    });
}

#[test]
fn the_shell_sees_the_hosts_fatal_signal() {
    bare_and_guarded(|terminal, host| {
        host.identity.signal(Signal::SEGV).unwrap();
        terminal.shows("Segmentation fault");
    });
}

#[test]
fn a_hang_up_reaches_a_host_that_is_the_terminals_first_program() {
    for launcher in ["exec", "exec tend guard --"] {
        let home = Home::new();
        let (mut stage, mut terminal) = (Stage::new(&home), Terminal::open(&home));
        terminal.press(&format!("{launcher} {}\n", stage.shell("host")));
        let mut host = stage.meet("host");
        host.ask("catch('HUP')");
        assert!(Process::of(host.identity.pid()).unwrap().has_terminal);
        terminal.hang_up();
        assert_eq!(host.ask("caught_until('HUP')"), "HUP");
    }
}
