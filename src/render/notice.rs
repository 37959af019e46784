//! What a model is told about its jobs, and the cards that people see for the same.

use super::words::{self, paragraphs};
use super::{Envelope, command};
use crate::job::{Ending, Host, Job, Outcome};
use crate::output::{Excerpt, Limits};
use crate::protocol::host::Card;

/// The session that hears a notice, under the names of pi-background-bash's envelope.
pub struct Reader<'a> {
    pub host: Host,
    pub session_id: &'a str,
    pub session_key: &'a str,
    pub lane: Option<&'a str>,
}

pub struct Rendered {
    pub text: String,
    pub card: Card,
}

pub fn envelope(host: Host, kind: &str) -> Envelope {
    match host {
        Host::Pi => Envelope::new("pi_context").with("source", "tend").with("kind", kind),
        _ => Envelope::new("tend").with("kind", kind),
    }
}

impl Reader<'_> {
    fn card(&self, job: &Job, heading: &str, body: String) -> Card {
        Card {
            heading: format!("↳ {} {heading}", job.id),
            is_task: job.task.is_some(),
            job_id: Some(job.id.clone()),
            command: words::line(&job.launch.command(), 2000),
            tool_call_id: job.call_id.clone(),
            started_at: Some(job.started_at.to_string()),
            duration_ms: job.result().map_or_else(|| job.elapsed_ms(), |result| result.duration_ms),
            body,
            cwd: job.launch.cwd.lossy().into_owned(),
            session_id: self.session_id.into(),
            session_key: self.session_key.into(),
            instance_id: job.scope.instance.clone(),
            global_job_id: job.global_id(),
            pbb_cursor: job.output_bytes,
            ..Card::default()
        }
    }

    pub fn result(
        &self,
        job: &Job,
        ending: &Ending,
        output: &Result<Excerpt, String>,
        limits: Limits,
    ) -> Rendered {
        let body = result_body(job, ending, output, limits);
        let envelope = match self.host {
            Host::Pi => Envelope::new("pi_context")
                .with("source", "pi-background-bash")
                .with("kind", "background_bash_result")
                .with("id", &job.id)
                .maybe("tool_call_id", job.call_id.as_ref())
                .with("session_id", self.session_id)
                .with("session_key", self.session_key)
                .with("instance_id", &job.scope.instance)
                .maybe("lane", self.lane)
                .with("global_job_id", job.global_id())
                .with("pbb_cursor", job.output_bytes)
                .with("started_at", job.started_at),
            host => envelope(host, "background_bash_result")
                .with("id", &job.id)
                .maybe("name", job.launch.name.as_ref()),
        };
        let text = envelope
            .with("command", words::shorten(&job.launch.command(), (limits.bytes / 8).min(2000)))
            .with("outcome", <&str>::from(ending.outcome()))
            .maybe("exit_code", ending.exit_code())
            .with("duration_ms", ending.duration_ms)
            .around(&body);
        let card = self.card(job, verdict(ending), body);
        let card = Card {
            is_error: !ending.succeeded(),
            outcome: Some(ending.outcome()),
            exit_code: ending.exit_code(),
            ..card
        };
        Rendered { text, card }
    }

    pub fn task_result(
        &self,
        job: &Job,
        ending: &Ending,
        still_running: usize,
        most_bytes: usize,
    ) -> Rendered {
        let card = self.card(job, verdict(ending), super::task::outcome(job, most_bytes));
        let card = Card {
            is_error: !ending.succeeded(),
            outcome: Some(ending.outcome()),
            command: words::label(job, 200),
            ..card
        };
        Rendered { text: super::task::result(job, self.host, still_running, most_bytes), card }
    }

    fn news(&self, job: &Job, kind: &str, heading: &str, body: String) -> Rendered {
        let envelope = envelope(self.host, kind).with("id", &job.id).maybe("name", job.launch.name.as_ref());
        let text = envelope.with("command", words::shorten(&job.launch.command(), 200)).around(&body);
        Rendered { text, card: self.card(job, heading, body) }
    }

    pub fn leftover_ended(&self, job: &Job) -> Rendered {
        let cause = job.ending.as_ref().and_then(words::cause).unwrap_or_default();
        let body = format!("What this command left running has ended. {cause}");
        self.news(job, "leftover_ended", "has ended.", body.trim_end().to_owned())
    }

    pub fn matches(&self, job: &Job, lines: &str) -> Rendered {
        let pattern = words::line(job.launch.watch.as_deref().unwrap_or_default(), 200);
        let body = format!("Output matched /{pattern}/:\n{}", lines.trim_end());
        self.news(job, "watch_match", "matched its watch.", body)
    }

    pub fn prompt(&self, job: &Job, screen: &str) -> Rendered {
        let body = format!(
            "It seems to wait for input: `tend send {0} TEXT`. For a secret, ask the user to run `tend attach {1}`. Its screen:\n{2}",
            job.id,
            job.global_id(),
            screen.trim_end()
        );
        self.news(job, "waiting_for_input", "waits for input.", body)
    }

    pub fn server(&self, job: &Job, sign: &str) -> Rendered {
        let body = format!(
            "This run ends with your turn. {0} {sign}, so it may never finish and will be stopped then. \
             If you need its result, `tend wait {0}`; otherwise give your final answer.",
            job.id
        );
        self.news(job, "still_running", "is still running.", body)
    }

    pub fn reminder(&self, running: &[Job]) -> Rendered {
        const MOST: usize = 30;
        let describe = |job: &Job| {
            format!("{} ({}) {}", job.id, words::duration(job.elapsed_ms()), words::label(job, 160))
        };
        let more = (running.len() > MOST).then(|| format!("and {} more: `tend list`", running.len() - MOST));
        let lines: Vec<String> = running.iter().take(MOST).map(describe).chain(more).collect();
        let body = format!("Still running; results will arrive as messages:\n{}", lines.join("\n"));
        let heading = format!("↳ {} still running.", words::count(running.len(), "job"));
        Rendered {
            text: envelope(self.host, "running_jobs").around(&body),
            card: Card { heading, body, ..Card::default() },
        }
    }
}

