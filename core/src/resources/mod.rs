//! Prompt templates and skills: Markdown files that a slash word expands to.

mod command;
mod discover;
mod document;
mod skill;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use command::{CommandInfo, CommandSource, SourceInfo};
use icu_normalizer::ComposingNormalizerBorrowed;
use skill::Skill;
use template::Template;
pub use template::substitute;

use crate::vocabulary::{Error, Result};

const SKILL_PREFIX: &str = "skill:";

/// Each by its name. Of two with the same name, the first one found is kept.
#[derive(Debug, Default)]
pub struct Resources {
    templates: BTreeMap<String, Template>,
    skills: BTreeMap<String, Skill>,
}

impl Resources {
    /// Each path is a folder or one file.
    pub fn load(prompts: &[PathBuf], skills: &[PathBuf]) -> Result<Self> {
        let mut loaded = Self::default();
        for path in prompts {
            for file in discover::templates(path)? {
                let (name, template) = Template::load(file)?;
                loaded.templates.entry(name).or_insert(template);
            }
        }
        for path in skills {
            for candidate in discover::skills(path)? {
                if let Some((name, skill)) = Skill::load(candidate)? {
                    loaded.skills.entry(name).or_insert(skill);
                }
            }
        }
        Ok(loaded)
    }

    /// Expands `/skill:name args` and `/template args`. Any other text gives `None`.
    pub fn expand(&self, text: &str, max_bytes: usize) -> Result<Option<String>> {
        let Some(command) = text.strip_prefix('/') else { return Ok(None) };
        let (word, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        let word = command_name(word);
        if let Some((name, skill)) = word.strip_prefix(SKILL_PREFIX).and_then(|name| self.skills.get_key_value(name)) {
            return skill.expand(name, arguments.trim(), max_bytes).map(Some);
        }
        self.templates.get(&word).map(|template| substitute(&template.body, arguments, max_bytes)).transpose()
    }

    /// The section of the system prompt that tells the model which skills there are.
    pub fn skill_listing(&self) -> Option<String> {
        skill::listing(&self.skills)
    }

    pub fn commands(&self) -> Vec<CommandInfo> {
        let templates = self.templates.iter().map(|(name, template)| {
            CommandInfo::file(name.clone(), &template.description, CommandSource::Prompt, &template.path)
        });
        let skills = self.skills.iter().map(|(name, skill)| {
            CommandInfo::file(format!("{SKILL_PREFIX}{name}"), &skill.description, CommandSource::Skill, &skill.path)
        });
        templates.chain(skills).collect()
    }
}

/// A name as it is typed: one word, with accents composed. macOS often stores them decomposed.
fn command_name(name: &str) -> String {
    ComposingNormalizerBorrowed::new_nfc().normalize(name.trim()).replace(char::is_whitespace, "-")
}

/// Text that refuses to grow past the size of a message.
struct Expansion {
    text: String,
    max_bytes: usize,
}

impl Expansion {
    fn new(max_bytes: usize) -> Self {
        Self { text: String::new(), max_bytes }
    }

    fn push(&mut self, part: &str) -> Result<()> {
        if part.len() > self.max_bytes - self.text.len() {
            return Err(Error::limit("the message", "messageBytes", self.max_bytes));
        }
        self.text.push_str(part);
        Ok(())
    }
}
