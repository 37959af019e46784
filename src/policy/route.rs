//! The cascade that sends a subagent to the background or the foreground.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase", try_from = "String")]
#[schemars(!try_from, extend("enum" = ["background", "foreground", "ask", "bg", "fg"]))]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Background,
    Foreground,
    Ask,
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "background" | "bg" => Ok(Self::Background),
            "foreground" | "fg" => Ok(Self::Foreground),
            "ask" => Ok(Self::Ask),
            _ => Err(format!("{text:?} is not a mode; use background (bg), foreground (fg) or ask")),
        }
    }
}

impl TryFrom<String> for Mode {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rules<'a> {
    /// The name `*` stands for every agent that no other rule covers.
    pub by_name: &'a BTreeMap<String, Mode>,
    pub by_type: &'a BTreeMap<String, Mode>,
}

impl Rules<'_> {
    /// Whether some agent can be held in the foreground by these rules.
    pub fn can_choose_foreground(&self) -> bool {
        self.by_name.values().chain(self.by_type.values()).any(|&mode| mode != Mode::Background)
    }
}

/// What decided, in order of precedence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    SessionOverride,
    AgentName(String),
    AgentType(String),
    Wildcard,
    Call,
    Default,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SessionOverride => f.write_str("session override"),
            Self::AgentName(name) => write!(f, "agent name {name:?}"),
            Self::AgentType(kind) => write!(f, "agent type {kind:?}"),
            Self::Wildcard => f.write_str("agent name \"*\""),
            Self::Call => f.write_str("the call's own choice"),
            Self::Default => f.write_str("default"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub mode: Mode,
    pub rule: Rule,
}

/// `asked` is what the call itself asked for, if it said.
pub fn route(
    rules: Rules,
    session_override: Option<Mode>,
    agent_name: &str,
    agent_type: &str,
    asked: Option<Mode>,
) -> Decision {
    let decide = |mode, rule| Decision { mode, rule };
    let by_name = || {
        for_agent(rules.by_name, agent_name).map(|(name, &mode)| decide(mode, Rule::AgentName(name.clone())))
    };
    let by_type = || {
        for_agent(rules.by_type, agent_type).map(|(kind, &mode)| decide(mode, Rule::AgentType(kind.clone())))
    };
    let wildcard =
        || rules.by_name.get("*").or(rules.by_type.get("*")).map(|&mode| decide(mode, Rule::Wildcard));
    session_override
        .map(|mode| decide(mode, Rule::SessionOverride))
        .or_else(by_name)
        .or_else(by_type)
        .or_else(wildcard)
        .or(asked.map(|mode| decide(mode, Rule::Call)))
        .unwrap_or(decide(Mode::Foreground, Rule::Default))
}

/// Hosts spell one agent differently (`Explore`, `explore`), so case only breaks ties.
fn for_agent<'a, T>(rules: &'a BTreeMap<String, T>, name: &str) -> Option<(&'a String, &'a T)> {
    rules.get_key_value(name).or_else(|| rules.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)))
}

#[cfg(test)]
mod tests {
    use super::Mode::{Ask, Background, Foreground};
    use super::*;

    fn modes(rules: &[(&str, Mode)]) -> BTreeMap<String, Mode> {
        rules.iter().map(|&(name, mode)| (name.to_owned(), mode)).collect()
    }

    #[test]
    fn each_rule_decides_only_when_those_above_it_are_silent() {
        let by_name = modes(&[("explore", Background), ("*", Ask)]);
        let by_type = modes(&[("tool", Foreground)]);
        let none = modes(&[]);
        let rules = Rules { by_name: &by_name, by_type: &by_type };
        let no_rules = Rules { by_name: &none, by_type: &none };
        let cases = [
            (
                route(rules, Some(Foreground), "explore", "tool", Some(Background)),
                Foreground,
                "session override",
            ),
            (route(rules, None, "Explore", "tool", Some(Foreground)), Background, "agent name \"explore\""),
            (route(rules, None, "other", "tool", Some(Background)), Foreground, "agent type \"tool\""),
            (route(rules, None, "other", "subagent", Some(Background)), Ask, "agent name \"*\""),
            (
                route(no_rules, None, "other", "subagent", Some(Background)),
                Background,
                "the call's own choice",
            ),
            (route(no_rules, None, "other", "subagent", None), Foreground, "default"),
        ];
        for (decision, mode, rule) in cases {
            assert_eq!((decision.mode, decision.rule.to_string().as_str()), (mode, rule));
        }
    }

    #[test]
    fn modes_are_read_in_any_case_and_in_short() {
        assert_eq!(["BG", "Foreground", " ask"].map(str::parse), [Ok(Background), Ok(Foreground), Ok(Ask)]);
        assert!("later".parse::<Mode>().unwrap_err().contains("background (bg)"));
    }
}
