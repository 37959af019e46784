//! task-spooler and pueue, each with a server of its own inside a temporary home.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::support::Home;

fn peer(home: &Home, name: &str, args: &[&str]) -> Command {
    let mut command =
        home.program(which::which(name).unwrap_or_else(|_| panic!("{name} is not on the PATH")));
    command.args(args).env("TS_SOCKET", home.path().join("tsp.socket")).env("XDG_RUNTIME_DIR", home.path());
    command
}

pub struct Spooler<'a>(pub &'a Home);

impl Spooler<'_> {
    pub fn command(&self, args: &[&str]) -> Command {
        peer(self.0, "tsp", args)
    }
}

impl Drop for Spooler<'_> {
    fn drop(&mut self) {
        self.command(&["-K"]).status().unwrap();
    }
}

pub struct Pueue<'a>(&'a Home, Child);

impl<'a> Pueue<'a> {
    pub fn start(home: &'a Home) -> Self {
        let pueue = Self(home, peer(home, "pueued", &[]).stdout(Stdio::null()).spawn().unwrap());
        // 0 lifts its limit on jobs at once.
        while !pueue.command(&["parallel", "0"]).output().unwrap().status.success() {
            std::thread::sleep(Duration::from_millis(20));
        }
        pueue
    }

    pub fn command(&self, args: &[&str]) -> Command {
        peer(self.0, "pueue", args)
    }

    /// Sooner than `pueue wait`, which looks only every two seconds.
    pub fn wait_for(&self, jobs: usize) {
        let status =
            || String::from_utf8(self.command(&["status", "--json"]).output().unwrap().stdout).unwrap();
        while status().matches("\"Success\"").count() < jobs {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Pueue<'_> {
    fn drop(&mut self) {
        self.1.kill().unwrap();
        self.1.wait().unwrap();
    }
}
