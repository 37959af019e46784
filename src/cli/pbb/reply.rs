//! The envelopes and JSON objects that `pbb` prints.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::identity::Identity;
use super::record::{Instance, Record};
use crate::job::Job;
use crate::output::clean;
use crate::render::Envelope;
use crate::store::Opening;

pub const SCHEMA_VERSION: u32 = 1;

pub struct Reply<'a> {
    pub identity: &'a Identity,
    pub scope: &'static str,
    pub json: bool,
}

/// What every JSON reply starts with, and then the rest.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Object<T> {
    kind: String,
    schema_version: u32,
    #[serde(flatten)]
    rest: T,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct InScope<'a, T> {
    session_id: &'a str,
    session_key: &'a str,
    instance_id: &'a str,
    lane: &'a str,
    scope: &'a str,
    #[serde(flatten)]
    rest: T,
}

fn object<T>(verb: &str, rest: T) -> Object<T> {
    Object { kind: format!("pbb.{verb}"), schema_version: SCHEMA_VERSION, rest }
}

pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn print_json(value: &impl Serialize) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

fn lines_or(lines: impl Iterator<Item = String>, none: &str) -> String {
    Some(lines.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty()).unwrap_or_else(|| none.into())
}

impl Reply<'_> {
    fn envelope(&self, verb: &str) -> Envelope {
        Envelope::new("pi_context")
            .with("source", if verb == "instances" { "pil" } else { "pbb" })
            .with("kind", format!("pbb.{verb}"))
            .with("schema_version", SCHEMA_VERSION)
            .with("session_id", &self.identity.session_id)
            .with("session_key", &self.identity.session_key)
            .maybe("session_file", (verb == "self").then_some(&self.identity.session_file))
            .with("instance_id", &self.identity.instance_id)
            .with("lane", &self.identity.lane)
            .with("scope", self.scope)
    }

    pub fn about(&self, verb: &str, job: &Job) -> Envelope {
        self.envelope(verb).with("job_id", &job.id).with("owner_instance_id", &job.scope.instance)
    }

    pub fn object(&self, verb: &str, rest: impl Serialize) -> Result<()> {
        let Identity { session_id, session_key, instance_id, lane, .. } = self.identity;
        print_json(&object(
            verb,
            InScope { session_id, session_key, instance_id, lane, scope: self.scope, rest },
        ))
    }

    pub fn error(&self, name: &str, message: &str) -> io::Result<()> {
        let envelope = self.envelope("error").with("error", name);
        writeln!(io::stderr(), "{}", envelope.around(&clean(message.as_bytes())))
    }

    pub fn identity(&self) -> Result<()> {
        let identity = object("self", self.identity);
        if self.json {
            return print_json(&identity);
        }
        print(&self.envelope("self").around(&serde_json::to_string_pretty(&identity)?))
    }

    pub fn list(&self, jobs: &[Job]) -> Result<()> {
        let records: Vec<Record> = jobs.iter().map(|job| Record::new(job, self.identity)).collect();
        if self.json {
            return self.object("list", json!({ "jobs": records }));
        }
        let mut counts = BTreeMap::new();
        for record in &records {
            *counts.entry(record.status).or_insert(0) += 1;
        }
        let envelope = counts
            .iter()
            .fold(self.envelope("list").with("jobs", jobs.len()), |envelope, (status, count)| {
                envelope.with(&format!("jobs_{status}"), count)
            });
        print(
            &envelope
                .around(&lines_or(records.iter().map(Record::line), "No background bash jobs in scope.")),
        )
    }

    pub fn instances(&self, openings: &[Opening]) -> Result<()> {
        let instances: Vec<Instance> = openings.iter().map(Instance::new).collect();
        if self.json {
            return self.object("instances", json!({ "instances": instances }));
        }
        let body = lines_or(instances.iter().map(Instance::line), "No instances in scope.");
        print(&self.envelope("instances").with("instances", instances.len()).around(&body))
    }

    pub fn status(&self, job: &Job) -> Result<()> {
        let record = Record::new(job, self.identity);
        if self.json {
            return self.object("status", json!({ "job": record }));
        }
        let envelope = self
            .about("status", job)
            .with("status", record.status)
            .maybe("exit_code", record.exit_code)
            .with("cursor", record.last_event_id);
        print(&envelope.around(&serde_json::to_string_pretty(&record)?))
    }
}
