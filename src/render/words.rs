//! Sizes, times and states in a few characters.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::job::{EndedBy, Ending, Job, Outcome, Scope, Slot};
use crate::output::plain;

/// As Pi writes sizes, since they appear in its result texts.
pub fn size(bytes: u64) -> String {
    match bytes {
        0..1024 => format!("{bytes}B"),
        1024..0x10_0000 => format!("{:.1}KB", bytes as f64 / 1024.0),
        0x10_0000..0x4000_0000 => format!("{:.1}MB", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.1}GB", bytes as f64 / f64::from(1 << 30)),
    }
}

pub fn duration(ms: u64) -> String {
    let seconds = ms / 1000;
    match seconds {
        0..10 => format!("{:.1}s", (ms / 100) as f64 / 10.0),
        10..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..86400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d{:02}h", seconds / 86400, seconds / 3600 % 24),
    }
}

/// `30` or `1.5`.
pub fn seconds(ms: u64) -> String {
    (ms as f64 / 1000.0).to_string()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Cuts text that is already safe to draw down to `columns`.
pub fn shorten(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut room = columns.saturating_sub(1);
    let fits = |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Any text as one safe line of at most `columns`.
pub fn line(text: &str, columns: usize) -> String {
    shorten(&plain(&text[..text.floor_char_boundary(columns.saturating_mul(8))]), columns)
}

/// `$ command`, or a task's `agent: title`.
pub fn label(job: &Job, columns: usize) -> String {
    let prefix = job.task.as_ref().map_or("$".to_owned(), |task| format!("{}:", line(&task.agent, 40)));
    shorten(&format!("{prefix} {}", line(&job.launch.command(), columns)), columns)
}

/// What names the job in a command typed in `reader`.
pub fn reference(job: &Job, reader: &Scope) -> String {
    if job.scope.session == reader.session || job.task.is_some() {
        job.id.0.clone()
    } else {
        plain(&job.global_id())
    }
}

/// A word or two for a column.
pub fn state(job: &Job) -> String {
    match (&job.ending, &job.task) {
        (None, _) if job.stopping => "stopping".into(),
        (None, Some(task)) if task.slot == Slot::Queued => "queued".into(),
        (ending, Some(task)) => task.status(ending.as_ref()).to_string(),
        (None, None) if !job.spared.is_empty() => "spared".into(),
        (None, None) if job.kept => "kept".into(),
        (None, None) => "running".into(),
        (Some(ending), None) => match ending.outcome() {
            Outcome::Exit => format!("exit {}", ending.status()),
            Outcome::Timeout => "timed out".into(),
            Outcome::Abort => "stopped".into(),
            Outcome::Error => "failed".into(),
            Outcome::Lost => "lost".into(),
        },
    }
}

/// Why work was cut short, as a sentence. `None` if it ended by itself.
pub fn cause(ending: &Ending) -> Option<String> {
    let standard = match ending.by {
        EndedBy::Itself => return None,
        EndedBy::Timeout => "Its time limit passed.",
        EndedBy::User => "The user stopped it.",
        EndedBy::Model => "The agent stopped it.",
        EndedBy::Caller => "The call that waited for it was interrupted.",
        EndedBy::Restart => "It was restarted.",
        EndedBy::SessionEnd => "It was stopped because its session ended.",
        EndedBy::OwnerDied => "It was lost when its owner, the host or shell that started it, quit or died.",
        EndedBy::Signal => "It was stopped by a signal to its keeper.",
        EndedBy::MemoryLimit => "It went over its memory limit.",
        EndedBy::NotReady => "It did not become ready.",
        EndedBy::Limit => "A limit refused it.",
        EndedBy::Failure => "It failed.",
        EndedBy::KeeperDied => "It was lost: its keeper was killed, so its result is unknown.",
    };
    Some(ending.reason.clone().unwrap_or_else(|| standard.to_owned()))
}

/// Joins the parts that are not empty with blank lines.
pub fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
