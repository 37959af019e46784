//! Merges the layers one value at a time, so that a bad value costs only itself.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::jsonc::{self, Leaf};
use super::problem::{Origin, Problem};
use super::settings::Config;
use super::sources::{self, Format};
use super::spellings;

/// More than this are counted, since they reach the user as a notice.
const MAX_PROBLEMS_PER_FILE: usize = 20;
pub(super) const UNKNOWN: &str = "unknown setting";
const PROJECT_LIMIT: &str = "a project may set thresholds and routing only, so this has no effect";

#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub config: Config,
    pub problems: Vec<Problem>,
    /// The values that are in force and are not defaults, by key.
    pub assignments: BTreeMap<Vec<String>, Assignment>,
    pub unneeded: Vec<Unneeded>,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub value: Value,
    pub origin: Origin,
}

/// A replaced tool's setting that is accepted and needs no effect.
#[derive(Clone, Debug, Serialize)]
pub struct Unneeded {
    #[serde(rename = "source")]
    pub origin: Origin,
    pub key: String,
    pub reason: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Author {
    User,
    Project,
}

/// Reads the settings afresh. Pass a project only if its host trusts it.
pub fn load(project: Option<&Path>) -> Loaded {
    let mut loaded = Loaded::default();
    for (path, format) in sources::user_files() {
        loaded.add_file(&path, format, Author::User);
    }
    for (path, format) in project.into_iter().flat_map(sources::project_files) {
        loaded.add_file(&path, format, Author::Project);
    }
    loaded.add_variables();
    loaded.merged()
}

/// The defaults with these values in their place.
fn merge<'a>(values: impl IntoIterator<Item = (&'a [String], &'a Value)>) -> Result<Config, String> {
    let mut document = Value::Object(Map::new());
    for (key, value) in values {
        let slot = key.iter().fold(&mut document, |parent, name| {
            if !parent.is_object() {
                *parent = Value::Object(Map::new());
            }
            &mut parent[name]
        });
        *slot = value.clone();
    }
    Config::deserialize(document).map_err(|error| error.to_string().replace("unknown field", UNKNOWN))
}

/// Whether `value` can stand at `key`.
pub(super) fn check(key: &[String], value: &Value) -> Result<(), String> {
    let sections = ["keys", "security", "history"];
    let is_section = key.len() == 1 || (key.len() == 2 && sections.contains(&key[1].as_str()));
    // Serde would read a list as a section's fields in order.
    let value = if is_section && value.is_array() { &Value::Null } else { value };
    merge([(key, value)]).map(drop).map_err(|error| match error.contains("expected struct") {
        true => "this is a section, which holds settings in { }".to_owned(),
        false => error,
    })
}

impl Loaded {
    fn merged(mut self) -> Self {
        if !self.assignments.is_empty() {
            let values = self.assignments.iter().map(|(key, assignment)| (&key[..], &assignment.value));
            // Each value has passed the same check alone, and no setting depends on another.
            self.config = merge(values).unwrap_or_default();
        }
        self
    }

    fn add_file(&mut self, path: &Path, format: Format, author: Author) {
        let first_problem = self.problems.len();
        if let Err(problem) = self.try_add_file(path, format, author) {
            let message = format!("{}; none of its settings apply", problem.message);
            self.problems.push(Problem { message, ..problem });
        }
        let count = self.problems.len() - first_problem;
        if count > MAX_PROBLEMS_PER_FILE {
            self.problems.truncate(first_problem + MAX_PROBLEMS_PER_FILE);
            let message = format!("and {} more problems", count - MAX_PROBLEMS_PER_FILE);
            self.problems.push(Problem {
                origin: Origin::File { path: path.into(), line: None },
                key: None,
                message,
            });
        }
    }

    fn try_add_file(&mut self, path: &Path, format: Format, author: Author) -> Result<(), Problem> {
        let is_ours = |text: &String| format != Format::Opencode || text.contains("bgSubagents");
        let Some(text) = jsonc::read(path)?.filter(is_ours) else { return Ok(()) };
        let (schemas, leaves): (Vec<_>, _) =
            jsonc::leaves(path, &text)?.into_iter().partition(|leaf| leaf.key == ["$schema"]);
        let origin = |leaf: &Leaf| Origin::File { path: path.to_owned(), line: Some(leaf.line) };
        if let (Format::Policy, Some(schema)) = (format, schemas.last()) {
            let problem = |message| Problem { origin: origin(schema), key: Some("$schema".into()), message };
            self.problems.extend(check_policy_version(&schema.value).map_err(problem)?.map(problem));
        }
        for leaf in leaves {
            if let Some(key) = format.place(&leaf.key) {
                self.assign(
                    key,
                    Some(leaf.key.join(".")),
                    Assignment { origin: origin(&leaf), value: leaf.value },
                    author,
                );
            }
        }
        Ok(())
    }

    fn add_variables(&mut self) {
        for &(name, meaning) in sources::VARIABLES {
            let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else { continue };
            let text = text.to_string_lossy();
            for (key, value) in meaning(&text.trim().to_lowercase(), &text) {
                let assignment = Assignment { value, origin: Origin::Variable(name) };
                self.assign(spellings::split(key), None, assignment, Author::User);
            }
        }
    }

    fn assign(
        &mut self,
        key: Vec<String>,
        written: Option<String>,
        mut assignment: Assignment,
        author: Author,
    ) {
        if let Some(reason) = spellings::unneeded(&key) {
            self.unneeded.push(Unneeded {
                origin: assignment.origin,
                key: written.unwrap_or_default(),
                reason,
            });
            return;
        }
        let key = spellings::own_spelling(key);
        // Names and paths keep their letter case; a choice from a fixed list need not.
        if let Value::String(text) = &assignment.value
            && check(&key, &assignment.value).is_err()
        {
            assignment.value = text.trim().to_lowercase().into();
        }
        let checked = check(&key, &assignment.value).and_then(|()| {
            let is_allowed = author == Author::User || sources::project_may_set(&key, &assignment.value);
            is_allowed.then_some(()).ok_or_else(|| PROJECT_LIMIT.to_owned())
        });
        match checked {
            Ok(()) => drop(self.assignments.insert(key, assignment)),
            Err(message) => self.problems.push(Problem { origin: assignment.origin, key: written, message }),
        }
    }
}

/// Another major version of bg-subagents' policy format is an error, a newer minor one a warning.
fn check_policy_version(schema: &Value) -> Result<Option<String>, String> {
    let version = schema.as_str().and_then(|url| url.rsplit_once("policy-v")?.1.strip_suffix(".json"));
    let Some(version) = version else { return Ok(None) };
    match version.split_once('.').unwrap_or((version, "0")) {
        ("1", "0") => Ok(None),
        ("1", _) => {
            Ok(Some(format!("policy version {version} is newer than 1.0; the settings of 1.0 apply")))
        }
        _ => Err(format!("policy version {version} is not supported, only version 1")),
    }
}

#[cfg(test)]
mod tests;
