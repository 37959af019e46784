//! `tend list` and `tend status`: a table for people, and a line a job for models.

use super::table::fields;
use super::words::{self, duration, size};
use super::{Cell, Table, Vitals};
use crate::job::{Job, Scope};
use crate::output::plain;

fn ports(vitals: &Vitals) -> Option<String> {
    (!vitals.ports.is_empty()).then(|| vitals.ports.iter().map(u16::to_string).collect::<Vec<_>>().join(","))
}

fn memory(vitals: &Vitals) -> Option<String> {
    vitals.usage.as_ref().map(|usage| size(usage.memory_bytes))
}

fn cpu(vitals: &Vitals) -> Option<String> {
    vitals.usage.as_ref().map(|usage| duration(usage.cpu_ms))
}

pub fn table(jobs: &[Job], vitals: &[Vitals], reader: &Scope, width: usize) -> String {
    let row = |(job, vitals): (&Job, &Vitals)| {
        [
            words::reference(job, reader).into(),
            job.launch.name.as_deref().map(plain).unwrap_or_default().into(),
            Cell::coloured(words::state(job), job),
            duration(job.elapsed_ms()).into(),
            cpu(vitals).unwrap_or_default().into(),
            memory(vitals).unwrap_or_default().into(),
            ports(vitals).unwrap_or_default().into(),
            words::label(job, width).trim_start_matches("$ ").to_owned().into(),
        ]
    };
    let headings = ["ID", "NAME", "STATE", "TIME", "CPU", "MEMORY", "PORTS", "COMMAND"];
    Table { headings, rows: jobs.iter().zip(vitals).map(row).collect() }.draw(width)
}

pub fn compact(job: &Job, vitals: &Vitals, reader: &Scope) -> String {
    let pairs = [
        ("name", job.launch.name.as_deref().map(plain)),
        (
            "by",
            job.ending
                .as_ref()
                .filter(|it| words::cause(it).is_some())
                .map(|it| <&str>::from(it.by).to_owned()),
        ),
        ("ports", ports(vitals)),
        ("mem", memory(vitals)),
        ("cpu", cpu(vitals)),
    ];
    let pairs: String =
        pairs.into_iter().filter_map(|(name, value)| Some(format!(" {name}={}", value?))).collect();
    let (id, state, time) = (words::reference(job, reader), words::state(job), duration(job.elapsed_ms()));
    format!("{id} {state} {time}{pairs} {}\n", words::label(job, 120))
}

pub fn details(job: &Job, vitals: &Vitals) -> String {
    let listed = |names: &[String]| (!names.is_empty()).then(|| plain(&names.join(", ")));
    let left = job.is_running() && (job.leftover || job.early_result.is_some());
    fields([
        ("id", Some(job.id.0.clone())),
        ("name", job.launch.name.as_deref().map(plain)),
        ("command", Some(words::line(&job.launch.command(), 2000))),
        ("state", Some(Cell::coloured(words::state(job), job).styled())),
        ("cause", job.ending.as_ref().and_then(words::cause).map(|cause| plain(&cause))),
        ("note", left.then(|| "its command has ended; these are the processes that it left".into())),
        ("started", Some(job.started_at.to_string())),
        ("time", Some(duration(job.elapsed_ms()))),
        ("ports", ports(vitals)),
        ("memory", memory(vitals)),
        ("cpu", cpu(vitals)),
        ("spared", listed(&job.spared)),
        ("stuck", listed(&job.unstoppable)),
        ("folder", Some(plain(&job.launch.cwd.lossy()))),
        ("owner", Some(plain(&job.scope.instance))),
        ("log", job.log_path.as_ref().map(|path| plain(&path.to_string_lossy()))),
        ("log", job.log_problem.as_ref().map(|problem| format!("incomplete: {}", plain(problem)))),
    ])
}

/// What `tend kill` says of one job.
pub fn stopped(before: &Job, after: &Job) -> String {
    let id = &after.id;
    if !before.is_running() {
        return format!("{id} had already ended ({}).\n", words::state(after));
    }
    let listed = |verb: &str, names: &[String]| {
        if names.is_empty() { String::new() } else { format!(" {verb} {}.", plain(&names.join(", "))) }
    };
    let again = if after.is_running() { " Kill it again to end those too." } else { "" };
    format!(
        "Stopped {id}.{}{again}{}\n",
        listed("Spared", &after.spared),
        listed("Could not stop", &after.unstoppable)
    )
}
