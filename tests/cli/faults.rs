//! A machine that is full, read-only, short of something or strange never takes the shell away.

#![cfg(target_os = "linux")]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;
use tend::os;
use tend::protocol::{Connection, keeper_address, supervisor_address};

use crate::fake_host::FakeHost;
use crate::puppet::{Stage, untested};
use crate::support::{Home, Plugin, Ran, TEND};

/// Runs whatever arguments are added to it after `setup`, which may mount things that only it sees.
fn with_mounts(home: &Home, setup: &str) -> Option<Command> {
    let unshare = || {
        let mut command = home.program("unshare");
        command.args(if os::uid() == 0 { &["--mount"][..] } else { &["--mount", "--map-root-user"] });
        command
    };
    let mut command = unshare();
    command.args(["sh", "-ec", &format!("{setup}\nexec \"$@\""), "sh"]);
    let works = unshare().arg("true").output().unwrap().status.success();
    (works || untested("a full or read-only disk", "mount namespaces")).then_some(command)
}

/// Commands run in front and in the background, their results arrive, and what they leave ends.
/// Gives the number of warnings, none of which came twice.
fn assert_shell_works(mut host: FakeHost, stage: &mut Stage) -> usize {
    let long = host.run("seq 100000; exit 4", false);
    assert!(long["exit_code"] == 4 && long["text"].as_str().unwrap().contains("99999\n100000"), "{long}");
    host.run(&format!("setsid {} &", stage.shell("leftover")), false);
    let mut leftover = stage.meet("leftover");
    host.run(&stage.shell("job"), true);
    stage.meet("job").tell("os.write(1, b'its result') and os._exit(0)");
    let notice = host.plugin.hear();
    assert!(notice.contains("its result"), "{notice}");
    let mut warnings = std::mem::take(&mut host.plugin.events);
    warnings.retain(|event| event["type"] == "warning");
    host.quit();
    leftover.await_end();
    assert!(
        warnings.iter().all(|one| warnings.iter().filter(|other| *other == one).count() == 1),
        "{warnings:?}"
    );
    warnings.len()
}

const SMALL_DISK: &str = "mkdir -p .local/state; mount -t tmpfs -o size=1m none .local/state";
const FILL_DISK: &str = "cat /dev/zero >.local/state/filler 2>/dev/null || true";

#[test]
fn a_disk_that_is_full_from_the_start() {
    let home = Home::new();
    let Some(mut launcher) = with_mounts(&home, &format!("{SMALL_DISK}; {FILL_DISK}")) else { return };
    launcher.args(["tend", "guard", "--"]);
    let mut stage = Stage::new(&home);
    let host = FakeHost::start(&home, launcher, &mut stage, "one");
    assert_ne!(assert_shell_works(host, &mut stage), 0);
}

#[test]
fn a_disk_that_fills_up_under_a_running_job() {
    let home = Home::new();
    let Some(launcher) = with_mounts(&home, SMALL_DISK) else { return };
    let mut stage = Stage::new(&home);
    let mut host = FakeHost::start(&home, launcher, &mut stage, "one");
    host.run(&stage.shell("early"), true);
    let mut early = stage.meet("early");
    host.run(FILL_DISK, false);
    early.tell("print('x' * 200000, 'the end', flush=True) or os._exit(6)");
    let notice = host.plugin.hear();
    assert!(notice.contains("the end") && notice.contains("exit_code=\"6\""), "{:.600}", notice);
    assert!(host.plugin.take().is_none());

    host.run("rm .local/state/filler", false);
    let status = host.run("tend status bg001 --json", false);
    assert!(status["output"].as_str().unwrap().contains("\"exit_code\":6"), "{status}");
    assert!(host.plugin.take().is_none(), "it was told again");
    assert_shell_works(host, &mut stage);
}

#[test]
fn a_read_only_home_still_runs_commands_and_shows_old_jobs() {
    let home = Home::new();
    let id = home.start(&[], "echo from before");
    home.wait(&id);
    let read_only = || with_mounts(&home, "mount --bind ~ ~; mount -o remount,bind,ro ~; cd ~");
    let Some(launcher) = read_only() else { return };
    let tend = |args: &[&str]| Ran::from(read_only().unwrap().arg("tend").args(args).output().unwrap());
    assert_eq!(tend(&["list", "--json"]).json()[0]["id"], id);
    assert!(tend(&["tail", &id]).ok().contains("from before"));
    assert_eq!(tend(&["guard", "--", "tend", "run", "--", "echo ran"]).ok(), "ran\n");
    tend(&["run", "--keep", "--", "true"]).fails_with("needs the store");
    let mut stage = Stage::new(&home);
    let host = FakeHost::start(&home, launcher, &mut stage, "one");
    assert_ne!(assert_shell_works(host, &mut stage), 0);
}

