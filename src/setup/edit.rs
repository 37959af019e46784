//! Changes to a host's settings that can be taken back.
//!
//! A receipt holds the file as it was and as we left it. If nobody has touched it since, removal
//! restores it byte for byte; otherwise it takes out our entries and leaves the rest.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::document::Document;
use crate::config::jsonc;

/// All of our changes to one file: TOML if its name says so, else JSONC.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: PathBuf,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    key: Vec<String>,
    value: Value,
    /// The value is one entry of the list at `key`.
    in_list: bool,
}

/// What an edit does to its file, as lines that start with `+` or `-`. None if there is nothing to do.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub path: String,
    pub changes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    /// `None` if there was no file.
    before: Option<String>,
    after: String,
    changes: Vec<Change>,
    /// How many of the folders above the file were made for it.
    folders_made: usize,
}

impl Change {
    /// Sets a value. Removal puts back the one that was there.
    pub fn set(key: &[&str], value: impl Into<Value>) -> Self {
        Self { key: key.iter().map(|&name| name.to_owned()).collect(), value: value.into(), in_list: false }
    }

    /// Adds an entry to a list, unless it is there.
    pub fn append(key: &[&str], value: impl Into<Value>) -> Self {
        Self { in_list: true, ..Self::set(key, value) }
    }

    /// Where our value is: its index in the list, or 0 for a plain value.
    fn find(&self, document: &Document) -> anyhow::Result<Option<usize>> {
        Ok(match document.get(&self.key)? {
            Some(Value::Array(list)) if self.in_list => list.iter().position(|entry| *entry == self.value),
            Some(value) if !self.in_list && value == self.value => Some(0),
            _ => None,
        })
    }

    fn apply(&self, document: &mut Document) -> anyhow::Result<()> {
        match (self.find(document)?, self.in_list) {
            (Some(_), _) => Ok(()),
            (None, false) => document.set(&self.key, &self.value),
            (None, true) if document.get(&self.key)?.is_some() => document.push(&self.key, &self.value),
            (None, true) => document.set(&self.key, &json!([self.value])),
        }
    }

    fn undo(&self, document: &mut Document, original: &Document) -> anyhow::Result<()> {
        let Some(index) = self.find(document)? else { return Ok(()) };
        let previous = original.get(&self.key)?;
        if self.in_list {
            document.remove_item(&self.key, index)?;
        }
        match previous {
            Some(_) if self.in_list => Ok(()),
            Some(previous) => document.set(&self.key, &previous),
            None if self.in_list && document.get(&self.key)? != Some(json!([])) => Ok(()),
            None => document.remove(&self.key),
        }
    }

    fn line(&self, sign: char) -> String {
        format!("{sign} {}{}: {}", self.key.join("."), if self.in_list { "[]" } else { "" }, self.value)
    }
}

impl Edit {
    pub fn is_applied(&self) -> anyhow::Result<bool> {
        Ok(self.present(&self.changes, jsonc::read(&self.path)?.as_deref())?.len() == self.changes.len())
    }

    /// Makes the changes in place of those of an earlier setup. Receipts are kept in `receipts`.
    pub fn apply(&self, receipts: &Path, dry_run: bool) -> anyhow::Result<Outcome> {
        let (current, receipt) = (jsonc::read(&self.path)?, self.receipt(receipts)?);
        let earlier = receipt.as_ref().map_or(&[][..], |receipt| &receipt.changes);
        let mut outdated = self.present(earlier, current.as_deref())?;
        outdated.retain(|change| !self.changes.contains(change));
        let present = self.present(&self.changes, current.as_deref())?;
        let missing = self.changes.iter().filter(|change| !present.contains(change));
        let lines: Vec<_> = outdated
            .iter()
            .map(|change| change.line('-'))
            .chain(missing.map(|change| change.line('+')))
            .collect();
        if lines.is_empty() {
            return Ok(self.outcome(lines));
        }
        let before = self.without_ours(current, receipt.as_ref())?;
        let mut document = self.document(before.as_deref());
        self.changes.iter().try_for_each(|change| change.apply(&mut document))?;
        if !dry_run {
            let missing_folders = self.path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
            let folders_made = receipt.map_or(missing_folders, |receipt| receipt.folders_made);
            let receipt =
                Receipt { before, after: document.text, changes: self.changes.clone(), folders_made };
            write(&self.receipt_path(receipts), &serde_json::to_string(&receipt)?)?;
            write(&self.path, &receipt.after)?;
        }
        Ok(self.outcome(lines))
    }

    pub fn remove(&self, receipts: &Path, dry_run: bool) -> anyhow::Result<Outcome> {
        let (current, receipt) = (jsonc::read(&self.path)?, self.receipt(receipts)?);
        let ours = receipt.as_ref().map_or(&self.changes, |receipt| &receipt.changes);
        let lines: Vec<_> =
            self.present(ours, current.as_deref())?.iter().map(|change| change.line('-')).collect();
        if dry_run {
            return Ok(self.outcome(lines));
        }
        if !lines.is_empty() {
            match self.without_ours(current, receipt.as_ref())? {
                Some(text) => write(&self.path, &text)?,
                None => self.delete(receipt.as_ref().map_or(0, |receipt| receipt.folders_made))?,
            }
        }
        if receipt.is_some() {
            fs::remove_file(self.receipt_path(receipts))?;
        }
        Ok(self.outcome(lines))
    }

    fn without_ours(
        &self,
        current: Option<String>,
        receipt: Option<&Receipt>,
    ) -> anyhow::Result<Option<String>> {
        let Some(current) = current else { return Ok(None) };
        if let Some(receipt) = receipt.filter(|receipt| receipt.after == current) {
            return Ok(receipt.before.clone());
        }
        let original = self.document(receipt.and_then(|receipt| receipt.before.as_deref()));
        let mut document = Document::new(&self.path, current);
        for change in receipt.map_or(&self.changes, |receipt| &receipt.changes) {
            change.undo(&mut document, &original)?;
        }
        Ok(Some(document.text))
    }

    fn present<'a>(&self, changes: &'a [Change], text: Option<&str>) -> anyhow::Result<Vec<&'a Change>> {
        let document = self.document(text);
        changes
            .iter()
            .filter_map(|change| change.find(&document).map(|found| found.and(Some(change))).transpose())
            .collect()
    }

    fn document(&self, text: Option<&str>) -> Document<'_> {
        Document::new(&self.path, text.unwrap_or_default().to_owned())
    }

    fn delete(&self, folders_made: usize) -> anyhow::Result<()> {
        fs::remove_file(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))?;
        // A folder that the host has used since is not empty, and stays.
        let _ = self.path.ancestors().skip(1).take(folders_made).try_for_each(fs::remove_dir);
        Ok(())
    }

    fn receipt_path(&self, receipts: &Path) -> PathBuf {
        receipts.join(format!("{:.16x}.json", Sha256::digest(self.path.as_os_str().as_encoded_bytes())))
    }

    /// A damaged receipt counts as none: our entries can be found without it.
    fn receipt(&self, receipts: &Path) -> anyhow::Result<Option<Receipt>> {
        match fs::read(self.receipt_path(receipts)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            read => {
                Ok(serde_json::from_slice(&read.context("cannot read the record of the last setup")?).ok())
            }
        }
    }

    fn outcome(&self, changes: Vec<String>) -> Outcome {
        Outcome { path: self.path.display().to_string(), changes }
    }
}

fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    jsonc::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests;
