//! A host that tests can kill: a puppet that starts a supervisor, whose pipe the test holds.

#![cfg(target_os = "linux")]

use std::os::unix::net::UnixListener;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tend::os::{Identity, Pid};
use tend::protocol::Connection;

use crate::puppet::{Puppet, Stage, await_exit};
use crate::support::{Home, Plugin};

pub struct FakeHost {
    pub puppet: Puppet,
    /// The guard if there is one, else the puppet.
    pub launcher: Child,
    pub supervisor: Identity,
    pub plugin: Plugin,
    pub session: String,
}

impl FakeHost {
    /// `launcher` is given the puppet's command line.
    pub fn start(home: &Home, mut launcher: Command, stage: &mut Stage, session: &str) -> Self {
        let launcher = launcher.args(stage.argv("host")).stderr(Stdio::null()).spawn().unwrap();
        let mut puppet = stage.meet("host");
        let (supervisor, plugin) = start_supervisor(home, &mut puppet);
        let mut host = Self { puppet, launcher, supervisor, plugin, session: String::new() };
        host.open(session);
        host
    }

    pub fn replace_supervisor(&mut self, home: &Home) {
        (self.supervisor, self.plugin) = start_supervisor(home, &mut self.puppet);
        self.open(&self.session.clone());
    }

    pub fn open(&mut self, session: &str) {
        self.session = session.into();
        self.plugin.variables = self.ask(json!({"type": "open"}))["variables"].take();
    }

    /// A request about the open session.
    #[track_caller]
    pub fn ask(&mut self, mut request: Value) -> Value {
        request["session"] = self.session.as_str().into();
        self.plugin.ask(request)
    }

    pub fn run_request(&self, command: &str, background: bool) -> Value {
        self.plugin.bash(command, json!({"background": background, "session": self.session}))
    }

    #[track_caller]
    pub fn run(&mut self, command: &str, background: bool) -> Value {
        self.ask(self.run_request(command, background))
    }

    pub fn quit(mut self) {
        self.puppet.tell("os._exit(0)");
        self.launcher.wait().unwrap();
        await_exit(self.supervisor);
    }
}

fn start_supervisor(home: &Home, host: &mut Puppet) -> (Identity, Plugin) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    let listener = UnixListener::bind(&path).unwrap();
    let pid = host
        .ask(&format!("start_on_socket({path:?}, 'tend', '__supervisor', '--owner', '{}')", host.identity));
    let supervisor = Identity::of(Pid::from_raw(pid.parse().unwrap()).unwrap()).unwrap();
    (supervisor, Plugin::over(home, Connection::new(listener.accept().unwrap().0).unwrap(), None))
}
