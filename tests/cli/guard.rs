//! `tend guard`: what it passes through, what it lets live, and recovery.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use rustix::process::{WaitOptions, waitpid};
use serde_json::{Value, json};
use tend::os::{self, Identity, Signal};

use crate::fake_host::FakeHost;
use crate::puppet::{Puppet, Stage, await_exit, kill_at_once, parent_of};
use crate::support::{Home, Ran};

/// A puppet as a guarded host.
pub struct Guarded {
    pub guard: Child,
    pub host: Puppet,
}

impl Guarded {
    pub fn start(home: &Home, stage: &mut Stage, name: &str) -> Self {
        let mut command = home.program("tend");
        let stderr = fs::File::create(home.path().join(format!("{name}.stderr"))).unwrap();
        let guard = command.args(["guard", "--"]).args(stage.argv(name)).stderr(stderr).spawn().unwrap();
        Self { guard, host: stage.meet(name) }
    }

    /// Starts a puppet by shell text, in which `@` stands for it.
    pub fn run(&mut self, stage: &mut Stage, name: &str, text: &str) -> Puppet {
        self.host.start(&text.replace('@', &stage.shell(name)));
        stage.meet(name)
    }

    /// Gives what the guard said.
    pub fn quit(mut self, home: &Home) -> String {
        self.host.tell("os._exit(0)");
        assert!(self.guard.wait().unwrap().success());
        fs::read_to_string(home.path().join(format!("{}.stderr", self.host.name))).unwrap()
    }

    pub fn kill_guards(&mut self) {
        let inner = self.host.parent();
        kill_at_once(&[inner, parent_of(inner)]);
        self.guard.wait().unwrap();
    }
}

pub fn voluntary_switches(process: Identity) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

fn guard_shell(home: &Home, text: &str) -> Ran {
    home.tend(&["guard", "--", "sh", "-c", text])
}

#[test]
fn the_exit_code_and_the_fatal_signal_are_the_hosts() {
    let home = Home::new();
    let quiet = guard_shell(&home, "exit 42");
    assert_eq!((quiet.code, quiet.err.as_str()), (42, ""));
    for signal in [Signal::TERM, Signal::INT, Signal::KILL, Signal::PIPE] {
        let status = home
            .command(&["guard", "--", "sh", "-c", &format!("kill -{} $$", signal.as_raw())])
            .status()
            .unwrap();
        assert_eq!(status.signal(), Some(signal.as_raw()));
    }
}

#[test]
fn a_program_that_cannot_run_fails_as_in_a_shell() {
    let home = Home::new();
    for (program, code) in [("no-such-program", 127), ("/dev/null", 126)] {
        let ran = home.tend(&["guard", "--", program]);
        ran.fails_with(program);
        assert_eq!(ran.code, code);
    }
}

#[test]
fn the_host_inherits_pipes_descriptors_and_ignored_signals() {
    let home = Home::new();
    let run = |launcher: &str| {
        let host = "sh -c 'cat; echo three >&3; ls /proc/$$/fd; grep -E \"^Sig(Ign|Blk)\" /proc/self/status'";
        let script = format!("trap '' HUP; echo piped | {launcher} {host} 3>&1");
        String::from_utf8(home.program("bash").args(["-c", &script]).output().unwrap().stdout).unwrap()
    };
    assert!(run("").starts_with("piped\nthree\n"));
    assert_eq!(run("tend guard --"), run(""));
}

#[test]
fn a_reader_sees_the_host_close_its_output() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let mut command = home.program("tend");
    let mut guard =
        command.args(["guard", "--"]).args(stage.argv("host")).stdout(Stdio::piped()).spawn().unwrap();
    let mut host = stage.meet("host");
    host.ask("os.close(1)");
    assert_eq!(guard.stdout.take().unwrap().read(&mut [0]).unwrap(), 0);
    host.tell("os._exit(0)");
    assert!(guard.wait().unwrap().success());
}

