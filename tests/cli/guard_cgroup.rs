//! The second net, in a real cgroup where this user may make one.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use tend::os::{self, Identity};

use serde_json::json;

use crate::guard::Guarded;
use crate::puppet::{Puppet, Stage, script, untested};
use crate::support::Home;

/// The folder of the cgroup that a guard made for this process.
fn folder_of(puppet: &Puppet) -> PathBuf {
    let path = os::cgroup_of(puppet.identity.pid()).unwrap();
    os::own_cgroup_folder().unwrap().join(path.rsplit('/').next().unwrap())
}

fn may_make_cgroups(purpose: &str) -> bool {
    let probe = os::own_cgroup_folder()
        .map(|ours| ours.join(format!("probe-{}-{purpose}", Identity::current().unwrap())));
    let may = probe.is_some_and(|probe| fs::create_dir(&probe).and_then(|()| fs::remove_dir(&probe)).is_ok());
    may || untested(purpose, "a delegated cgroup v2, as `systemd-run --user --scope` gives")
}

#[test]
fn the_host_is_born_in_a_cgroup_that_kept_jobs_survive() {
    if !may_make_cgroups("the cgroup's life") {
        return;
    }
    let home = Home::new();
    home.configure(json!({"guard": {"systemd_unit_prefix": "my/net", "require_cgroup": true}}));
    let mut stage = Stage::new(&home);
    let mut guarded = Guarded::start(&home, &mut stage, "host");
    let folder = folder_of(&guarded.host);
    assert!(folder.ends_with(format!("mynet-{}.guard", guarded.host.parent())) && folder.is_dir());
    let mut kept = guarded.run(&mut stage, "kept", "tend run --background --keep -- @");
    guarded.quit(&home);
    kept.assert_alive();
    assert!(!folder.exists());
}

#[test]
fn recovery_finds_in_the_cgroup_what_has_cut_every_tie() {
    if !may_make_cgroups("recovery by cgroup") {
        return;
    }
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let mut guarded = Guarded::start(&home, &mut stage, "host");
    let mut loner = guarded.run(&mut stage, "loner", "env -i setsid -f @");
    let mut spared = guarded.run(&mut stage, "spared", "tmux -f /dev/null new-session -d @");
    let folder = folder_of(&loner);
    guarded.kill_guards();
    assert!(home.command(&["guard", "--", "true"]).output().unwrap().status.success());
    loner.assert_ended();
    spared.assert_alive();
    assert!(!folder.exists());
}

#[test]
fn the_process_group_backend_makes_no_cgroup() {
    let home = Home::new();
    home.configure(json!({"guard": {"backend": "process-group"}}));
    let guarded = Guarded::start(&home, &mut Stage::new(&home), "host");
    assert_eq!(os::cgroup_of(guarded.host.identity.pid()), os::cgroup_of(guarded.host.parent().pid()));
    guarded.quit(&home);
}

/// `words`, run where no cgroup can be made and `busctl` is the given script.
fn without_delegation(home: &Home, busctl: &str, words: &[&str]) -> std::process::Command {
    script(&home.path().join("busctl"), busctl);
    drop(UnixListener::bind(home.path().join("bus")));
    let mut command = home.program("unshare");
    let hide = r#"mount -t tmpfs none /sys/fs/cgroup && PATH="$PWD:$PATH" XDG_RUNTIME_DIR="$PWD" exec "$@""#;
    command.args(["--mount", "sh", "-c", hide, "sh"]).args(words);
    command
}

#[test]
fn a_systemd_manager_is_asked_for_a_scope_but_not_waited_for() {
    if os::uid() != 0 && !untested("the systemd scope", "root") {
        return;
    }
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let stuck = format!(r#"echo "$@" >asked; exec {}"#, stage.shell("busctl"));
    let mut command = without_delegation(&home, &stuck, &["tend", "guard", "--"]);
    let guard = command.args(stage.argv("host")).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let (mut host, mut busctl) = (stage.meet("host"), stage.meet("busctl"));
    let wanted = format!("tend-{}.scope fail 2 PIDs au 1 {} ", host.parent(), host.identity.pid());
    assert!(fs::read_to_string(home.path().join("asked")).unwrap().contains(&wanted));
    host.tell("os._exit(0)");
    let output = guard.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    busctl.assert_ended();
}

#[test]
fn a_required_cgroup_that_cannot_be_had_starts_nothing() {
    if os::uid() != 0 && !untested("a missing cgroup", "root") {
        return;
    }
    for (busctl, code) in [("exit 1", 72), ("exit 0", 0)] {
        let home = Home::new();
        crate::guard_pi::install(&home, "touch started");
        let words = ["./pi-guard", "--guard-require-cgroup"];
        assert_eq!(without_delegation(&home, busctl, &words).output().unwrap().status.code(), Some(code));
        assert_eq!(home.path().join("started").exists(), code == 0);
    }
}