#[test]
fn a_missing_home() {
    let home = Home::new();
    let mut launcher = home.command(&["guard", "--"]);
    launcher.env("HOME", "/dev/null/home");
    let mut stage = Stage::new(&home);
    let host = FakeHost::start(&home, launcher, &mut stage, "one");
    assert_ne!(assert_shell_works(host, &mut stage), 0);
}

#[test]
fn a_user_with_neither_a_home_nor_a_name() {
    let home = Home::new();
    let mut stranger = home.program("unshare");
    stranger.args(["--user", "--map-user=54321"]).env_remove("HOME");
    if !home.program("unshare").args(["--user", "true"]).output().unwrap().status.success() {
        untested("a user without a name", "a user namespace");
        return;
    }
    let ran = Ran::from(stranger.args([TEND, "run", "--", "echo hello"]).output().unwrap());
    assert_eq!(ran.ok(), "hello\n");
}

#[test]
fn a_deleted_log_costs_only_the_old_output() {
    let home = Home::new();
    let (mut stage, mut plugin) = (Stage::new(&home), Plugin::start(&home));
    let id = plugin.run_in_background(&stage.shell("job"));
    let mut job = stage.meet("job");
    fs::remove_file(home.status(&id)["log_path"].as_str().unwrap()).unwrap();
    job.tell("os.write(1, b'still here') and os._exit(3)");
    assert!(plugin.hear().contains("exit_code=\"3\""));
    assert_eq!(home.status(&id)["exit_code"], 3);
    home.tend(&["tail", &id]).fails_with("log");
}

#[test]
fn a_deleted_working_folder_is_named_and_stops_no_running_job() {
    let home = Home::new();
    let (mut stage, mut plugin, folder) = (Stage::new(&home), Plugin::start(&home), home.path().join("gone"));
    fs::create_dir(&folder).unwrap();
    let id = home.start(&["--cwd", "gone"], &stage.shell("job"));
    let mut job = stage.meet("job");
    let in_deleted =
        "cd gone; rmdir ../gone; tend list >/dev/null && tend guard -- true && tend run -- 'echo ran'";
    assert_eq!(Ran::from(home.program("sh").args(["-c", in_deleted]).output().unwrap()).ok(), "ran\n");

    let request = plugin.send(plugin.bash("true", json!({"cwd": folder})));
    assert!(plugin.reply(request)["error"].as_str().unwrap().contains("gone"));
    home.tend(&["restart", &id]).fails_with("gone");
    job.assert_alive();
}

/// A command either runs to its end, or is refused with a reason and does not run.
fn assert_runs_or_is_refused(ran: Ran, marker: &std::path::Path) -> bool {
    let has_run = fs::remove_dir(marker).or_else(|_| fs::remove_file(marker)).is_ok();
    assert!(!ran.err.contains("panicked"), "{}", ran.err);
    assert!(
        if has_run { ran.code == 7 } else { ran.code >= 125 && !ran.err.is_empty() },
        "{}: {}",
        ran.code,
        ran.err
    );
    has_run
}

#[test]
fn too_few_descriptors() {
    let home = Home::new();
    for verb in ["run", "guard"] {
        let runs_with = |limit: u32| {
            let mut command = home.program("prlimit");
            command.arg(format!("--nofile={limit}")).args([
                "tend",
                verb,
                "--",
                "bash",
                "-c",
                "mkdir ran; exit 7",
            ]);
            assert_runs_or_is_refused(command.output().unwrap().into(), &home.path().join("ran"))
        };
        assert_eq!((5..24).map(runs_with).collect::<Vec<_>>().last(), Some(&true));
    }
}

#[test]
fn a_supervisor_with_fewer_descriptors_than_jobs_reports_them_all() {
    let home = Home::new();
    let gate = fs::File::create(home.path().join("gate")).unwrap();
    gate.lock().unwrap();
    let mut launcher = home.program("prlimit");
    launcher.arg("--nofile=32");
    let mut host = FakeHost::start(&home, launcher, &mut Stage::new(&home), "one");
    let mut untold: Vec<_> = (0..40).map(|_| host.run("flock -s gate true", true)["job_id"].take()).collect();
    drop(gate);
    while !untold.is_empty() {
        let notice = host.plugin.hear();
        untold.retain(|id| !notice.contains(id.as_str().unwrap()));
    }
    host.quit();
}

