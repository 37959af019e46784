//! The replaced tools' names for settings. They work in those tools' files and in ours.

const RENAMED: &[(&str, &str)] = &[
    ("jobs.autoBackgroundAfterSeconds", "jobs.background_after_seconds"),
    ("guard.termGraceMs", "guard.term_grace_ms"),
    ("guard.killVerifyMs", "guard.kill_verify_ms"),
    ("guard.janitor.staleRecovery", "guard.stale_recovery"),
    ("guard.macos.registryIntervalMs", "guard.registry_interval_ms"),
    ("guard.linux.backend", "guard.backend"),
    ("guard.linux.systemdUnitPrefix", "guard.systemd_unit_prefix"),
    ("guard.linux.requireCgroup", "guard.require_cgroup"),
    ("guard.logging.level", "guard.log_level"),
    ("guard.logging.file", "guard.log_file"),
    ("subagents.timeout_ms", "subagents.picker_timeout_ms"),
    ("subagents.mcp.grace_period_ms", "mcp.grace_period_ms"),
];

const NO_HANDSHAKE: &str = "the guard needs no handshake at start-up";

const UNNEEDED: &[(&str, &str)] = &[
    ("guard.janitor.heartbeatMs", "the system announces a process's death, so nothing polls"),
    ("guard.janitor.orphanGraceMs", "a process's death is certain, so cleanup starts at once"),
    ("guard.janitor.readyTimeoutMs", NO_HANDSHAKE),
    ("guard.extension.readyTimeoutMs", NO_HANDSHAKE),
    ("guard.signalExitGraceMs", "the host gets its signals as if started bare, and exits in its own time"),
    ("guard.stateRoot", "state is in tend's own folder, under XDG_STATE_HOME"),
    ("subagents.telemetry.enabled", "tend sends nothing anywhere"),
];

fn find(table: &[(&str, &'static str)], key: &[String]) -> Option<&'static str> {
    table.iter().find(|(name, _)| name.split('.').eq(key)).map(|&(_, found)| found)
}

pub(super) fn own_spelling(key: Vec<String>) -> Vec<String> {
    find(RENAMED, &key).map_or(key, split)
}

/// Why a setting needs no effect, if it needs none.
pub(super) fn unneeded(key: &[String]) -> Option<&'static str> {
    find(UNNEEDED, key)
}

/// Splits a dotted key as typed, in our spelling. An agent's name may itself hold dots.
pub fn parse_key(key: &str) -> Vec<String> {
    let parts = if key.starts_with("subagents.") { 3 } else { usize::MAX };
    own_spelling(key.splitn(parts, '.').map(str::to_owned).collect())
}

pub(super) fn split(key: &str) -> Vec<String> {
    key.split('.').map(str::to_owned).collect()
}
