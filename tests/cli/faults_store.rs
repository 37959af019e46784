//! A store that is damaged, newer, older or someone else's is never overwritten or trusted.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use tend::os;
use tend::protocol::{keeper_address, supervisor_address};

use crate::puppet::{Stage, untested};
use crate::support::{Home, Plugin, Ran, TEND};

const STRANGER: u32 = 65534;

/// Runs `words` as another user, for whom `./tend` is a copy that they can reach.
pub fn as_user(home: &Home, user: u32, words: &[&str]) -> Command {
    let copy = home.path().join("tend");
    if !copy.exists() {
        Ran::from(home.program("cp").arg(TEND).arg(&copy).output().unwrap()).ok();
        fs::set_permissions(home.path(), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = home.program("setpriv");
    command.args([&format!("--reuid={user}"), &format!("--regid={user}"), "--clear-groups"]).args(words);
    command
}

fn files_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// A home whose store holds one finished job, all of it in the main file.
fn home_with_a_store() -> Home {
    let home = Home::new();
    home.wait(&home.start(&[], "true"));
    change_store(&home, "PRAGMA wal_checkpoint(TRUNCATE)");
    home
}

fn change_store(home: &Home, sql: &str) {
    rusqlite::Connection::open(home.state().join("tend.db")).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn a_corrupt_store_is_set_aside_whole() {
    // In the header, and behind a header that is sound.
    for spared_bytes in [0, 2048] {
        let home = home_with_a_store();
        let path = home.state().join("tend.db");
        let mut bytes = fs::read(&path).unwrap();
        bytes[spared_bytes..].fill(0x5a);
        fs::write(&path, &bytes).unwrap();

        let started = home.tend(&["run", "--background", "--", "exit 3"]);
        assert!(started.err.contains("set aside"), "{spared_bytes}: {}", started.err);
        assert_eq!(home.wait(started.ok().trim())["exit_code"], 3);
        let aside = files_in(&home.state())
            .into_iter()
            .find(|name| name.starts_with("corrupt") && name.ends_with(".db"));
        assert_eq!(fs::read(home.state().join(aside.unwrap())).unwrap(), bytes);
    }
}

#[test]
fn a_newer_store_is_refused_and_left_as_it_is() {
    let home = home_with_a_store();
    change_store(&home, "PRAGMA user_version = 999");
    let before = fs::read(home.state().join("tend.db")).unwrap();
    home.tend(&["list"]).fails_with("newer");
    assert_eq!(home.tend(&["run", "--", "echo ran"]).ok(), "ran\n");
    let mut plugin = Plugin::start(&home);
    plugin.run_in_background("echo its result");
    assert!(plugin.hear().contains("its result"));
    assert_eq!(fs::read(home.state().join("tend.db")).unwrap(), before);
    assert_eq!(fs::metadata(home.state().join("tend.db-wal")).map_or(0, |journal| journal.len()), 0);
}

#[test]
fn a_store_in_the_first_format_still_opens() {
    let home = Home::new();
    fs::create_dir_all(home.state()).unwrap();
    change_store(&home, include_str!("fixtures/store-1.sql"));
    let jobs = home.tend(&["list", "--all", "--json"]).json();
    let job = |id: &str| jobs.as_array().unwrap().iter().find(|job| job["id"] == id).unwrap();
    assert_eq!(
        (&job("bg001")["command"], &job("bg001")["exit_code"]),
        (&json!("echo done; exit 3"), &json!(3))
    );
    assert_eq!((&job("bg002")["outcome"], &job("bg002")["name"]), (&json!("timeout"), &json!("slow")));
    // It was running when the store was copied, in another boot.
    assert_eq!(job("bg003")["outcome"], "lost");

    let mut plugin = Plugin::start(&home);
    let notices = plugin.take().unwrap();
    assert!(["bg001", "bg003", "the answer"].iter().all(|part| notices.contains(part)), "{notices}");
    assert_eq!(plugin.run_in_background("true"), "bg004");
}

#[test]
fn all_that_is_stored_is_private() {
    let home = Home::new();
    home.configure(json!({"guard": {"log_level": "debug"}}));
    let script = "umask 0; tend guard -- sh -c 'tend wait $(tend run --background -- echo hi); find .local/state/tend -perm /077'";
    let found = Ran::from(home.program("sh").args(["-c", script]).output().unwrap()).ok();
    assert!(!found.contains(".local"), "{found}");
}

#[test]
fn planted_links_and_folders_are_not_written_through() {
    for name in ["tend.db", "tend.db-wal", "tend.db-shm", "changes", "tend.log", "pruned"] {
        for is_link in [true, false] {
            let home = Home::new();
            home.configure(json!({"guard": {"log_level": "debug"}}));
            let victim = home.write("victim", "precious");
            fs::create_dir_all(home.state()).unwrap();
            let path = home.state().join(name);
            if is_link { symlink(&victim, &path) } else { fs::create_dir(&path) }.unwrap();
            let script = "tend wait $(tend run --background -- true); tend run -- echo ran";
            let ran = home.tend(&["guard", "--", "sh", "-c", script]).ok();
            assert!(ran.ends_with("ran\n"), "{name}: {ran}");
            assert_eq!(fs::read_to_string(&victim).unwrap(), "precious", "{name}");
        }
    }
}

#[test]
fn another_users_state_folder_is_refused() {
    if os::uid() != 0 && !untested("another user's folder", "root") {
        return;
    }
    for is_link in [false, true] {
        let home = Home::new();
        home.configure(json!({"guard": {"log_level": "debug"}}));
        fs::create_dir_all(home.state()).unwrap();
        let mut target = home.state();
        if is_link {
            target = home.path().join("ours");
            fs::rename(home.state(), &target).unwrap();
            symlink(&target, home.state()).unwrap();
            lchown(home.state(), Some(STRANGER), None).unwrap();
        } else {
            chown(&target, Some(STRANGER), None).unwrap();
        }
        let mode = fs::metadata(&target).unwrap().mode();
        assert_eq!(home.tend(&["guard", "--", "tend", "run", "--", "echo ran"]).ok(), "ran\n");
        assert!(home.tend(&["run", "--background", "--", "echo secret"]).err.contains("another user"));
        assert_eq!((files_in(&target), fs::metadata(&target).unwrap().mode()), (Vec::new(), mode));
    }
}

#[test]
fn another_user_gets_nothing_from_our_sockets_and_we_send_nothing_to_theirs() {
    if os::uid() != 0 && !untested("another user at a socket", "root") {
        return;
    }
    let home = Home::new();
    let (mut stage, mut plugin) = (Stage::new(&home), Plugin::start(&home));
    plugin.run_in_background(&format!("exec {}", stage.shell("job")));
    let mut job = stage.meet("job");
    let python = |script: &str, name: &str| {
        let prelude =
            "import socket, sys; s = socket.socket(socket.AF_UNIX); name = '\\0tend/' + sys.argv[1]\n";
        as_user(&home, STRANGER, &["python3", "-ISuc", &format!("{prelude}{script}"), name])
    };
    let visit = "s.connect(name)\ntry: s.send(b'{\"id\":1,\"type\":\"close\",\"session\":\"one\",\"reason\":\"quit\"}\\n'); print(s.recv(99))\nexcept ConnectionError: print(b'')";
    for name in [supervisor_address(home.owner, &home.state()), keeper_address(job.parent())] {
        assert_eq!(Ran::from(python(visit, &name).output().unwrap()).ok(), "b''\n");
    }
    job.assert_alive();

    // The stranger takes the name before our supervisor can.
    let other = Home::new();
    let squat = "s.bind(name); s.listen(); print('listening')\nwhile True: print(s.accept()[0].recv(99))";
    let mut squatter = python(squat, &supervisor_address(other.owner, &other.state()));
    let mut squatter = squatter.stdout(Stdio::piped()).spawn().unwrap();
    let mut heard = std::io::BufRead::lines(std::io::BufReader::new(squatter.stdout.take().unwrap()));
    assert_eq!(heard.next().unwrap().unwrap(), "listening");
    let mut plugin = Plugin::start(&other);
    plugin.run_in_background("echo its result");
    assert!(plugin.hear().contains("its result"));
    squatter.kill().unwrap();
    squatter.wait().unwrap();
    assert!(heard.all(|line| line.unwrap() == "b''"));
}
