//! Prompt templates and skills: Markdown files that a slash word expands to.

mod command;
mod discover;
mod document;
mod front_matter;
mod placeholder;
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

use crate::vocabulary::{Error, Event, Result};

const SKILL_PREFIX: &str = "skill:";

/// Each by its name. Of two with the same name, the first one found is kept.
#[derive(Debug, Default)]
pub struct Resources {
    templates: BTreeMap<String, Template>,
    skills: BTreeMap<String, Skill>,
    problems: Vec<Problem>,
}

/// A file that was left out.
#[derive(Debug)]
struct Problem {
    /// The slash word that it would have had.
    word: Option<String>,
    /// What an `extension_error` says that it belongs to.
    kind: &'static str,
    error: Error,
}

impl Resources {
    /// Each path is a folder or one file, and must be there. A broken file is one of the [`Self::problems`].
    pub fn load(prompts: &[PathBuf], skills: &[PathBuf]) -> Result<Self> {
        let mut loaded = Self::default();
        for path in prompts {
            discover::templates(path)?.into_iter().for_each(|file| loaded.add_template(file));
        }
        for path in skills {
            let mut unreadable = Vec::new();
            discover::skills(path, &mut unreadable)?.into_iter().for_each(|candidate| loaded.add_skill(candidate));
            loaded.problems.extend(unreadable.into_iter().map(|error| Problem { word: None, kind: "skills", error }));
        }
        Ok(loaded)
    }

    fn add_template(&mut self, file: PathBuf) {
        let name = Template::name(&file);
        match Template::load(file) {
            Ok(template) => _ = self.templates.entry(name).or_insert(template),
            Err(error) => self.problems.push(Problem { word: Some(name), kind: "prompts", error }),
        }
    }

    fn add_skill(&mut self, candidate: discover::Candidate) {
        let word = Some(format!("{SKILL_PREFIX}{}", skill::default_name(&candidate.path)));
        match Skill::load(candidate) {
            Ok(Some((name, skill))) => _ = self.skills.entry(name).or_insert(skill),
            Ok(None) => {}
            Err(error) => self.problems.push(Problem { word, kind: "skills", error }),
        }
    }

    /// An `extension_error` for each file that was left out.
    pub fn problems(&self) -> impl Iterator<Item = Event> {
        let event = |it: &Problem| Event::ExtensionError { event: it.kind.into(), error: it.error.message.clone() };
        self.problems.iter().map(event)
    }

    /// Expands `/skill:name args` and `/template args`. Any other text gives `None`, and a broken file's name fails.
    pub fn expand(&self, text: &str, max_bytes: usize) -> Result<Option<String>> {
        let Some(command) = text.strip_prefix('/') else { return Ok(None) };
        let (word, arguments) = command.split_at(command.find(char::is_whitespace).unwrap_or(command.len()));
        let word = command_name(word);
        if let Some((name, skill)) = word.strip_prefix(SKILL_PREFIX).and_then(|name| self.skills.get_key_value(name)) {
            return skill.expand(name, template::as_typed(arguments), max_bytes).map(Some);
        }
        if let Some(template) = self.templates.get(&word) {
            return substitute(&template.body, arguments, max_bytes).map(Some);
        }
        let broken = self.problems.iter().find(|problem| problem.word.as_ref() == Some(&word));
        broken.map_or(Ok(None), |problem| Err(problem.error.clone()))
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
