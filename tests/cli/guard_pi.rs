//! `pi-guard` and the guard's slash commands, with a script in Pi's place.

#![cfg(target_os = "linux")]

use std::os::unix::fs::symlink;
use std::process::{Command, Output};

use serde_json::json;

use crate::puppet::{Stage, script};
use crate::support::Home;

const SHOWS_ITS_LAUNCH: &str = r#"echo "${TEND_GUARD:+guarded} $*""#;

/// Puts `pi-guard`, and a `pi` that runs `text`, in the working folder.
pub fn install(home: &Home, text: &str) {
    symlink(env!("CARGO_BIN_EXE_tend"), home.path().join("pi-guard")).unwrap();
    script(&home.path().join("pi"), text);
}

fn pi_guard(home: &Home, args: &[&str]) -> Command {
    let mut command = home.program("sh");
    command.args(["-c", r#"PATH="$PWD/first:$PWD:$PATH" exec pi-guard "$@""#, "sh"]).args(args);
    command
}

fn said(command: &mut Command) -> (i32, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap().trim().to_owned())
}

#[test]
fn its_flags_are_taken_from_anywhere_and_the_rest_goes_to_pi() {
    let home = Home::new();
    install(&home, &format!("{SHOWS_ITS_LAUNCH}; exit 9"));
    let args = "--guard-grace-ms 10 -p --guard-runtime-dir x hello --guard-janitor-ready-timeout-ms=1 -- --guard-help";
    let (code, text) = said(&mut pi_guard(&home, &args.split(' ').collect::<Vec<_>>()));
    assert_eq!(code, 9);
    assert!(text.starts_with("guarded -e ") && text.ends_with("tend.ts -p hello -- --guard-help"), "{text}");
    assert!(said(&mut pi_guard(&home, &["--guard-debug"])).1.contains("debug: guard"));
    assert!(said(&mut pi_guard(&home, &["--guard-help"])).1.contains("Usage: pi-guard"));
}

#[test]
fn pis_own_commands_and_a_disabled_guard_pass_through() {
    let home = Home::new();
    install(&home, SHOWS_ITS_LAUNCH);
    assert_eq!(said(&mut pi_guard(&home, &["install", "x"])).1, "install x");
    assert_eq!(said(&mut pi_guard(&home, &["--version"])).1, "--version");
    assert_eq!(said(&mut pi_guard(&home, &["--guard-force-runtime", "list"])).1, "guarded list");
    assert!(said(pi_guard(&home, &[]).env("PI_PROCESS_GUARD", "0")).1.starts_with("-e "));
}

#[test]
fn mistakes_exit_with_2_and_name_their_cause() {
    let home = Home::new();
    install(&home, "true");
    for (args, cause) in [
        (&["--guard-grace-ms", "soon"][..], "whole number"),
        (&["--guard-pi-bin"], "needs a value"),
        (&["--guard-pi-bin", "/no/pi"], "/no/pi is not executable"),
        (&["--guard-typo"], "--guard-typo is not an option"),
    ] {
        let (code, text) = said(&mut pi_guard(&home, args));
        assert!(code == 2 && text.starts_with("[pi-guard]") && text.contains(cause), "{text}");
    }
}

#[test]
fn a_pi_that_leads_back_to_the_guard_does_not_recurse() {
    let home = Home::new();
    install(&home, "echo real");
    std::fs::create_dir(home.path().join("first")).unwrap();
    symlink("../pi-guard", home.path().join("first/pi")).unwrap();
    assert_eq!(said(&mut pi_guard(&home, &[])), (0, "real".into()));

    script(&home.path().join("wrapper"), r#"exec pi-guard "$@""#);
    let (code, text) = said(pi_guard(&home, &[]).env("PI_GUARD_PI_BIN", home.path().join("wrapper")));
    assert!(code == 2 && text.contains("leads back to pi-guard"), "{text}");
}

#[test]
fn the_grace_flag_beats_the_settings() {
    let home = Home::new();
    home.configure(json!({"guard": {"term_grace_ms": 3600000}}));
    let mut stage = Stage::new(&home);
    install(&home, &format!("{} & exec {}", stage.shell("stubborn"), stage.shell("host")));
    let mut guard = pi_guard(&home, &["--guard-grace-ms", "1"]).spawn().unwrap();
    let mut stubborn = stage.meet("stubborn");
    stubborn.ask("catch('TERM')");
    stage.meet("host").tell("os._exit(0)");
    stubborn.await_end();
    assert!(guard.wait().unwrap().success());
}

#[test]
fn its_doctor_names_the_real_pi() {
    let home = Home::new();
    install(&home, "echo 1.2.3");
    let (code, text) = said(&mut pi_guard(&home, &["--guard-doctor"]));
    assert!(code == 0 && text.contains("version 1.2.3") && !text.contains("FAIL"), "{text}");
}

#[test]
fn slash_commands_show_the_guard_and_switch_it() {
    let home = Home::new();
    let slash = |name, word| {
        said(&mut home.command(&["guard", "--", "sh", "-c", r#"tend __slash "$@"; true"#, "sh", name, word]))
            .1
    };
    assert!(slash("process-guard", "").contains("Launcher:        active"));
    assert!(slash("process-guard", "ps").lines().any(|line| line.contains("ppid=") && line.ends_with(" sh")));
    assert!(slash("process-guard", "doctor").contains("ok   guard: active"));
    assert!(slash("plugin:pg", "disable").contains("disabled"));
    assert_eq!(slash("plugin:pg", "status"), "The guard is disabled. This host is not guarded.");
    assert!(slash("guard", "").contains("Enabled:         false ("));
    slash("plugin:pg", "enable");
    assert_eq!(slash("plugin:pg", "status"), "The guard is enabled. This host is guarded.");
}
