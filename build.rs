//! Embeds the plugins under `hosts/`, with a digest so that the binary need not hash them to start.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const NOT_SHIPPED: [&str; 3] = ["node_modules", "tsconfig.json", ".DS_Store"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=hosts");
    link_at_fixed_address()?;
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

/// Relocating the binary would cost every command a quarter of a millisecond, and every keeper 250 KB.
fn link_at_fixed_address() -> Result<(), env::VarError> {
    let is_static =
        env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if env::var("TARGET")?.ends_with("linux-gnu") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    Ok(())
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
