//! The texts of `/plugin:pg`, `/process-guard` and `/guard`.

use anyhow::{Result, bail};

use super::doctor;
use crate::config::{self, Loaded, Origin, paths};
use crate::guard::{self, Running};
use crate::os::{self, Identity, Pid};
use crate::output::plain;

/// A host with a browser below it has hundreds.
const MAX_LISTED: usize = 200;

/// `/plugin:pg enable|disable|status`
pub fn plugin_pg(word: &str) -> Result<String> {
    let state = |enabled| if enabled { "enabled" } else { "disabled" };
    let wanted = match word.trim().to_lowercase().as_str() {
        "enable" => true,
        "disable" => false,
        "" | "status" => {
            let running = if Running::above_us().is_some() { "guarded" } else { "not guarded" };
            return Ok(format!(
                "The guard is {}. This host is {running}.",
                state(config::load(None).config.guard.enabled)
            ));
        }
        _ => bail!("usage: /plugin:pg enable|disable|status"),
    };
    let file = config::set(&["guard", "enabled"], &wanted.into())?;
    let loaded = config::load(None);
    let overruled = match origin(&loaded, "enabled") {
        Some(origin) if loaded.config.guard.enabled != wanted => format!(" But {origin} overrides it."),
        _ => String::new(),
    };
    Ok(format!("The guard is {} in {}, from the next launch on.{overruled}", state(wanted), file.display()))
}

fn origin<'a>(loaded: &'a Loaded, name: &str) -> Option<&'a Origin> {
    loaded.assignments.get(&["guard".to_owned(), name.to_owned()][..]).map(|assignment| &assignment.origin)
}

/// `/process-guard [status|ps|doctor]`. `jobs` is how many the session has running.
pub fn process_guard(word: &str, jobs: usize) -> Result<String> {
    match word.trim().to_lowercase().as_str() {
        "" | "status" => Ok(status(jobs)),
        "ps" => Ok(format!("{}\n{}", status(jobs), processes())),
        "doctor" => {
            Ok(format!("Process guard: doctor\n{}", doctor::report(&doctor::examine(&config::load(None)))))
        }
        _ => bail!("usage: /process-guard [status|ps|doctor|cleanup-session]"),
    }
}

fn table(title: &str, rows: &[(&str, String)]) -> String {
    rows.iter().fold(title.to_owned(), |text, (label, value)| {
        format!("{text}\n{:<17}{}", format!("{label}:"), plain(value))
    })
}

fn status(jobs: usize) -> String {
    let mut rows = vec![("Platform", format!("{} {}", std::env::consts::OS, std::env::consts::ARCH))];
    match Running::above_us() {
        Some(guard) => {
            let pids: Vec<_> = guard.live_processes().map(|process| process.pid().to_string()).collect();
            let tracking = if std::env::consts::OS == "linux" { "subreaper" } else { "sampled registry" };
            let cgroup = guard.cgroup().map(|path| format!(" and cgroup {path}")).unwrap_or_default();
            rows.push(("Launcher", "active".into()));
            rows.push(("Guard ID", guard.inner.to_string()));
            rows.push(("Backend", format!("{tracking}{cgroup}")));
            rows.push(("Janitor", format!("active (pid {})", pids.join(", "))));
        }
        None => rows.push(("Launcher", "not loaded; `tend pi` also covers what Pi starts by itself".into())),
    }
    rows.push(("Tracked session", format!("{jobs} job{}", if jobs == 1 { "" } else { "s" })));
    table("Process guard", &rows)
}

fn processes() -> String {
    let owner = || std::env::var("TEND_OWNER").ok()?.parse::<Identity>().ok();
    let below_owner = || owner().map(|owner| os::descendants(owner.pid()));
    let mut tracked =
        Running::above_us().map(|guard| guard.tracked()).or_else(below_owner).unwrap_or_default();
    tracked.retain(|process| process.pid() != rustix::process::getpid());
    let mut lines = vec![format!("Tracked runtime: {} processes", tracked.len())];
    for process in tracked.iter().take(MAX_LISTED) {
        lines.push(format!(
            "  {}  ppid={}  {}",
            process.pid(),
            Pid::as_raw(process.parent),
            plain(&process.name)
        ));
    }
    lines.extend((tracked.len() > MAX_LISTED).then(|| format!("  and {} more", tracked.len() - MAX_LISTED)));
    lines.join("\n")
}

/// `/guard`
pub fn settings() -> Result<String> {
    let loaded = config::load(None);
    let settings = &loaded.config.guard;
    let with_origin = |name, value: String| match origin(&loaded, name) {
        Some(origin) => format!("{value} ({origin})"),
        None => value,
    };
    let mut spared: Vec<_> = settings.spare.0.iter().map(|rule| rule.name.as_str()).collect();
    spared.dedup();
    let mut rows = vec![
        ("Config file", paths::config_file()?.display().to_string()),
        ("Enabled", with_origin("enabled", settings.enabled.to_string())),
        ("TERM grace", with_origin("term_grace_ms", format!("{} ms", settings.term_grace_ms))),
        ("KILL verify", with_origin("kill_verify_ms", format!("{} ms", settings.kill_verify_ms))),
        ("Stale recovery", with_origin("stale_recovery", settings.stale_recovery.to_string())),
        ("Linux backend", with_origin("backend", settings.backend.to_string())),
        (
            "Spared",
            with_origin("spare", if spared.is_empty() { "nothing".into() } else { spared.join(", ") }),
        ),
        ("Log level", with_origin("log_level", settings.log_level.to_string())),
        ("Log file", with_origin("log_file", guard::log_path(settings)?.display().to_string())),
    ];
    rows.extend(loaded.problems.iter().map(|problem| ("Problem", problem.to_string())));
    Ok(table("Process guard: configuration", &rows))
}