#[test]
fn too_few_processes() {
    if os::uid() != 0 && !untested("a process limit", "root") {
        return;
    }
    let home = Home::new();
    // The limit counts all of a user's processes, dead ones too, so each run has a user of its own.
    let mut users = 2_000_000 + 100 * std::process::id()..;
    for verb in ["run", "guard"] {
        let runs_with = |limit: u32| {
            let user = users.next().unwrap();
            std::os::unix::fs::chown(home.path(), Some(user), None).unwrap();
            let mut command =
                crate::faults_store::as_user(&home, user, &["prlimit", &format!("--nproc={limit}")]);
            command.args(["./tend", verb, "--", "sh", "-c", ": >ran; exit 7"]);
            assert_runs_or_is_refused(command.output().unwrap().into(), &home.path().join("ran"))
        };
        assert_eq!((1..8).map(runs_with).collect::<Vec<_>>().last(), Some(&true));
    }
}

#[test]
#[cfg_attr(static_glibc, ignore = "a static binary cannot be given a clock; run it without --release")]
fn a_clock_that_jumps_ends_no_job_and_bends_no_duration() {
    let home = Home::new();
    home.write("clock.c", include_str!("fixtures/clock.c"));
    Ran::from(home.program("cc").args(["-shared", "-fPIC", "-o", "clock.so", "clock.c"]).output().unwrap())
        .ok();
    let offset = home.path().join("offset");
    let tend = |args: &[&str]| {
        let mut command = home.command(args);
        Ran::from(
            command
                .env("LD_PRELOAD", home.path().join("clock.so"))
                .env("CLOCK_OFFSET", &offset)
                .output()
                .unwrap(),
        )
    };
    let mut stage = Stage::new(&home);
    const YEAR: i64 = 365 * 24 * 3600;
    for jump in [YEAR, -YEAR] {
        let id = tend(&["run", "--background", "--timeout", "1h", "--", &stage.shell("job")])
            .ok()
            .trim()
            .to_owned();
        let mut job = stage.meet("job");
        symlink(jump.to_string(), &offset).unwrap();
        // A job that ends by itself also applies retention, by the new date.
        let other = tend(&["run", "--background", "--", "true"]).ok();
        tend(&["wait", other.trim()]).ok();
        assert!(tend(&["list"]).ok().contains(&id));
        job.tell("os.write(1, b'on time') and os._exit(0)");
        let ended = tend(&["wait", &id, "--json"]).json();
        assert!(ended["outcome"] == "exit" && ended["duration_ms"].as_u64().unwrap() < 600_000, "{ended}");
        assert!(tend(&["tail", &id]).ok().contains("on time"));
        fs::remove_file(&offset).unwrap();
    }
}