#[test]
fn cleanup_is_reported_and_logged_without_command_lines() {
    let home = Home::new();
    home.configure(json!({"guard": {"log_level": "debug"}}));
    let mut stage = Stage::new(&home);
    let mut guarded = Guarded::start(&home, &mut stage, "host-secret");
    let helper = guarded.run(&mut stage, "helper-secret", "exec @");
    let line = format!("stopped 1 process: python3 ({})", helper.identity.pid());
    assert_eq!(guarded.quit(&home), format!("tend: {line}\n"));

    let log = fs::read_to_string(home.state().join("tend.log")).unwrap();
    let entries: Vec<Value> = log.lines().map(|entry| serde_json::from_str(entry).unwrap()).collect();
    assert!(entries.iter().any(|entry| entry["level"] == "debug"));
    assert!(entries.iter().any(|entry| entry["level"] == "info" && entry["message"] == line));
    assert!(!log.contains("secret"));
}

#[test]
fn the_log_goes_where_it_is_told_and_stays_small() {
    let home = Home::new();
    home.configure(json!({"guard": {"log_level": "debug", "log_file": "~/own.log", "log_to_stderr": true}}));
    fs::write(home.path().join("own.log"), "old line\n".repeat((1 << 20) / 9)).unwrap();
    assert!(guard_shell(&home, "true").err.contains("debug: guard"));
    let log = fs::read_to_string(home.path().join("own.log")).unwrap();
    assert!(log.len() <= 1 << 20 && log.lines().last().unwrap().contains("started its host"));
}

#[test]
fn a_jobs_trap_runs_once_and_to_its_end() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let mut guarded = Guarded::start(&home, &mut stage, "host");
    let script =
        format!("trap 'echo begun >>f; sleep 0.2; echo saved >>f; exit' TERM; {} & wait", stage.shell("job"));
    guarded.host.ask(&format!("start('tend', 'run', '--background', '--', {script:?})"));
    let _job = stage.meet("job");
    guarded.quit(&home);
    assert_eq!(fs::read_to_string(home.path().join("f")).unwrap(), "begun\nsaved\n");
}

#[test]
fn children_that_a_shell_leaves_to_the_guard_are_not_the_hosts() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let script = format!("{} & exec tend guard -- {}", stage.shell("elder"), stage.shell("host"));
    let mut guard = home.program("sh").args(["-c", &script]).spawn().unwrap();
    let (mut elder, mut host) = (stage.meet("elder"), stage.meet("host"));
    kill_at_once(&[host.parent()]);
    host.tell("os._exit(5)");
    assert_eq!(guard.wait().unwrap().code(), Some(5));
    elder.assert_alive();
}

#[test]
fn two_hosts_side_by_side_leave_each_other_alone() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let [mut left, mut right] = ["left", "right"].map(|name| Guarded::start(&home, &mut stage, name));
    let mut lefts = left.run(&mut stage, "a", "tend run --background -- @");
    let mut rights =
        [right.run(&mut stage, "b", "tend run --background -- @"), right.run(&mut stage, "c", "setsid -f @")];
    left.quit(&home);
    lefts.assert_ended();
    rights.iter_mut().for_each(Puppet::assert_alive);
    right.quit(&home);
    rights.iter_mut().for_each(Puppet::assert_ended);
}

#[test]
fn a_guard_inside_a_guard_ends_its_own_and_is_ended_in_turn() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let mut outer = Guarded::start(&home, &mut stage, "host");
    let [(mut first, mut firsts), (mut second, mut seconds)] = ["first", "second"].map(|name| {
        let mut host = outer.run(&mut stage, name, "tend guard -- @");
        host.start(&format!("setsid -f {}", stage.shell("orphan")));
        (host, stage.meet("orphan"))
    });
    first.tell("os._exit(0)");
    firsts.await_end();
    seconds.assert_alive();
    outer.quit(&home);
    second.assert_ended();
    seconds.assert_ended();
}

