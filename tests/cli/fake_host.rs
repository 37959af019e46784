//! A host that tests can kill: a puppet that starts a supervisor, whose pipe the test holds.

#![cfg(target_os = "linux")]

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tend::os::{self, Identity, Interest, Pid};
use tend::protocol::{Connection, Frame};

use crate::puppet::{Puppet, Stage};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct FakeHost {
    pub puppet: Puppet,
    /// The guard if there is one, else the puppet.
    pub launcher: Child,
    pub supervisor: Identity,
    pub session: String,
    /// What a `tend` that the model runs has in its environment.
    pub variables: Value,
    /// Every warning and note for the user so far.
    pub warnings: Vec<String>,
    template: Value,
    connection: Option<Connection>,
    last_id: u64,
}

impl FakeHost {
    /// `launcher` is given the puppet's command line, and sets the commands' environment and folder.
    pub fn start(mut launcher: Command, stage: &mut Stage, session: &str) -> Self {
        let variables =
            launcher.get_envs().filter_map(|(name, value)| Some((name.to_str()?, value?.to_str()?)));
        let env: Value = variables.collect();
        let template = json!({"type": "run", "origin": "model", "shell": "/bin/sh", "env": env, "cwd": launcher.get_current_dir()});
        let launcher =
            launcher.args(stage.argv("host")).stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let puppet = stage.meet("host");
        let mut host = Self {
            supervisor: puppet.identity,
            puppet,
            launcher,
            session: session.into(),
            variables: Value::Null,
            warnings: Vec::new(),
            template,
            connection: None,
            last_id: 0,
        };
        host.start_supervisor();
        host
    }

    pub fn start_supervisor(&mut self) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pipe");
        let listener = UnixListener::bind(&path).unwrap();
        let pid = self.puppet.ask(&format!(
            "start_on_socket({path:?}, 'tend', '__supervisor', '--owner', '{}')",
            self.puppet.identity
        ));
        self.supervisor = Identity::of(Pid::from_raw(pid.parse().unwrap()).unwrap()).unwrap();
        assert!(os::poll(&[(listener.as_fd(), Interest::Read)], Some(Instant::now() + PATIENCE))[0].read);
        self.connection = Some(Connection::new(listener.accept().unwrap().0).unwrap());
        self.ask(
            json!({"type": "hello", "version": tend::protocol::VERSION, "host": "pi", "interactive": false}),
        );
        self.open(&self.session.clone());
    }

    pub fn open(&mut self, session: &str) {
        self.session = session.into();
        self.variables = self.ask(json!({"type": "open"}))["variables"].take();
    }

    /// Sends a request about the open session.
    pub fn tell(&mut self, mut request: Value) -> u64 {
        self.last_id += 1;
        (request["id"], request["session"]) = (self.last_id.into(), self.session.as_str().into());
        let connection = self.connection.as_mut().unwrap();
        connection.send(&request);
        connection.finish_sending(Some(Instant::now() + PATIENCE)).unwrap();
        self.last_id
    }

    #[track_caller]
    pub fn reply(&mut self, id: u64) -> Result<Value, String> {
        let deadline = Some(Instant::now() + PATIENCE);
        loop {
            let frame = self.connection.as_mut().unwrap().receive::<Value>(deadline).expect("no reply came");
            let Frame::Message(mut event) = frame.expect("the supervisor has gone") else { continue };
            let notes = event["ok"]["notes"].as_array().into_iter().flatten();
            let warning = (event["type"] == "warning").then(|| &event["text"]);
            self.warnings.extend(notes.chain(warning).map(|text| text.as_str().unwrap().to_owned()));
            if event["type"] == "reply" && event["id"] == id {
                return event["error"]
                    .as_str()
                    .map(str::to_owned)
                    .map_or_else(|| Ok(event["ok"].take()), Err);
            }
        }
    }

    #[track_caller]
    pub fn ask(&mut self, request: Value) -> Value {
        let id = self.tell(request);
        self.reply(id).unwrap()
    }

    pub fn run_request(&self, command: &str, background: bool) -> Value {
        let mut request = self.template.clone();
        (request["command"], request["background"]) = (command.into(), background.into());
        request
    }

    #[track_caller]
    pub fn run(&mut self, command: &str, background: bool) -> Value {
        self.ask(self.run_request(command, background))
    }

    /// The waiting notices, which come again unless they are confirmed.
    pub fn take(&mut self) -> Value {
        self.ask(json!({"type": "take", "seen": [], "only_waking": false}))
    }

    pub fn confirm(&mut self, delivery: &Value) {
        self.ask(json!({"type": "confirm", "notices": delivery["notices"]}));
    }

    pub fn quit(mut self) {
        self.puppet.tell("os._exit(0)");
        self.launcher.wait().unwrap();
        crate::puppet::await_exit(self.supervisor);
    }
}
