//! How a slash word is described to a client.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that `/name` runs or expands to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandInfo {
    /// Without the slash. A skill's starts with `skill:`.
    pub name: String,
    /// For a menu. Absent for a command that was registered without one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether it is a command, a template or a skill.
    pub source: CommandSource,
    /// Its file, if it has one.
    pub source_info: SourceInfo,
}

/// What stands behind a slash word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CommandSource {
    /// Registered by the program.
    Extension,
    /// A prompt template.
    Prompt,
    /// A skill, whose instructions take the word's place.
    Skill,
}

/// Where a command comes from, in Pi's terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceInfo {
    /// The file's absolute path, or `<inline>` for a registered command.
    pub path: String,
    /// `local` for a file, `inline` for a registered command.
    pub source: String,
    /// Always `temporary`: it was given to this session, not found in settings.
    pub scope: String,
    /// Always `top-level`.
    pub origin: String,
}

impl CommandInfo {
    /// Describes a command that the program registered.
    pub fn extension(name: &str, description: Option<&str>) -> Self {
        Self {
            name: name.into(),
            description: description.map(String::from),
            source: CommandSource::Extension,
            source_info: SourceInfo::new("<inline>".into(), "inline"),
        }
    }

    pub(super) fn file(name: String, description: &str, source: CommandSource, path: &Path) -> Self {
        let source_info = SourceInfo::new(path.display().to_string(), "local");
        Self { name, description: Some(description.into()), source, source_info }
    }
}

impl SourceInfo {
    fn new(path: String, source: &str) -> Self {
        Self { path, source: source.into(), scope: "temporary".into(), origin: "top-level".into() }
    }
}
