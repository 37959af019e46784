//! What tend's processes and plugins say to each other, and the clients that say it.

mod client;
pub mod host;
pub mod keeper;
#[cfg(test)]
pub mod typescript;
mod wire;

use anyhow::{Result, bail};

pub use client::{KeeperClient, SupervisorClient, keeper_address, supervisor_address};
pub use wire::{Connection, Decoder, Frame, Stream};

/// The major number changes when an older peer could misunderstand a message.
pub const VERSION: &str = "1.0.0";

/// Another major version is an error, and another minor one a warning.
pub fn check_version(theirs: &str, peer: &str) -> Result<Option<String>> {
    fn major_and_minor(version: &str) -> Option<(u32, u32)> {
        let mut parts = version.split('.');
        Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
    }
    let mismatch = format!("{peer} speaks protocol {theirs:?} and this tend speaks {VERSION}");
    match (major_and_minor(theirs), major_and_minor(VERSION)) {
        (Some(other), Some(own)) if other == own => Ok(None),
        (Some(other), Some(own)) if other.0 == own.0 => {
            Ok(Some(format!("{mismatch}; newer features may be missing until both are the same release")))
        }
        _ => bail!("{mismatch}; install the same release of both, then restart the host"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_major_version_must_match() {
        assert_eq!(check_version("1.0.9", "the plugin").unwrap(), None);
        assert!(check_version("1.7.0", "the plugin").unwrap().unwrap().contains("1.7.0"));
        for wrong in ["2.0.0", "0.0.1", "", "one"] {
            assert!(check_version(wrong, "the plugin").is_err(), "{wrong}");
        }
    }
}
