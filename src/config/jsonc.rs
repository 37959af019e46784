//! Reads and edits files of JSON with comments.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use jsonc_parser::errors::ParseError;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde_json::Value;

use super::problem::{Origin, Problem};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A value that is not an object, with the keys that lead to it.
pub(super) struct Leaf {
    pub key: Vec<String>,
    pub value: Value,
    pub line: usize,
}

/// The text of a settings file, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>, Problem> {
    // A project could hold a named pipe here, which would block every command.
    let read = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).and_then(|file| {
        if file.metadata()?.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if !file.metadata()?.is_file() {
            return Ok(String::new());
        }
        io::read_to_string(file.take(MAX_FILE_BYTES + 1))
    });
    match read {
        Ok(text) if text.len() as u64 > MAX_FILE_BYTES => {
            Err(problem(path, None, "the file is larger than 1 MiB"))
        }
        Ok(text) => Ok(Some(text)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(problem(path, None, format!("cannot read the file: {error}"))),
    }
}

/// Replaces a file in one step. A link to it stays a link, and its permissions stay.
pub fn write(path: &Path, text: &str) -> io::Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(existing) = fs::metadata(&target) {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(target)?;
    Ok(())
}

/// A file with nothing but comments is `null`. `path` is for errors.
pub fn parse(path: &Path, text: &str) -> Result<Value, Problem> {
    jsonc_parser::parse_to_serde_value(text, &ParseOptions::default())
        .map_err(|error| syntax_problem(path, &error))
}

pub(super) fn leaves(path: &Path, text: &str) -> Result<Vec<Leaf>, Problem> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
    let mut leaves = Vec::new();
    match parsed.map_err(|error| syntax_problem(path, &error))?.value {
        Some(ast::Value::Object(object)) => {
            let newlines: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
            collect_leaves(object, &[], &newlines, &mut leaves);
        }
        Some(_) => return Err(not_an_object(path)),
        None => {}
    }
    Ok(leaves)
}

fn collect_leaves(object: ast::Object, parent: &[String], newlines: &[usize], leaves: &mut Vec<Leaf>) {
    /// No setting is deeper, so anything that is can be reported as one value.
    const MAX_DEPTH: usize = 4;
    for property in object.properties {
        let line = newlines.partition_point(|&newline| newline < property.start()) + 1;
        let key = [parent, &[property.name.into_string()]].concat();
        match property.value {
            ast::Value::Object(inner) if key.len() < MAX_DEPTH => {
                collect_leaves(inner, &key, newlines, leaves)
            }
            value => leaves.push(Leaf { key, value: value.into(), line }),
        }
    }
}

/// Applies `change` to the top object of `text`, keeping comments and layout. `path` is for errors.
pub fn edit(
    path: &Path,
    text: &str,
    change: impl FnOnce(&CstObject) -> Result<(), String>,
) -> Result<String, Problem> {
    let root =
        CstRootNode::parse(text, &ParseOptions::default()).map_err(|error| syntax_problem(path, &error))?;
    let object = root.object_value_or_create().ok_or_else(|| not_an_object(path))?;
    change(&object).map_err(|message| problem(path, None, message))?;
    Ok(root.to_string())
}

/// Sets the value at `key`, making the objects that lead to it.
pub fn set(object: &CstObject, key: &[impl AsRef<str>], value: &Value) -> Result<(), String> {
    let (name, parents) = key.split_last().ok_or("the key is empty")?;
    let parent = object_at(object, parents)?;
    match parent.get(name.as_ref()) {
        Some(property) => property.set_value(input(value)),
        None => drop(parent.append(name.as_ref(), input(value))),
    }
    Ok(())
}

/// The object at `key`, made if it is missing.
pub fn object_at(object: &CstObject, key: &[impl AsRef<str>]) -> Result<CstObject, String> {
    key.iter().map(AsRef::as_ref).try_fold(object.clone(), |parent, name| {
        parent.object_value_or_create(name).ok_or_else(|| format!("{name:?} is not an object"))
    })
}

/// Removes the value at `key`, and each object that this leaves with no keys and no comments.
pub fn remove(object: &CstObject, key: &[impl AsRef<str>]) {
    let Some((name, rest)) = key.split_first() else { return };
    let Some(property) = object.get(name.as_ref()) else { return };
    if rest.is_empty() {
        property.remove();
    } else if let Some(inner) = property.object_value().filter(|inner| inner.get(rest[0].as_ref()).is_some())
    {
        remove(&inner, rest);
        if inner.properties().is_empty() && !inner.children().iter().any(|child| child.is_comment()) {
            property.remove();
        }
    }
}

pub fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}

fn syntax_problem(path: &Path, error: &ParseError) -> Problem {
    problem(
        path,
        Some(error.line_display()),
        format!("{} at column {}", error.kind(), error.column_display()),
    )
}

fn not_an_object(path: &Path) -> Problem {
    problem(path, Some(1), "the file must hold one object, in { }")
}

fn problem(path: &Path, line: Option<usize>, message: impl Into<String>) -> Problem {
    Problem { origin: Origin::File { path: path.to_owned(), line }, key: None, message: message.into() }
}
