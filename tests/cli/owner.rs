//! Who owns a job when no host or guard has named an owner.

#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::Stdio;

use crate::puppet::Stage;
use crate::support::Home;

#[test]
fn without_a_terminal_the_script_owns_what_its_subshells_and_jobs_start() {
    for shell in ["bash", "dash", "zsh"] {
        let home = Home::new();
        let mut stage = Stage::new(&home);
        let (first, second) = (stage.shell("first"), stage.shell("second"));
        let script = format!(
            "id=$(tend run --background -- {first} 2>&1 | cat)
            tend run -- 'tend run --background -- {second}; true'
            tend list >listed; echo $id >ready; read line"
        );
        let mut ready = home.fifo("ready");
        let mut command = home.program("setsid");
        command.args([shell, "-c", &script]).env_remove("TEND_OWNER");
        let mut owner = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        assert_eq!(ready.line(), "bg001", "{shell}");
        let listed = std::fs::read_to_string(home.path().join("listed")).unwrap();
        assert_eq!(listed.matches("running").count(), 2, "{shell}: {listed}");
        let mut jobs = ["first", "second"].map(|name| stage.meet(name));
        jobs.iter_mut().for_each(|job| job.assert_alive());
        owner.kill().unwrap();
        owner.wait().unwrap();
        jobs.iter_mut().for_each(|job| job.await_end());
    }
}

#[test]
fn on_a_terminal_its_shell_owns_what_a_script_starts() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let script =
        format!("sh -c 'tend run --background -- {}; true'; echo >ready; read line", stage.shell("job"));
    let mut ready = home.fifo("ready");
    let (mut terminal, inside) = pty_process::blocking::open().unwrap();
    let command = pty_process::blocking::Command::from(home.program("bash"));
    let mut shell = command.args(["-c", &script]).env_remove("TEND_OWNER").spawn(inside).unwrap();
    ready.line();
    let mut job = stage.meet("job");
    let listed = home.tend(&["list", "--all", "--json"]).json();
    assert!(
        listed[0]["instance"].as_str().unwrap().starts_with(&format!("shell_{}_", shell.id())),
        "{listed}"
    );
    job.assert_alive();
    terminal.write_all(b"\n").unwrap();
    shell.wait().unwrap();
    job.await_end();
}
