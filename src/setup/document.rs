//! One way to read and change a host's settings, in JSONC or TOML, that keeps comments and layout.

use std::path::Path;

use anyhow::{Context, anyhow};
use jsonc_parser::cst::CstObject;
use serde::Serialize;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::config::jsonc;

pub(super) struct Document<'a> {
    path: &'a Path,
    pub text: String,
}

impl<'a> Document<'a> {
    pub fn new(path: &'a Path, text: String) -> Self {
        Self { path, text }
    }

    pub fn get(&self, key: &[String]) -> anyhow::Result<Option<Value>> {
        let whole: Value = if self.is_toml() {
            toml_edit::de::from_str(&self.text).with_context(|| self.path.display().to_string())?
        } else {
            jsonc::parse(self.path, &self.text)?
        };
        Ok(key.iter().try_fold(&whole, |parent, name| parent.get(name)).cloned())
    }

    pub fn set(&mut self, key: &[String], value: &Value) -> anyhow::Result<()> {
        self.change(|top| jsonc::set(top, key, value), |top| toml_set(top, key, value))
    }

    /// Also removes the objects that this empties.
    pub fn remove(&mut self, key: &[String]) -> anyhow::Result<()> {
        let in_json = |top: &CstObject| {
            jsonc::remove(top, key);
            Ok(())
        };
        self.change(in_json, |top| {
            toml_remove(top, key);
            Ok(())
        })
    }

    /// Adds to the list at `key`, which must exist.
    pub fn push(&mut self, key: &[String], value: &Value) -> anyhow::Result<()> {
        self.change(
            |top| json_list(top, key).map(|list| drop(list.append(jsonc::input(value)))),
            |top| {
                toml_list(top, key)?.push(toml_value(value)?);
                Ok(())
            },
        )
    }

    pub fn remove_item(&mut self, key: &[String], index: usize) -> anyhow::Result<()> {
        self.change(
            |top| json_list(top, key).map(|list| list.elements().swap_remove(index).remove()),
            |top| toml_list(top, key).map(|list| drop(list.remove(index))),
        )
    }

    fn is_toml(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "toml")
    }

    fn change(
        &mut self,
        in_json: impl FnOnce(&CstObject) -> Result<(), String>,
        in_toml: impl FnOnce(&mut dyn TableLike) -> Result<(), String>,
    ) -> anyhow::Result<()> {
        if !self.is_toml() {
            self.text = jsonc::edit(self.path, &self.text, in_json)?;
            return Ok(());
        }
        let mut document: DocumentMut = self.text.parse().with_context(|| self.path.display().to_string())?;
        in_toml(document.as_table_mut()).map_err(|error| anyhow!("{}: {error}", self.path.display()))?;
        // toml_edit writes LF and no byte order mark, whatever it read.
        let mark = if self.text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        self.text = mark.to_owned() + &document.to_string().replace("\r\n", "\n").replace('\n', newline);
        Ok(())
    }
}

fn not_a_list(key: &[String]) -> String {
    format!("{:?} is not a list", key.join("."))
}

fn json_list(top: &CstObject, key: &[String]) -> Result<jsonc_parser::cst::CstArray, String> {
    let (name, parents) = key.split_last().ok_or_else(|| not_a_list(key))?;
    jsonc::object_at(top, parents)?.array_value(name).ok_or_else(|| not_a_list(key))
}

fn toml_value(value: &Value) -> Result<toml_edit::Value, String> {
    value.serialize(toml_edit::ser::ValueSerializer::new()).map_err(|error| error.to_string())
}

/// The place of `key`, with the tables that lead to it made.
fn toml_slot<'a>(top: &'a mut dyn TableLike, key: &[String]) -> Result<&'a mut Item, String> {
    let (name, parents) = key.split_last().ok_or("the key is empty")?;
    let parent = parents.iter().try_fold(top, |parent, name| {
        let mut table = Table::new();
        table.set_implicit(true);
        if !parent.contains_key(name) {
            parent.insert(name, Item::Table(table));
        }
        parent
            .get_mut(name)
            .and_then(Item::as_table_like_mut)
            .ok_or_else(|| format!("{name:?} is not a table"))
    })?;
    Ok(parent.entry(name).or_insert(toml_edit::value(false)))
}

fn toml_set(top: &mut dyn TableLike, key: &[String], value: &Value) -> Result<(), String> {
    let slot = toml_slot(top, key)?;
    let mut value = toml_value(value)?;
    if let Some(old) = slot.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *slot = Item::Value(value);
    Ok(())
}

fn toml_list<'a>(top: &'a mut dyn TableLike, key: &[String]) -> Result<&'a mut toml_edit::Array, String> {
    toml_slot(top, key)?.as_array_mut().ok_or_else(|| not_a_list(key))
}

fn toml_remove(table: &mut dyn TableLike, key: &[String]) {
    let Some((name, rest)) = key.split_first() else { return };
    let is_emptied = |item: &mut Item| {
        item.as_table_like_mut().is_some_and(|inner| {
            toml_remove(inner, rest);
            inner.is_empty()
        })
    };
    if rest.is_empty() || table.get_mut(name).is_some_and(is_emptied) {
        table.remove(name);
    }
}
