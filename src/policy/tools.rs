//! Translates `blocked_tools_in_bg` into the names that one host uses.

use crate::job::Host;

/// One kind of tool, and its names on Pi, OpenCode, Claude Code and Codex.
struct Kind {
    /// Names that no host uses.
    aliases: &'static [&'static str],
    by_host: [&'static [&'static str]; 4],
}

const KINDS: &[Kind] = &[
    Kind {
        aliases: &["shell", "run_command"],
        by_host: [&["bash"], &["bash"], &["Bash", "Monitor"], &["Bash", "exec_command", "write_stdin"]],
    },
    // An edit or a patch writes a file too, so blocking only one of them would block nothing.
    Kind {
        aliases: &["write_file", "edit_file", "patch"],
        by_host: [
            &["write", "edit"],
            &["write", "edit", "apply_patch"],
            &["Write", "Edit", "NotebookEdit"],
            &["apply_patch"],
        ],
    },
    Kind { aliases: &["read_file"], by_host: [&["read"], &["read"], &["Read"], &[]] },
    Kind { aliases: &["search_files"], by_host: [&["grep"], &["grep"], &["Grep"], &[]] },
    Kind { aliases: &["list_files"], by_host: [&["find", "ls"], &["glob"], &["Glob"], &[]] },
    Kind { aliases: &["fetch"], by_host: [&[], &["webfetch"], &["WebFetch"], &[]] },
    Kind { aliases: &[], by_host: [&[], &["websearch"], &["WebSearch"], &["web_search"]] },
    Kind { aliases: &[], by_host: [&[], &["todowrite"], &["TodoWrite"], &["update_plan"]] },
    Kind {
        aliases: &["subagent"],
        by_host: [&["task", "task_bg"], &["task", "task_bg"], &["Agent"], &["spawn_agent"]],
    },
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlockedTools {
    /// The host's own names. They include the unknown ones, in case such a tool appears later.
    pub tools: Vec<String>,
    /// Names from the settings that match no tool, to be reported.
    pub unknown: Vec<String>,
}

impl BlockedTools {
    pub fn blocks(&self, tool: &str) -> bool {
        self.tools.iter().any(|blocked| same_name(blocked, tool))
    }
}

/// `offered` lists the host's tools where it can tell, so that plugins' and MCP tools are known too.
pub fn blocked_tools(names: &[String], host: Host, offered: &[String]) -> BlockedTools {
    let mut blocked = BlockedTools::default();
    for name in names {
        let is_named = |kind: &&Kind| {
            kind.by_host.iter().copied().flatten().chain(kind.aliases).any(|known| same_name(known, name))
        };
        let kind = KINDS.iter().find(is_named);
        let own = offered.iter().find(|tool| same_name(tool, name));
        blocked.tools.extend(kind.map_or(&[][..], |kind| kind.on(host)).iter().map(|&tool| tool.to_owned()));
        blocked.tools.extend(own.cloned());
        if kind.is_none() && own.is_none() {
            blocked.tools.push(name.clone());
            blocked.unknown.push(name.clone());
        }
    }
    blocked.tools.sort();
    blocked.tools.dedup();
    blocked
}

impl Kind {
    fn on(&self, host: Host) -> &'static [&'static str] {
        match host {
            Host::Pi => self.by_host[0],
            Host::Opencode => self.by_host[1],
            Host::Claude => self.by_host[2],
            Host::Codex => self.by_host[3],
            Host::Mcp | Host::Shell => &[],
        }
    }
}

/// `web_fetch`, `webfetch` and `WebFetch` are one name.
fn same_name(a: &str, b: &str) -> bool {
    let letters = |name: &str| name.trim().replace(['_', '-'], "").to_lowercase();
    letters(a) == letters(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(names: &[&str]) -> Vec<String> {
        names.iter().map(|&name| name.to_owned()).collect()
    }

    #[test]
    fn a_generic_name_becomes_each_hosts_own() {
        let on = |host| blocked_tools(&names(&["write_file"]), host, &[]).tools;
        assert_eq!(on(Host::Pi), ["edit", "write"]);
        assert_eq!(on(Host::Opencode), ["apply_patch", "edit", "write"]);
        assert_eq!(on(Host::Claude), ["Edit", "NotebookEdit", "Write"]);
        assert_eq!(on(Host::Codex), ["apply_patch"]);
    }

    #[test]
    fn only_a_name_that_matches_nothing_is_reported() {
        let blocked = blocked_tools(&names(&["web_fetch", "Deploy", "bsah"]), Host::Pi, &names(&["deploy"]));
        assert_eq!(blocked.unknown, ["bsah"]);
        assert!(blocked.blocks("deploy") && blocked.blocks("bsah") && !blocked.blocks("bash"));
    }
}