#[test]
fn clients_that_stop_reading_hold_nobody_up() {
    let home = Home::new();
    let (mut stage, mut plugin) = (Stage::new(&home), Plugin::start(&home));
    let id = plugin.run_in_background(&format!("exec {}", stage.shell("job")));
    let mut job = stage.meet("job");
    let _silent = os::connect(&keeper_address(job.parent())).unwrap();
    let mut deaf =
        Connection::new(os::connect(&supervisor_address(home.owner, &home.state())).unwrap()).unwrap();
    for request in 0..2000 {
        deaf.send(&json!({"id": request, "type": "open", "session": "other"}));
    }
    let address = format!("one:{id}");
    let mut follower =
        home.command(&["tail", "--follow", &address]).stdout(std::process::Stdio::piped()).spawn().unwrap();

    // The plugin is not reading either, while its command writes far more than any buffer holds.
    let flood =
        plugin.send(plugin.bash(&format!("yes | head -c 20000000; {}", stage.shell("after")), json!({})));
    stage.meet("after").tell("os._exit(0)");
    job.tell("print('y\\n' * 2000000, flush=True) or os._exit(5)");
    assert_eq!(home.wait(&address)["exit_code"], 5);
    assert_eq!(plugin.reply(flood)["ok"]["exit_code"], 0);
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn a_project_cannot_name_a_program_or_switch_off_cleanup_or_limits() {
    let home = Home::new();
    home.configure(json!({"jobs": {"max_running": 1}}));
    home.write(".bash_profile", "touch ~/profile-ran");
    let spare_all = [json!({"name": "all", "programs": ["python3"]})];
    let jobs =
        json!({"max_running": 100, "stop_on_reload": false, "login_shell": true, "shell": "/bin/false"});
    home.write(
        "project/.tend/config.jsonc",
        json!({"jobs": jobs, "guard": {"enabled": false, "spare": spare_all}}).to_string(),
    );
    let (mut stage, mut plugin, project) =
        (Stage::new(&home), Plugin::start(&home), home.path().join("project"));
    let opened = plugin.ask(json!({"type": "open", "project": project}));
    let notes = format!("{}{}", opened["notes"], json!(plugin.events));
    for key in ["max_running", "stop_on_reload", "login_shell", "shell", "enabled", "spare"] {
        assert!(notes.contains(key), "{key} is not in {notes}");
    }

    plugin.ask(plugin.bash(&stage.shell("job"), json!({"background": true, "cwd": project})));
    let mut job = stage.meet("job");
    let second = plugin.send(plugin.bash("true", json!({"background": true, "cwd": project})));
    assert!(plugin.reply(second)["error"].as_str().unwrap().contains("limit"));
    plugin.ask(json!({"type": "close", "reason": "reload"}));
    job.assert_ended();
    assert!(!home.path().join("profile-ran").exists());

    let script = format!("setsid -f {} >/dev/null 2>&1; {}", stage.shell("orphan"), stage.shell("host"));
    let mut guard =
        home.command(&["guard", "--", "sh", "-c", &script]).current_dir(&project).spawn().unwrap();
    let mut orphan = stage.meet("orphan");
    stage.meet("host").tell("os._exit(0)");
    guard.wait().unwrap();
    orphan.assert_ended();
}

#[test]
fn paths_and_arguments_with_spaces_accents_and_stray_bytes() {
    for odd in ["a b 'é\"ß".as_bytes(), b"caf\xe9 \xff"] {
        let home = Home::new();
        let folder = home.path().join(OsStr::from_bytes(odd));
        fs::create_dir(&folder).unwrap();
        let tend = |args: &[&str]| {
            let mut command = home.command(args);
            command.env("HOME", &folder).env("ODD", OsStr::from_bytes(odd)).current_dir(&folder);
            command
        };
        let ran = |args: &[&str]| Ran::from(tend(args).output().unwrap());
        let script = r#"printf '%s|%s|%s' "$0" "$ODD" "${PWD##*/}" | tee -a seen"#;
        let once = [odd, odd, odd].join(&b'|');
        for verb in [&["guard", "--"][..], &["run", "--"]] {
            let output = tend(verb).args(["sh", "-c", script]).arg(OsStr::from_bytes(odd)).output().unwrap();
            assert_eq!((output.stdout, output.stderr), (once.clone(), Vec::new()));
        }
        let mut start = tend(&["run", "--background", "--name", "mon café", "--", "sh", "-c", script]);
        let started = Ran::from(start.arg(OsStr::from_bytes(odd)).output().unwrap());
        assert_eq!((started.code, started.err.as_str()), (0, ""));
        ran(&["wait", "mon café"]).ok();
        ran(&["restart", "mon café"]).ok();
        ran(&["wait", "mon café"]).ok();
        assert_eq!(fs::read(folder.join("seen")).unwrap(), once.repeat(4));
        assert_eq!(ran(&["list", "--json"]).json()[0]["name"], "mon café");
        assert!(ran(&["tail", "mon café"]).ok().contains('|'));
        ran(&["doctor"]).ok();
    }
}

#[test]
fn zsh_and_dash_as_the_shell() {
    for shell in ["/bin/zsh", "/bin/dash"] {
        let home = Home::new();
        let (mut stage, mut plugin) = (Stage::new(&home), Plugin::start(&home));
        let script = "greet() { echo \"hello $1\"; }\ngreet 'a  b' | cat; cat; exit 3";
        let ran = Ran::from(home.command(&["run", "--", script]).env("SHELL", shell).output().unwrap());
        assert_eq!((ran.code, ran.out.as_str(), ran.err.as_str()), (3, "hello a  b\n", ""), "{shell}");

        let options = json!({"shell": shell, "prefix": "name=prefixed"});
        let result = plugin.ask(plugin.bash("echo $name; readlink /proc/$$/exe; true", options.clone()));
        let real = fs::canonicalize(shell).unwrap();
        assert_eq!(result["output"].as_str().unwrap().trim(), format!("prefixed\n{}", real.display()));
        let result = plugin.ask(plugin.bash(&format!("{} &", stage.shell("leftover")), options));
        assert!(result["job_id"].is_string(), "{shell}: {result}");
        let mut leftover = stage.meet("leftover");
        plugin.ask(json!({"type": "close", "reason": "new"}));
        leftover.assert_ended();
    }
}
