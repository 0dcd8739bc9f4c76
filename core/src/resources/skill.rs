//! Skills: instructions that the model is told of, and that `/skill:name` puts in a message.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::discover::{Candidate, SKILL_FILE};
use super::document::{Document, invalid};
use super::{Expansion, command_name};
use crate::vocabulary::Result;

const LISTING_INTRO: &str = "Skills are files of instructions for particular kinds of work. When a task fits one of \
the descriptions below, read the file at that skill's location, if you have a tool that can, and follow it. A relative \
path in a skill starts from the folder that holds its file.";

#[derive(Debug)]
pub struct Skill {
    pub path: PathBuf,
    pub description: String,
    body: String,
    listed: bool,
}

impl Skill {
    /// The skill and its name, or `None` for Markdown that is no skill.
    pub fn load(Candidate { path, must_be_skill }: Candidate) -> Result<Option<(String, Self)>> {
        let document = Document::read(path)?;
        let description = match document.text("description") {
            Some(description) => description.to_owned(),
            None if must_be_skill => {
                return Err(invalid(&document.path, "a skill's front matter needs a `description`"));
            }
            None => return Ok(None),
        };
        let name = document.text("name").map_or_else(|| default_name(&document.path), command_name);
        let listed = !document.flag("disable-model-invocation")?;
        Ok(Some((name, Self { path: document.path, description, body: document.body, listed })))
    }

    pub fn expand(&self, name: &str, arguments: &str, max_bytes: usize) -> Result<String> {
        let opening = format!("<skill name=\"{}\" location=\"{}\">\n", escape(name), self.location());
        let gap = if arguments.is_empty() { "" } else { "\n\n" };
        let mut expansion = Expansion::new(max_bytes);
        for part in [&opening, &self.body, "\n</skill>", gap, arguments] {
            expansion.push(part)?;
        }
        Ok(expansion.text)
    }

    fn location(&self) -> String {
        escape(&self.path.to_string_lossy())
    }
}

pub fn listing(skills: &BTreeMap<String, Skill>) -> Option<String> {
    let items = skills.iter().filter(|(_, skill)| skill.listed).map(|(name, skill)| {
        let (name, description, location) = (escape(name), escape(&skill.description), skill.location());
        format!(
            "<skill><name>{name}</name><description>{description}</description><location>{location}</location></skill>\n"
        )
    });
    let items: String = items.collect();
    (!items.is_empty()).then(|| format!("{LISTING_INTRO}\n\n<available_skills>\n{items}</available_skills>"))
}

/// The name of a skill that gives none.
pub fn default_name(path: &Path) -> String {
    let name = if path.ends_with(SKILL_FILE) {
        // A folder that was named as `..` shows its name only once it is resolved.
        let folder = path.parent().unwrap_or(path);
        folder.file_name().map(Into::into).or_else(|| Some(folder.canonicalize().ok()?.file_name()?.to_owned()))
    } else {
        path.file_stem().map(Into::into)
    };
    command_name(&name.unwrap_or_default().to_string_lossy())
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
