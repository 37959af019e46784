//! Processes that a test drives over a socket. See `fixtures/puppet.py`.

#![cfg(target_os = "linux")]

use std::collections::HashMap;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tend::os::{self, Identity, Interest, Liveness, Pid, Process, Signal};

use crate::support::{Home, PATIENCE};

/// Where puppets call in.
pub struct Stage {
    listener: UnixListener,
    script: PathBuf,
    socket: PathBuf,
    waiting: HashMap<String, Puppet>,
}

impl Stage {
    pub fn new(home: &Home) -> Self {
        let socket = home.path().join(format!("stage{}", fastrand::u32(..)));
        let script = socket.with_extension("py");
        std::fs::write(&script, include_str!("fixtures/puppet.py")).unwrap();
        Self { listener: UnixListener::bind(&socket).unwrap(), script, socket, waiting: HashMap::new() }
    }

    pub fn argv(&self, name: &str) -> Vec<String> {
        let (script, socket) = (self.script.to_str().unwrap(), self.socket.to_str().unwrap());
        ["/usr/bin/python3", "-IS", script, socket, name].map(String::from).into()
    }

    /// Shell text that runs a puppet.
    pub fn shell(&self, name: &str) -> String {
        shlex::try_join(self.argv(name).iter().map(String::as_str)).unwrap()
    }

    /// Waits until the puppet of this name has started.
    pub fn meet(&mut self, name: &str) -> Puppet {
        while !self.waiting.contains_key(name) {
            let deadline = Some(Instant::now() + PATIENCE);
            assert!(
                os::poll(&[(self.listener.as_fd(), Interest::Read)], deadline)[0].read,
                "{name} never started"
            );
            let (stream, _) = self.listener.accept().unwrap();
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            let (mut link, mut greeting) = (BufReader::new(stream), String::new());
            link.read_line(&mut greeting).unwrap();
            let (name, pid) = greeting.trim().rsplit_once(' ').unwrap();
            let identity = Identity::of(Pid::from_raw(pid.parse().unwrap()).unwrap()).unwrap();
            self.waiting.insert(name.into(), Puppet { name: name.into(), identity, link });
        }
        self.waiting.remove(name).unwrap()
    }
}

/// Dropping it ends the process and its forks.
pub struct Puppet {
    pub name: String,
    pub identity: Identity,
    link: BufReader<UnixStream>,
}

impl Puppet {
    pub fn tell(&mut self, python: &str) {
        writeln!(self.link.get_mut(), "{python}").unwrap();
    }

    /// Evaluates an expression in the puppet.
    #[track_caller]
    pub fn ask(&mut self, python: &str) -> String {
        self.tell(python);
        self.hear()
    }

    #[track_caller]
    pub fn hear(&mut self) -> String {
        let mut answer = String::new();
        let read = self.link.read_line(&mut answer);
        assert!(read.is_ok_and(|length| length > 0), "{} did not answer", self.name);
        answer.trim_end().to_owned()
    }

    /// Runs shell text in a session of its own, as hosts do.
    pub fn start(&mut self, shell_text: &str) {
        self.ask(&format!("start('bash', '-c', {})", serde_json::json!(shell_text)));
    }

    #[track_caller]
    pub fn assert_alive(&mut self) {
        assert_eq!(self.ask("1 + 1"), "2");
    }

    /// Whether it and all its forks have gone, waiting no longer than `patience`.
    fn is_gone_within(&mut self, patience: Duration) -> bool {
        self.link.get_ref().set_read_timeout(Some(patience)).unwrap();
        match self.link.read_line(&mut String::new()) {
            Ok(length) => length == 0,
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }

    #[track_caller]
    pub fn await_end(&mut self) {
        assert!(self.is_gone_within(PATIENCE), "{} is still running", self.name);
    }

    #[track_caller]
    pub fn assert_ended(&mut self) {
        assert!(self.is_gone_within(Duration::from_micros(1)), "{} is still running", self.name);
    }

    pub fn parent(&self) -> Identity {
        parent_of(self.identity)
    }
}

pub fn parent_of(child: Identity) -> Identity {
    Identity::of(Process::of(child.pid()).unwrap().parent.unwrap()).unwrap()
}

#[track_caller]
pub fn await_exit(process: Identity) {
    if let Some(notice) = process.exit_notice().unwrap() {
        os::poll(&[(notice.as_fd(), Interest::Read)], Some(Instant::now() + PATIENCE));
    }
    assert_eq!(process.liveness(), Liveness::Gone);
}

/// Kills them all before any can react to another's death.
pub fn kill_at_once(processes: &[Identity]) {
    processes.iter().for_each(|process| assert!(process.signal(Signal::STOP).unwrap()));
    for process in processes {
        // The cleanup after the first may have ended the next already.
        process.signal(Signal::KILL).unwrap();
    }
    processes.iter().copied().for_each(await_exit);
}

/// Writes an executable shell script. A child does it, since a file that any fork of ours still
/// holds open for writing cannot be run.
pub fn script(path: &std::path::Path, text: &str) {
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#]).arg(path).arg(text);
    assert!(shell.status().unwrap().success());
}

/// Says, past the harness's capture, what this machine cannot test. Always false.
pub fn untested(subject: &str, need: &str) -> bool {
    std::io::stderr().write_all(format!("NOT TESTED: {subject}, which needs {need}\n").as_bytes()).unwrap();
    false
}
