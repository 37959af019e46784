//! What a child host may do: never more than its parent, its definition and the settings all allow.

use super::Agent;
use crate::config::{Grant, Subagents};
use crate::job::Host;
use crate::policy::{BlockedTools, blocked_tools};

const PI_SEARCHING: [&str; 3] = ["grep", "find", "ls"];
const PI_WRITING: [&str; 2] = ["edit", "write"];

#[derive(Debug)]
pub struct Rights {
    pub grant: Grant,
    /// In the host's own names.
    pub blocked: BlockedTools,
    /// For Pi: exactly these tools. Without them it has the user's usual ones.
    pub pi_tools: Option<Vec<String>>,
}

impl Rights {
    pub fn of(
        host: Host,
        agent: &Agent,
        parent_tools: Option<&[String]>,
        background: bool,
        settings: &Subagents,
    ) -> Self {
        let parent_tools = parent_tools.filter(|_| host == Host::Pi);
        // A parent that cannot write is in some plan mode, whose filter on commands a child would lack.
        let inherits = parent_tools.is_some_and(|tools| has_any(tools, &PI_WRITING));
        let mut grant = if inherits { Grant::Full } else { settings.grant(&agent.name) };
        let mut blocked = if background { settings.security.blocked_tools_in_bg.clone() } else { Vec::new() };
        if let Some(wanted) = agent.tools.as_deref().filter(|_| host != Host::Pi) {
            let writes = has_any(wanted, &PI_WRITING);
            let without_commands = if writes { Grant::Write } else { Grant::ReadOnly };
            grant = if has_any(wanted, &["bash"]) { grant } else { grant.min(without_commands) };
            blocked.extend((!writes).then(|| "write_file".to_owned()));
            blocked.extend((!has_any(wanted, &["task", "task_bg"])).then(|| "subagent".to_owned()));
        }
        let blocked = blocked_tools(&blocked, host, parent_tools.unwrap_or_default());
        let mut pi_tools = pi_tools(grant, agent, parent_tools);
        pi_tools.iter_mut().for_each(|tools| tools.retain(|tool| !blocked.blocks(tool)));
        Self { grant, blocked, pi_tools }
    }

    /// Of a host's tools for reading and for writing, those that a grant below `Full` covers.
    pub fn granted<'a>(&self, reading: &[&'a str], writing: &[&'a str]) -> Option<Vec<&'a str>> {
        let tools = covered(self.grant, reading, writing)?;
        Some(tools.into_iter().filter(|tool| !self.blocked.blocks(tool)).collect())
    }
}

fn covered<'a>(grant: Grant, reading: &[&'a str], writing: &[&'a str]) -> Option<Vec<&'a str>> {
    match grant {
        Grant::ReadOnly => Some(reading.to_vec()),
        Grant::Write => Some([reading, writing].concat()),
        Grant::Full => None,
    }
}

fn has_any(tools: &[String], names: &[&str]) -> bool {
    tools.iter().any(|tool| names.iter().any(|name| tool.eq_ignore_ascii_case(name)))
}

fn pi_tools(grant: Grant, agent: &Agent, parent_tools: Option<&[String]>) -> Option<Vec<String>> {
    let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    let granted = covered(grant, &[&["read"][..], &PI_SEARCHING].concat(), &PI_WRITING).map(|t| owned(&t));
    // Pi leaves its search tools off by default, as `bash` does their work.
    let inherited = parent_tools.map(|tools| {
        let adds_searching = has_any(tools, &["bash"]) && (granted.is_some() || agent.tools.is_some());
        let missing = PI_SEARCHING.into_iter().filter(|name| adds_searching && !has_any(tools, &[name]));
        tools.iter().cloned().chain(missing.map(str::to_owned)).collect()
    });
    let wanted = agent.tools.as_ref().map(|tools| tools.iter().map(|tool| spelled_as_in_pi(tool)).collect());
    [inherited, granted, wanted].into_iter().flatten().reduce(|mut tools: Vec<String>, limit| {
        tools.retain(|tool| has_any(&limit, &[tool]));
        tools
    })
}

/// Definitions that were written for Claude Code say `Read` and `Bash`.
fn spelled_as_in_pi(tool: &str) -> String {
    let mut built_in = ["read", "bash"].into_iter().chain(PI_SEARCHING).chain(PI_WRITING);
    built_in.find(|name| name.eq_ignore_ascii_case(tool)).unwrap_or(tool).to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};
    use proptest::test_runner::RngSeed;

    use super::*;

    fn some_tools() -> impl Strategy<Value = Vec<String>> {
        let all = ["read", "grep", "bash", "edit", "write", "task", "deploy"].map(str::to_owned);
        subsequence(all.to_vec(), 0..=7)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_child_has_no_tool_that_any_limit_withholds(
            parent in proptest::option::of(some_tools()),
            wanted in proptest::option::of(some_tools()),
            blocked in some_tools(),
            grant in select(vec![Grant::ReadOnly, Grant::Write, Grant::Full]),
        ) {
            let mut settings = Subagents::default();
            settings.grants.insert("*".to_owned(), grant);
            settings.security.blocked_tools_in_bg = blocked.clone();
            let agent = Agent { tools: wanted.clone(), ..Agent::default() };
            let rights = Rights::of(Host::Pi, &agent, parent.as_deref(), true, &settings);
            prop_assert!(rights.pi_tools.is_some() || (grant == Grant::Full && parent.is_none() && wanted.is_none()));
            let inherits = parent.as_ref().is_some_and(|parent| has_any(parent, &PI_WRITING));
            for tool in rights.pi_tools.iter().flatten() {
                let searches = PI_SEARCHING.contains(&tool.as_str());
                prop_assert!(!blocked.contains(tool));
                prop_assert!(wanted.as_ref().is_none_or(|wanted| wanted.contains(tool)));
                prop_assert!(parent.as_ref().is_none_or(|p| p.contains(tool) || (searches && has_any(p, &["bash"]))));
                prop_assert!(inherits || grant != Grant::ReadOnly || searches || tool == "read");
            }
        }
    }
}
