//! Processes that outlive their owner because they carry the user's own work or are shared by design.

use std::cell::LazyCell;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::os::{self, Process};

/// Linux cuts a process's name to this many bytes.
const SHORT_NAME_BYTES: usize = 15;

/// Processes that cleanup leaves running, with all that is below them. An empty list spares nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SpareList(pub Vec<SpareRule>);

/// Matches a process that meets every condition given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SpareRule {
    /// What reports call it.
    pub name: String,
    /// Process names, as `ps -o comm` shows them.
    pub programs: Vec<String>,
    /// Its first argument must be this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subcommand: Option<String>,
    /// One of these must be a word of its command line. `*` at either end stands for any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<String>,
    /// None of these may be a word of its command line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub without: Vec<String>,
    /// Environment variables that it must not have set differently from the host.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub same_variables: Vec<String>,
    /// It must have left its parent's session, as a daemon does and its client does not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub daemon: bool,
}

impl SpareList {
    pub fn strict() -> Self {
        Self(Vec::new())
    }

    pub fn rule_for(&self, process: &Process) -> Option<&SpareRule> {
        // Some programs rewrite their arguments into one string, so words are all that is left.
        let command_line = LazyCell::new(|| os::arguments(process.pid()).join(" "));
        self.0.iter().find(|rule| {
            rule.names(&process.name)
                // One that is ending has no arguments left, which would pass for having none forbidden.
                && !command_line.is_empty()
                && rule.accepts(&command_line)
                && (!rule.daemon || is_daemon(process))
                && rule
                    .same_variables
                    .iter()
                    .all(|name| process.variable(name).is_none_or(|theirs| std::env::var(name) == Ok(theirs)))
        })
    }
}

impl SpareRule {
    fn names(&self, name: &str) -> bool {
        let may_be_cut = name.len() >= SHORT_NAME_BYTES;
        self.programs.iter().any(|program| program == name || (may_be_cut && program.starts_with(name)))
    }

    fn accepts(&self, command_line: &str) -> bool {
        let occurs = |pattern: &String| command_line.split_whitespace().any(|word| fits(pattern, word));
        let is_first = |wanted: &str| command_line.split_whitespace().nth(1) == Some(wanted);
        self.subcommand.as_deref().is_none_or(is_first)
            && (self.with.is_empty() || self.with.iter().any(occurs))
            && !self.without.iter().any(occurs)
    }
}

fn fits(pattern: &str, word: &str) -> bool {
    let text = pattern.trim_matches('*');
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => word.contains(text),
        (true, false) => word.ends_with(text),
        (false, true) => word.starts_with(text),
        (false, false) => word == text,
    }
}

fn is_daemon(process: &Process) -> bool {
    process
        .parent
        .and_then(|pid| Process::of(pid).ok())
        .is_none_or(|parent| parent.session != process.session)
}

impl Default for SpareList {
    fn default() -> Self {
        let list = |text: &str| text.split(", ").map(str::to_owned).collect::<Vec<_>>();
        let rule = |name: &str, programs| SpareRule {
            name: name.into(),
            programs: list(programs),
            ..<_>::default()
        };
        let daemon = |name, programs| SpareRule { daemon: true, ..rule(name, programs) };
        let editors = "code, code-insiders, codium, cursor, windsurf, zed-editor, Zed, sublime_text, gvim, \
                       gedit, kate, idea, pycharm, webstorm, goland, clion, rustrover";
        let chromiums = "chrome, chromium, chromium-browser, brave, msedge, vivaldi-bin, Google Chrome";
        let automated_chromium =
            "--headless*, --user-data-dir*, --remote-debugging*, --enable-automation, --type=*";
        let automated_firefox =
            "*-headless, *-profile, *-marionette, *-remote-debugging*, *-screenshot, -contentproc";
        Self(vec![
            SpareRule {
                without: list("-S*, -L*"),
                same_variables: list("TMUX_TMPDIR"),
                ..daemon("tmux", "tmux: server, tmux")
            },
            SpareRule { with: list("SCREEN"), same_variables: list("SCREENDIR"), ..rule("screen", "screen") },
            daemon("key agent", "ssh-agent, gpg-agent, dirmngr, keyboxd"),
            SpareRule { with: list("[mux]"), ..rule("ssh control master", "ssh") },
            SpareRule {
                without: list("--user-data-dir*, --extensionTestsPath*, --type=*, --headless"),
                ..rule("editor", editors)
            },
            SpareRule { without: list(automated_chromium), ..rule("browser", chromiums) },
            SpareRule {
                without: list(automated_firefox),
                same_variables: list("MOZ_HEADLESS"),
                ..rule("browser", "firefox, firefox-bin, firefox-esr")
            },
            SpareRule {
                with: list("*.GradleDaemon, *.KotlinCompileDaemon, *A-server.jar, *VBCSCompiler.dll"),
                ..rule("build daemon", "java, dotnet")
            },
            daemon("build daemon", "sccache"),
            // These hold other sessions' work, and are started by whichever session comes first.
            SpareRule {
                subcommand: Some("app-server".into()),
                with: list("--managed-daemon, pid-update-loop"),
                ..daemon("Codex daemon", "codex")
            },
            SpareRule {
                subcommand: Some("daemon".into()),
                ..daemon("Claude Code daemon", "claude, claude.exe")
            },
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spared_as(name: &str, command_line: &str) -> Option<String> {
        let mut rules = SpareList::default().0.into_iter();
        rules.find(|rule| rule.names(name) && rule.accepts(command_line)).map(|rule| rule.name)
    }

    #[test]
    fn the_users_own_and_shared_programs_are_spared() {
        for (name, command_line, rule) in [
            ("tmux: server", "tmux new-session -d -s work", "tmux"),
            ("claude", "claude daemon run", "Claude Code daemon"),
            ("screen", "SCREEN -dmS work", "screen"),
            ("ssh", "ssh: /home/a/.ssh/cm-host [mux]", "ssh control master"),
            ("chromium-browse", "/usr/bin/chromium-browser https://example.org", "browser"),
            ("firefox", "firefox --new-tab index.html", "browser"),
            ("java", "java -cp x.jar org.gradle.launcher.daemon.bootstrap.GradleDaemon 8.5", "build daemon"),
        ] {
            assert_eq!(spared_as(name, command_line).as_deref(), Some(rule), "{command_line}");
        }
    }

    #[test]
    fn private_and_automated_instances_are_not() {
        for (name, command_line) in [
            ("tmux: server", "tmux -S /tmp/socket new-session -d"),
            ("tmux: server", "tmux -Ltest new-session -d"),
            ("ssh", "ssh -N -L 8080:localhost:80 host"),
            ("chrome", "/opt/chrome --headless=new"),
            ("chrome", "/opt/chrome --user-data-dir=/tmp/profile --remote-debugging-pipe"),
            ("chrome", "/opt/chrome --type=renderer"),
            ("firefox", "firefox -headless"),
            ("code", "code --extensionTestsPath=out/test"),
            ("java", "java -jar server.jar"),
            ("cod", "cod"),
            ("claude", "claude -p fix the daemon"),
            ("codex", "codex app-server"),
        ] {
            assert_eq!(spared_as(name, command_line), None, "{command_line}");
        }
    }
}