#[test]
fn a_kept_job_outlives_its_host_and_records_its_exit() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let mut guarded = Guarded::start(&home, &mut stage, "host");
    let mut kept = guarded.run(&mut stage, "kept", "tend run --background --keep --name kept -- @");
    let mut later = guarded.run(&mut stage, "later", "tend run --background --name later -- @");
    let mut ordinary = guarded.run(&mut stage, "ordinary", "tend run --background -- @");
    assert_eq!(
        guarded.host.ask("subprocess.run(['tend', 'keep', 'later'], capture_output=True).returncode"),
        "0"
    );
    assert!(guarded.quit(&home).contains("kept 2 jobs running"));
    ordinary.assert_ended();
    later.assert_alive();

    let keeper = kept.parent();
    kept.tell("os.write(1, b'last words') and os._exit(9)");
    await_exit(keeper);
    let jobs = home.tend(&["list", "--all", "--json"]).json();
    let job = jobs.as_array().unwrap().iter().find(|job| job["name"] == "kept").unwrap();
    assert_eq!((&job["outcome"], &job["exit_code"]), (&"exit".into(), &9.into()));
    assert_eq!(fs::read_to_string(job["log_path"].as_str().unwrap()).unwrap(), "last words");
}

#[test]
fn the_users_tmux_is_spared_and_reported_and_a_private_one_is_ended() {
    for shell in ["", "tend run --"] {
        let home = Home::new();
        let mut stage = Stage::new(&home);
        let mut guarded = Guarded::start(&home, &mut stage, "host");
        let mut first =
            guarded.run(&mut stage, "first", &format!("{shell} tmux -f /dev/null new-session -d @"));
        let mut private =
            guarded.run(&mut stage, "private", &format!("{shell} tmux -f /dev/null -S own new-session -d @"));
        assert!(home.program("tmux").arg("new-window").args(stage.argv("users")).status().unwrap().success());
        let mut users = stage.meet("users");
        let said = guarded.quit(&home);
        assert!(said.contains(&format!("spared 1 process: tmux ({})", users.parent().pid())), "{said}");
        private.assert_ended();
        first.assert_alive();
        users.assert_alive();
    }
}

#[test]
fn an_ssh_agent_and_the_users_screen_are_spared_and_a_private_screen_is_ended() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let (users, own, host) = (stage.shell("users"), stage.shell("own"), stage.shell("host"));
    let text = format!(
        "mkdir -m 700 screens own; screen -dm {users}; SCREENDIR=$PWD/own screen -dm {own}
        eval $(ssh-agent -s -a agent); echo $SSH_AGENT_PID >pid; exec {host}"
    );
    let mut command = home.command(&["guard", "--", "sh", "-c", &text]);
    let guard = command.env("SCREENDIR", home.path().join("screens")).spawn().unwrap();
    let [mut users, mut own, mut host] = ["users", "own", "host"].map(|name| stage.meet(name));
    let pid = fs::read_to_string(home.path().join("pid")).unwrap();
    let agent = Identity::of(os::Pid::from_raw(pid.trim().parse().unwrap()).unwrap()).unwrap();
    host.tell("os._exit(0)");
    assert!(guard.wait_with_output().unwrap().status.success());
    assert!(agent.signal(Signal::KILL).unwrap(), "the agent was ended");
    own.assert_ended();
    users.assert_alive();
}

#[test]
fn the_spare_list_can_be_replaced_or_emptied() {
    let own = json!([{"name": "mine", "programs": ["python3"], "with": ["precious*"]}]);
    for (list, spares) in [(own, true), (json!([]), false)] {
        let home = Home::new();
        home.configure(json!({"guard": {"spare": list}}));
        let mut stage = Stage::new(&home);
        let mut guarded = Guarded::start(&home, &mut stage, "host");
        let mut precious = guarded.run(&mut stage, "precious-one", "@");
        let mut in_tmux = guarded.run(&mut stage, "window", "tmux -f /dev/null new-session -d @");
        assert_eq!(guarded.quit(&home).contains("spared 1 process: mine"), spares);
        if spares {
            precious.assert_alive()
        } else {
            precious.assert_ended()
        }
        in_tmux.assert_ended();
    }
}

