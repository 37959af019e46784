//! A temporary home with an owner of its own, and ways to wait for events in it.

#![allow(dead_code, reason = "each test file uses a part")]

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tend::os::{self, Identity, Interest, Pid};
use tend::protocol::{Connection, Frame, VERSION};

pub const TEND: &str = env!("CARGO_BIN_EXE_tend");
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Its jobs belong to a `cat` that ends with the test, even if the test is killed.
pub struct Home {
    folder: tempfile::TempDir,
    pub owner: Identity,
    owner_process: Child,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: tend::job::Exit::from(output.status).code(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "stdout: {}\nstderr: {}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|_| panic!("not JSON: {}\nstderr: {}", self.out, self.err))
    }

    #[track_caller]
    pub fn fails_with(&self, cause: &str) {
        assert!(
            self.code != 0 && self.err.contains(cause),
            "code {}, no {cause:?} in: {}",
            self.code,
            self.err
        );
    }
}

fn start_owner() -> (Identity, Child) {
    let process = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    (Identity::of(Pid::from_child(&process)).unwrap(), process)
}

impl Home {
    pub fn new() -> Self {
        let (owner, owner_process) = start_owner();
        Self { folder: tempfile::tempdir().unwrap(), owner, owner_process }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn state(&self) -> PathBuf {
        self.path().join(".local/state/tend")
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn configure(&self, settings: Value) {
        self.write(".config/tend/config.jsonc", settings.to_string());
    }

    pub fn search_path() -> String {
        format!("{}:/usr/local/bin:/usr/bin:/bin", Path::new(TEND).parent().unwrap().display())
    }

    /// Any program, in this home with a cleared environment.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", self.path())
            .env("TMPDIR", self.path())
            .env("TMUX_TMPDIR", self.path())
            .env("PATH", Self::search_path());
        command.env("SHELL", "/bin/bash").env("TEND_OWNER", self.owner.to_string());
        command.current_dir(self.path()).stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(TEND);
        command.args(args);
        command
    }

    pub fn tend(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Starts a job and gives its id.
    #[track_caller]
    pub fn start(&self, options: &[&str], script: &str) -> String {
        self.tend(&[&["run", "--background"], options, &["--", script]].concat()).ok().trim().to_owned()
    }

    #[track_caller]
    pub fn status(&self, job: &str) -> Value {
        self.tend(&["status", job, "--json"]).json()
    }

    #[track_caller]
    pub fn wait(&self, job: &str) -> Value {
        self.tend(&["wait", job, "--json", "--timeout", "60"]).json()
    }

    pub fn kill_owner(&mut self) {
        self.owner_process.kill().unwrap();
        self.owner_process.wait().unwrap();
    }

    /// As when the host is started again.
    pub fn replace_owner(&mut self) {
        (self.owner, self.owner_process) = start_owner();
    }

    /// A named pipe in the home, for scripts to use as `$HOME/NAME`.
    pub fn fifo(&self, name: &str) -> Fifo {
        let path = self.path().join(name);
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap();
        Fifo { path, reader }
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        // Kept jobs have no owner to end them.
        let jobs: Vec<Value> =
            serde_json::from_str(&self.tend(&["list", "--all", "--json", "-n0"]).out).unwrap_or_default();
        for job in jobs.iter().filter(|job| job["kept"] == true) {
            self.tend(&[
                "kill",
                "--signal",
                "KILL",
                &format!("{}:{}", job["session"].as_str().unwrap(), job["id"].as_str().unwrap()),
            ]);
        }
        let _ = (self.owner_process.kill(), self.owner_process.wait());
    }
}

/// Processes show that they have started by writing a line, and that they are gone by closing it.
pub struct Fifo {
    path: PathBuf,
    reader: File,
}

impl Fifo {
    fn next_byte(&mut self) -> Option<u8> {
        let ready = os::poll(&[(self.reader.as_fd(), Interest::Read)], Some(Instant::now() + PATIENCE));
        assert!(ready[0].read, "nothing happened at {}", self.path.display());
        let mut byte = [0];
        (self.reader.read(&mut byte).unwrap() == 1).then_some(byte[0])
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        let bytes = std::iter::from_fn(|| {
            Some(self.next_byte().expect("the writers have gone")).filter(|&b| b != b'\n')
        });
        String::from_utf8(bytes.collect()).unwrap()
    }

    pub fn wait_until_closed(&mut self) {
        while self.next_byte().is_some() {}
    }

    /// Whether some process has it open for writing just now.
    pub fn is_held(&mut self) -> bool {
        self.reader.read_to_end(&mut Vec::new()).is_err()
    }

    /// Lets one `read < FIFO` go on. The pipe is kept open until this is dropped.
    #[must_use]
    pub fn release(&self) -> File {
        let mut writer = File::options().write(true).open(&self.path).unwrap();
        writer.write_all(b"\n").unwrap();
        writer
    }
}

/// Speaks to a supervisor as a plugin does. The home's owner stands for the host.
pub struct Plugin {
    pub supervisor: Option<Child>,
    pub connection: Connection,
    /// Received and not yet asked for.
    pub events: Vec<Value>,
    pub variables: Value,
    home: PathBuf,
    last_id: u64,
}

impl Plugin {
    /// With the session `one` open.
    pub fn start(home: &Home) -> Self {
        let mut command = home.command(&["__supervisor", "--owner", &home.owner.to_string()]);
        let mut supervisor = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (supervisor.stdout.take().unwrap(), supervisor.stdin.take().unwrap());
        let connection = Connection::over(input.into(), Some(output.into())).unwrap();
        let mut plugin = Self::over(home, connection, Some(supervisor));
        plugin.variables = plugin.ask(json!({"type": "open", "session": "one"}))["variables"].take();
        plugin
    }

    /// Says hello to a supervisor that is running already.
    pub fn over(home: &Home, connection: Connection, supervisor: Option<Child>) -> Self {
        let home = home.path().into();
        let mut plugin =
            Self { supervisor, connection, events: Vec::new(), variables: json!({}), home, last_id: 0 };
        plugin.ask(json!({"type": "hello", "version": VERSION, "host": "pi", "interactive": false}));
        plugin
    }

    /// `tend` as the model of this plugin's session would run it.
    pub fn command(&self, home: &Home, args: &[&str]) -> Command {
        let variables = self.variables.as_object().unwrap().iter();
        let mut command = home.command(args);
        command.envs(variables.map(|(name, value)| (name, value.as_str().unwrap())));
        command
    }

    /// The session is `one` unless the request names another.
    pub fn send(&mut self, request: Value) -> u64 {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "session": "one"});
        message.as_object_mut().unwrap().extend(request.as_object().unwrap().clone());
        self.connection.send(&message);
        self.last_id
    }

