//! Agents, as Pi defines them: Markdown files with front matter, whose body is the agent's instructions.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gray_matter::Matter;
use gray_matter::engine::YAML;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::paths;
use crate::output::plain;

/// Two hosts take the instructions as one argument, which Linux limits to 128 KiB.
const FILE_BYTES: u64 = 100 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Agent {
    pub name: String,
    pub description: String,
    /// The most that it may use, in Pi's names.
    pub tools: Option<Vec<String>>,
    pub model: Option<String>,
    pub instructions: String,
}

#[derive(Debug, Default)]
pub struct Catalogue {
    pub agents: Vec<Agent>,
    /// Files that could not be read as agents, each with the cause.
    pub unusable: Vec<(PathBuf, String)>,
}

#[derive(Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
    tools: Option<ToolList>,
    model: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of names, such as `read, grep`")]
enum ToolList {
    Text(String),
    List(Vec<String>),
}

impl Catalogue {
    /// The first definition of a name holds. The user's come first, since Pi trusts a project that
    /// has only agent files without asking anyone.
    pub(super) fn load(project: Option<&Path>) -> Self {
        let own = paths::pi_agent_dir().ok().map(|folder| folder.join("agents"));
        let above = project.into_iter().flat_map(Path::ancestors);
        let nearest = above.map(|folder| folder.join(".pi/agents")).find(|folder| folder.is_dir());
        let mut catalogue = Self::default();
        for path in own.iter().chain(&nearest).flat_map(|folder| markdown_files(folder)) {
            match read(&path) {
                Ok(agent) => catalogue.add(agent),
                Err(error) => catalogue.unusable.push((path, format!("{error:#}"))),
            }
        }
        let description = "Does any task".to_owned();
        catalogue.add(Agent { name: "general".to_owned(), description, ..Agent::default() });
        catalogue
    }

    fn add(&mut self, agent: Agent) {
        if !self.agents.iter().any(|known| known.name == agent.name) {
            self.agents.push(agent);
        }
    }

    /// Letter case counts, as it does in the settings that name an agent.
    pub fn find(&self, name: &str) -> Result<&Agent> {
        let describe = |(path, cause): &(PathBuf, String)| format!("{} is unusable: {cause}", path.display());
        // A broken file may be the one that restricts this agent, so no other stands in for it.
        if let Some(broken) = self.unusable.iter().find(|(path, _)| path.file_stem() == Some(name.as_ref())) {
            bail!(plain(&describe(broken)));
        }
        self.agents.iter().find(|agent| agent.name == name).with_context(|| {
            let names: Vec<_> = self.agents.iter().map(|agent| agent.name.as_str()).collect();
            let valid = format!("there is no agent {name:?}; use one of {}", names.join(", "));
            let parts: Vec<_> = std::iter::once(valid).chain(self.unusable.iter().map(describe)).collect();
            plain(&parts.join("; "))
        })
    }
}

/// A folder that is missing defines no agents.
fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_markdown = |path: &PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md"));
    let mut files: Vec<_> = paths.filter(is_markdown).filter(|path| path.is_file()).collect();
    files.sort();
    files
}

fn read(path: &Path) -> Result<Agent> {
    let size = fs::metadata(path)?.len();
    ensure!(size <= FILE_BYTES, "it has {size} bytes, above the limit of {FILE_BYTES}");
    parse(&path.file_stem().unwrap_or_default().to_string_lossy(), &fs::read(path)?)
}

fn parse(file_stem: &str, bytes: &[u8]) -> Result<Agent> {
    let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!has_bad_bytes && !text.contains('\0'), "it is not UTF-8 text");
    let parsed = Matter::<YAML>::new()
        .parse::<Map<String, Value>>(text.trim_start())
        .context("its front matter is not valid YAML (lines count from the first field)")?;
    let fields = parsed.data.context("it does not start with front matter between two `---` lines")?;
    // A `Tools:` that went unread would leave the agent unrestricted.
    let fields: Value = fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
    let matter: FrontMatter = serde_path_to_error::deserialize(fields)?;
    Ok(Agent {
        name: matter.name.as_deref().unwrap_or(file_stem).trim().to_owned(),
        description: matter.description.unwrap_or_default().trim().to_owned(),
        tools: matter.tools.map(ToolList::names),
        model: matter.model,
        instructions: parsed.content.trim().to_owned(),
    })
}

impl ToolList {
    fn names(self) -> Vec<String> {
        let text = match self {
            Self::Text(text) => text,
            Self::List(names) => names.join(","),
        };
        text.split([',', ' ', '\n']).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SCOUT: &str =
        "---\nname: scout\ndescription: Looks around\ntools: read, grep\n---\n\nLook.\nReport.\n";

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let expected = parse("other", SCOUT.as_bytes()).unwrap();
        assert_eq!((expected.name.as_str(), expected.instructions.as_str()), ("scout", "Look.\nReport."));
        assert_eq!(expected.tools.as_deref().unwrap(), ["read", "grep"]);
        let utf16 = format!("\u{feff}{SCOUT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            format!("\u{feff}{}", SCOUT.replace('\n', "\r\n")),
            format!("\n\n{SCOUT}"),
            SCOUT.replace("read, grep", "[read, grep,] # only these"),
            SCOUT.replace("tools: read, grep", "Tools:\n  - read\n  - grep"),
            SCOUT.replace("name: scout\n", ""),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(parse("scout", &bytes).unwrap(), expected, "{}", String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn a_bad_file_names_its_fault() {
        let fault = |text: &str| format!("{:#}", parse("scout", text.as_bytes()).unwrap_err());
        assert!(fault("Look around.").contains("front matter"));
        assert!(fault(&SCOUT.replace("read, grep", "{read: true}")).starts_with("tools: expected a list"));
        assert!(fault(&SCOUT.replace("Looks around", "Use it: often")).contains("line"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_body_never_changes_the_tools(body in "(---|tools: bash|[a-z: ]{0,8}|\n|\r\n){0,12}") {
            let agent = parse("scout", format!("{SCOUT}{body}").as_bytes()).unwrap();
            prop_assert_eq!(agent.tools.unwrap(), ["read", "grep"]);
        }
    }
}
