//! What a cleanup did, in words.

use crate::output::plain;
use crate::tree::{Named, Report};

const MAX_NAMES: usize = 8;

/// One line for each kind of thing that happened, so none for a cleanup that found nothing.
pub fn summary(report: &Report) -> Vec<String> {
    let jobs = |count| format!("{count} job{}", if count == 1 { "" } else { "s" });
    let lines = [
        (report.stopped_jobs > 0).then(|| format!("stopped {}", jobs(report.stopped_jobs))),
        list("stopped", &report.stopped),
        list("spared", &report.spared),
        (report.kept_jobs > 0)
            .then(|| format!("kept {} running; see `tend list --all`", jobs(report.kept_jobs))),
        list("could not stop", &report.unstoppable),
    ];
    lines.into_iter().flatten().collect()
}

fn list(verb: &str, processes: &[Named]) -> Option<String> {
    let noun = match processes.len() {
        0 => return None,
        1 => "process",
        _ => "processes",
    };
    let shown =
        processes.iter().take(MAX_NAMES).map(|process| format!("{} ({})", plain(&process.name), process.pid));
    let rest = (processes.len() > MAX_NAMES).then(|| format!("and {} more", processes.len() - MAX_NAMES));
    Some(format!("{verb} {} {noun}: {}", processes.len(), shown.chain(rest).collect::<Vec<_>>().join(", ")))
}
