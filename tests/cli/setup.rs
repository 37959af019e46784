//! `tend setup` and the host verbs, with a script in the host's place.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::{Home, Ran, TEND};

const SETTINGS: &str = ".pi/agent/settings.json";
const CURRENT: &str = ".local/share/tend/current";

/// Runs `tend` with a PATH that holds only a `pi` which prints its arguments.
fn with_pi(home: &Home, args: &[&str]) -> Ran {
    // Copied, since a file that this process has had open for writing may be busy for another test's fork.
    let source = home.write("hosts/source", "#!/bin/sh\nprintf '%s\\n' \"$@\"\n");
    fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
    assert!(home.program("cp").args(["hosts/source", "hosts/pi"]).status().unwrap().success());
    home.command(args).env("PATH", home.path().join("hosts")).output().unwrap().into()
}

#[test]
fn setup_finds_the_host_shows_the_change_and_can_be_undone() {
    let home = Home::new();
    let original = "{\n    \"packages\": [\"git:example.org/pi-background-bash\"]\n}";
    let settings = home.write(SETTINGS, original);
    assert!(with_pi(&home, &["setup", "--dry-run"]).ok().contains("pi: would change"));
    assert!(fs::read_to_string(&settings).unwrap() == original && !home.path().join(CURRENT).exists());

    let said = with_pi(&home, &["setup"]).ok();
    assert!(
        said.contains("+ extensions[]: ") && said.contains("`pi remove git:example.org/pi-background-bash`"),
        "{said}"
    );
    let changed: serde_json::Value = serde_json::from_slice(&fs::read(&settings).unwrap()).unwrap();
    assert!(Path::new(changed["extensions"][0].as_str().unwrap()).is_file());
    assert!(with_pi(&home, &["setup", "pi"]).ok().starts_with("pi: already set up"));

    assert!(home.tend(&["setup", "--remove"]).ok().contains("pi: removed"));
    assert_eq!(fs::read_to_string(&settings).unwrap(), original);
}

#[test]
fn setup_names_what_stops_it() {
    let home = Home::new();
    home.tend(&["setup", "emacs"]).fails_with("use one of pi");
    Ran::from(home.command(&["setup"]).env("PATH", "").output().unwrap())
        .fails_with("no host is on the PATH");
    home.write(SETTINGS, "{\n\"a\": }");
    home.tend(&["setup", "pi"]).fails_with("settings.json:2");
}

#[test]
fn a_host_gets_the_plugin_and_all_of_its_own_arguments() {
    let home = Home::new();
    for args in [&["--help", "--json", "--", "-x", ""][..], &["-V"]] {
        let printed = with_pi(&home, &[&["pi"], args].concat()).ok();
        let printed: Vec<_> = printed.lines().collect();
        assert!(printed[0] == "-e" && Path::new(printed[1]).is_file());
        assert_eq!(printed[2..], *args);
    }
    assert_eq!(with_pi(&home, &["pi", "install", "x"]).ok(), "install\nx\n");
    assert!(!home.path().join(".pi").exists());
}

#[test]
fn a_host_starts_without_its_plugin_if_that_cannot_be_unpacked() {
    let home = Home::new();
    home.write(".local/share/tend", "in the way");
    let ran = with_pi(&home, &["pi", "hello"]);
    assert!(ran.err.contains("without its plugin"));
    assert_eq!(ran.ok(), "hello\n");
}

#[test]
fn settings_follow_the_binary_only_once_the_one_they_name_is_gone() {
    let home = Home::new();
    let (copy, link) = (home.path().join("old-tend"), home.path().join(CURRENT).join("bin/pbb"));
    assert!(home.program("cp").arg(TEND).arg(&copy).status().unwrap().success());
    assert!(home.program(&copy).args(["setup", "pi"]).output().unwrap().status.success());
    with_pi(&home, &["pi"]).ok();
    assert_eq!(link.canonicalize().unwrap(), copy.canonicalize().unwrap());
    fs::remove_file(copy).unwrap();
    with_pi(&home, &["pi"]).ok();
    assert_eq!(link.canonicalize().unwrap(), Path::new(TEND).canonicalize().unwrap());
}
