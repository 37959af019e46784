//! Embeds the plugins under `hosts/`, with a digest so that the binary need not hash them to start,
//! and links it to start quickly.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const NOT_SHIPPED: [&str; 3] = ["node_modules", "tsconfig.json", ".DS_Store"];

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=hosts");
    println!("cargo::rustc-check-cfg=cfg(static_glibc)");
    if is_plain_glibc_build()? {
        // Relocating the binary would cost every command a quarter of a millisecond, and every keeper 250 KB.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        if env::var("PROFILE")? == "release" && has_static_glibc() {
            link_statically()?;
        }
    }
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

/// A build that brings its own flags, linker or target is linked as it asks.
fn is_plain_glibc_build() -> Result<bool> {
    let target = env::var("TARGET")?;
    Ok(target.ends_with("linux-gnu")
        && target == env::var("HOST")?
        && env::var("CARGO_ENCODED_RUSTFLAGS")?.is_empty()
        && env::var_os("RUSTC_LINKER").is_none())
}

/// Some distributions package it apart. The compiler gives a whole path only for a file that it has.
fn has_static_glibc() -> bool {
    Command::new("cc").arg("-print-file-name=libc.a").output().is_ok_and(|it| it.stdout.starts_with(b"/"))
}

/// Loading shared libraries would cost every command half a millisecond. A package cannot ask
/// `cargo install` for `crt-static`, so the libraries that rustc names lead to the static ones instead.
fn link_statically() -> Result<()> {
    let folder = Path::new(&env::var("OUT_DIR")?).join("static");
    fs::create_dir_all(&folder)?;
    for name in ["util", "rt", "pthread", "m", "dl"] {
        fs::write(folder.join(format!("lib{name}.so")), format!("INPUT(-l:lib{name}.a)"))?;
    }
    for name in ["gcc_s", "c"] {
        fs::write(folder.join(format!("lib{name}.so")), "GROUP(-l:libgcc_eh.a -l:libgcc.a -l:libc.a)")?;
    }
    // The standard library refers to this weakly, and without it would fork to start each command.
    let spawn = "-Wl,--undefined=posix_spawn_file_actions_addchdir_np";
    for argument in [&format!("-L{}", folder.display()), "-static", spawn] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    println!("cargo::rustc-cfg=static_glibc");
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