#[test]
fn the_next_start_ends_what_killed_guards_left() {
    for next_start in [&["guard", "--", "true"][..], &["list"], &["doctor"]] {
        let home = Home::new();
        home.configure(json!({"guard": {"backend": "process-group"}}));
        let mut stage = Stage::new(&home);
        let [mut killed, mut other] = ["killed", "other"].map(|name| Guarded::start(&home, &mut stage, name));
        let mut daemon = killed.run(&mut stage, "daemon", "setsid -f @");
        let mut bare = killed.run(&mut stage, "bare", "env -i @; true");
        let mut kept = killed.run(&mut stage, "kept", "tend run --background --keep -- @");
        let mut others = other.run(&mut stage, "others", "setsid -f @");
        killed.kill_guards();
        daemon.assert_alive();

        let Ran { out, err, .. } = home.tend(next_start);
        let said = out + &err;
        assert!(said.contains("after a guard was killed: stopped"), "{next_start:?}: {said}");
        [&mut daemon, &mut bare, &mut killed.host].into_iter().for_each(Puppet::assert_ended);
        [&mut kept, &mut others].into_iter().for_each(Puppet::assert_alive);
        other.quit(&home);
        assert_eq!(fs::read_dir(home.state().join("guards")).unwrap().count(), 0);
    }
}

#[test]
fn a_guard_that_has_stopped_with_its_host_still_cleans_up_alone() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let mut guarded = Guarded::start(&home, &mut stage, "host");
    let mut orphan = guarded.run(&mut stage, "orphan", "setsid @ &");
    let (inner, outer) = (guarded.host.parent(), os::Pid::from_child(&guarded.guard));
    guarded.host.identity.signal(Signal::STOP).unwrap();
    let (_, status) = waitpid(Some(outer), WaitOptions::UNTRACED).unwrap().unwrap();
    assert!(status.stopped());
    kill_at_once(&[inner, guarded.host.identity]);
    orphan.await_end();
    assert_eq!(guarded.guard.wait().unwrap().signal(), Some(libc::SIGKILL));
}

#[test]
fn the_next_host_ends_a_job_whose_keeper_died_with_its_supervisor_and_host() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let mut host = FakeHost::start(&home, home.program("env"), &mut stage, "one");
    host.run(&format!("exec {}", stage.shell("job")), true);
    let mut job = stage.meet("job");
    kill_at_once(&[job.parent(), host.supervisor, host.puppet.identity]);
    job.assert_alive();
    FakeHost::start(&home, home.program("env"), &mut stage, "other").quit();
    job.assert_ended();
}

#[test]
fn recovery_can_be_switched_off() {
    let home = Home::new();
    home.configure(json!({"guard": {"stale_recovery": false, "backend": "process-group"}}));
    let mut guarded = Guarded::start(&home, &mut Stage::new(&home), "host");
    guarded.kill_guards();
    guard_shell(&home, "true").ok();
    guarded.host.assert_alive();
}

#[test]
fn switched_off_the_guard_becomes_the_host() {
    let home = Home::new();
    let mut stage = Stage::new(&home);
    let mut command = home.program("tend");
    let mut guard =
        command.env("PI_PROCESS_GUARD", "0").args(["guard", "--"]).args(stage.argv("host")).spawn().unwrap();
    assert_eq!(stage.meet("host").identity.pid(), os::Pid::from_child(&guard));
    guard.wait().unwrap();
}

#[test]
fn doctor_passes_on_a_sound_machine_and_gives_a_fix_for_each_failure() {
    let home = Home::new();
    let status_of = |checks: &Value, name: &str| {
        let check = checks.as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
        assert_eq!(check["fix"].is_null(), check["status"] == "ok");
        check["status"].as_str().unwrap().to_owned()
    };
    let sound = home.tend(&["doctor", "--json"]).json();
    assert_eq!(["settings", "store", "job", "cleanup"].map(|name| status_of(&sound, name)), ["ok"; 4]);
    assert_eq!(home.tend(&["list", "--all", "--json"]).json(), json!([]));

    home.configure(json!({"guard": {"term_grace_ms": "soon", "enabled": false}}));
    let output =
        home.program("tend").env("XDG_STATE_HOME", "/dev/null").args(["doctor", "--json"]).output().unwrap();
    let broken = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        ["settings", "store", "cleanup"].map(|name| status_of(&broken, name)),
        ["fail", "fail", "warn"]
    );
    assert_eq!(output.status.code(), Some(1));
}
