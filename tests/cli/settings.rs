//! `tend config`, and the layers of settings as they lie in a home.

use serde_json::json;

use crate::support::{Home, Ran};

const OWN_FILE: &str = ".config/tend/config.jsonc";
const THRESHOLD: &str = "jobs.background_after_seconds";

fn get(home: &Home, key: &str) -> serde_json::Value {
    home.tend(&["config", "get", key, "--json"]).json()
}

#[test]
fn each_layer_overrides_those_before_it() {
    let home = Home::new();
    assert_eq!(get(&home, THRESHOLD), 30.0);
    let layers = [
        (".pi-background-bash/config.json", json!({"autoBackgroundAfterSeconds": 1})),
        (OWN_FILE, json!({"jobs": {"background_after_seconds": 2}})),
        (".pi/background-bash.json", json!({"autoBackgroundAfterSeconds": 3})),
        (".tend/config.jsonc", json!({"jobs": {"autoBackgroundAfterSeconds": 4}})),
    ];
    for (seconds, (file, settings)) in (1..).zip(layers) {
        home.write(file, settings.to_string());
        let report = home.tend(&["config", "--json"]).json();
        assert_eq!(report["jobs"]["background_after_seconds"], f64::from(seconds));
        assert!(report["sources"][THRESHOLD].as_str().unwrap().ends_with(&format!("{file}:1")));
    }
}

#[test]
fn the_other_replaced_tools_files_are_found() {
    let home = Home::new();
    home.write(".pi/agent/extensions/pi-process-guard/process-guard.json", r#"{"termGraceMs": 7}"#);
    home.write(".config/bg-subagents/policy.jsonc", r#"{"telemetry": {"enabled": true}, "timeout_ms": 8}"#);
    home.write(".config/opencode/opencode.jsonc", r#"{"bgSubagents": {"policy": {"a": "bg"}}}"#);
    assert_eq!(get(&home, "guard.term_grace_ms"), 7);
    assert_eq!(get(&home, "subagents.picker_timeout_ms"), 8);
    assert_eq!(get(&home, "subagents.default_mode_by_agent_name"), json!({"a": "background"}));
    assert!(home.tend(&["config"]).ok().contains("telemetry.enabled needs no effect: tend sends nothing"));
}

#[test]
fn variables_override_files_and_bad_ones_are_named() {
    let home = Home::new();
    home.configure(json!({"guard": {"enabled": true, "kill_verify_ms": 5}}));
    let variables = [
        ("PI_PROCESS_GUARD", "0"),
        ("PI_PROCESS_GUARD_TERM_GRACE_MS", "9"),
        ("PI_PROCESS_GUARD_KILL_VERIFY_MS", "soon"),
        ("BG_SUBAGENTS_DEBUG", "true"),
        ("BG_SUBAGENTS_LOG_FILE", "/Logs/a"),
    ];
    let ran = Ran::from(home.command(&["config", "--json"]).envs(variables).output().unwrap());
    ran.fails_with("$PI_PROCESS_GUARD_KILL_VERIFY_MS: \"soon\" is not a whole number");
    let guard = &ran.json()["guard"];
    let keys = ["enabled", "term_grace_ms", "kill_verify_ms", "log_level", "log_to_stderr", "log_file"];
    assert_eq!(json!(keys.map(|key| &guard[key])), json!([false, 9, 5, "debug", true, "/Logs/a"]));
}

#[test]
fn a_broken_file_is_named_and_commands_still_run() {
    let home = Home::new();
    home.write(OWN_FILE, "{\n  \"jobs\": {\n");
    home.tend(&["config"]).fails_with("config.jsonc:");
    let ran = home.tend(&["run", "--", "echo fine"]);
    assert!(ran.err.contains("config.jsonc:"));
    assert_eq!(ran.ok(), "fine\n");
    home.tend(&["config", "set", THRESHOLD, "1"]).fails_with("config.jsonc:");
}

#[test]
fn a_named_pipe_in_a_project_blocks_nothing() {
    let home = Home::new();
    home.write(".tend/other", "");
    let _pipe = home.fifo(".tend/config.jsonc");
    assert_eq!(get(&home, THRESHOLD), 30.0);
}

#[test]
fn set_and_unset_keep_the_rest_of_the_file() {
    let home = Home::new();
    let original = "\u{feff}{\r\n  // mine\r\n  \"guard\": { \"enabled\": true }, // too\r\n}\r\n";
    let file = home.write(OWN_FILE, original);
    let key = "subagents.default_mode_by_agent_name.gpt-4.1";
    assert!(home.tend(&["config", "set", key, "bg"]).ok().contains("is now \"background\""));
    assert_eq!(get(&home, "subagents.default_mode_by_agent_name"), json!({"gpt-4.1": "background"}));
    home.tend(&["config", "set", key, "later"]).fails_with("is not a mode");
    home.tend(&["config", "set", "jobs.nope", "1"]).fails_with("unknown setting");
    home.tend(&["config", "get", "jobs.nope"]).fails_with("no setting");
    home.tend(&["config", "unset", "jobs.nope"]).fails_with("unknown setting");
    home.tend(&["config", "unset", key]).ok();
    assert_eq!(std::fs::read_to_string(file).unwrap(), original);
}

#[test]
fn set_replaces_the_same_setting_under_its_other_name() {
    let home = Home::new();
    home.write(OWN_FILE, r#"{"guard": {"term_grace_ms": 1, "termGraceMs": 2}}"#);
    home.tend(&["config", "set", "guard.term_grace_ms", "3"]).ok();
    assert_eq!(get(&home, "guard.termGraceMs"), 3);
}

#[test]
fn completions_know_the_verbs() {
    let home = Home::new();
    home.write("completions", home.tend(&["completions", "bash"]).ok());
    let script =
        "source completions; COMP_WORDS=(tend ta); COMP_CWORD=1; _tend tend ta tend; echo ${COMPREPLY[*]}";
    assert_eq!(Ran::from(home.program("bash").args(["-c", script]).output().unwrap()).ok(), "tail task\n");
}