pub fn verdict(ending: &Ending) -> &'static str {
    match ending.outcome() {
        Outcome::Exit if ending.succeeded() => "done.",
        Outcome::Exit | Outcome::Error => "failed.",
        Outcome::Timeout => "timed out.",
        Outcome::Abort => "aborted.",
        Outcome::Lost => "lost.",
    }
}

/// Where the rest of a job's output is, or why it is nowhere.
pub fn full_output(job: &Job, reference: &str) -> Result<String, String> {
    let program = if job.scope.host == Host::Pi { "pbb" } else { "tend" };
    job.log_problem.clone().map_or_else(|| Ok(format!("{program} tail {reference} --full")), Err)
}

/// The end of a finished command's output, and how it ended.
pub fn result_body(job: &Job, ending: &Ending, output: &Result<Excerpt, String>, limits: Limits) -> String {
    let shown = match output {
        Ok(output) => command::body(output, limits, &full_output(job, &job.id.0)).trim_end().to_owned(),
        Err(problem) => format!("[{problem}]"),
    };
    let shown =
        if shown.is_empty() && ending.outcome() == Outcome::Exit { "(no output)".into() } else { shown };
    let left = job.is_running().then(|| command::leftover_note(job));
    paragraphs(
        [shown]
            .into_iter()
            .chain(left)
            .chain(job.hint.clone())
            .chain(command::status_line(ending, &job.launch)),
    )
}

/// What the end of a session did with its jobs, for the user.
pub fn cleanup(jobs: &[Job]) -> Vec<String> {
    const MOST_NAMED: usize = 5;
    let named = |jobs: Vec<&Job>| {
        let names = jobs.iter().take(MOST_NAMED).map(|job| format!("{} ({})", job.id, words::label(job, 50)));
        let more = (jobs.len() > MOST_NAMED).then(|| "…".to_owned());
        (!jobs.is_empty()).then(|| {
            format!(
                "{}: {}",
                words::count(jobs.len(), "job"),
                names.chain(more).collect::<Vec<_>>().join(", ")
            )
        })
    };
    let those = |wanted: fn(&Job) -> bool| named(jobs.iter().filter(|job| wanted(job)).collect());
    let processes = |pick: fn(&Job) -> &Vec<String>| {
        let all: Vec<String> = jobs.iter().flat_map(pick).map(|name| words::line(name, 60)).collect();
        (!all.is_empty()).then(|| all.join(", "))
    };
    let notes = [
        those(|job| !job.is_running()).map(|jobs| format!("stopped {jobs}")),
        those(|job| job.is_running() && job.kept && job.spared.is_empty()).map(|jobs| format!("kept {jobs}")),
        those(|job| job.is_running() && !job.kept).map(|jobs| format!("still stopping {jobs}")),
        processes(|job| &job.spared).map(|names| format!("spared {names}")),
        processes(|job| &job.unstoppable).map(|names| format!("could not stop {names}")),
    ];
    notes.into_iter().flatten().collect()
}