    #[track_caller]
    pub fn event(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(index) = self.events.iter().position(&wanted) {
                return self.events.remove(index);
            }
            match self.connection.receive(Some(deadline)) {
                Ok(Some(Frame::Message(event))) => self.events.push(event),
                other => panic!("no such event ({other:?}) among {}", json!(self.events)),
            }
        }
    }

    /// The whole reply, with `ok` and `error`.
    #[track_caller]
    pub fn reply(&mut self, id: u64) -> Value {
        self.event(|event| event["type"] == "reply" && event["id"] == id)
    }

    #[track_caller]
    pub fn ask(&mut self, request: Value) -> Value {
        let id = self.send(request);
        let mut reply = self.reply(id);
        assert_eq!(reply["error"], Value::Null);
        reply["ok"].take()
    }

    /// A model's `bash` call, with `extra` fields on top.
    pub fn bash(&self, command: &str, extra: Value) -> Value {
        let env = json!({"HOME": self.home, "PATH": Home::search_path()});
        let mut run = json!({"type": "run", "origin": "model", "command": command, "shell": "/bin/bash", "cwd": self.home, "env": env});
        run.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        run
    }

    #[track_caller]
    pub fn run(&mut self, command: &str) -> Value {
        self.ask(self.bash(command, json!({})))
    }

    /// Gives the job's id.
    #[track_caller]
    pub fn run_in_background(&mut self, command: &str) -> String {
        self.ask(self.bash(command, json!({"background": true})))["job_id"].as_str().unwrap().to_owned()
    }

    /// What waits in the inbox now, which is then confirmed.
    #[track_caller]
    pub fn take(&mut self) -> Option<String> {
        let delivery = self.ask(json!({"type": "take", "seen": [], "only_waking": false}));
        let text = delivery["text"].as_str()?.to_owned();
        self.ask(json!({"type": "confirm", "notices": delivery["notices"]}));
        Some(text)
    }

    /// Waits to be woken, and takes the notices.
    #[track_caller]
    pub fn hear(&mut self) -> String {
        loop {
            self.event(|event| event["type"] == "wake");
            if let Some(text) = self.take() {
                return text;
            }
        }
    }
}

/// A port that nothing listens on. It is below those that the system hands out, so none can take it meanwhile.
pub fn free_port() -> u16 {
    let is_free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(12_000..30_000)).find(is_free).unwrap()
}

#[track_caller]
pub fn wait_for_exit(process: Identity) {
    if let Some(exit) = process.exit_notice().unwrap() {
        assert!(os::poll(&[(exit.as_fd(), Interest::Read)], Some(Instant::now() + PATIENCE))[0].read);
    }
}
