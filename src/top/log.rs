//! The end of the selected job's output.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};

use crate::job::{Job, JobKey};
use crate::os::FileWatch;
use crate::output::{self, Limits};

/// How far back the pane scrolls. `tend tail --full` has the rest.
const MAX_LINES: usize = 10_000;
const BYTES_PER_LINE: usize = 512;

#[derive(Default)]
pub(super) struct LogPane {
    pub text: String,
    /// The job, and how many of its lines were asked for. `None` once that text is out of date.
    shown: Option<(JobKey, usize)>,
    watch: Option<(JobKey, FileWatch)>,
}

impl LogPane {
    pub fn show(&mut self, job: Option<&Job>, lines: usize) {
        let Some(job) = job else { return *self = Self::default() };
        let lines = lines.min(MAX_LINES);
        if self.watch.as_ref().is_none_or(|(key, _)| *key != job.key) {
            // Without a watch the pane is still read again at each sample.
            self.watch = job.log_path.as_ref().and_then(|path| Some((job.key, FileWatch::new(path).ok()?)));
        }
        if self.shown.replace((job.key, lines)) != Some((job.key, lines)) {
            self.watch.iter().for_each(|(_, watch)| watch.clear());
            self.text = text_of(job, lines);
        }
    }

    pub fn invalidate(&mut self) {
        self.shown = None;
    }

    /// Turns readable when the log grows.
    pub fn watch(&self) -> Option<BorrowedFd<'_>> {
        self.watch.as_ref().map(|(_, watch)| watch.as_fd())
    }
}

fn text_of(job: &Job, lines: usize) -> String {
    if let Some(task) = &job.task {
        let parts = [Some(&task.prompt), task.answer.as_ref(), task.error.as_ref()];
        let parts: Vec<_> = parts.into_iter().flatten().map(|part| output::clean(part.as_bytes())).collect();
        return parts.join("\n\n");
    }
    let Some(path) = &job.log_path else {
        return job.log_problem.as_deref().map(output::plain).unwrap_or_default();
    };
    match output::tail(path, Limits { lines, bytes: lines.max(64) * BYTES_PER_LINE }, 0, None) {
        Ok((excerpt, _)) if excerpt.binary && excerpt.text.is_empty() => "(binary output)".into(),
        Ok((excerpt, _)) => excerpt.text,
        Err(error) if error.kind() == ErrorKind::NotFound && job.output_bytes == 0 => String::new(),
        Err(error) => format!("(cannot read the log: {error})"),
    }
}
