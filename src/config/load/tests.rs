use std::time::Duration;

use super::Author::{Project, User};
use super::*;
use crate::config::{Backend, LogLevel};
use crate::policy::Mode;

fn layers(files: &[(Format, Author, &str)]) -> Loaded {
    let folder = tempfile::tempdir().unwrap();
    let (mut loaded, path) = (Loaded::default(), folder.path().join("file"));
    for &(format, author, text) in files {
        std::fs::write(&path, text).unwrap();
        loaded.add_file(&path, format, author);
    }
    loaded.merged()
}

fn problems(loaded: &Loaded) -> Vec<String> {
    loaded
        .problems
        .iter()
        .map(|problem| problem.to_string().split_once("/file").unwrap().1.to_owned())
        .collect()
}

#[test]
fn the_defaults_are_valid_settings() {
    let loaded = layers(&[(Format::Tend, User, &serde_json::to_string(&Config::default()).unwrap())]);
    assert_eq!((problems(&loaded), loaded.config), (vec![], Config::default()));
}

#[test]
fn the_guards_file_works_as_documented() {
    let text = r#"{"enabled": false, "termGraceMs": "50", "killVerifyMs": 60,
        "janitor": {"heartbeatMs": 1, "staleRecovery": false, "orphanGraceMs": 1},
        "macos": {"registryIntervalMs": 70}, "logging": {"level": "DEBUG"},
        "linux": {"backend": "process-group", "systemdUnitPrefix": "pi-guard"}}"#;
    let loaded = layers(&[(Format::ProcessGuard, User, text)]);
    let guard = &loaded.config.guard;
    assert_eq!(problems(&loaded), [""; 0]);
    assert_eq!((guard.enabled, guard.stale_recovery), (false, false));
    assert_eq!((guard.term_grace_ms, guard.kill_verify_ms, guard.registry_interval_ms), (50, 60, 70));
    assert_eq!((guard.backend, guard.log_level), (Backend::ProcessGroup, LogLevel::Debug));
    let unneeded: Vec<_> = loaded.unneeded.iter().map(|setting| setting.key.as_str()).collect();
    assert_eq!(unneeded, ["janitor.heartbeatMs", "janitor.orphanGraceMs"]);
}

#[test]
fn rules_from_all_files_add_up_and_later_ones_win() {
    let policy = "\u{feff}{ // mine\r\n\"default_mode_by_agent_name\": {\"a\": \"BG\", \"b.c\": \"ask\",},\r\n\"timeout_ms\": 0}";
    let loaded = layers(&[
        (Format::Policy, User, policy),
        (Format::Opencode, User, r#"{"model": 1, "bgSubagents": {"policy": {"*": "bg"}}}"#),
        (Format::Tend, Project, r#"{"subagents": {"default_mode_by_agent_name": {"a": "fg"}}}"#),
    ]);
    assert_eq!(problems(&loaded), [""; 0]);
    assert_eq!(loaded.config.subagents.picker_timeout(), None);
    let modes = [("*", Mode::Background), ("a", Mode::Foreground), ("b.c", Mode::Ask)];
    assert_eq!(
        loaded.config.subagents.default_mode_by_agent_name,
        modes.map(|(name, mode)| (name.into(), mode)).into()
    );
}

#[test]
fn a_threshold_of_zero_or_less_means_never() {
    for (value, after) in [("0", None), ("-1", None), ("0.5", Some(500)), ("\"2m\"", Some(120_000))] {
        let text = format!(r#"{{"autoBackgroundAfterSeconds": {value}}}"#);
        let jobs = layers(&[(Format::BackgroundBash, Project, &text)]).config.jobs;
        assert_eq!(jobs.background_after(), after.map(Duration::from_millis));
    }
}

#[test]
fn a_bad_value_is_named_with_its_line_and_costs_only_itself() {
    let text =
        "{\"jobs\": {\n\"max_running\": -3,\n\"login_shell\": true,\n\"log_cap\": 1},\n\"guard\": [false]}";
    let loaded =
        layers(&[(Format::Tend, User, r#"{"jobs": {"max_running": 7}}"#), (Format::Tend, User, text)]);
    let problems = problems(&loaded);
    assert_eq!(problems[0], ":2: jobs.max_running: -3 is not a whole number from 1 to 4294967295");
    assert!(
        problems[1].starts_with(":4: jobs.log_cap: unknown setting") && problems[1].contains("log_cap_bytes")
    );
    assert_eq!(problems[2], ":5: guard: this is a section, which holds settings in { }");
    assert_eq!((loaded.config.jobs.max_running, loaded.config.jobs.login_shell), (7, true));
}

#[test]
fn a_file_that_is_not_settings_is_named() {
    let cases = [
        ("{\n\"jobs\": }", ":2: Unexpected"),
        ("[]", ":1: the file must hold"),
        (&" ".repeat((1 << 20) + 1), ": the file is larger"),
    ];
    for (text, start) in cases {
        let problems = problems(&layers(&[(Format::Tend, User, text)]));
        assert!(
            problems[0].starts_with(start) && problems[0].ends_with("none of its settings apply"),
            "{problems:?}"
        );
    }
    assert!(
        layers(&[(Format::Opencode, User, "{ not ours"), (Format::Tend, User, "// empty")])
            .problems
            .is_empty()
    );
}

#[test]
fn a_project_cannot_weaken_cleanup_limits_or_rights() {
    let text = r#"{"guard": {"enabled": false, "spare": [], "termGraceMs": 99999, "log_file": "/x"},
        "jobs": {"login_shell": true, "max_running": 9999, "stop_on_reload": false, "memory_limit": "1TB"},
        "subagents": {"grants": {"*": "full"}, "max_depth": 9, "worktree_by_agent_name": {"a": false},
                      "security": {"blocked_tools_in_bg": []}}}"#;
    let opencode = r#"{"bgSubagents": {"grants": {"*": "full"}}}"#;
    let loaded = layers(&[(Format::Tend, Project, text), (Format::Opencode, Project, opencode)]);
    assert_eq!(loaded.config, Config::default());
    assert_eq!(problems(&loaded).iter().filter(|problem| problem.ends_with(PROJECT_LIMIT)).count(), 13);
}

#[test]
fn the_policy_version_decides_whether_the_file_applies() {
    for (version, problem_count, timeout) in [("1", 0, 5), ("1.0", 0, 5), ("1.2", 1, 5), ("2", 1, 2000)] {
        let text = format!(r#"{{"timeout_ms": 5, "$schema": "https://example.org/policy-v{version}.json"}}"#);
        let loaded = layers(&[(Format::Policy, User, &text)]);
        assert_eq!(
            (loaded.problems.len(), loaded.config.subagents.picker_timeout_ms),
            (problem_count, timeout)
        );
    }
}

#[test]
fn a_flood_of_problems_is_counted() {
    let keys: String = (0..100).map(|number| format!("\"k{number}\": 1,")).collect();
    let problems = problems(&layers(&[(Format::Tend, Project, &format!("{{{keys}}}"))]));
    assert_eq!((problems.len(), problems[20].as_str()), (21, ": and 80 more problems"));
}
