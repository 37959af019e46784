//! Embeds the plugins under `hosts/`, with a digest so that the binary need not hash them to start.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const NOT_SHIPPED: [&str; 3] = ["node_modules", "tsconfig.json", ".DS_Store"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=hosts");
    let (mut list, mut digest) = (String::new(), DefaultHasher::new());
    for path in files(Path::new("hosts"))? {
        let (name, text) = (path.strip_prefix("hosts")?, fs::read_to_string(&path)?);
        (name, &text).hash(&mut digest);
        writeln!(list, "({name:?}, {text:?}),")?;
    }
    let code =
        format!("const FILES: &[(&str, &str)] = &[{list}];\nconst DIGEST: u64 = {};\n", digest.finish());
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("plugins.rs"), code)?)
}

fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if NOT_SHIPPED.iter().any(|name| path.ends_with(name)) => {}
            path if path.is_dir() => found.extend(files(&path)?),
            path => found.push(path),
        }
    }
    found.sort();
    Ok(found)
}
