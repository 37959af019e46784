//! The settings as a list for `tend config`, and as a JSON Schema for editors.

use serde::Serialize;
use serde_json::Value;

use super::{Config, Loaded, Origin};

#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    pub key: String,
    pub value: Value,
    /// `None` for a default.
    pub source: Option<Origin>,
}

impl Loaded {
    /// Every setting's value in force, in the order of the documentation.
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        self.list(&[], &serde_json::json!(self.config), &mut settings);
        settings
    }

    fn list(&self, key: &[String], value: &Value, settings: &mut Vec<Setting>) {
        match value.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => {
                for (name, value) in fields {
                    self.list(&[key, std::slice::from_ref(name)].concat(), value, settings);
                }
            }
            None => {
                let source = self.assignments.get(key).map(|assignment| assignment.origin.clone());
                settings.push(Setting { key: key.join("."), value: value.clone(), source });
            }
        }
    }
}

pub fn schema() -> String {
    let mut schema = schemars::schema_for!(Config).to_value();
    schema["properties"]["$schema"] = serde_json::json!({ "type": "string" });
    format!("{schema:#}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.schema.json");
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(path, schema()).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == schema(), "run `UPDATE=1 cargo test --lib schema`");
    }

    #[test]
    fn every_setting_is_documented() {
        let page = include_str!("../../docs/settings.md");
        for Setting { key, .. } in Loaded::default().settings() {
            let (section, name) = key.split_once('.').unwrap();
            let table = page.split("\n## ").find(|part| part.starts_with(&format!("`{section}`"))).unwrap();
            assert!(table.contains(&format!("| `{name}` |")), "docs/settings.md lacks {key}");
        }
    }
}
