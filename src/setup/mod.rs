//! Brings a host and its plugin together: for one launch, or for good by editing the host's settings.

mod claude;
pub mod codex;
mod document;
mod edit;
mod opencode;
pub mod pi;
mod plugins;
mod replaced;

use std::ffi::OsString;

use anyhow::Context;

pub use edit::{Change, Edit, Outcome};
pub use plugins::Plugins;
pub use replaced::{Replaced, still_installed};

const ADAPTERS: &[Adapter] = &[pi::ADAPTER, opencode::ADAPTER, claude::ADAPTER, codex::ADAPTER];

/// How one host loads tend.
pub struct Adapter {
    /// The host's program, and its name on our command line.
    pub name: &'static str,
    /// What `tend setup` changes. It must name only `Plugins::stable` paths, which outlast an upgrade.
    pub edits: fn(&Plugins) -> anyhow::Result<Vec<Edit>>,
    /// Adds the plugin to one launch, and changes no file of the user's.
    pub load_plugin: fn(&Plugins, &mut Launch) -> anyhow::Result<()>,
}

impl Adapter {
    pub fn all() -> &'static [Self] {
        ADAPTERS
    }

    pub fn named(name: &str) -> anyhow::Result<&'static Self> {
        ADAPTERS.iter().find(|adapter| adapter.name.eq_ignore_ascii_case(name)).with_context(|| {
            let names: Vec<_> = ADAPTERS.iter().map(|adapter| adapter.name).collect();
            format!("{name:?} is not a host; use one of {}", names.join(", "))
        })
    }

    pub fn is_installed(&self) -> bool {
        which::which(self.name).is_ok()
    }

    /// Changes no file unless all of the host's files can be understood.
    pub fn set_up(&self, dry_run: bool) -> anyhow::Result<Vec<Outcome>> {
        let plugins = Plugins::locate()?;
        let edits = (self.edits)(&plugins.stable())?;
        let apply = |dry_run| edits.iter().map(|edit| edit.apply(&plugins.receipts(), dry_run)).collect();
        let planned: anyhow::Result<_> = apply(true);
        if dry_run || planned.is_err() {
            return planned;
        }
        Plugins::unpack()?.make_current()?;
        apply(false)
    }

    /// Leaves the unpacked plugins, which a running host may be using.
    pub fn remove(&self, dry_run: bool) -> anyhow::Result<Vec<Outcome>> {
        let plugins = Plugins::locate()?.stable();
        (self.edits)(&plugins)?.iter().map(|edit| edit.remove(&plugins.receipts(), dry_run)).collect()
    }

    /// Whether the host's own settings load tend.
    pub fn is_set_up(&self) -> anyhow::Result<bool> {
        let edits = (self.edits)(&Plugins::locate()?.stable())?;
        edits.iter().try_fold(true, |so_far, edit| Ok(so_far && edit.is_applied()?))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Variables to add to the environment.
    pub env: Vec<(OsString, OsString)>,
}

/// The host's command with its plugin loaded. If that cannot be arranged, the user is told and the
/// host starts without it.
pub fn launch(host: &str, args: Vec<OsString>) -> anyhow::Result<Launch> {
    let adapter = Adapter::named(host)?;
    let bare = Launch { program: adapter.name.into(), args, env: Vec::new() };
    let with_plugin = Plugins::unpack().and_then(|plugins| {
        let mut launch = bare.clone();
        launch.env.push(("TEND_BIN".into(), plugins.binary().into()));
        (adapter.load_plugin)(&plugins, &mut launch).map(|()| launch)
    });
    Ok(with_plugin.unwrap_or_else(|error| {
        eprintln!("tend: starting {} without its plugin: {error:#}", adapter.name);
        bare
    }))
}
